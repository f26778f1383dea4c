"""The probe from tokens to bits per chunk."""

import dataclasses

import numpy as np
import pytest

from motionpiece.errors import MotionPieceError
from motionpiece.loss.device import Device, why_no_gpu
from motionpiece.probe import run_probe, selfcheck

from .sources import WALK_BITS, flatten, walks


def test_it_nears_the_entropy_of_a_known_source_and_does_not_pass_it():
    calls = []
    result = run_probe(
        *walks(2000, 0), *walks(600, 1), 32, device="cpu", steps=100,
        progress=lambda *call: calls.append(call),
    )  # fmt: skip
    assert WALK_BITS - 0.1 < result.bits_per_chunk < WALK_BITS + 2
    # 12 tokens of probability 12/13 / 32, and an end token of probability 1/13.
    unigram = -12 * np.log2(12 / 13 / 32) + np.log2(13)
    assert result.unigram_bits_per_chunk == pytest.approx(unigram, rel=0.002)
    assert result.curve[0] == (0, result.unigram_bits_per_chunk)
    assert dict(result.curve)[result.chosen_step] == pytest.approx(result.bits_per_chunk, rel=0.02)
    assert calls == [(step, 100) for step in range(1, 101)]
    assert (result.device, result.held_out_chunks) == ("cpu", 600)


def test_memorizing_a_little_noise_does_not_lose_to_the_unigram_model():
    def noise(seed):
        return flatten(list(np.random.default_rng(seed).integers(0, 64, (40, 10))))

    result = run_probe(*noise(0), *noise(1), 64, device="cpu", steps=60)
    assert result.chosen_step < result.steps
    assert 60 < result.bits_per_chunk < result.unigram_bits_per_chunk


def test_a_seed_fixes_the_result_and_held_out_chunks_choose_nothing():
    def run(held_seed=1, seed=0):
        result = run_probe(
            *walks(60, 0), *walks(9, held_seed), 32, device="cpu", steps=6, seed=seed
        )
        return dataclasses.replace(result, seconds=0)

    first = run()
    assert run() == first
    assert run(seed=1).bits_per_chunk != first.bits_per_chunk
    other = run(held_seed=2)
    assert other.bits_per_chunk != first.bits_per_chunk
    assert (other.chosen_step, other.unigram_share) == (first.chosen_step, first.unigram_share)


@pytest.mark.parametrize(
    ("train", "held"),
    [
        ([[]], [[]]),
        ([[], [], []], [[65_535, 3]]),
        ([[1, 2], [], [5] * 400, [1]], [[5] * 1500, [], [60_000]]),
    ],
    ids=["nothing", "unseen tokens", "long rows"],
)
def test_awkward_rows_have_a_finite_cost(train, held):
    result = run_probe(*flatten(train), *flatten(held), 65_536, device="cpu", steps=2)
    assert 0 < result.bits_per_chunk < np.inf
    assert result.held_out_chunks == len(held)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_tokens": [0, 4]}, "training token 4 is outside"),
        ({"held_tokens": [-1]}, "held-out token -1"),
        ({"train_tokens": [0.5, 1]}, "array of integers"),
        ({"train_offsets": [0, 3]}, "offsets must"),
        ({"train_offsets": [0, 2, 1]}, "offsets must"),
        ({"held_offsets": [0]}, "at least one held-out chunk"),
        ({"steps": 0}, "steps must be"),
        ({"seed": -1}, "seed must be"),
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_bad_input_is_named(changes, message):
    good = {"train_tokens": [0, 1], "train_offsets": [0, 1, 2], "held_tokens": [1]}
    with pytest.raises(MotionPieceError, match=message):
        run_probe(**{**good, "held_offsets": [0, 1], "vocab_size": 4, **changes})


@pytest.mark.skipif(why_no_gpu() is None, reason="this machine has a GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(MotionPieceError, match="needs a GPU"):
        run_probe(*walks(5, 0), *walks(5, 1), 32, device="cuda")
    with pytest.raises(MotionPieceError, match="needs a GPU"):
        selfcheck.compare_gpu_with_numpy()


def test_the_self_checks_operations_repeat_exactly_and_a_wrong_result_shows():
    cpu = Device("cpu", np)
    for name, operation, _ in selfcheck.operations():
        assert selfcheck.largest_difference(operation, cpu) == 0, name
    for wrong, difference in ((3.0, 0.5), (np.nan, np.inf)):
        results = iter([2.0, wrong])
        drifting = lambda xp, results=results: [xp.ones(2), xp.array([1, next(results)])]  # noqa: E731
        assert selfcheck.largest_difference(drifting, cpu) == difference
