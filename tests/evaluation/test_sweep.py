"""`motionpiece sweep`, on simulated data."""

import numpy as np
import pytest

from motionpiece import Tokenizer
from motionpiece.cli.sweep import sweep
from motionpiece.evaluation import fast
from motionpiece.evaluation.sweep_plot import PLOT
from motionpiece.outputs import Guard
from tests.evaluation.making import evaluated, strict_json, waves, write_dataset

SMALL = ("--horizon", 8, "--vocab-size", 250)
pytest.importorskip("tokenizers")


def test_a_point_is_what_fit_and_evaluate_give(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    episodes = waves([60] * 5)
    for episode in episodes:
        episode[:, 2] = np.random.default_rng(len(episode)).normal(size=60)
    folder = write_dataset(tmp_path / "d", episodes)
    status, out, _ = call(sweep, folder, *SMALL, "--tolerance", 0.1, "--scales", "2,0.5", "--json")
    found = strict_json(out)
    fine, coarse = found["points"]
    assert (status, fine["scale"], found["held_out_chunks"]) == (0, 0.5, 60)
    assert not (tmp_path / "sweep.png").exists()

    tokenizer = Tokenizer.fit(episodes[:4], 8, 0.2, 250)
    result = evaluated(tokenizer, write_dataset(tmp_path / "held", episodes[4:]))
    assert coarse["tokens_per_chunk"] == pytest.approx(result.tokens_per_chunk.mean)
    assert coarse["largest_error"] == pytest.approx(2 * result.largest_error_in_tolerances)
    costs = {column.name: column.tokens_per_chunk for column in result.columns}
    assert coarse["tokens_by_column"] == pytest.approx(costs)
    assert max(costs, key=costs.get) == "action.2"

    assert found["fast"][0]["largest_error"] <= fine["largest_error"] <= 0.5
    assert fine["fast_at_largest_error"] > coarse["fast_at_rms_error"] > 0


def test_the_transform_is_fasts():
    dct = pytest.importorskip("scipy.fft").dct
    chunks = 10 * np.stack(waves([12] * 4))
    numbers = fast.coefficients(chunks)
    assert np.array_equal(numbers, np.rint(dct(chunks, axis=1, norm="ortho")))
    assert np.abs(fast.restored(numbers) - chunks).max() < 1.5
    assert fast.count_tokens([numbers], [numbers + 99], 1) == numbers.size


def test_the_plot_replaces_only_a_plot_of_ours(call, tmp_path):
    folder = write_dataset(tmp_path / "d", waves([50], 2), [r"$\bad{$", "<y>"])
    words = (sweep, folder, *SMALL, "--scales", 1, "--no-fast", "-o", plot := tmp_path / "p.png")
    plot.write_bytes(b"\x89PNG a photograph")
    assert "--overwrite" in call(*words)[2]
    status, out, _ = call(*words, "--overwrite")
    assert Guard().file(plot, PLOT) and plot.read_bytes().startswith(b"\x89PNG\r\n")
    assert status == 0 and r"$\bad{$" in out and "FAST" not in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--scales 0", "scales"), ("--max-tokens 9", "would fix"), ("-o p.gif", ".png, .svg or")],
)
def test_what_cannot_be_swept_is_refused(call, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    status, _, error = call(sweep, write_dataset(tmp_path / "d", waves([9])), *flags.split())
    assert status == 1 and message in error
