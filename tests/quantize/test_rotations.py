"""Rotations are bounded as rotations. SciPy is the judge."""

import itertools
import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation as SciPy

from jobs.checks.check_bound import read, written
from motionpiece import Limits, MotionPieceError, Rotation, Tokenizer
from motionpiece.errors import FormatError
from motionpiece.quantize.chunks import Recording
from tests.motions import file_bytes, mean_tokens, windows
from tests.rotating import ALL_KINDS, degrees_between, rotating_episodes, swaying

HORIZON = 10
EULERS = [
    f"euler-{case(a + b + c)}"
    for a, b, c in itertools.product("xyz", repeat=3)
    if a != b != c
    for case in (str.lower, str.upper)
]
pytestmark = pytest.mark.filterwarnings("ignore:Gimbal lock")


def fitted(kind, episodes=None, degrees=1.0, frame=None, **options):
    episodes = episodes or [written(kind, episode) for episode in swaying()]
    rotation = Rotation(kind, "*", degrees, frame)
    options = {"vocabulary": "universal", **options}
    return Tokenizer.fit(episodes, HORIZON, stride=3, rotations=[rotation], **options)


def round_trip(tokenizer, chunks):
    return tokenizer.decode(tokenizer.encode(chunks))


def hard_rotations(kind):
    """Smooth, random, at and next to 180 degrees, in gimbal lock, and spinning for many turns."""
    rng = np.random.default_rng(0)
    axes = SciPy.random(200, random_state=1).apply([1, 0, 0])
    nearly = rng.choice([0, 1e-12, -1e-9, 1e-5, -1e-3], (200, 1))
    locked = rng.uniform(-3, 3, (200, 3))
    locked[:, 1] = rng.choice([0, np.pi, np.pi / 2, -np.pi / 2], 200) + nearly[:, 0]
    parts = [
        *swaying(5, count=2),
        SciPy.random(200, random_state=2),
        SciPy.from_rotvec(axes * (np.pi + nearly)),
        SciPy.from_euler(kind[6:] if kind in EULERS else "xyz", locked),
        SciPy.from_rotvec(np.outer(np.arange(100), [0, 0, np.pi / 4])),
        SciPy.identity(20),
    ]
    values = written(kind, SciPy.concatenate(parts))
    return values.reshape(-1, HORIZON, values.shape[1])


def assert_valid(kind, values):
    if kind in ("wxyz", "xyzw"):
        np.testing.assert_allclose(np.linalg.norm(values, axis=-1), 1, atol=1e-12)
    if kind in ("6d", "matrix"):
        np.testing.assert_allclose(
            written(kind, read(kind, values)).ravel(), values.ravel(), atol=1e-12
        )
    assert np.abs(values).max() <= np.pi + 1e-12


@pytest.mark.parametrize("kind", sorted({*ALL_KINDS, *EULERS}))
def test_the_geodesic_angle_is_bounded_and_what_decodes_is_a_rotation(kind):
    tokenizer, chunks = fitted(kind, degrees=0.5), hard_rotations(kind)
    back = round_trip(tokenizer, chunks)
    angles = degrees_between(read(kind, chunks), read(kind, back))
    assert 0.25 < angles.max() <= 0.5
    assert_valid(kind, back)
    errors = tokenizer.error(chunks, back)
    np.testing.assert_allclose(
        errors.reshape(len(angles), -1).T, [angles] * back.shape[2], atol=1e-9
    )
    assert (tokenizer.largest_errors(chunks, *tokenizer.encode_flat(chunks)) == errors.max()).all()


@pytest.mark.parametrize("degrees", [0.01, 20])
def test_an_own_vocabulary_keeps_the_bound_beside_other_columns(degrees):
    episodes = [
        np.insert(written("xyzw", e), [0, 2], e.as_rotvec()[:, 1:] ** 2, 1) for e in swaying()
    ]
    rotation = Rotation("xyzw", [1, 2, 4, 5], degrees)
    tokenizer = Tokenizer.fit(episodes, HORIZON, vocab_size=500, rotations=rotation)
    assert (tokenizer.basis, tokenizer.tolerance[5]) == ("cosine", degrees)
    chunks = np.insert(hard_rotations("xyzw"), [0, 2], 0.3, 2).astype(np.float32)
    back = round_trip(tokenizer, chunks)
    first, second = (read("xyzw", c[..., [1, 2, 4, 5]]) for c in (chunks, back))
    assert degrees_between(first, second).max() <= degrees
    assert (abs(back - chunks)[..., [0, 3]] <= tokenizer.tolerance[[0, 3]]).all()
    order = [5, 3, 1, 0, 4, 2]
    rows = tokenizer.encode(chunks[..., order], columns=order)
    np.testing.assert_array_equal(tokenizer.decode(rows, columns=order), back[..., order])
    with pytest.raises(MotionPieceError, match="part of a rotation"):
        tokenizer.encode(chunks[..., :3], columns=[0, 1, 2])


def test_the_sign_of_a_quaternion_costs_nothing():
    rng, episodes = np.random.default_rng(0), [written("wxyz", e) for e in swaying()]
    flipped = [e * rng.choice([-1, 1], (len(e), 1)) for e in episodes]
    plain, other = (fitted("wxyz", given, vocabulary=None) for given in (episodes, flipped))
    chunks = np.concatenate([windows(episodes, HORIZON, 5), hard_rotations("wxyz")])
    assert plain.encode(chunks * rng.choice([-1, 1], (*chunks.shape[:2], 1))) == plain.encode(
        chunks
    )
    held = windows([written("wxyz", e) for e in swaying(1)], HORIZON)
    assert mean_tokens(other, held) == pytest.approx(mean_tokens(plain, held), rel=0.05)
    assert ((round_trip(plain, held) * held).sum(axis=-1) > 0.99).all()  # the data's own sign


def test_tokens_do_not_depend_on_the_form_or_on_where_its_seam_is():
    def tokens(kind, about):
        episodes = [written(kind, e) for e in swaying(0, about)]
        return mean_tokens(fitted(kind, episodes), windows(episodes, HORIZON, 3))

    seams = [(0, 0, 0), (np.pi, 0, 0), (0, np.pi / 2, 0)]
    counts = [tokens(kind, about) for kind in ("wxyz", "rotvec", "euler-xyz") for about in seams]
    assert max(counts) < 1.02 * min(counts)


def test_angles_may_be_in_degrees():
    episodes = [np.degrees(written("euler-ZYX", e)) for e in swaying()]
    tokenizer = Tokenizer.fit(episodes, 9, rotations="euler-ZYX,degrees:0,1,2=2", vocab_size=300)
    chunks = windows(episodes, 9, 9)
    first, second = (
        read("euler-ZYX", np.radians(c)) for c in (chunks, round_trip(tokenizer, chunks))
    )
    assert 1 < degrees_between(first, second).max() <= 2


@pytest.mark.parametrize("frame", [None, "body"])
@pytest.mark.parametrize("kind", ["wxyz", "rotvec", "6d", "euler-xyz"])
def test_deltas_compose_and_pad_with_the_identity(kind, frame):
    episodes = [written(kind, e[:-1].inv() * e[1:]) for e in swaying()]
    tokenizer = fitted(kind, episodes, 0.2, frame, delta="*", vocabulary=None, vocab_size=400)
    chunks = np.concatenate([windows(episodes, HORIZON, 9), hard_rotations(kind)])
    back = round_trip(tokenizer, chunks)
    poses, drift = [SciPy.identity(len(chunks))] * 2, []
    for t in range(HORIZON):
        turns = [read(kind, array[:, t]) for array in (chunks, back)]
        poses = [p * turn if frame else turn * p for p, turn in zip(poses, turns, strict=True)]
        drift.append(degrees_between(*poses))
    assert np.max(drift) <= 0.2
    np.testing.assert_allclose(tokenizer.error(chunks, back)[..., 0].T, drift, atol=1e-9)

    used = tuple(range(tokenizer.action_dim))
    *_, padded = next(tokenizer.windowing().blocks(Recording(episodes[0], np.array([0, 89]), used)))
    identity = written(kind, SciPy.identity(1))[0]
    assert (padded[-1, 1:] == identity).all()
    repaired = tokenizer.decode([[-1]], True, fallback=identity)
    np.testing.assert_allclose(repaired[0], [identity] * HORIZON, atol=1e-12)


@pytest.mark.parametrize("frame", [None, "world"])
@pytest.mark.parametrize("kind", ["xyzw", "rotvec", "matrix"])
def test_relative_chunks_compose_with_the_state(kind, frame):
    episodes = [written(kind, e) for e in swaying()]
    states = [np.roll(episode, 2, axis=0) for episode in episodes]
    tokenizer = fitted(kind, episodes, frame=frame, states=states)
    chunks, at = windows(episodes, HORIZON, 7), windows(states, HORIZON, 7)[:, 0]
    relative = tokenizer.to_relative(chunks, at)
    pose, state = read(kind, chunks), read(kind, at.repeat(HORIZON, axis=0))
    expected = pose * state.inv() if frame else state.inv() * pose
    assert degrees_between(read(kind, relative), expected).max() < 1e-9
    back = tokenizer.to_absolute(round_trip(tokenizer, relative), at)
    assert degrees_between(pose, read(kind, back)).max() <= 1
    still = tokenizer.decode([[-1]], True, fallback=at[0])
    assert read(kind, still).magnitude().max() == 0


@pytest.mark.filterwarnings("ignore:.*median pose")
@pytest.mark.parametrize("vocabulary", [None, "universal"])
@pytest.mark.parametrize("kind", ["wxyz", "6d"])
def test_any_legal_or_cut_off_row_is_a_rotation(kind, vocabulary):
    tokenizer, rng = fitted(kind, vocabulary=vocabulary), np.random.default_rng(0)
    for _ in range(20):
        stream = tokenizer.stream(max_tokens=30)
        while (allowed := np.flatnonzero(stream.allowed())).size:
            stream.push(rng.choice(allowed))
        prefixes = [stream.tokens[:count] for count in range(6)]
        assert_valid(kind, stream.finish())
        assert_valid(kind, tokenizer.decode(prefixes, True, fallback=stream.finish()[0]))


def test_a_limit_on_speed_is_an_angle_and_one_on_position_is_refused():
    tokenizer, chunks = fitted("wxyz"), hard_rotations("wxyz")
    rows, start = tokenizer.encode(chunks), np.array([1.0, 0, 0, 0])
    slow = tokenizer.decode(rows, limits=Limits(max_step=5, start=start))
    assert_valid("wxyz", slow)
    before = np.insert(slow[:, :-1], 0, start, axis=1)
    assert degrees_between(read("wxyz", before), read("wxyz", slow)).max() == pytest.approx(5)
    free = tokenizer.decode(rows[:9], limits=Limits(max_step=30))
    assert tokenizer.error(tokenizer.decode(rows[:9]), free).max() < 1e-9
    with pytest.raises(MotionPieceError, match="low and high would break"):
        tokenizer.decode(rows, limits=Limits(high=0.5))


def test_a_rotation_is_never_limited_or_held_as_plain_numbers():
    tokenizer, chunks = fitted("wxyz"), hard_rotations("wxyz")
    joined = tokenizer.join(chunks[20], chunks[0, :2], limits=Limits(max_step=9))
    assert degrees_between(read("wxyz", joined[:-1]), read("wxyz", joined[1:])).max() < 9.001
    with pytest.raises(MotionPieceError, match="give the limits to"):
        Limits(max_step=9).apply(tokenizer.columns, chunks)
    with pytest.raises(MotionPieceError, match="fallback holds no wxyz"):
        tokenizer.decode([], True, fallback=np.zeros(4))


def test_the_state_of_an_absolute_rotation_is_not_read():
    episodes = [np.column_stack([written("wxyz", e), e.magnitude()]) for e in swaying()]
    options = {"rotations": "wxyz:0,1,2,3", "absolute": range(4), "vocabulary": "universal"}
    tokenizer = Tokenizer.fit(episodes, 4, states=[0 * e for e in episodes], **options)
    assert [column.relative for column in tokenizer.columns] == [False] * 4 + [True]


def test_sharding_and_the_order_of_episodes_do_not_show(tmp_path):
    episodes, rotations = rotating_episodes(["6d", "rotvec"])
    first, second = (
        Tokenizer.fit(given, 8, vocab_size=400, rotations=rotations, shards=shards)
        for given, shards in ((episodes, 1), (episodes[::-1], 4))
    )
    assert file_bytes(first, tmp_path) == file_bytes(second, tmp_path)


@pytest.mark.parametrize(
    ("kind", "wrong"),
    [
        ("wxyz", [0, 0, 0, 0]),
        ("rotvec", [0, np.nan, 0]),
        ("6d", [1, 0, 0, 2, 0, 0]),
        ("matrix", [1, 0, 0, 0, 1, 0, 0, 0, -1]),
    ],
)
def test_what_is_no_rotation_is_refused_where_it_stands(kind, wrong):
    episodes = [written(kind, e) for e in swaying()]
    tokenizer = fitted(kind, episodes)
    episodes[2][7] = wrong
    with pytest.raises(MotionPieceError, match=f"chunk 0, frame 7: .* no {kind} rotation"):
        tokenizer.encode(episodes[2][:HORIZON])
    with pytest.raises(MotionPieceError, match="episode 2, frame 7: column"):
        fitted(kind, episodes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rotations": "quat:*"}, "kind is wxyz"),
        ({"rotations": "euler-xxy:0,1,2"}, "kind is wxyz"),
        ({"rotations": "wxyz"}, "write a rotation as"),
        ({"rotations": "wxyz:*=0"}, "above 0"),
        ({"rotations": "wxyz,degrees:*"}, "the unit of wxyz"),
        ({"rotations": "rotvec:*"}, "has 3 columns, not 4"),
        ({"rotations": "wxyz:0,1,2,2"}, "already an angle or part"),
        ({"rotations": "wxyz:*", "angles": 1}, "already an angle or part"),
        ({"rotations": "wxyz:*", "delta": 1}, "all or none"),
        ({"rotations": "wxyz:*", "tolerance": {1: 0.1}}, "names a rotation"),
        ({"rotations": "wxyz:*", "basis": "time"}, "need the cosine basis"),
    ],
)
def test_a_wrong_declaration_is_explained(options, message):
    with pytest.raises(MotionPieceError, match=message):
        Tokenizer.fit([written("wxyz", e) for e in swaying()], **options)


@pytest.mark.parametrize(
    "change",
    [{"columns": [0, 1, 2, 9]}, {"kind": "xyzw"}, {"reference": [0, 0, 0, 0]}, {"delta": True}],
)
def test_a_damaged_rotation_is_refused(tmp_path, change):
    stored = json.loads(file_bytes(fitted("wxyz"), tmp_path))
    stored["rotations"][0].update(change)
    (tmp_path / "tokenizer.json").write_text(json.dumps(stored))
    with pytest.raises(FormatError, match="is damaged"):
        Tokenizer.load(tmp_path / "tokenizer.json")
