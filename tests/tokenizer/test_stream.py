import copy
import functools

import numpy as np
import pytest

from motionpiece import Limits, _native, fill_masks
from motionpiece.cells import CellCodec
from tests.reference.codec import ReferenceCodec, Rejected
from tests.reference.random_cases import random_layout, random_rules


def allowed_ids(stream, size):
    mask = np.empty((1, -(-size // 32)), np.int32)
    _native.fill_masks([stream], mask)
    return [token for token in range(mask.size * 32) if mask[0, token // 32] >> token % 32 & 1]


@pytest.mark.parametrize("seed", range(20))
def test_the_mask_equals_brute_force(seed):
    """Searches every continuation with the twin, whose decoder checks for holes only at the end."""
    rng = np.random.default_rng(seed)
    bins, zero = random_layout(rng, 2, kinds=("motion", "held"), most_bins=2)
    horizon, active = int(rng.integers(1, 5)), [True, bool(seed % 4)]
    rules = random_rules(rng, bins, zero, 3, 10)
    twin, codec = (kind(bins, zero, (), 3, rules) for kind in (ReferenceCodec, CellCodec))
    ids, prefix_of = range(codec.vocab_size), {}

    def state(prefix):
        """Prefixes that fill the same places have the same future."""
        try:
            places = frozenset(twin.place(prefix, horizon, active))
        except Rejected:
            return None
        prefix_of.setdefault(places, prefix)
        return places

    def decodes(prefix):
        try:
            return bool(twin.decode(prefix, horizon, active))
        except Rejected:
            return False

    @functools.cache
    def can_finish(places):
        if places is None:
            return False
        prefix = prefix_of[places]
        return decodes(prefix) or any(can_finish(state([*prefix, token])) for token in ids)

    waiting, seen = [_native.Stream(codec.native, horizon, active, -1)], set()
    while waiting:
        stream = waiting.pop()
        expected = [token for token in ids if can_finish(state([*stream.tokens, token]))]
        assert allowed_ids(stream, len(ids)) == expected
        assert stream.complete == decodes(stream.tokens)
        for token in expected:
            branch = stream.copy()
            branch.push(token)
            if (places := state(branch.tokens)) not in seen:
                seen.add(places)
                waiting.append(branch)
    assert seen


@pytest.mark.parametrize("seed", range(20))
def test_an_ordered_mask_drops_only_what_is_out_of_order_and_has_no_dead_end(seed):
    rng = np.random.default_rng(seed)
    bins, zero = random_layout(rng, 6, kinds=("motion", "held"), most_bins=2)
    rules, active = random_rules(rng, bins, zero, 3, 25), [True] * 5 + [bool(seed % 4)]
    twin, codec = (kind(bins, zero, (), 3, rules) for kind in (ReferenceCodec, CellCodec))
    for budget in [-1, 8] * 5:
        free, ordered = (
            _native.Stream(codec.native, 4, active, budget, order)
            for order in (_native.Order.ANY, _native.Order.AS_ENCODED)
        )
        while True:
            wanted = allowed_ids(free, codec.vocab_size)
            wanted = [token for token in wanted if twin.in_order([*free.tokens, token], active)]
            assert allowed_ids(ordered, codec.vocab_size) == wanted
            if not wanted:
                break
            token = rng.choice(wanted)
            free.push(token)
            ordered.push(token)
        assert ordered.complete


@pytest.mark.parametrize("limits", [None, Limits(max_step=0.05, high=0.5)])
def test_encoder_output_is_allowed_and_settled_frames_never_change(tokenizer, chunks, limits):
    settled = []
    for row in tokenizer.encode(chunks[tokenizer.within_envelope(chunks)][:25]):
        stream, final = tokenizer.stream(limits=limits), tokenizer.decode(row, limits=limits)
        for token in row:
            assert stream.allowed()[token]
            stream.push(token)
            frames = stream.frames()
            assert (frames == final[: len(frames)]).all()
            settled += [len(frames)] * (not stream.complete)
        assert len(frames) == tokenizer.horizon
        assert stream.complete
        assert (stream.finish() == final).all()
    assert min(settled) == 0
    assert max(settled) > 15 if tokenizer.basis == "time" else max(settled) == 0


@pytest.mark.parametrize("budget", [None, 3, 4, 7])
def test_any_walk_through_the_mask_decodes_within_the_budget(tokenizer, budget):
    rng, budget = np.random.default_rng(0), budget and budget + max(len(tokenizer.head()) - 2, 0)
    for _ in range(60):
        stream = tokenizer.stream(max_tokens=budget)
        while (allowed := stream.allowed()).any():
            stream.push(rng.choice(np.flatnonzero(allowed)))
        assert stream.complete
        assert len(stream.tokens) <= (budget or 10**6)
        assert np.isfinite(tokenizer.decode([stream.tokens])).all()


def test_a_budget_below_the_first_pose_is_refused(tokenizer):
    with pytest.raises(
        ValueError,
        match=f"shortest row may take {len(tokenizer.head()) + 1 if tokenizer.head() else '[23]'} ",
    ):
        tokenizer.stream(max_tokens=0)


def test_a_refused_push_and_a_copy_leave_the_stream_alone(tokenizer, chunks):
    stream = tokenizer.stream()
    before = stream.allowed()
    for token in (-1, tokenizer.vocab_size, 2**70, before.argmin(), 1.5):
        with pytest.raises(ValueError, match=r"position 0|a token"):
            stream.push(token)
    for branch in (stream.copy(), copy.copy(stream), copy.deepcopy(stream)):
        for token in tokenizer.encode(chunks[0])[: len(tokenizer.head()) + 1]:
            branch.push(token)
        assert (branch.allowed() != before).any()
    assert (stream.allowed() == before).all()
    assert not stream.complete


def test_batched_masks_hold_the_same_bits(tokenizer, chunks):
    streams = [tokenizer.stream() for _ in range(3)]
    for count, stream in enumerate(streams):
        for token in tokenizer.encode(chunks[0])[:count]:
            stream.push(token)
    size = tokenizer.vocab_size
    masks = np.full((3, (size + 31) // 32), -1, np.int32)
    fill_masks(streams, masks)
    bits = (masks[:, :, None] >> np.arange(32) & 1).reshape(3, -1).astype(bool)
    assert (bits[:, :size] == [stream.allowed() for stream in streams]).all()
    assert not bits[:, size:].any()
    for wrong in (masks[:2], masks[:, :15].copy(), masks.astype(np.int64), masks[:, ::2]):
        with pytest.raises(ValueError, match="mask"):
            fill_masks(streams, wrong)
