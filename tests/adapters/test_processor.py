"""The exported tokenizer, called as the hosts call it."""

import warnings

import numpy as np
import pytest

from motionpiece import MotionPieceError, MotionPieceWarning, RepairError, Tokenizer
from motionpiece.adapters import MotionPieceProcessor, Normalization, export
from tests.adapters.robot import (
    HORIZON,
    NAMES,
    decode_as_lerobot,
    episodes,
    export_raw,
    host_functions,
    worst,
    write_statistics,
)

LEROBOT_MODES = ["mean-std", "quantiles", "quantile10", "min-max"]


def exported(tok, folder, host, mode, **options):
    return export(tok, folder, Normalization.read(write_statistics(folder, host), mode), **options)


@pytest.mark.parametrize("mode", LEROBOT_MODES)
def test_lerobot_keeps_the_tolerance_in_raw_units(tok, chunks, tmp_path, mode):
    processor = exported(tok, tmp_path, "lerobot", mode)
    normalize, unnormalize = host_functions("lerobot", mode)
    rows = [processor(chunk[None])[0] for chunk in normalize(chunks)]
    back = unnormalize(np.array([decode_as_lerobot(processor, row) for row in rows], np.float32))
    assert chunks[..., 4].max() == 5
    assert worst(tok, chunks, back) <= 1
    # The tokens are those of the raw actions, but for the odd tie that float32 breaks.
    assert np.mean([a == b for a, b in zip(rows, tok.encode(chunks), strict=True)]) > 0.95


@pytest.mark.parametrize("mode", ["quantiles", "mean-std"])
@pytest.mark.parametrize("pads_first", [True, False])
def test_openpi_keeps_the_tolerance_with_padding(tok, chunks, tmp_path, mode, pads_first):
    def pad(values):
        return np.pad(values, ((0, 0), (0, 0), (0, 32 - len(NAMES))))

    width = 32 if pads_first else None
    normalization = Normalization.read(write_statistics(tmp_path, "openpi", width), mode)
    processor = export(tok, tmp_path, normalization, pad_to=32)
    normalize, unnormalize = host_functions("openpi", mode, width)
    given = normalize(pad(chunks)) if pads_first else pad(normalize(chunks))
    back = processor.decode(processor(given), time_horizon=HORIZON, action_dim=32)
    np.testing.assert_allclose(back[..., 5:], given[..., 5:], atol=1e-9)
    assert worst(tok, chunks, unnormalize(back[..., : width or 5])[..., :5]) < 1 + 1e-6
    assert processor.decode(processor(given[..., :5]), action_dim=5).shape == chunks.shape


def test_characters_alone_come_close_and_the_division_adds_the_rest(tok, chunks):
    processor = MotionPieceProcessor(tok)
    first, second = processor(chunks[:2])
    exact = decode_as_lerobot(processor, first)
    np.testing.assert_allclose(exact, processor.decode([first])[0], atol=1e-9)

    text = processor.bpe_tokenizer.decode(first)
    codes = np.reshape([*map(ord, text)], (HORIZON, -1)) + processor.min_token
    plain = codes / np.array(processor.scale)
    assert 0 < np.abs((codes / processor.scale - plain) * processor.scale).max() <= 0.5
    processor.bpe_tokenizer.decode(second)
    np.testing.assert_array_equal(codes / processor.scale, plain)


@pytest.mark.filterwarnings("ignore:.*held inside")
def test_any_legal_row_reaches_lerobot_within_the_envelope(tok):
    processor, random = MotionPieceProcessor(tok), np.random.default_rng(0)
    for _ in range(20):
        stream = tok.stream()
        while (allowed := np.flatnonzero(stream.allowed())).size:
            stream.push(random.choice(allowed))
        back = decode_as_lerobot(processor, stream.tokens)
        np.testing.assert_allclose(back, np.clip(stream.finish(), *tok.envelope), atol=1e-7)


def test_lerobot_can_take_fewer_steps_than_the_horizon(tok, chunks, tmp_path):
    processor = export_raw(tok, tmp_path, action_steps=3)
    back = decode_as_lerobot(processor, processor(chunks[0])[0], frames=3)
    assert worst(tok, chunks[0, :3], back) <= 1
    with pytest.raises(MotionPieceError, match=r"shape \(5, 5\).*--action-steps"):
        np.zeros((5, 5), int) / processor.scale  # LeRobot pads or cuts our text to its own shape.


@pytest.mark.parametrize("tok", ["time"], indirect=True)
def test_damage_holds_still_and_warns_every_time(tok, chunks, tmp_path):
    processor = exported(tok, tmp_path, "lerobot", "mean-std")
    longest = max(tok.encode(chunks), key=len)
    whole = processor.decode([longest])[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            held = processor.decode([[*longest[:-2], 10**6]])[0]
    assert [warning.category for warning in caught] == [MotionPieceWarning] * 3
    assert f"position {len(longest) - 2}" in str(caught[0].message)
    np.testing.assert_array_equal(held[0], whole[0])
    np.testing.assert_array_equal(held[-1], held[-2])
    with pytest.warns(MotionPieceWarning, match="cut off"):
        processor.decode([longest[:-1]])
    with pytest.raises(ValueError, match="row 0"):
        processor.decode([[10**6]], repair=False)


@pytest.mark.parametrize("row", [[], [-7], [10**6, 3]])
def test_a_lost_row_stops_the_host_or_holds_the_pose_that_it_gives(tok, row, tmp_path):
    processor = exported(tok, tmp_path, "lerobot", "mean-std", pad_to=6)
    with pytest.raises(RepairError):
        processor.decode([row])
    with pytest.raises(RepairError):  # LeRobot catches this one, and would go on with zeros,
        processor.bpe_tokenizer.decode(np.array(row, np.int64))
    with pytest.raises(RepairError):  # but not this one.
        np.zeros(6) / processor.scale
    assert processor.scale.shape == (6,)
    pose = [1.5, -1, 0.2, 0, 0, 0]
    with pytest.warns(MotionPieceWarning, match="holds still"):
        np.testing.assert_allclose(processor.decode([row], fallback=pose)[0], [pose] * HORIZON)


def test_a_row_that_places_the_robot_only_roughly_stops_the_host(chunks):
    processor = MotionPieceProcessor(Tokenizer.pretrained(HORIZON, 2))
    with pytest.raises(RepairError, match="no end token"):
        processor.decode([processor(np.ones((HORIZON, 2)))[0][:-1]])


def test_a_lost_relative_chunk_does_not_move():
    states = [episode - 3 for episode in episodes()]
    relative = Tokenizer.fit(episodes(), HORIZON, vocab_size=300, states=states)
    with pytest.warns(MotionPieceWarning, match="holds still"):
        assert not MotionPieceProcessor(relative).decode([[-1]]).any()


def test_takes_torch_tensors(tok, chunks):
    torch = pytest.importorskip("torch")
    processor, tensor = MotionPieceProcessor(tok), torch.tensor(chunks[:4], requires_grad=True)
    rows = processor(tensor)
    assert rows == tok.encode(chunks[:4])
    assert processor(tensor[0]) == rows[:1]
    assert processor(tensor.bfloat16()) == processor(tensor.bfloat16().float())
    np.testing.assert_array_equal(processor.decode(map(torch.tensor, rows)), tok.decode(rows))
    np.testing.assert_array_equal(processor.decode(torch.tensor(rows[0])), tok.decode(rows[:1]))


def test_columns_follow_the_hosts_order(tok, chunks, tmp_path):
    processor = export_raw(tok, tmp_path, columns=["gripper", "x_mm"])
    given = chunks[..., [2, 0]]
    assert (np.abs(processor.decode(processor(given)) - given) <= tok.tolerance[[2, 0]]).all()


def test_refuses_other_shapes_and_values_in_the_padding(tok, chunks, tmp_path):
    processor = export_raw(tok, tmp_path, pad_to=7)
    with pytest.raises(MotionPieceError, match="--horizon 5"):
        processor(chunks[:, :5])
    with pytest.raises(MotionPieceError, match="--horizon 50"):
        processor.decode([[0]], time_horizon=50)
    with pytest.raises(MotionPieceError, match="--pad-to 32"):
        processor.decode([[0]], action_dim=32)
    with pytest.raises(MotionPieceError, match=r"\(B, H, D\)"):
        processor(chunks[0, 0])
    padded = np.pad(chunks, ((0, 0), (0, 0), (0, 2)))
    for value in (0.5, np.nan):
        padded[3, 2, 6] = value
        with pytest.raises(MotionPieceError, match="column 6 holds values"):
            processor(padded)


@pytest.mark.parametrize("dtype", ["float32", "float64", ">f4"])
@pytest.mark.parametrize("options", [{}, {"end_token": True, "max_ids": 280}])
def test_one_chunk_a_call_gives_what_a_batch_does(tok, chunks, dtype, options):
    normalization = Normalization(np.linspace(-1, 1, 7), np.linspace(0.3, 3, 7), flipped=(1, 6))
    processor = MotionPieceProcessor(tok, normalization, NAMES[::-1], **options)
    padded = np.pad(chunks[:40, :, ::-1], ((0, 0), (0, 0), (0, 2)))
    given = normalization.normalize(padded).astype(dtype)
    rows = processor(given)
    assert len(rows) == 40
    assert [processor(chunk)[0] for chunk in given] == rows
    assert [processor(chunk[None, :, :5])[0] for chunk in given] == rows
    assert processor(given[:3]) == rows[:3]
    assert processor(given[:0]) == []
    decoded = processor.decode(rows)
    assert np.array_equal([processor.decode([row])[0] for row in rows], decoded)
    assert np.array_equal(processor.decode(rows[:3]), decoded[:3])
