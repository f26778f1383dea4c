"""A robot for each row of a batch."""

import tracemalloc

import numpy as np
import pytest

from motionpiece import Limits, MotionPieceError, RepairError, Tokenizer, fill_masks, pad_rows
from tests.two_robots import HORIZON, WIDTHS, chunk, episodes, tokenizer

ROBOTS = ["hand", "arm", "arm", "hand"]
CHUNKS = [chunk(robot, start) for start, robot in enumerate(ROBOTS)]


@pytest.fixture(params=["lanes", "time"])
def tok(request):
    return tokenizer(request.param)


def test_a_name_a_pattern_and_the_columns_say_the_same(tok):
    assert {robot: len(names) for robot, names in tok.robots.items()} == WIDTHS
    row = tok.encode(chunk("arm"), columns=["arm/0", "arm/1"])
    for which in ({"robot": "arm"}, {"columns": "arm/*"}):
        assert tok.encode(chunk("arm"), **which) == row
        assert np.array_equal(tok.decode(row, **which), tok.decode(row, columns=tok.robots["arm"]))
        assert tok.stream(**which).allowed()[row[0]]


def test_every_method_for_one_robot_takes_its_name(tok):
    given = chunk("arm")
    row = tok.encode(given, robot="arm")
    back = tok.decode(row, robot="arm")
    assert tok.within_envelope([given, given + 9], robot="arm").tolist() == [True, False]
    assert tok.has_seen(episodes("arm")[0], robot="arm")
    assert np.allclose(tok.error(given, back, robot="arm"), abs(given - back))
    assert np.allclose(tok.join(back, given[:2], robot="arm")[:2], given[:2])
    assert str(tok.explain(row, robot="arm")) == str(tok.explain(row, columns="arm/*"))
    for convert in (tok.to_relative, tok.to_absolute):
        assert np.array_equal(convert(given, given[0], robot="arm"), given)


def test_a_batch_of_several_widths_comes_back_padded(tok):
    rows = tok.encode(CHUNKS, robot=ROBOTS)
    assert rows == [tok.encode(one, robot=name) for one, name in zip(CHUNKS, ROBOTS, strict=True)]
    actions, columns = tok.decode_padded(rows, robot=ROBOTS)
    assert actions.shape == (4, HORIZON, 10) and columns.sum(1).tolist() == [10, 2, 2, 10]
    for given, back, own, robot in zip(CHUNKS, actions, columns, ROBOTS, strict=True):
        assert (abs(back[:, own] - given) <= tok.tolerance[[*tok.columns_of(robot)[0]]]).all()
        assert not back[:, ~own].any()
    assert np.array_equal(tok.decode_padded(pad_rows(rows), robot=ROBOTS)[0], actions)
    assert np.array_equal(tok.decode_padded(rows[1:3], robot="arm")[0], actions[1:3, :, :2])
    assert np.array_equal(tok.decode(rows[1:3], robot=ROBOTS[1:3]), actions[1:3, :, :2])
    padded = np.array([np.pad(one, ((0, 0), (0, 12 - one.shape[1]))) for one in CHUNKS])
    assert tok.encode(padded, robot=np.array(ROBOTS)) == rows


def test_errors_and_statuses_count_the_rows_of_the_whole_batch(tok):
    rows = tok.encode(CHUNKS, robot=ROBOTS)
    rows[2] = rows[3] = [-1]
    with pytest.raises(MotionPieceError, match=r"^row 3"):
        tok.decode_padded(rows, robot=ROBOTS)
    with pytest.raises(RepairError) as refusal:
        tok.decode_padded(rows, True, robot=ROBOTS)
    assert refusal.value.rows == [2, 3]
    poses = [one[0] for one in CHUNKS]
    actions, _, statuses = tok.decode_padded(
        rows, True, robot=ROBOTS, fallback=poses, return_status=True
    )
    assert [status.ok for status in statuses] == [True, True, False, False]
    assert (actions[2, :, :2] == poses[2]).all() and (actions[3] == poses[3]).all()
    with pytest.raises(MotionPieceError, match="chunk 2, frame 0"):
        tok.encode([*CHUNKS[:2], CHUNKS[2] * np.nan], robot=ROBOTS[:3])


def test_streams_of_several_robots_fill_one_batch_of_masks(tok):
    masks = np.empty((4, -(-tok.vocab_size // 32)), np.int32)
    streams = tok.streams(ROBOTS)
    for stream, row in zip(streams, tok.encode(CHUNKS, robot=ROBOTS), strict=True):
        for token in row[: len(tok.head(robot="arm"))]:
            stream.push(token)
    fill_masks(streams, masks)
    flags = np.unpackbits(masks.view(np.uint8), 1, tok.vocab_size, "little")
    assert np.array_equal(flags, [stream.allowed() for stream in streams])
    assert not np.array_equal(flags[0], flags[1])


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda t, rows: t.encode(CHUNKS[0], robot="leg"), "no robot 'leg'; it has hand, arm"),
        (lambda t, rows: t.encode(CHUNKS, robot=ROBOTS[:2]), "2 entries, and there are 4"),
        (lambda t, rows: t.encode(CHUNKS, robot=["arm"] * 4), "must hold zeros"),
        (lambda t, rows: t.encode(CHUNKS[1], robot="arm", columns=[0, 1]), "not both"),
        (lambda t, rows: t.decode(rows, robot=ROBOTS), "decode_padded"),
        (lambda t, rows: t.decode(rows[:1], robot=["hand"], limits=Limits(0)), "one robot"),
        (lambda t, rows: t.decode_padded(rows), "several robots"),
        (lambda t, rows: t.decode_padded(rows, robot=ROBOTS[:2]), "2 entries, and there are 4"),
        (lambda t, rows: t.stream(robot=ROBOTS), "one robot"),
    ],
)
def test_refusals(call, reason):
    with pytest.raises(MotionPieceError, match=reason):
        call(tokenizer(), tokenizer().encode(CHUNKS, robot=ROBOTS))


def test_choosing_among_many_rows_never_holds_all_pairs():
    tok = tokenizer()
    rows = tok.encode([chunk("hand", start % 20) for start in range(300)], robot="hand")
    tracemalloc.start()
    chosen = tok.most_agreed(rows, robot="hand")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    chunks = tok.decode(rows[:20], robot="hand") / tok.tolerance[:10]
    assert chosen == abs(chunks[:, None] - chunks).sum(axis=(1, 2, 3)).argmin()
    assert peak < 300 * 300 * chunks[0].nbytes / 10


def test_lists_of_bfloat16_tensors_are_read():
    torch, tok = pytest.importorskip("torch"), tokenizer()
    tensors = [torch.tensor(one, dtype=torch.bfloat16, requires_grad=True) for one in CHUNKS[1:3]]
    expected = tok.encode(torch.stack(tensors).float(), robot="arm")
    assert tok.encode(tensors, robot="arm") == expected
    assert tok.encode([list(one) for one in tensors], robot="arm") == expected


def test_explain_shows_the_control_characters_of_a_name():
    tok = Tokenizer.fit(episodes("arm"), HORIZON, vocab_size=200, columns=["a\x1b[2J", "b\nc"])
    text = "".join(tok.explain(tok.encode(chunk("arm"))))
    assert "a\\x1b[2J" in text and "\x1b" not in text and "\n" not in text
