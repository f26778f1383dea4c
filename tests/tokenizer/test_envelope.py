"""Nothing that a policy writes leaves the envelope, and a row says where it ends.

The expected ranges are worked out here from the training chunks, and not read from the tokenizer.
"""

import itertools
import json
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.transform import Rotation as SciPy

from motionpiece import MotionPieceError, RepairError, Rotation, Tokenizer, pad_rows
from motionpiece.adapters import Normalization, export
from tests.formats.cases import CASES, GOLDEN, GOLDEN_2, fit_arguments
from tests.motions import LAYOUTS, smooth_episodes, windows
from tests.rotating import swaying

HORIZON, MARGIN = 8, 0.01
ARM = ["joint", "delta", "gripper", "stick", "roll", "moved", "constant"]
HAND = ["qx", "qy", "qz", "qw", "tx", "ty", "tz", "lift"]


@dataclass
class Robot:
    tokenizer: Tokenizer
    columns: list | None
    chunks: np.ndarray  # all that the fit saw
    low: np.ndarray | None = None  # if not theirs

    def measured(self, chunks):
        """Each column as a plain number: an angle from its middle, and a rotation as a vector."""
        chunks = np.array(chunks)
        if self.columns == ARM:
            chunks[..., 4] %= 2 * np.pi
        if self.columns == HAND:
            poses = SciPy.from_quat(chunks[..., :4].reshape(-1, 4))
            typical = SciPy.from_quat(np.roll(self.tokenizer.rotations[0].reference, -1))
            chunks[..., :3] = (typical.inv() * poses).as_rotvec().reshape(*chunks.shape[:-1], 3)
            chunks[..., 3] = 0
            # The turn on a frame is no longer than the change of the vector that codes it.
            chunks[..., 4:7] = np.linalg.norm(chunks[..., 4:7], axis=-1, keepdims=True) / 3**0.5
        return chunks

    def assert_inside(self, chunks):
        seen = self.measured(self.chunks)
        low, high = seen.min(axis=(0, 1)), seen.max(axis=(0, 1))
        if self.columns == HAND:
            low[4:7], high[4:7] = 0, high[4:7] * 3**0.5
        margin = MARGIN * (high - low) + 1e-9
        if self.low is not None:
            low, high, margin = self.low, -self.low, 0
        values = self.measured(chunks)
        assert ((low - margin <= values) & (values <= high + margin)).all()

    def encode(self, chunks):
        return self.tokenizer.encode(chunks, columns=self.columns)

    def decode(self, rows, **options):
        return self.tokenizer.decode(rows, columns=self.columns, **options)


def arm_episodes():
    episodes, states = [], []
    for e in smooth_episodes(0, 6, 60, 5):
        roll = (0.4 * e[:, 3]) % (2 * np.pi) - np.pi  # about its seam
        stick, steady = np.repeat(e[::10, 2], 10), np.full(60, 0.7)
        episodes.append(
            np.column_stack(
                [100 * e[:, 0], e[:, 1] / 50, e[:, 2] > 0, stick, roll, e[:, 4], steady]
            )
        )
        states.append(episodes[-1][np.r_[0, 0, :58]])
    return episodes, states


def hand_episodes():
    return [
        np.column_stack([pose.as_quat(), e[:, :3] / 30, e[:, 3]])
        for pose, e in zip(swaying(), smooth_episodes(5, 6, 90, 4), strict=True)
    ]


def fitted_robots(layout):
    """One tokenizer for two robots that have every kind of column between them."""
    (arms, states), hands = arm_episodes(), [] if layout == "time" else hand_episodes()
    rotations = [Rotation("xyzw", "q?"), Rotation("rotvec", "t?", 0.2)] * bool(hands)
    tokenizer = Tokenizer.fit(
        arms + hands,
        HORIZON,
        columns=[ARM] * len(arms) + [HAND] * len(hands),
        delta=["delta", *["t?"] * bool(hands)],
        angles="roll",
        rotations=rotations,
        states=states + hands,
        absolute=[name for name in ARM + HAND * bool(hands) if name != "moved"],
        **LAYOUTS[layout],
    )
    padded = [np.vstack([e, np.tile(e[-1] * [1, 0, 1, 1, 1, 1, 1], (7, 1))]) for e in arms]
    chunks = tokenizer.to_relative(windows(padded, HORIZON), np.concatenate(states), columns=ARM)
    robots = {"arm": Robot(tokenizer, ARM, chunks)}
    return robots | ({"hand": Robot(tokenizer, HAND, windows(hands, HORIZON))} if hands else {})


@pytest.fixture(scope="module")
def robots():
    made = {f"{n} {name}": r for n in LAYOUTS for name, r in fitted_robots(n).items()}
    normalized = windows(smooth_episodes(columns=10), HORIZON)
    for name, reach, options in (("pretrained", 3, {}), ("own", 1, {"envelope": (-1, 1)})):
        tokenizer = Tokenizer.pretrained(HORIZON, 10, delta=9, **options)
        made[name] = Robot(tokenizer, None, normalized, np.full(10, -reach))
    return made


@pytest.fixture(
    params=[
        *("cosine arm", "cosine hand", "time arm", "folded arm", "folded hand"),
        *("pretrained", "own"),
    ]
)
def robot(request, robots):
    return robots[request.param]


def drawn(tokenizer, columns, count, random):
    """Streams of any tokens that the mask allows."""
    for budget in len(tokenizer.head(columns=columns)) + random.integers(20, 90, count):
        stream = tokenizer.stream(columns=columns, max_tokens=budget)
        while (allowed := np.flatnonzero(stream.allowed())).size:
            stream.push(random.choice(allowed))
        yield stream


def with_one_wrong(rows, size, random):
    """Each row with a token replaced, added or left out. The gate is the likeliest wrong token."""
    for row, _ in itertools.product(rows, range(12)):
        place, token = random.integers(len(row)), int(random.choice([2, random.integers(size)]))
        edit, skipped = [([token], 1), ([token], 0), ([], 1)][random.integers(3)]
        if (wrong := [*row[:place], *edit, *row[place + skipped :]])[: len(row)] != row:
            yield wrong


def outside(robot, count=30):
    """Chunks of which one plain column lies a little, far or very far outside the envelope."""
    chunks = robot.chunks[:: len(robot.chunks) // count][:count].copy()
    place = 7 if robot.columns == HAND else 0
    scale = 100 if robot.columns == ARM else 1
    chunks[..., place] += scale * np.geomspace(5, 1e6, count)[:, None]
    return chunks


def test_the_training_data_needs_no_seal_and_keeps_its_bound(robot):
    rows, tokenizer = robot.encode(robot.chunks), robot.tokenizer
    assert tokenizer.within_envelope(robot.chunks, columns=robot.columns).all()
    assert not any(2 in row for row in rows)
    back = robot.decode(rows)
    used = list(tokenizer.match_columns(robot.columns or tokenizer.column_names))
    assert (tokenizer.error(robot.chunks, back, columns=used) <= tokenizer.tolerance[used]).all()
    robot.assert_inside(back)


def test_any_row_that_the_mask_allows_stays_inside(robot):
    streams = list(drawn(robot.tokenizer, robot.columns, 60, np.random.default_rng(0)))
    back, statuses = robot.decode([stream.tokens for stream in streams], return_status=True)
    robot.assert_inside(back)
    assert np.array_equal(back, [stream.finish() for stream in streams])
    assert any(status.clamped for status in statuses)
    names = robot.columns or robot.tokenizer.column_names
    low, high = robot.tokenizer.envelope[:, robot.tokenizer.match_columns(names)]
    assert ((low - 1e-9 <= back) & (back <= high + 1e-9)).all()


def test_any_repaired_row_and_any_with_one_wrong_token_stays_inside(robot):
    random, size = np.random.default_rng(1), robot.tokenizer.vocab_size
    true = robot.encode(np.concatenate([robot.chunks[::9], outside(robot)]))
    rows = list(with_one_wrong(true, size, random))
    rows += [row[: random.integers(len(row))] for row in true]
    rows += [random.integers(-2, size + 2, random.integers(30)).tolist() for _ in range(100)]
    back, statuses = robot.decode(
        rows, repair=True, fallback=robot.chunks[0, 0], return_status=True
    )
    robot.assert_inside(back)
    legal = [row for row, status in zip(rows, statuses, strict=True) if status.ok]
    assert 20 < len(legal) < len(rows)
    robot.assert_inside(robot.decode(legal))


def test_data_outside_keeps_its_bound_in_rows_that_the_mask_forbids(robot):
    chunks, tokenizer = outside(robot), robot.tokenizer
    assert not tokenizer.within_envelope(chunks, columns=robot.columns).any()
    rows, used = robot.encode(chunks), list(tokenizer.match_columns(robot.columns or ["action.0"]))
    for back in (robot.decode(rows), robot.decode(rows, repair=True)):
        errors = tokenizer.error(chunks, back, columns=robot.columns)
        assert (errors <= tokenizer.tolerance[used]).all()
    for row in rows:
        stream = tokenizer.stream(columns=robot.columns)
        with pytest.raises(MotionPieceError, match="only the encoder may write the gate"):
            list(map(stream.push, row))
    assert "part of the seal" in tokenizer.explain(rows[0], columns=robot.columns)[-2]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_data_around_the_edge_of_the_envelope_keeps_its_bound(layout, robots):
    """Noise takes deltas, angles and positions just past their ends, sealed or not."""
    robot, random = robots[f"{layout} arm"], np.random.default_rng(2)
    tolerance = robot.tokenizer.tolerance[list(robot.tokenizer.match_columns(ARM))]
    shifts = random.uniform(-2, 2, (6, len(robot.chunks), 1, 7)) * tolerance
    chunks = robot.chunks + shifts * (random.random(shifts.shape) < 0.3)
    errors = robot.tokenizer.error(chunks, robot.decode(robot.encode(chunks)), columns=ARM)
    assert (errors <= tolerance).all()
    assert 0.3 < robot.tokenizer.within_envelope(chunks, columns=ARM).mean() < 0.99


def test_a_row_says_where_it_ends(robot):
    tokenizer, chunks = robot.tokenizer, np.concatenate([robot.chunks[::40], outside(robot, 3)])
    rows, pose = robot.encode(chunks), robot.chunks[0, 0]
    assert all(row.index(tokenizer.end_token) == len(row) - 1 and 0 not in row for row in rows)
    cut = [
        row[:count] + padding for row in rows for count in range(len(row)) for padding in ([], [0])
    ]
    for row in cut:
        with pytest.raises(MotionPieceError, match=r"no end token|the gate"):
            robot.decode([row])
    statuses = robot.decode(cut, repair=True, fallback=pose, return_status=True)[1]
    assert not any(status.ok for status in statuses)
    for padded in (pad_rows(rows, 400).ids, [[*row, -100, 7, 1] for row in rows]):
        assert np.array_equal(robot.decode(padded), robot.decode(rows))
    for row in rows[:-3]:
        stream = tokenizer.stream(columns=robot.columns)
        for token in row:
            assert stream.allowed()[token] and not stream.complete
            stream.push(token)
        assert stream.complete and not stream.allowed().any()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_deltas_at_rest_are_a_row_and_a_chunk(layout):
    tokenizer = Tokenizer.fit(smooth_episodes(count=2), 5, delta="*", **LAYOUTS[layout])
    row = tokenizer.encode(np.zeros((5, 3)))
    assert row and np.array_equal(tokenizer.decode(row), np.zeros((5, 3)))


def test_an_export_keeps_the_envelope(robots, tmp_path):
    robot, random = robots["cosine arm"], np.random.default_rng(3)
    units = Normalization(robot.chunks.mean(axis=(0, 1)), robot.chunks.std(axis=(0, 1)) + 1e-3)
    processor = export(robot.tokenizer, tmp_path, units, columns=ARM, max_ids=2048)
    rows = [stream.tokens for stream in drawn(robot.tokenizer, ARM, 30, random)]
    with pytest.warns(UserWarning, match="held inside"):
        robot.assert_inside(units.restore(processor.decode(rows)))
    far = outside(robot, 4)
    with pytest.warns(UserWarning, match="a policy cannot write them"):
        back = units.restore(processor.decode(processor(units.normalize(far))))
    assert (
        np.abs(back - far)[..., 0].max()
        <= robot.tokenizer.tolerance[robot.tokenizer.match_columns(ARM)[0]]
    )


@pytest.mark.parametrize("folder", [GOLDEN, GOLDEN_2], ids=["format 1", "format 2"])
@pytest.mark.parametrize(("name", "slack"), [("schemes", 0.4), ("budget", 4)])
def test_a_stored_tokenizer_is_held_near_its_training_data(folder, name, slack):
    """A token budget scales the tolerance, which then misleads the estimate towards a wider one."""
    tokenizer = Tokenizer.load(folder / f"{name}.json")
    episodes = fit_arguments(name, np.load(GOLDEN / "episodes.npz"))["episodes"]
    chunks, frames = windows(episodes, CASES[name][1]["horizon"], 5), np.concatenate(episodes)
    rows = tokenizer.encode(chunks)
    assert np.array_equal(tokenizer.decode(rows, repair=True), tokenizer.decode(rows))

    streams = list(drawn(tokenizer, None, 30, np.random.default_rng(4)))
    rows, room = [stream.tokens for stream in streams], slack * np.ptp(frames, axis=0)
    for back in (np.array([s.finish() for s in streams]), tokenizer.decode(rows, repair=True)):
        assert ((frames.min(0) - room <= back) & (back <= frames.max(0) + room)).all()
    assert (tokenizer.decode(rows) > frames.max(0) + 2 * room).any()  # strictly, as it was


@pytest.mark.parametrize("file", [GOLDEN_2 / "schemes.json", None], ids=["format 2", "format 3"])
def test_a_user_can_give_an_envelope_and_it_is_stored(file, tmp_path):
    before = Tokenizer.load(file) if file else Tokenizer.pretrained(12, 5)
    first = before.column_names[0]
    before.with_envelope({first: -0.25}, {first: 0.5}).save(tmp_path / "t.json")
    after = pickle.loads(pickle.dumps(Tokenizer.load(tmp_path / "t.json")))
    assert after.envelope[:, 0].tolist() == [-0.25, 0.5]
    assert np.array_equal(after.envelope[:, 1:], before.envelope[:, 1:])
    back = np.array([s.finish() for s in drawn(after, None, 20, np.random.default_rng(5))])
    assert (back[..., 0].min(), back[..., 0].max()) == (-0.25, 0.5)


def test_a_changed_envelope_does_not_match_the_fingerprint(tmp_path):
    Tokenizer.pretrained(4, 2).save(file := tmp_path / "t.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"envelope": [[-30, 30]] * 2}))
    with pytest.raises(MotionPieceError, match="fingerprint"):
        Tokenizer.load(file)


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        (({"joint": 1}, {"joint": 0}), "cannot run from 1 to 0"),
        (({"delta": 0.001}, None), "must include 0"),
        (({"qx": -1}, None), "part of a rotation"),
        ((np.nan, 1), "are numbers"),
    ],
)
def test_an_envelope_that_cannot_be_is_refused(robots, ends, message):
    with pytest.raises(MotionPieceError, match=message):
        robots["cosine arm"].tokenizer.with_envelope(*ends)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_repair_never_starts_far_from_where_the_row_would_have(layout):
    """A quick arm, cut off after every token. Its largest step is 4 tolerances."""
    episodes = [100 * e[::2] for e in smooth_episodes(frames=240, columns=4)]
    tokenizer, outcomes = Tokenizer.fit(episodes, 16, **LAYOUTS[layout]), set()
    step = max(np.abs(np.diff(e, axis=0)).max() for e in episodes) + 2 * tokenizer.tolerance.max()
    for chunk in windows(episodes, 16, 23):
        row = tokenizer.encode(chunk)
        for cut in (row[:count] for count in range(len(row))):
            held = tokenizer.decode(cut, repair=True, fallback=chunk[0])
            assert np.abs(np.diff(held, axis=0, prepend=chunk[:1])).max() <= 1.5 * step
            try:
                assert np.array_equal(tokenizer.decode(cut, repair=True), held)
                outcomes.add("repaired")
            except RepairError as error:
                assert error.rows == [0] and (held == chunk[0]).all()
                outcomes.add("refused")
    assert outcomes == {"repaired", "refused"}
