"""The masks, with a robot for each row."""

import numpy as np
import pytest

from motionpiece import MotionPieceError
from motionpiece.adapters import ActionLogitsProcessor, ArrayMask, IdMap, writable_rows
from tests.formats.cases import GOLDEN_2
from tests.two_robots import chunk, tokenizer

ROBOTS = ["hand", "arm", "hand"]


@pytest.mark.parametrize("layout", ["lanes", "time"])
def test_the_array_mask_and_the_processor_equal_each_rows_stream(layout):
    torch, tok = pytest.importorskip("torch"), tokenizer(layout)
    ids, random = IdMap.of(tok, 0), np.random.default_rng(0)
    mask = ArrayMask(tok, ids, tok.vocab_size, robot=["arm", "hand"], max_tokens=36)
    processor = ActionLogitsProcessor(tok, ids, robot=ROBOTS, max_tokens=36)
    robots = np.repeat(ROBOTS, 2).tolist()  # as two samples for each prompt are laid out
    state, streams = mask.start(6, ROBOTS), tok.streams(robots, max_tokens=36)
    written = np.zeros((6, 1), int)
    while not all(stream.complete for stream in streams):
        expected = np.array([stream.allowed() for stream in streams])
        expected[:, ids.end_id] |= [stream.complete for stream in streams]
        scores = processor(torch.from_numpy(written), torch.zeros(expected.shape))
        assert np.array_equal(mask.allowed(state), expected)
        assert np.array_equal(scores.isfinite(), expected)
        chosen = np.array([random.choice(np.flatnonzero(row)) for row in expected])
        for stream, token in zip(streams, chosen, strict=True):
            if not stream.complete:
                stream.push(token)
        state, written = mask.push(state, chosen), np.column_stack([written, chosen])
    assert tok.decode_padded(written[:, 1:], robot=robots)[0].shape == (6, 6, 10)


def test_robots_that_do_not_match_the_batch_are_refused():
    tok = tokenizer()
    mask = ArrayMask(tok, IdMap.of(tok, 0), tok.vocab_size, robot=["arm", "arm"])
    with pytest.raises(MotionPieceError, match="2 entries, and there are 3 rows"):
        mask.start(3)
    with pytest.raises(MotionPieceError, match="not made for these robots"):
        mask.start(1, "hand")


@pytest.mark.parametrize("layout", ["lanes", "time"])
@pytest.mark.parametrize("scale", [3, 1e6])
def test_a_row_outside_the_envelope_is_replaced_by_one_that_stops_at_it(layout, scale):
    tok, inside = tokenizer(layout), chunk("arm")
    rows = tok.encode([inside, inside * scale], robot="arm")
    same, replaced = writable_rows(tok, rows, robot="arm")
    assert same == rows[0] and replaced != rows[1]
    stream, used = tok.stream(robot="arm"), list(tok.columns_of("arm")[0])
    for token in replaced:
        stream.push(token)
    nearest = np.clip(inside * scale, *tok.envelope[:, used])
    assert (abs(stream.finish() - nearest) <= tok.tolerance[used]).all()


def test_a_far_row_of_format_2_is_replaced_too():
    tok = type(tokenizer()).load(GOLDEN_2 / "wide.json")
    far = tok.encode(np.full((tok.horizon, tok.action_dim), 1e9))
    stream = tok.stream()
    assert stream.rules().gate in far
    for token in writable_rows(tok, [far])[0]:
        stream.push(token)
    assert stream.complete
