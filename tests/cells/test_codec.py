import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from motionpiece.cells import CellCodec, train
from tests.reference.codec import ReferenceCodec, Rejected
from tests.reference.random_cases import random_cells, random_layout, random_rules

LINES = Path(__file__).with_name("codec_vectors.jsonl").read_text().splitlines()
VECTORS = [json.loads(line) for line in LINES]
FIELDS = ("bins", "zero", "spatial_merges", "lookahead", "temporal_merges")
each_vector = pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])


def decoded(codec, tokens, horizon, active):
    """The cells from either implementation, or None for a rejected stream."""
    try:
        if isinstance(codec, ReferenceCodec):
            return codec.decode(tokens, horizon, active)
        return codec.decode([tokens], horizon=horizon, active=active)[0].tolist()
    except (ValueError, Rejected):
        return None


@each_vector
def test_both_implementations_give_the_known_answers(vector):
    arguments = {name: vector[name] for name in FIELDS}
    native, twin = CellCodec(**arguments), ReferenceCodec(**arguments)
    cells = np.array([chunk["cells"] for chunk in vector["chunks"]])
    rows = [chunk["tokens"] for chunk in vector["chunks"]]
    assert native.vocab_size == vector["vocab_size"]
    assert native.encode(cells) == rows == [twin.encode(chunk) for chunk in cells.tolist()]
    assert (native.decode(rows, horizon=vector["horizon"], active=cells[:, 0] >= 0) == cells).all()
    for stream in vector["streams"]:
        for codec in (native, twin):
            found = decoded(codec, stream["tokens"], vector["horizon"], stream["active"])
            assert found == stream["cells"]


@pytest.mark.parametrize("seed", range(40))
def test_native_equals_the_twin_on_any_vocabulary(seed):
    rng = np.random.default_rng(seed)
    bins, zero = random_layout(rng, rng.integers(1, 4), most_bins=3)
    horizon, lookahead = int(rng.choice([1, 2, 9, 64, 70])), int(rng.choice([1, 3, 8, 32]))
    cells = random_cells(rng, bins, zero, 6, horizon)
    if seed % 2:
        rules = random_rules(rng, bins, zero, lookahead, 40)
    else:
        rules = train(cells, bins, zero, 50, lookahead).temporal_merges
    native, twin = (kind(bins, zero, (), lookahead, rules) for kind in (CellCodec, ReferenceCodec))
    for chunk, row in zip(cells.tolist(), native.encode(cells), strict=True):
        active = [cell >= 0 for cell in chunk[0]]
        assert row == twin.encode(chunk)
        assert decoded(native, row, horizon, active) == chunk
        for _ in range(8):
            at = rng.integers(len(row) + 1)
            wrong = rng.integers(-1, native.vocab_size + 1, rng.integers(2)).tolist()
            damaged = row[:at] + wrong + row[at + rng.integers(2) :]
            assert decoded(native, damaged, horizon, active) == decoded(
                twin, damaged, horizon, active
            )


@pytest.mark.parametrize(("slots", "horizon"), [(1024, 3), (65, 20), (2, 1024)])
def test_round_trip_at_the_limits(slots, horizon):
    rng = np.random.default_rng(slots)
    bins, zero = random_layout(rng, slots)
    cells = random_cells(rng, bins, zero, 5, horizon)
    codec = train(cells, bins, zero, sum(bins) + 100)
    assert codec.temporal_merges
    assert (codec.decode(codec.encode(cells), horizon, cells[:, 0] >= 0) == cells).all()


def test_threads_dtypes_strides_and_pickling_change_nothing():
    rng = np.random.default_rng(0)
    bins, zero = random_layout(rng, 5)
    cells = random_cells(rng, bins, zero, 700, 12)
    codec = train(cells, bins, zero, 200, spatial_vocab_size=40)
    rows = codec.encode(cells)
    tokens, offsets = codec.encode_flat(cells.astype(np.int8), threads=3)
    assert [part.tolist() for part in np.split(tokens, offsets[1:-1])] == rows
    assert pickle.loads(pickle.dumps(codec)).encode(np.asfortranarray(cells), threads=2) == rows
    assert (codec.decode_flat(tokens, offsets, 12, cells[:, 0] >= 0, threads=3) == cells).all()


def test_sparse_bpe_file_round_trips_with_null_for_held(tmp_path):
    codec = CellCodec([3, 2, 2], [1, -1, -2], [(0, 2)], 4, [(7, 6, 0)])
    codec.save(tmp_path)
    assert json.loads((tmp_path / "sparse_bpe.json").read_text()) == {
        "format": "actioncodec2_sparse_bpe",
        "format_version": 1,
        "layout": {"bins": [3, 2, 2], "zero": [1, None, -2]},
        "lookahead": 4,
        "spatial_merges": [[0, 2]],
        "temporal_merges": [[7, 6, 0]],
    }
    assert CellCodec.load(tmp_path / "sparse_bpe.json").__reduce__() == codec.__reduce__()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bins": [2] * 1025, "zero": [0] * 1025}, "1 to 1024 slots"),
        ({"bins": [1, 2]}, "slot 0 needs"),
        ({"bins": [65536, 2]}, "atoms"),
        ({"bins": [2**70, 2]}, "at most"),
        ({"zero": [3, -1]}, "zero must be"),
        ({"zero": [0]}, "zero has 1"),
        ({"lookahead": 33}, "lookahead"),
        ({"spatial_merges": [(0, 1)]}, "overlap"),
        ({"spatial_merges": [(0, 5)]}, "earlier token"),
        ({"temporal_merges": [(4, 4, 0)]}, "overlap"),
        ({"temporal_merges": [(0, 1, 8)]}, "lookahead of 8"),
        ({"temporal_merges": [(0, 1, -1)]}, "negative"),
        ({"temporal_merges": [(0, 1, 1)] * 2}, "repeats"),
        ({"temporal_merges": [(0, 1)]}, "3 numbers"),
    ],
)
def test_bad_vocabularies_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        CellCodec(**{"bins": [3, 2], "zero": [1, -1], **change})


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[[3, 0]]], "cell 3 is outside"),
        ([[[1, -2]]], "cell -2 is outside"),
        ([[[2**32 + 1, 0]]], "is outside"),
        (np.full((1, 1, 2), 2**64 - 1, np.uint64), "is outside"),
        ([[[1, 0], [-1, 0]]], "every frame or on none"),
        ([[[1, -1], [1, 0]]], "every frame or on none"),
        ([[[1.0, 0.0]]], "integers"),
        ([[1, 0]], "shape"),
        (np.ones((1, 1025, 2), int), "horizon"),
    ],
)
def test_bad_cells_are_refused_and_leave_the_codec_whole(cells, message):
    codec = CellCodec([3, 2], [1, -1])
    with pytest.raises(ValueError, match=message):
        codec.encode(cells)
    assert codec.encode([[[0, 1], [1, 1]]]) == [[0, 3]]


def test_a_rejection_names_row_position_and_reason():
    codec = CellCodec([3, 2], [1, -1])
    with pytest.raises(ValueError, match=r"row 1, position 1 \(id 3\).*already set"):
        codec.decode([[2], [2, 3]], horizon=2)
    with pytest.raises(ValueError, match="offsets"):
        codec.decode_flat([2], [0, 2], horizon=2)
