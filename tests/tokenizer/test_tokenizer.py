import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from motionpiece import Tokenizer, documents, pad_rows, unpad_rows
from motionpiece.errors import FormatError
from motionpiece.tokenizer.robots import ColumnNames, Robot
from tests.motions import file_bytes


def test_single_chunks_batches_and_flat_arrays_agree(tokenizer, chunks):
    rows = tokenizer.encode(chunks)
    tokens, offsets = tokenizer.encode_flat(np.asfortranarray(chunks), threads=2)
    assert (
        tokenizer.encode(chunks[3].tolist()) == rows[3] == tokens[offsets[3] : offsets[4]].tolist()
    )
    back = tokenizer.decode(rows)
    assert (tokenizer.decode(np.array(rows[3])) == back[3]).all()
    assert (tokenizer.decode_flat(tokens, offsets) == back).all()
    assert tokenizer.encode(chunks[:0]) == []


def test_a_policy_that_said_nothing_is_not_an_empty_batch(tokenizer):
    for nothing in [], np.zeros(0, int):
        with pytest.raises(ValueError, match="row 0, position 0"):
            tokenizer.decode(nothing)
    for repair in False, True:
        for no_rows in np.zeros((0, 5), int), pad_rows([]):
            assert tokenizer.decode(no_rows, repair).shape == (0, 20, 3)
        assert tokenizer.decode_padded([], repair)[0].shape[:2] == (0, 20)


def test_the_tokens_are_those_of_the_cell_codec(tokenizer, chunks):
    whole = tokenizer.encode(chunks[tokenizer.within_envelope(chunks)])
    rows = [row[len(tokenizer.head()) : -1] for row in whole]
    assert tokenizer.codec.encode(tokenizer.codec.decode(rows, tokenizer.tiers)) == rows


def test_one_tokenizer_serves_many_threads(tokenizer, chunks):
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(tokenizer.encode, [*chunks] * 10))
    assert found == tokenizer.encode(chunks) * 10


def test_pickles_and_files_give_the_same_tokenizer(tokenizer, chunks, tmp_path):
    data = file_bytes(tokenizer, tmp_path)
    resaved = json.dumps(json.loads(data), indent=2, sort_keys=True).replace("\n", "\r\n")
    resaved = resaved.replace(".0,", ",")  # as JavaScript writes whole numbers
    (tmp_path / "edited.json").write_text(resaved, encoding="utf-8-sig")
    for twin in (pickle.loads(pickle.dumps(tokenizer)), Tokenizer.load(tmp_path / "edited.json")):
        assert twin.encode(chunks) == tokenizer.encode(chunks)
        assert (twin.fingerprint, file_bytes(twin, tmp_path)) == (tokenizer.fingerprint, data)


def test_loading_and_coding_import_nothing_but_numpy(tokenizer, tmp_path):
    tokenizer.save(tmp_path / "t.json")
    program = """
import sys, numpy
before = set(sys.modules)
from motionpiece import Tokenizer
tok = Tokenizer.load(sys.argv[1])
tok.decode(tok.encode(numpy.zeros((1, 20, 3))), repair=True), tok.stream().allowed()
added = {name.split(".")[0] for name in set(sys.modules) - before}
print(sorted(added - sys.stdlib_module_names - {"numpy"}))
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path / "t.json"], text=True
    )
    assert output.strip() == "['motionpiece']"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(format_version=4), "upgrade motionpiece"),
        (lambda d: d.update(format="other"), "not a motionpiece_tokenizer"),
        (lambda d: d.pop("merges"), "'merges' is missing"),
        (lambda d: d["merges"].pop(), "fingerprint"),
        (lambda d: d["checks"][1]["tokens"].pop(), "tokenizes differently"),
        (lambda d: d.update(horizon=10**9), "horizon"),
        (lambda d: d.update(columns=d["columns"] * 1400), "at most 4,096"),
        (lambda d: d["columns"][0].update(bases=[3]), "too few digits|the shared ones"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tokenizer, tmp_path, edit, message):
    document = json.loads(file_bytes(tokenizer, tmp_path))
    edit(document)
    (tmp_path / "t.json").write_text(json.dumps(document))
    with pytest.raises(FormatError, match=message):
        Tokenizer.load(tmp_path / "t.json")


@pytest.mark.parametrize(
    "data",
    [b"", b"[" * 10**6, b'{"format": "motionpiece_tok', b"\xff\xfe\x00", pickle.dumps({})],
    ids=len,
)
def test_what_is_not_our_json_is_refused(tmp_path, data):
    (tmp_path / "t.json").write_bytes(data)
    with pytest.raises(FormatError, match=r"t\.json"):
        Tokenizer.load(tmp_path / "t.json")


def test_a_hostile_value_anywhere_is_refused_or_harmless(tokenizer, tmp_path):
    """The fingerprint is forged each time, so that the checks behind it are reached."""
    rng, data, refused = np.random.default_rng(0), file_bytes(tokenizer, tmp_path), 0
    wild = [None, -1, 0, 2**31, 2**80, 1e308, float("nan"), 0.5, "x", [], {}, [[1]], True]
    for _ in range(300):
        parent = document = json.loads(data)
        key = rng.choice(["columns"] * 9 + list(document))
        while isinstance(parent[key], (list, dict)) and parent[key] and rng.random() < 0.85:
            parent = parent[key]
            key = (
                rng.choice(list(parent)) if isinstance(parent, dict) else rng.integers(len(parent))
            )
        parent[key] = wild[rng.integers(len(wild))]
        content = {k: v for k, v in document.items() if k not in ("fingerprint", "checks")}
        forged = {**document, "fingerprint": documents.digest(content)}
        (tmp_path / "t.json").write_text(json.dumps(forged))
        try:
            loaded = Tokenizer.load(tmp_path / "t.json")
        except FormatError:
            refused += 1
            continue
        pickle.dumps(loaded)
        with pytest.warns(UserWarning, match="median"):
            assert np.isfinite(loaded.decode([[-1]], repair=True)).all()
    assert refused > 200


def test_padding_round_trips_and_never_truncates():
    ids, mask = pad_rows([[5, 0], [], [7]], max_tokens=3, pad_id=-100)
    assert ids.tolist() == [[5, 0, -100], [-100] * 3, [7, -100, -100]]
    assert unpad_rows(ids, mask) == [[5, 0], [], [7]]
    with pytest.raises(ValueError, match="row 1 has 2 tokens"):
        pad_rows([[1], [1, 2]], max_tokens=1)


def test_unnamed_columns_match_by_count_or_by_position_in_one_layout():
    arm, six, seven = Robot(("a", "b")), Robot.unnamed(6), Robot.unnamed(7)
    several = ColumnNames.of([six, arm, seven, Robot.unnamed(2)])
    assert [len({*several.match(robot)} & {0, 1}) for robot in (arm, six, Robot.unnamed(2))] == [
        2,
        0,
        0,
    ]
    assert not {*several.match(six)} & {*several.match(seven)}
    assert (
        ColumnNames.of([arm]).match(Robot.unnamed(2))
        == ColumnNames.of([Robot.unnamed(2)]).match(arm)
        == (0, 1)
    )
    assert ColumnNames.of([arm]).match(Robot(("b", "a"))) == (1, 0)
    for robots, robot in [
        ([arm], Robot(("a", "c"))),
        ([arm], six),
        ([seven], six),
        ([six, seven], arm),
    ]:
        with pytest.raises(ValueError, match="tokenizer"):
            ColumnNames.of(robots).match(robot)
