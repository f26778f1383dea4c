"""What the cosine basis promises beyond the bound."""

import json

import numpy as np
import pytest

from motionpiece import MotionPieceError, Tokenizer
from motionpiece.errors import FormatError
from tests.motions import smooth_episodes, unclamped, windows

HORIZON = 24


def with_switches(seed):
    """Columns: three smooth ones, a stick that jumps, and a gripper that is open or closed."""
    rng, episodes = np.random.default_rng(seed), []
    for smooth in smooth_episodes(seed, 10, 120):
        stick = np.repeat(rng.uniform(-1, 1, 8), 15)
        episodes.append(np.column_stack([smooth, stick, np.repeat(rng.integers(2, size=6), 20)]))
    return episodes


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.fit(with_switches(0), HORIZON, vocab_size=900, basis="cosine")


@pytest.fixture(scope="module")
def chunks(tokenizer):
    new = windows(with_switches(1), HORIZON, 7)
    return new[tokenizer.within_envelope(new)]


@pytest.fixture(scope="module")
def lively(chunks):
    """With detail on many tiers."""
    return chunks * [0.8, 0.8, 0.8, 1, 1] + np.sin(np.arange(HORIZON)[:, None] ** 2 / 20) * [
        0.1,
        0.1,
        0.1,
        0,
        0,
    ]


def test_switches_are_held_and_jump_on_the_right_frame(tokenizer, chunks):
    assert [column.scheme for column in tokenizer.columns] == ["cosine"] * 3 + ["held", "discrete"]
    back = tokenizer.decode(tokenizer.encode(chunks))
    assert (back[..., 4] == chunks[..., 4]).all()
    still = np.diff(chunks[..., 3]) == 0
    assert (np.diff(back[..., 3])[still] == 0).all()


def test_smooth_motion_stays_smooth(tokenizer, chunks):
    back = tokenizer.decode(tokenizer.encode(chunks))
    ours, own = (np.percentile(abs(np.diff(c[..., :3], 2, axis=1)), 99) for c in (back, chunks))
    assert ours < 1.5 * own


def test_a_slow_joint_keeps_moving(tokenizer):
    creep = np.linspace(0, 0.8, HORIZON)[:, None] * tokenizer.tolerance * [1, 1, 1, 0, 0]
    assert (np.diff(tokenizer.decode(tokenizer.encode(creep))[:, :3], axis=0) > 0).all()


def test_every_prefix_is_a_chunk_and_longer_ones_are_better(tokenizer, lively):
    rows, errors = tokenizer.encode(lively), []
    for share in (0, 0.6, 0.8, 1):
        prefixes = [row[: int(share * len(row))] for row in rows]
        errors.append(
            np.abs(tokenizer.decode(prefixes, True, fallback=lively[:, 0]) - lively).mean()
        )
    assert (np.diff(errors) < 0).all()


def test_a_cut_off_or_damaged_row_is_coarser_and_says_so(tokenizer, lively):
    row = max(tokenizer.encode(lively), key=len)[:-3]
    back, statuses = tokenizer.decode(
        [row, [*row, -1, 5]], True, cut_off=[True, False], return_status=True
    )
    np.testing.assert_array_equal(back[..., :3], tokenizer.decode([[*row, 1]] * 2)[..., :3])
    assert [(s.ok, s.held, s.frames, s.dropped) for s in statuses] == [
        (False, "coarser", HORIZON, 0),
        (False, "coarser", HORIZON, 2),
    ]


def test_no_prefix_moves_a_robot_that_stands_far_from_any_level(tokenizer):
    pose = np.array([0, 0.3, 7, 0.5, 1])
    row = tokenizer.encode(np.tile(pose, (HORIZON, 1)))
    prefixes = [row[:count] for count in range(len(row))]
    back, statuses = tokenizer.decode(
        prefixes, True, cut_off=True, fallback=pose, return_status=True
    )
    assert (back == pose).all()
    assert {(status.held, status.frames) for status in statuses} == {("fallback", 0)}


def test_no_prefix_switches_a_gripper_on_another_frame(chunks):
    unmerged = Tokenizer.fit(with_switches(0), HORIZON, vocab_size=200, basis="cosine")
    switched = 0
    for chunk in chunks[np.ptp(chunks[..., 4], axis=1) > 0][:40]:
        row = unmerged.encode(chunk)
        prefixes = [row[:count] for count in range(len(row) + 1)]
        back = unmerged.decode(prefixes, True, cut_off=True, fallback=chunk[0])
        jumps = np.diff(back[..., 4]) != 0
        assert not (jumps & (np.diff(chunk[:, 4]) == 0)).any()
        switched += jumps[-1].any()
    assert switched > 10


def test_a_row_may_end_only_once_it_has_placed_every_column(tokenizer, chunks):
    stream = tokenizer.stream()
    for token in tokenizer.encode(chunks[0]):
        assert stream.frames().shape == (0, 5)
        if stream.allowed()[tokenizer.end_token]:
            assert tokenizer.decode([*stream.tokens, tokenizer.end_token]).shape == (HORIZON, 5)
        else:
            with pytest.raises(ValueError, match="without a value"):
                tokenizer.decode([*stream.tokens, tokenizer.end_token])
        stream.push(token)
    assert stream.complete
    assert not tokenizer.stream().complete


def test_the_mask_allows_just_what_the_decoder_keeps(tokenizer, chunks):
    stream, ids, reasons = tokenizer.stream(), range(tokenizer.vocab_size), set()
    for token in max(tokenizer.encode(chunks), key=len):
        rows = [[*stream.tokens, other] for other in ids]
        _, statuses = tokenizer.decode(rows, True, fallback=chunks[0, 0], return_status=True)
        assert stream.allowed().tolist() == [s.kept > len(stream.tokens) for s in statuses]
        reasons |= {status.reason for status in statuses}
        stream.push(token)
    assert "the token is out of order" in reasons


def test_agreement_picks_a_row_from_the_larger_camp(tokenizer, chunks):
    nudges = np.array([-2, 0, 2])[:, None, None] * tokenizer.tolerance * [1, 1, 1, 0, 0]
    rows = tokenizer.encode(np.concatenate([chunks[[30, 60]], chunks[0] + nudges]))
    assert tokenizer.most_agreed(rows) in (2, 3, 4)
    assert tokenizer.most_agreed(rows[2:]) == 1
    with pytest.raises(MotionPieceError, match="no rows"):
        tokenizer.most_agreed([])


def test_the_longest_horizon_keeps_the_bound_on_noise():
    rng = np.random.default_rng(0)
    episodes = [rng.normal(size=(1024, 2)) for _ in range(3)]
    tokenizer = Tokenizer.fit(episodes, 1024, stride=1024, vocab_size=300, basis="cosine", delta=1)
    back = tokenizer.decode(tokenizer.encode(episodes))
    assert (tokenizer.error(episodes, back) <= tokenizer.tolerance).all()


def test_the_codec_decodes_a_row_to_its_tiers(tokenizer, chunks):
    rows = unclamped(tokenizer).encode(
        chunks + np.random.default_rng(0).normal(0, 0.05, chunks.shape)
    )
    rows = [row[len(tokenizer.head()) :] for row in rows]
    assert tokenizer.codec.decode(rows, tokenizer.tiers).shape[1] > 2 * HORIZON
    assert tokenizer.codec.decode(rows[:1], 2048).shape[1] == 2048


def test_an_unknown_basis_is_refused():
    with pytest.raises(MotionPieceError, match="basis must be one of"):
        Tokenizer.fit(smooth_episodes(), basis="wavelet")


@pytest.mark.parametrize(
    "change",
    [
        {"kind": {"name": "spline"}},
        {"scheme": "discrete"},
        {"bases": [3]},
        {"rounding": {"unit": 0}},
        {"levels": []},
    ],
)
def test_a_damaged_column_is_refused(tokenizer, tmp_path, change):
    file = tmp_path / "tokenizer.json"
    tokenizer.save(file)
    stored = json.loads(file.read_text())
    stored["columns"][0].update(change)
    file.write_text(json.dumps(stored))
    with pytest.raises(FormatError, match="is damaged"):
        Tokenizer.load(file)
