import json
import pickle
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from jobs.benchmarks.benchlib.motion import varied_motion
from motionpiece import MotionPieceWarning, Tokenizer, documents
from motionpiece.datasets import Selection, scan
from motionpiece.errors import FormatError, StorageError
from motionpiece.execution import InProcess
from motionpiece.fit import checkpoint
from motionpiece.fit.cost import loads_of
from motionpiece.fit.job import run_fit
from motionpiece.fit.planning import plan_fit
from motionpiece.fit.sharding import shard_specs
from motionpiece.fitting import FitRequest, fit_datasets
from motionpiece.quantize.summary import Histogram
from motionpiece.sources.arrays import scan_arrays
from motionpiece.storage import Location
from tests.encoded.conftest import write_episodes
from tests.evaluation.making import write_dataset
from tests.motions import file_bytes, smooth_episodes, windows

REQUEST = FitRequest(horizon=8, vocab_size=400)


def fit(datasets, output, request=REQUEST, **options):
    return fit_datasets(map(str, datasets), output, request, InProcess(), **options)


def interrupt(dataset, output, request=REQUEST, after=20):
    rounds = iter(range(10**6))

    def observe(stage, done, total):
        if stage.startswith("merging") and next(rounds) == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit([dataset], output, request, observe=observe)
    return output.with_name(f"{output.name}.checkpoint")


def test_files_give_the_tokenizer_of_their_episodes_however_they_are_cut(
    dataset, tokenizer, tmp_path
):
    table, cut = pq.read_table(dataset), tmp_path / "cut"
    cut.mkdir()
    for number, start in enumerate(range(0, len(table), 100)):  # within episodes
        pq.write_table(table.slice(start, 100), cut / f"{number}.parquet", row_group_size=7)
    for source, shards in ((dataset, 1), (cut, 5)):
        fit([source], tmp_path / "t.json", shards=shards)
        assert (tmp_path / "t.json").read_bytes() == file_bytes(tokenizer, tmp_path)


def test_the_order_of_robots_does_not_show(dataset, demo_dataset, tmp_path):
    other = write_episodes(tmp_path / "other.parquet", smooth_episodes(columns=5))
    request = FitRequest(horizon=4, vocab_size=900, stride=9)
    first = fit([dataset, other, demo_dataset], tmp_path / "a.json", request).tokenizer
    fit([demo_dataset, other, dataset], tmp_path / "b.json", request, shards=3)
    assert first.action_dim == 3 + 5 + 7
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


@pytest.mark.parametrize(("budget", "after"), [(None, 20), (8, 100)])
def test_an_interrupted_fit_resumes_to_the_same_bytes(
    dataset, tmp_path, monkeypatch, budget, after
):
    monkeypatch.setattr(checkpoint, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)
    request = FitRequest(horizon=8, vocab_size=400, max_tokens=budget)
    fit([dataset], tmp_path / "whole.json", request)
    saved = interrupt(dataset, tmp_path / "t.json", request, after)
    assert bool(json.loads(saved.read_text())["tried"]) == bool(budget)
    assert fit([dataset], tmp_path / "t.json", request, shards=3).resumed_merges > 0
    assert (tmp_path / "t.json").read_bytes() == (tmp_path / "whole.json").read_bytes()
    assert not saved.exists()


def test_the_checkpoint_of_another_fit_is_refused_by_its_difference(dataset, episodes, tmp_path):
    output = tmp_path / "t.json"
    interrupt(dataset, output)
    with pytest.raises(ValueError, match="--horizon was 8 and is now 9"):
        fit([dataset], output, FitRequest(horizon=9, vocab_size=400))
    with pytest.raises(ValueError, match=r"column action.0 tolerance was 2.0 and is now 1.0"):
        fit([dataset], output, FitRequest(horizon=8, vocab_size=400, tolerance="1%"))
    write_episodes(dataset, episodes[:-1])
    with pytest.raises(ValueError, match=r"dataset \S+ data was"):
        fit([dataset], output)
    assert fit([dataset], output, overwrite=True).resumed_merges == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-20], "is damaged"),
        (lambda data: data.replace(b'"merges": [[', b'"merges": [[1'), "digest"),
        (lambda data: data.replace(b'"format_version": 1', b'"format_version": 2'), "upgrade"),
        (lambda data: pickle.dumps(json.loads(data)), "not a MotionPiece checkpoint"),
    ],
)
def test_a_damaged_checkpoint_is_refused(dataset, tmp_path, damage, message):
    saved = interrupt(dataset, tmp_path / "t.json")
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises((FormatError, StorageError), match=message):
        fit([dataset], tmp_path / "t.json")


def test_an_output_that_cannot_be_ours_is_refused_before_any_work(dataset, tmp_path):
    before, stages = dataset.read_bytes(), []
    for output in (dataset, dataset / "t.json", tmp_path):
        with pytest.raises(StorageError, match=str(output)):
            fit([dataset], output, observe=lambda *news: stages.append(news))
    with pytest.raises(StorageError, match="cannot both be written"):
        fit([dataset], tmp_path / "t.json", checkpoint=tmp_path / "t.json")
    assert (dataset.read_bytes(), stages) == (before, [])


def test_a_different_tokenizer_is_never_lost(dataset, episodes, tokenizer, tmp_path):
    output, stages = tmp_path / "out/t.json", []
    fit([dataset], output)
    fit([dataset], output)
    old = output.read_bytes()
    with pytest.raises(StorageError, match="write elsewhere, or pass --overwrite"):
        fit([dataset], output, replace(REQUEST, horizon=9), observe=lambda *x: stages.append(x[0]))
    assert not stages

    fewer = write_episodes(tmp_path / "fewer.parquet", episodes[:-1])
    with pytest.raises(StorageError, match="the new one was written to") as refusal:
        fit([fewer], output)
    (new,) = set(output.parent.iterdir()) - {output}
    assert str(new) in str(refusal.value)
    assert output.read_bytes() == old
    with pytest.warns(MotionPieceWarning, match="is now at"):
        fit([fewer], output, overwrite=True)
    (kept,) = set(output.parent.iterdir()) - {output, new}
    assert (output.read_bytes(), kept.read_bytes()) == (new.read_bytes(), old)


def test_of_two_fits_that_race_to_one_output_one_fails_and_neither_is_lost(
    dataset, tmp_path, monkeypatch
):
    both, write, output = threading.Barrier(2), Location.write_bytes, tmp_path / "out/t.json"

    def slowly(location, data):
        time.sleep(0.2 * (location.name == "t.json"))  # between looking and writing
        write(location, data)

    def finishing_together(*arguments, **options):
        run = run_fit(*arguments, **{**options, "checkpoint": None})
        both.wait(60)
        return run

    monkeypatch.setattr(Location, "write_bytes", slowly)
    monkeypatch.setattr("motionpiece.fitting.run_fit", finishing_together)
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(fit, [dataset], output, replace(REQUEST, horizon=n)) for n in (7, 8)]
    (winner,) = [job.result().tokenizer for job in jobs if not job.exception()]
    assert Tokenizer.load(output).fingerprint == winner.fingerprint
    assert sorted(Tokenizer.load(file).horizon for file in output.parent.iterdir()) == [7, 8]


def test_the_memory_that_a_ulimit_leaves_is_what_a_fit_may_have(dataset, tmp_path, monkeypatch):
    limits = {resource.RLIMIT_AS: (10**8, 10**8)}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: limits.get(kind, (-1, -1)))
    with pytest.raises(ValueError, match=r"and 0\.10 GB is there"):
        fit([dataset], tmp_path / "t.json")


def needed_bytes(dataset, output, request):
    with pytest.raises(ValueError, match="needs about") as refusal:
        fit([dataset], output, request, memory=1)
    return float(str(refusal.value).split()[4]) * 1e9


def test_a_corpus_too_large_is_refused_with_a_number_of_chunks_that_fits(tmp_path):
    write_dataset(dataset := tmp_path / "long", varied_motion(150_000, 2))
    request, output = FitRequest(100, "0.1%", vocab_size=300), tmp_path / "t.json"
    memory = needed_bytes(dataset, output, request) - 5e7
    with pytest.raises(ValueError, match=r"use --max-chunks \d+") as refusal:
        fit([dataset], output, request, memory=memory)
    fewer = int(str(refusal.value).split("--max-chunks ")[1].split()[0])
    assert needed_bytes(dataset, output, replace(request, max_chunks=fewer)) < memory + 1e7


def test_the_estimate_of_memory_follows_the_tolerance(tmp_path):
    write_dataset(dataset := tmp_path / "long", varied_motion(150_000, 4))
    loose, tight = (
        needed_bytes(dataset, tmp_path / "t.json", FitRequest(tolerance=amount, horizon=30))
        for amount in ("2%", "0.01%")
    )
    assert tight > loose + 5e7


def test_a_checkpoint_for_other_columns_is_not_called_resumed(dataset, tokenizer, tmp_path):
    saved = interrupt(dataset, tmp_path / "t.json")
    stored = json.loads(saved.read_text())
    content = {key: stored[key] for key in ("job", "checksum", "quantizer", "tried", "merges")}
    content["quantizer"] = "of a release that designs columns in another way"
    saved.write_text(json.dumps({**stored, **content, "digest": documents.digest(content)}))
    result = fit([dataset], tmp_path / "t.json")
    assert (result.resumed_merges, result.tokenizer.fingerprint) == (0, tokenizer.fingerprint)


@pytest.mark.parametrize(
    ("widths", "options"),
    [([3], {}), ([3], {"basis": "time"}), ([3, 10], {"vocab_size": 1100}), ([3], {"horizon": 1})],
)
@pytest.mark.parametrize("most_copies", [0, 2])
def test_the_lengths_that_a_fit_reports_are_those_of_its_rows(
    widths, options, most_copies, monkeypatch
):
    monkeypatch.setattr("motionpiece.fit.copies._MOST_COPIES", most_copies)
    episodes = [episode for width in widths for episode in smooth_episodes(width, 4, 80, width)]
    names = [[f"{e.shape[1]}/{n}" for n in range(e.shape[1])] for e in episodes]
    request = replace(REQUEST, **{"stride": 8, **options})
    fitted = run_fit(plan_fit(scan_arrays(episodes, names), request), InProcess(2)).fitted
    encode, horizon = Tokenizer(fitted.model).encode, request.horizon
    pairs = zip(episodes, names, strict=True)
    rows = [row for e, own in pairs for row in encode(windows([e], horizon, 8), columns=own)]
    np.testing.assert_array_equal(fitted.lengths, Histogram.of(list(map(len, rows))))


def test_every_shard_gets_its_share_of_every_dataset(tmp_path):
    sizes = {2: 60_000, 5: 6_000}
    for width, frames in sizes.items():
        episodes = np.random.default_rng(width).normal(size=(frames // 50, 50, width))
        write_episodes(tmp_path / f"{width}.parquet", episodes)
    planned = plan_fit(scan([tmp_path / f"{width}.parquet" for width in sizes]), REQUEST)
    for spec in shard_specs(planned, loads_of(planned), 4):
        chunks = spec.make().read(planned.plan.names.names).chunks
        shares = {len(used): count / sizes[len(used)] for used, count in chunks.items()}
        assert shares == pytest.approx({2: 1 / 4, 5: 1 / 4}, rel=0.1)


def test_bad_episodes_stop_the_fit_or_are_skipped_and_listed(episodes, tokenizer, tmp_path):
    bad = episodes[0].copy()
    bad[5, 1] = np.nan
    dataset = write_episodes(tmp_path / "bad.parquet", [*episodes, bad])
    with pytest.raises(ValueError, match=r"bad\.parquet, episode 8, frame 5"):
        fit([dataset], tmp_path / "t.json")
    result = fit([dataset], tmp_path / "t.json", selection=Selection(skip_bad=True))
    assert [item.episode for item in result.skipped] == [8]
    assert result.tokenizer.fingerprint == tokenizer.fingerprint
