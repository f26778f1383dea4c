"""`Tokenizer.fit` and `motionpiece.evaluate` on datasets give what the commands give."""

import html
import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

import motionpiece
from motionpiece import MotionPieceError, MotionPieceWarning, Tokenizer
from motionpiece.cli import main
from motionpiece.execution import open_executor
from tests.datasets.test_hub import hub  # noqa: F401
from tests.evaluation.making import waves, write_dataset
from tests.motions import file_bytes

SMALL = {"horizon": 8, "vocab_size": 200}
NAMES = ["x", "<b>y</b>", "z"]


@pytest.fixture
def folder(tmp_path):
    episodes = waves([40, 30, 50, 20, 35])
    return write_dataset(tmp_path / "arm", episodes, NAMES, state=[0.9 * e for e in episodes])


def command(*words):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, words)))
    assert not stopped.value.code


def fitted_by_command(tmp_path, *words):
    command("fit", *words, "-o", tmp_path / "t.json", "--horizon", 8, "--vocab-size", 200)
    return (tmp_path / "t.json").read_bytes()


@pytest.mark.filterwarnings("ignore:.*does not declare")
def test_the_options_are_the_commands(folder, tmp_path):
    options = {"column": "action[:2]", "relative_to": ["state[:2]"], "episode_ids": [0, 1, 3]}
    ours = Tokenizer.fit(Path(folder), **SMALL, **options, source_fps=30, fps=15, basis="cosine")
    flags = "--column action[:2] --relative-to state[:2] --episodes 0-1,3 --source-fps 30 --fps 15"
    expected = fitted_by_command(tmp_path, folder, *flags.split(), "--basis", "cosine")
    assert file_bytes(ours, tmp_path) == expected


def test_several_datasets_with_robots_and_weights(folder, tmp_path):
    other = write_dataset(tmp_path / "car", waves([60], 2, seed=1))
    ours = Tokenizer.fit([folder, other], **SMALL, robot={"car": "c"}, weights=[1, 3])
    expected = fitted_by_command(tmp_path, folder, other, "--robot", "car=c", "--weight", "car=3")
    assert file_bytes(ours, tmp_path) == expected


def test_a_lerobot_dataset_keeps_its_choice_of_episodes(folder, tmp_path):
    dataset = SimpleNamespace(root=Path(folder), repo_id="lab/arm", episodes=[4, 0, 2])
    ours = Tokenizer.fit(dataset, **SMALL)
    assert file_bytes(ours, tmp_path) == fitted_by_command(tmp_path, folder, "--episodes", "0,2,4")
    assert motionpiece.evaluate(ours, dataset, probe=False).tokenizers[0].chunks == 125
    with pytest.raises(MotionPieceError, match="its source says 0,2,4; drop one"):
        Tokenizer.fit(dataset, **SMALL, episode_ids="0")


def test_a_hub_name_and_one_second(hub, tmp_path):  # noqa: F811
    ours = Tokenizer.fit("lab/pick", vocab_size=300)
    assert ours.fingerprint == Tokenizer.fit(hub.root, 30, vocab_size=300).fingerprint
    streaming = SimpleNamespace(root=tmp_path / "none", repo_id="lab/pick", episodes=[1])
    assert motionpiece.evaluate(ours, streaming, probe=False).tokenizers[0].chunks == 60
    with pytest.raises(MotionPieceError, match="lab/typo is neither on this machine nor"):
        Tokenizer.fit("lab/typo")


@pytest.mark.slow
def test_a_shuffled_ray_dataset_stays_on_its_cluster(ray_address, folder, tmp_path, monkeypatch):
    file = Path(folder, "data/frames.parquet").rename(tmp_path / "frames.parquet")
    table = pq.read_table(file)
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    tensors = {name: np.array(shuffled[name].to_pylist()) for name in table.column_names}
    with open_executor(ray_address):
        import ray.data

        rows = [dict(zip(tensors, row, strict=True)) for row in zip(*tensors.values(), strict=True)]
        dataset = ray.data.from_items(rows, override_num_blocks=3)
        with monkeypatch.context() as driver:
            driver.setattr("motionpiece.datasets.tables.TableFile.__init__", None)
            ours = Tokenizer.fit(dataset, **SMALL, relative_to="state")
        with pytest.raises(MotionPieceError, match="Ray may reorder rows"):
            Tokenizer.fit(ray.data.from_arrow(table.drop_columns("frame_index")), **SMALL)
    assert file_bytes(ours, tmp_path) == fitted_by_command(tmp_path, file, "--relative-to", "state")


def test_an_evaluation_is_the_commands_and_shows_names_as_text(folder, tmp_path, capsys):
    fitted_by_command(tmp_path, folder)
    file, pages = tmp_path / "t.json", [tmp_path / "a.html", tmp_path / "b.html"]
    capsys.readouterr()
    flags = "--no-probe --json --episodes 1-2 --budget 5 --stride 2"
    command("evaluate", folder, "-t", file, "--report", pages[0], *flags.split())
    options = {"probe": False, "episode_ids": range(1, 3), "budget": 5, "stride": 2}
    report = motionpiece.evaluate(file, folder, report=pages[1], **options)
    assert json.loads(json.dumps(report.to_json())) == json.loads(capsys.readouterr().out)
    assert pages[0].read_bytes() == pages[1].read_bytes()
    (page,) = re.findall(r'^<iframe sandbox [^<>]*srcdoc="([^"<>]*)"', report._repr_html_())
    assert html.unescape(page) == pages[0].read_text("utf-8")
    assert "<b>y" not in html.unescape(page)
    assert "Tokens per chunk" in repr(report)
    for victim in (file, Path(folder, "data/frames.parquet")):
        with pytest.raises(MotionPieceError, match="would overwrite the input"):
            motionpiece.evaluate(file, folder, report=victim, overwrite=True)


def test_what_is_skipped_is_said(tmp_path):
    episodes = waves([30, 30])
    episodes[1][4, 0] = np.nan
    with pytest.warns(MotionPieceWarning, match="1 left out as bad"):
        Tokenizer.fit(write_dataset(tmp_path, episodes), **SMALL, skip_bad=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"episode": "0"}, TypeError, "did you mean 'episode_ids'"),
        ({"columns": ["action"]}, MotionPieceError, "column="),
        ({"states": []}, MotionPieceError, "relative_to="),
        ({"weights": [1, 2]}, MotionPieceError, "2 values for 1 datasets"),
        ({"episode_ids": []}, MotionPieceError, "no episode"),
    ],
)
def test_a_mistake_is_named(folder, options, error, message):
    with pytest.raises(error, match=message):
        Tokenizer.fit(folder, **SMALL, **options)
