"""A slice of the million cases that `jobs/checks/check_bound.py` tries for each layout and kind."""

import pytest

from jobs.checks.check_bound import PAIRS, largest_share
from motionpiece import Tokenizer


@pytest.mark.parametrize(("layout", "kind"), PAIRS)
def test_the_bound_holds_and_is_nearly_reached(layout, kind):
    shares = [largest_share(layout, kind, 300, [seed]) for seed in range(4)]
    assert all(share <= 1 for share in shares) and max(shares) > 0.8


@pytest.mark.parametrize("kind", ["position", "delta", "angle", "discrete", "rotation", "turn"])
def test_the_check_notices_a_wrong_frame(monkeypatch, kind):
    decode = Tokenizer.decode_flat

    def swapping(self, *flat):
        chunks = decode(self, *flat)
        chunks[1:, -1] = chunks[:-1, -1].copy()
        return chunks

    monkeypatch.setattr(Tokenizer, "decode_flat", swapping)
    assert largest_share("cosine", kind, 50, [0]) > 1
