"""Tokenizers as each format first wrote them. Policies depend on these ids: none may change."""

import json
import pickle

import numpy as np
import pytest

from motionpiece import Tokenizer
from motionpiece.cells import CellCodec
from tests.formats.cases import (
    CASES,
    FITS,
    FITS_3,
    GOLDEN,
    GOLDEN_2,
    GOLDEN_3,
    NEWER,
    ROBOTS,
    fit_arguments,
)
from tests.motions import unclamped


def rows_of(stored):
    return [row.tolist() for row in np.split(stored["tokens"], stored["offsets"][1:-1])]


def unpickled(name):
    return pickle.loads((GOLDEN / "pickles" / f"{name}.pickle").read_bytes())


def test_the_files_cover_every_scheme_of_every_kind_of_column():
    columns = [c for name in CASES for c in Tokenizer.load(GOLDEN / f"{name}.json").columns]
    found = {("delta" if c.delta else "angle" if c.period else "plain", c.scheme) for c in columns}
    assert found == {
        *(("plain", scheme) for scheme in ("held", "steps", "lines", "discrete")),
        *(("angle", scheme) for scheme in ("held", "steps", "lines")),
        *(("delta", scheme) for scheme in ("steps", "lines")),
    }
    assert {bool(column.period) for column in columns if column.relative} == {False, True}


@pytest.mark.parametrize(
    ("folder", "name", "robot"),
    [
        (folder, name, n)
        for folder, names in (
            (GOLDEN, ROBOTS),
            (GOLDEN_2, [*CASES, *NEWER]),
            (GOLDEN_3, ["cosine", "time", "folded", "rotations"]),
        )
        for name in names
        for n in range(len(ROBOTS.get(name, [0])))
    ],
)
def test_chunks_give_the_same_tokens_and_tokens_the_same_values(folder, name, robot):
    tokenizer = Tokenizer.load(folder / f"{name}.json")
    stored = np.load(folder / f"{name}.robot-{robot}.npz")
    used, rows = stored["columns"].tolist(), rows_of(stored)
    assert list(tokenizer.match_columns(stored["names"].tolist(), bool(stored["named"]))) == used
    for dtype in (np.float32, np.float64):
        assert tokenizer.encode(stored["chunks"].astype(dtype), columns=used) == rows
    np.testing.assert_array_equal(tokenizer.decode(rows, columns=used), stored["decoded"])

    # A stream is held within the envelope, and refuses the gate. Some chunks lie far outside.
    roomy = tokenizer if tokenizer.end_token else unclamped(tokenizer)
    gate = tokenizer.stream(columns=used).rules().gate
    for row, decoded in zip(rows[::6], stored["decoded"][::6], strict=True):
        stream = roomy.stream(columns=used)
        if gate not in row:
            for token in row:
                assert stream.allowed()[token]
                stream.push(token)
            np.testing.assert_array_equal(stream.finish(), decoded)


@pytest.mark.parametrize(
    "file",
    [
        *(GOLDEN / f"{name}.json" for name in [*CASES, *FITS]),
        *(GOLDEN_2 / f"{name}.json" for name in [*CASES, *NEWER]),
    ],
)
def test_a_tokenizer_keeps_its_fingerprint_and_is_saved_as_it_was(file, tmp_path):
    data, tokenizer = file.read_bytes(), Tokenizer.load(file)
    assert tokenizer.fingerprint == json.loads(data)["fingerprint"]
    tokenizer.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == data


@pytest.mark.parametrize("name", FITS_3)
def test_fitting_format_3_again_gives_the_same_file(name):
    case, options = FITS_3[name]
    again = Tokenizer.fit(**fit_arguments(case, np.load(GOLDEN / "episodes.npz")) | options)
    assert again.fingerprint == Tokenizer.load(GOLDEN_3 / f"{name}.json").fingerprint


def test_a_pickled_tokenizer_opens():
    tokenizer, stored = unpickled("tokenizer"), np.load(GOLDEN / "schemes.robot-0.npz")
    assert tokenizer.fingerprint == Tokenizer.load(GOLDEN / "schemes.json").fingerprint
    assert tokenizer.encode(stored["chunks"]) == rows_of(stored)


def test_a_pickled_or_saved_codec_opens():
    tokenizer = Tokenizer.load(GOLDEN / "schemes.json")
    rows = rows_of(np.load(GOLDEN / "schemes.robot-0.npz"))
    cells = tokenizer.codec.decode(rows, tokenizer.horizon)
    for codec in (unpickled("codec"), CellCodec.load(GOLDEN / "sparse_bpe.json")):
        assert codec.encode(cells) == rows


def test_pickled_limits_statuses_and_id_maps_mean_the_same():
    tokenizer, stored = Tokenizer.load(GOLDEN / "schemes.json"), np.load(GOLDEN / "exported.npz")
    rows = rows_of(stored)
    limited = tokenizer.decode(rows, limits=unpickled("limits"))
    np.testing.assert_array_equal(limited, stored["limited"])
    cut = [row[:-2] for row in rows]
    repaired, statuses = unclamped(tokenizer).decode(
        cut, True, fallback=[0.0] * 5, return_status=True
    )
    np.testing.assert_array_equal(repaired, stored["repaired"])
    assert statuses == unpickled("statuses")
    assert unpickled("ids").to_model([[0, 7]]) == [[1000, 993, 1]]


def load_exported(transformers):
    return transformers.AutoProcessor.from_pretrained(GOLDEN / "exported", trust_remote_code=True)


@pytest.mark.parametrize("source", ["folder", "pickle"])
def test_a_processor_gives_its_host_the_same_tokens_and_values(source, request):
    if source == "folder":
        processor = load_exported(request.getfixturevalue("transformers"))
    else:
        processor = unpickled("processor")
    stored = np.load(GOLDEN / "exported.npz")
    rows = rows_of(stored)
    assert processor(stored["actions"]) == rows
    np.testing.assert_array_equal(processor.decode(rows), stored["decoded"])
    np.testing.assert_array_equal(processor.scale, stored["scale"])
    assert list(map(ord, processor.bpe_tokenizer.decode(rows[-1]))) == stored["text"].tolist()
