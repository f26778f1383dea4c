import numpy as np
import pytest

from motionpiece import MotionPieceError, MotionPieceWarning, Tokenizer
from motionpiece.evaluation import holdout
from motionpiece.loss.device import why_no_gpu
from tests.evaluation.making import evaluated, waves, write_dataset


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.fit(waves([100] * 6), 8, vocab_size=300)


@pytest.fixture
def given(monkeypatch):
    """The training rows and the held-out rows that reach the real probe."""
    seen, run_probe = [], holdout.run_probe

    def spy(*arguments, **options):
        for tokens, offsets in (arguments[:2], arguments[2:4]):
            seen.append([row.tolist() for row in np.split(tokens, offsets[1:-1])])
        return run_probe(*arguments, **options)

    monkeypatch.setattr(holdout, "run_probe", spy)
    return seen


def rows_of(tokenizer, episodes):
    padded = (np.pad(episode, ((0, 8), (0, 0)), "edge") for episode in episodes)
    chunks = [p[start : start + 8] for p in padded for start in range(len(p) - 8)]
    return [row[:-1] for row in tokenizer.encode(chunks)]  # The probe has its own end class.


@pytest.mark.parametrize(("count", "held"), [(2, [1]), (4, [3]), (11, [4, 9])])
def test_whole_episodes_are_held_out(tokenizer, given, tmp_path, count, held):
    episodes = waves(range(20, 20 + count))
    folder = write_dataset(tmp_path, episodes, ids=5 * np.arange(count))
    probe = evaluated(tokenizer, folder, probe_steps=1).probe
    others = [episode for place, episode in enumerate(episodes) if place not in held]
    assert given == [rows_of(tokenizer, others), rows_of(tokenizer, [episodes[i] for i in held])]
    assert (probe.training_episodes, probe.held_out_episodes) == (count - len(held), len(held))


def test_datasets_are_interleaved_and_each_is_tested(tokenizer, given, tmp_path):
    a, b = waves([10] * 3), waves([12] * 3, seed=1)
    folders = write_dataset(tmp_path / "a", a), write_dataset(tmp_path / "b", b)
    evaluated(tokenizer, *folders, probe_steps=1)
    assert given == [rows_of(tokenizer, side) for side in ([a[0], b[0], a[1], b[1]], [a[2], b[2]])]


def test_an_episode_is_on_one_side_even_if_another_has_its_id(tokenizer, given, tmp_path):
    episodes = waves(range(20, 26))
    for name, half in (("a", episodes[:3]), ("b", episodes[3:])):
        write_dataset(tmp_path / name, half)
        (tmp_path / name / "data/frames.parquet").rename(tmp_path / f"{name}.parquet")
    with pytest.warns(MotionPieceWarning):
        evaluated(tokenizer, str(tmp_path / "*.parquet"), probe_steps=1)
    others = [*episodes[:4], episodes[5]]
    assert given == [rows_of(tokenizer, others), rows_of(tokenizer, episodes[4:5])]


def test_one_episode_is_too_few(tokenizer, tmp_path):
    result = evaluated(tokenizer, write_dataset(tmp_path, waves([300])), probe=True)
    assert result.probe is None
    assert "too few episodes" in result.probe_note


def test_a_large_dataset_is_sampled_alike_under_any_split(tokenizer, given, tmp_path, monkeypatch):
    monkeypatch.setattr(holdout, "_MOST_CHUNKS", 400)
    folder = write_dataset(tmp_path, waves([2000] * 10))
    for threads in (1, 2):
        evaluated(tokenizer, folder, threads=threads, probe_steps=1)
    assert given[:2] == given[2:]
    assert [len(rows) for rows in given[:2]] == pytest.approx([320, 80], rel=0.3)


def test_the_probe_beats_the_unigram_model(tokenizer, tmp_path):
    folder = write_dataset(tmp_path, waves([150] * 15, seed=2))
    probe = evaluated(tokenizer, folder, probe_steps=60).probe
    assert probe.bits_per_chunk < 0.9 * probe.unigram_bits_per_chunk


def test_generated_chunks_come_closer_with_training_in_any_unit(tmp_path):
    def error(unit, steps):
        episodes = [unit * episode for episode in waves([150] * 10, width=2)]
        folder = write_dataset(tmp_path / f"{unit}-{steps}", episodes)
        fitted = Tokenizer.fit(episodes, 8, vocab_size=200)
        return evaluated(fitted, folder, probe_steps=steps).probe.generated_error

    untrained, trained = error(1, 1), error(1, 100)
    assert 0.005 < trained < untrained / 2 < 0.25
    assert error(1000, 100) == pytest.approx(trained, rel=0.4)


def test_a_held_out_robot_that_never_moves_has_no_error(tmp_path):
    moving, still = waves([40], width=2), [np.ones((20, 3))] * 2
    names = [["a", "b"], ["x", "y", "z"], ["x", "y", "z"]]
    fitted = Tokenizer.fit([*moving, *still], 8, vocab_size=300, columns=names)
    folders = (
        write_dataset(tmp_path / "moving", moving, names[0]),
        write_dataset(tmp_path / "still", still, names[1]),
    )
    assert evaluated(fitted, *folders, probe_steps=1).probe.generated_error == 0


@pytest.mark.skipif(why_no_gpu() is None, reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_refused_before_any_data_is_read(tokenizer, tmp_path):
    with pytest.raises(MotionPieceError, match="needs a GPU"):
        evaluated(tokenizer, str(tmp_path / "absent"), device="cuda", probe=True)
