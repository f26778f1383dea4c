"""The exported tokenizer, called as the hosts call it."""

import warnings

import numpy as np
import pytest

from motionpiece import MotionPieceError, MotionPieceWarning, Tokenizer
from motionpiece.adapters import MotionPieceProcessor, Normalization, export
from tests.adapters.robot import (
    HORIZON,
    NAMES,
    decode_as_lerobot,
    episodes,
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


def test_characters_alone_come_close_and_min_token_adds_the_rest(tok, chunks):
    processor = MotionPieceProcessor(tok)
    first, second = processor(chunks[:2])
    exact = decode_as_lerobot(processor, first)
    np.testing.assert_allclose(exact, processor.decode([first])[0], atol=1e-9)

    codes = np.array(list(map(ord, processor.bpe_tokenizer.decode(first))))
    plain = codes + int(processor.min_token)
    assert 0 < np.abs(codes + processor.min_token - plain).max() <= 0.5
    np.testing.assert_array_equal(codes - processor.min_token, codes - int(processor.min_token))
    processor.bpe_tokenizer.decode(second)
    np.testing.assert_array_equal(codes + processor.min_token, plain)


def test_a_legal_chunk_too_wild_for_characters_arrives_whole_with_a_warning(tok):
    processor, random, wild = MotionPieceProcessor(tok), np.random.default_rng(0), 0
    for _ in range(40):
        stream = tok.stream()
        while (allowed := np.flatnonzero(stream.allowed())).size:
            stream.push(random.choice(allowed))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            back = decode_as_lerobot(processor, stream.tokens)
        chunk = stream.finish()
        np.testing.assert_allclose(back, chunk, atol=1e-9 * np.abs(chunk).max())
        wild += bool(caught)
    assert wild


def test_lerobot_can_take_fewer_steps_than_the_horizon(tok, chunks, tmp_path):
    processor = export(tok, tmp_path, action_steps=3)
    back = decode_as_lerobot(processor, processor(chunks[0])[0], frames=3)
    assert worst(tok, chunks[0, :3], back) <= 1


@pytest.mark.parametrize("tok", ["time"], indirect=True)
def test_damage_holds_still_and_warns_every_time(tok, chunks, tmp_path):
    processor = exported(tok, tmp_path, "lerobot", "mean-std")
    longest = max(tok.encode(chunks), key=len)
    whole = processor.decode([longest])[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            held = processor.decode([[*longest[:-1], 10**6]])[0]
    assert [warning.category for warning in caught] == [MotionPieceWarning] * 3
    assert f"position {len(longest) - 1}" in str(caught[0].message)
    np.testing.assert_array_equal(held[0], whole[0])
    np.testing.assert_array_equal(held[-1], held[-2])
    with pytest.warns(MotionPieceWarning, match="cut off"):
        processor.decode([longest[:-1]], cut_off=True)
    with pytest.raises(ValueError, match="row 0"):
        processor.decode([[10**6]], repair=False)


@pytest.mark.parametrize("row", [[], [-7], [10**6, 3]])
def test_lerobot_gets_no_exception_to_answer_with_zeros(tok, row):
    with pytest.warns(MotionPieceWarning, match="median pose"):
        back = decode_as_lerobot(MotionPieceProcessor(tok), np.array(row, np.int64))
    assert worst(tok, np.tile([c.median for c in tok.columns], (HORIZON, 1)), back) < 0.01


def test_a_lost_relative_chunk_does_not_move():
    states = [episode - 3 for episode in episodes()]
    relative = Tokenizer.fit(episodes(), HORIZON, columns=NAMES, states=states, absolute="constant")
    with pytest.warns(MotionPieceWarning, match="no motion"):
        back = MotionPieceProcessor(relative).decode([[-1]])
    np.testing.assert_allclose(back[0], np.tile([0, 0, 0, 0.7, 0], (HORIZON, 1)))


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
    processor = export(tok, tmp_path, columns=["gripper", "x_mm"])
    given = chunks[..., [2, 0]]
    assert (np.abs(processor.decode(processor(given)) - given) <= tok.tolerance[[2, 0]]).all()


def test_refuses_other_shapes_and_values_in_the_padding(tok, chunks, tmp_path):
    processor = export(tok, tmp_path, pad_to=7)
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


@pytest.mark.parametrize("end_token", [False, True])
def test_lists_decode_as_other_rows_do_even_after_a_damaged_one(tok, chunks, end_token):
    normalization = Normalization((0.5,) * 7, (2.0,) * 7, flipped=(1,))
    processor = MotionPieceProcessor(tok, normalization, NAMES[::-1], end_token=end_token)
    given = normalization.normalize(np.pad(chunks[:4, :, ::-1], ((0, 0), (0, 0), (0, 2))))
    for row in processor(given):
        with pytest.warns(MotionPieceWarning):
            processor.decode([[*row[:-1], -1, row[-1]]])
        assert np.array_equal(processor.decode([row]), processor.decode([tuple(row)]))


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


@pytest.mark.parametrize(
    ("column", "value"), [(6, 0.5), (5, np.nan), (0, np.nan), (1, np.inf), (2, 1e300)]
)
def test_one_chunk_a_call_is_refused_as_a_batch_is(tok, chunks, tmp_path, column, value):
    processor = export(tok, tmp_path, pad_to=7)
    given = np.pad(chunks[:40], ((0, 0), (0, 0), (0, 2)))
    given[0, 2, column] = value
    messages = []
    for count in (1, 40):
        with pytest.raises(MotionPieceError) as refusal:
            processor(given[:count])
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]
    assert processor(given[1]) == processor(given[1:])[:1]
