"""A vocabulary can grow, and each of its ids keeps its meaning."""

import json

import numpy as np
import pytest

from motionpiece import MotionPieceError, MotionPieceWarning, Rotation, Tokenizer
from tests.formats.cases import GOLDEN, fit_arguments
from tests.motions import LAYOUTS, file_bytes, mean_tokens, smooth_episodes, unclamped, windows
from tests.rotating import swaying, written

OLD, NEW = ["x", "y", "dz"], ["y", "lift", "grip"]


def other_robot(seed):
    return [np.column_stack([e[:, 0], 50 * e[:, 1], e[:, 2] > 0]) for e in smooth_episodes(seed)]


@pytest.fixture(scope="module")
def grown(tokenizer):
    """First by a robot, and then by more of the old one's data."""
    size = tokenizer.vocab_size
    first = Tokenizer.fit(other_robot(2), vocabulary=tokenizer, vocab_size=size + 400, columns=NEW)
    return first, Tokenizer.fit(
        smooth_episodes(3), vocabulary=first, vocab_size=size + 500, columns=OLD
    )


def test_every_old_row_decodes_to_the_same_values(tokenizer, chunks, grown):
    rows, rng = tokenizer.encode(chunks), np.random.default_rng(0)
    for _ in range(30):  # rows that a policy might say, and no encoder would
        stream, later = tokenizer.stream(max_tokens=25), grown[1].stream(columns=OLD, max_tokens=25)
        while (allowed := np.flatnonzero(stream.allowed())).size:
            assert later.allowed()[allowed].all()
            stream.push(rng.choice(allowed))
            later.push(stream.tokens[-1])
        rows.append(stream.tokens)
    for new in grown:
        assert (new.horizon, new.basis) == (tokenizer.horizon, tokenizer.basis)
        # New data widens the envelope, which is all that differs.
        narrowed = new.with_envelope(*(dict(zip(OLD, e, strict=True)) for e in tokenizer.envelope))
        np.testing.assert_array_equal(narrowed.decode(rows, columns=OLD), tokenizer.decode(rows))
        errors = tokenizer.error(chunks, new.decode(rows[: len(chunks)], columns=OLD))
        assert (errors <= tokenizer.tolerance).all()
    assert grown[1].within_envelope(windows(smooth_episodes(3), 20), columns=OLD).all()
    assert not tokenizer.within_envelope(windows(smooth_episodes(3), 20)).all()
    theirs = grown[0].encode(windows(other_robot(4), 20, 9), columns=NEW)
    np.testing.assert_array_equal(*(unclamped(new).decode(theirs, columns=NEW) for new in grown))


def test_both_robots_keep_the_bound_and_the_new_merges_pay(tokenizer, chunks, grown, tmp_path):
    grown[1].save(tmp_path / "grown.json")
    new = Tokenizer.load(tmp_path / "grown.json")
    assert (new.vocab_size, new.column_names) == (
        tokenizer.vocab_size + 500,
        (*OLD, "lift", "grip"),
    )
    for names, held in ((OLD, chunks), (NEW, windows(other_robot(4), 20, 3))):
        rows = new.encode(held, columns=names)
        errors = new.error(held, new.decode(rows, columns=names), columns=names)
        assert (errors <= new.tolerance[list(new.match_columns(names))]).all()
        stream = new.stream(columns=names)
        for token in rows[0]:
            assert stream.allowed()[token]
            stream.push(token)
    more = windows(smooth_episodes(3), 20)
    assert mean_tokens(new, more, columns=OLD) < 0.97 * mean_tokens(tokenizer, more)


def test_a_token_is_the_atoms_of_its_parts(tokenizer, grown):
    new, merged = grown[1], 0
    assert all(new.parts(token) == tokenizer.parts(token) for token in range(tokenizer.vocab_size))
    for token in range(tokenizer.vocab_size, new.vocab_size):
        atoms = sorted(atom[1:] for atom in new.codec.spell(token))
        if parts := new.parts(token):
            assert max(parts) < token
            assert atoms == sorted(atom[1:] for part in parts for atom in new.codec.spell(part))
            merged += 1
        else:
            assert len(atoms) == 1
    assert merged > 200
    with pytest.raises(MotionPieceError, match="token"):
        new.parts(new.vocab_size)


def test_sharding_does_not_show_and_a_file_serves_as_well(tokenizer, grown, tmp_path):
    tokenizer.save(tmp_path / "old.json")
    options = {"vocab_size": grown[0].vocab_size, "columns": NEW, "shards": 3}
    again = Tokenizer.fit(other_robot(2)[::-1], vocabulary=tmp_path / "old.json", **options)
    assert file_bytes(again, tmp_path) == file_bytes(grown[0], tmp_path)


def test_more_merges_alone_leave_format_1_as_it_is(tmp_path):
    old = Tokenizer.load(GOLDEN / "schemes.json")
    episodes = fit_arguments("schemes", np.load(GOLDEN / "episodes.npz"))["episodes"]
    new = Tokenizer.fit(episodes, vocabulary=old, vocab_size=old.vocab_size + 50)
    before, after = (json.loads(file_bytes(tokenizer, tmp_path)) for tokenizer in (old, new))
    assert after["format_version"] == 1
    assert (after["columns"], after["merges"][:-50]) == (before["columns"], before["merges"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unnamed_robots_go_by_their_width(layout):
    old = Tokenizer.fit(smooth_episodes(), 6, stride=3, **LAYOUTS[layout])
    wider = smooth_episodes(1, columns=4)
    new = Tokenizer.fit(wider, tolerance=[0.1, 0.2, 0.3, 0.4], vocabulary=old, vocab_size=2400)
    assert new.tolerance[3:].tolist() == [0.1, 0.2, 0.3, 0.4]
    assert new.match_columns(old.column_names, named=False) == (0, 1, 2)
    assert new.match_columns("abcd", named=False) == (3, 4, 5, 6)


def test_a_new_robot_may_bring_a_rotation_and_an_old_one_keeps_its_own():
    turns, names = [written("wxyz", e) for e in swaying()], list("wxyz")
    old = Tokenizer.fit(smooth_episodes(), 6, vocab_size=300, columns=list("abc"), basis="cosine")
    new = Tokenizer.fit(
        turns, vocabulary=old, vocab_size=600, columns=names, rotations=Rotation("wxyz", range(4))
    )
    newer = Tokenizer.fit(turns[:2], vocabulary=new, vocab_size=650, columns=names)
    assert newer.rotations == new.rotations
    back = newer.decode(newer.encode(turns[3][:6], columns=names), columns=names)
    assert newer.error(turns[3][:6], back, columns=names).max() <= 1


def test_new_data_may_lie_beyond_the_old_reach_in_format_2():
    old, more = (
        Tokenizer.fit(smooth_episodes(), 6, vocab_size=300, basis="cosine"),
        smooth_episodes(1),
    )
    more[0][5:9] = 1e4
    new = Tokenizer.fit(more, vocabulary=old, vocab_size=340)
    assert (abs(new.decode(new.encode(more[0][:6])) - more[0][:6]) <= new.tolerance).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 30}, "horizon is 20"),
        ({"vocab_size": 400}, "so vocab_size cannot be 400"),
        ({"tolerance": 1e-4}, "has a tolerance of"),
        ({"delta": "x"}, "is of kind position"),
        ({"max_tokens": 9}, "max_tokens"),
        ({"states": smooth_episodes()}, "leave out the state"),
        ({"scale": 57.3}, "unit"),
        ({"scale": 1 / 57.3}, "other units"),
    ],
)
def test_what_would_change_a_meaning_is_refused(tokenizer, options, message):
    options = {"vocab_size": 2100, "columns": OLD, **options}
    episodes = np.multiply(smooth_episodes(), options.pop("scale", 1))
    with pytest.raises(MotionPieceError, match=message):
        Tokenizer.fit(episodes, vocabulary=tokenizer, **options)


@pytest.mark.filterwarnings("ignore:the episodes seem")
@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"delta": "*"}, 1e-3),
        ({"delta": "*"}, 1e3),
        ({"angles": "*"}, 57.3),
        ({"rotations": "rotvec:*"}, 57.3),
    ],
)
def test_other_units_are_refused_in_every_kind_of_column(options, scale):
    old = Tokenizer.fit(smooth_episodes(), 4, vocabulary="universal", **options)
    with pytest.raises(MotionPieceError, match="other units"):
        Tokenizer.fit(np.multiply(smooth_episodes(), scale), vocabulary=old, vocab_size=2060)


@pytest.mark.filterwarnings("error")
def test_the_same_data_passes_whatever_its_outliers_and_another_unnamed_arm_does_not():
    episodes = smooth_episodes()
    episodes[0][7] = 200
    old = Tokenizer.fit(episodes, 30, vocabulary="universal")
    for more in (episodes, smooth_episodes(1)):
        assert (
            Tokenizer.fit(
                more, vocabulary=old, vocab_size=2060, columns=old.column_names
            ).vocab_size
            == 2060
        )
    with pytest.raises(MotionPieceError, match="only their number matches"):
        Tokenizer.fit(np.add(smooth_episodes(), 30), vocabulary=old, vocab_size=2060)


def test_a_vocabulary_with_no_room_says_so():
    old = Tokenizer.fit(smooth_episodes(), 30, "0.2%", 300, columns=OLD)
    with pytest.warns(MotionPieceWarning, match="nothing was added"):
        Tokenizer.fit(smooth_episodes(), vocabulary=old, vocab_size=300, columns=OLD)
    with pytest.raises(MotionPieceError, match=r"smallest that works is 3\d\d"):
        Tokenizer.fit(other_robot(0), vocabulary=old, vocab_size=301, columns=NEW)


@pytest.mark.filterwarnings("error")
def test_columns_that_rest_but_for_rare_bursts_are_not_taken_for_other_units():
    rng = np.random.default_rng(0)
    episodes = list(rng.normal(0, 1e-3, (8, 400, 2)))
    episodes[0][100:110] += np.hanning(10)[:, None] * 3
    old = Tokenizer.fit(episodes, 10, 0.001, vocab_size=500)
    grown = Tokenizer.fit(episodes, vocabulary=old, vocab_size=520)
    assert (grown.tolerance == old.tolerance).all()
    with pytest.raises(MotionPieceError, match="other units"):
        Tokenizer.fit([e / 57.3 for e in episodes], vocabulary=old, vocab_size=520)
