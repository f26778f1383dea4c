"""The C library, built by CMake without Python, gives Python's values and masks."""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from motionpiece import Tokenizer
from tests.formats.cases import GOLDEN, GOLDEN_2, GOLDEN_3
from tests.motions import smooth_episodes
from tests.shared_data import ROOT

STORED = sorted(f for folder in (GOLDEN, GOLDEN_2, GOLDEN_3) for f in folder.glob("*.robot-*.npz"))
ROW = "1 2 3"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Unoptimized and as one unit, which is quickest, and shows that no flag changes a value."""
    folder, cmake = tmp_path_factory.mktemp("c"), Path(sys.executable).with_name("cmake")
    options = [
        "-DMOTIONPIECE_WERROR=ON",
        f"-DCMAKE_PREFIX_PATH={ROOT}/build/json/usr",  # See the Makefile.
        "-DCMAKE_UNITY_BUILD=ON",
        "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0",
    ]
    for arguments in (["-S", ROOT / "native", "-B", folder, *options], ["--build", folder]):
        subprocess.run([cmake, *arguments], check=True)
    return folder


def example(built, file, row, columns=()):
    command = [built / "motionpiece_example", file, *columns]
    return subprocess.run(command, input=row, capture_output=True, text=True, errors="replace")


def assert_same(built, file, row, columns=None):
    tokenizer, choices = Tokenizer.load(file), []
    stream = tokenizer.stream(columns=columns)
    for token in row:
        choices.append(stream.allowed().sum() + stream.complete)
        stream.push(token)
    done = example(built, file, " ".join(map(str, row)), columns or ())
    assert done.returncode == 0, done.stderr
    first, *frames = done.stdout.splitlines()
    assert list(map(int, first.split()[1:])) == choices
    np.testing.assert_array_equal(np.loadtxt(frames, ndmin=2), stream.finish())


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_golden_tokenizer(built, stored):
    file, arrays = stored.with_name(f"{stored.name.split('.')[0]}.json"), np.load(stored)
    names = [Tokenizer.load(file).column_names[index] for index in arrays["columns"]]
    rows = np.split(arrays["tokens"], arrays["offsets"][1:-1])
    stream, random = (
        Tokenizer.load(file).stream(columns=names, max_tokens=60),
        np.random.default_rng(0),
    )
    rows = [row for row in rows if stream.rules().gate not in row]
    while (allowed := np.flatnonzero(stream.allowed())).size:  # a row that the envelope must hold
        stream.push(random.choice(allowed))
    for row in (*sorted(rows, key=len)[-1:], stream.tokens):
        assert_same(built, file, list(map(int, row)), names)


def test_decoding_needs_the_end_token_and_leaves_the_envelope_only_with_a_seal(built):
    library = ctypes.CDLL(str(next(built.glob("libmotionpiece.*"))))
    library.motionpiece_load.restype = ctypes.c_void_p
    tokenizer = Tokenizer.load(GOLDEN_3 / "time.json")
    handle = ctypes.c_void_p(library.motionpiece_load(bytes(GOLDEN_3 / "time.json"), None, None))

    def decode(row):
        ids, chunk = np.array(row, np.int32), np.zeros((12, 5))
        failed = library.motionpiece_decode(
            handle, ids.ctypes, ctypes.c_size_t(len(ids)), chunk.ctypes
        )
        return None if failed else chunk

    far = np.tile(tokenizer.envelope[1] + 5 * tokenizer.tolerance, (12, 1))
    row = tokenizer.encode(far)
    assert (np.abs(decode([*row, 0, 0]) - far) <= tokenizer.tolerance).all()
    assert (decode([*row[: row.index(2)], 1]) == tokenizer.envelope[1]).all()
    assert decode(row[:-1]) is None and decode([*row[:-2], 1]) is None
    library.motionpiece_free(handle)


def test_names_in_any_script_and_a_file_that_another_tool_rewrote(built, tmp_path):
    names, file = ['é "a"\\', "関節", "🤖\t"], tmp_path / "tokenizer.json"
    tokenizer = Tokenizer.fit(smooth_episodes(), 5, vocab_size=200, columns=names)
    tokenizer.save(file)
    row = tokenizer.encode(smooth_episodes()[0][:5])
    assert_same(built, file, row, names[::-1])
    rewritten = json.dumps(
        json.loads(file.read_text()), indent=2, ensure_ascii=False, sort_keys=True
    )
    file.write_bytes(rewritten.replace("\n", "\r\n").encode())
    assert_same(built, file, row, names)
    assert_same(built, file, row)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "is cut off"),
        (lambda text: "[" * 10**5, "not JSON"),
        (lambda text: text.replace('"format_version": 2', '"format_version": 4'), "upgrade"),
        (lambda text: "[" * 10**5 + "]" * 10**5, "not an object"),
        (lambda text: '{"format":' * 10**5 + "0" + "}" * 10**5, "not text"),
        (lambda text: text + "}", "not JSON"),
        (lambda text: text.replace('"horizon": 12', '"horizon": 1e300'), "not a whole number"),
        (lambda text: text.replace('"horizon": 12', '"horizon": 13'), "other tokens"),
        (lambda text: text.replace('"merges"', '"other"'), "merges is missing"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(built, tmp_path, damage, message):
    (tmp_path / "t.json").write_text(damage((GOLDEN_2 / "schemes.json").read_text()))
    done = example(built, tmp_path / "t.json", ROW)
    assert done.returncode == 1
    assert message in done.stderr


def test_bad_arguments_fail_with_a_message(built, tmp_path):
    file = GOLDEN_2 / "schemes.json"
    assert "not a readable file" in example(built, tmp_path, ROW).stderr
    assert "no column elbow" in example(built, file, ROW, ["elbow"]).stderr
    assert "outside the vocabulary" in example(built, file, "-1").stderr
    assert "without a value" in example(built, file, "").stderr

    library = ctypes.CDLL(str(next(built.glob("libmotionpiece.*"))))
    library.motionpiece_load.restype = ctypes.c_void_p
    library.motionpiece_error.restype = library.motionpiece_fingerprint.restype = ctypes.c_char_p
    handle = ctypes.c_void_p(library.motionpiece_load(bytes(file), None, None))
    assert library.motionpiece_fingerprint(handle).decode() == Tokenizer.load(file).fingerprint
    assert library.motionpiece_decode(handle, None, None, None) == -1
    assert library.motionpiece_error() == b"chunk is NULL"
    library.motionpiece_free(handle)
