"""Without sampling, every host takes the median at the head's graded places."""

import numpy as np
import pytest

from motionpiece.adapters import ActionLogitsProcessor, ArrayMask, IdMap, choose
from tests.adapters.robot import chosen_by_hand

WIDTH, BUDGET = 340, 24


@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
def test_the_median_is_an_id_that_has_some_probability(library):
    convert = pytest.importorskip(library).asarray
    spread, tied = [0, 3, 1, 2, 2, 0], [0, 1, 0, 0, 1, 0]
    rows = convert(np.array([spread, spread, tied, [1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1]], "f4"))
    assert choose(rows, convert(np.arange(5) > 0)).tolist() == [1, 2, 1, 0, 5]


@pytest.mark.parametrize("reverse", [False, True])
def test_the_array_mask_and_the_processor_choose_alike(tok, reverse):
    torch = pytest.importorskip("torch")
    ids = IdMap.of(tok, WIDTH - 5 if reverse else 20, reverse)
    mask, stream = ArrayMask(tok, ids, WIDTH, max_tokens=BUDGET), tok.stream(max_tokens=BUDGET)
    (processor,) = ActionLogitsProcessor(tok, ids, max_tokens=BUDGET).options()["logits_processor"]
    state, written, not_likeliest = mask.start(1), [2], 0
    for logits in np.random.default_rng(0).normal(size=(BUDGET, 1, WIDTH)):
        if stream.complete:
            break
        expected, odds = (
            chosen_by_hand(stream, ids, logits[0]),
            np.exp(logits) * mask.allowed(state),
        )
        assert mask.choose(state, odds) == [expected]
        assert processor(torch.tensor([written]), torch.from_numpy(logits)).argmax() == expected
        not_likeliest += expected != odds.argmax()
        stream.push(ids.token(expected))
        state, written = mask.push(state, np.array([expected])), [*written, expected]
    assert stream.complete and bool(not_likeliest) == (tok.basis == "cosine")
