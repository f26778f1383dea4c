"""One vocabulary for any robot."""

import hashlib
import json
import pickle
from importlib import resources

import numpy as np
import pytest

from motionpiece import MotionPieceError, Tokenizer
from motionpiece.tokenizer import vocabularies
from tests.motions import file_bytes, mean_tokens, smooth_episodes, unclamped, windows
from tests.reference import head
from tests.reference.folded import restore


@pytest.mark.parametrize(("number", "digest"), [(1, "b788a1829e57344e"), (2, "899fc6308e84c843")])
def test_the_file_is_frozen_and_holds_only_merges_and_checks(number, digest):
    data = (resources.files(vocabularies) / f"universal-{number}.json").read_bytes()
    assert hashlib.sha256(data).hexdigest()[:16] == digest
    assert set(json.loads(data)) == {"format", "format_version", "merges", "checks"}


@pytest.mark.parametrize(
    ("horizon", "width", "tolerance"),
    [(1, 1, 0.04), (2, 128, 0.5), (30, 7, 1e-6), (50, 32, 0.01), (200, 3, "1%"), (1024, 5, 0.04)],
)
def test_any_shape_keeps_the_bound_and_the_mask(horizon, width, tolerance):
    tokenizer = Tokenizer.pretrained(horizon=horizon, action_dim=width, tolerance=tolerance)
    rng, shape = np.random.default_rng(0), (3, horizon, width)
    smooth = np.stack(smooth_episodes(0, 3, horizon, width))
    chunks = np.concatenate([smooth, np.sign(smooth), rng.uniform(-1, 1, shape), smooth * 40])
    rows = tokenizer.encode(chunks)
    assert tokenizer.vocab_size == 2048
    assert (np.abs(tokenizer.decode(rows) - chunks) <= tokenizer.tolerance).all()
    for row in rows[:9:3]:
        stream = tokenizer.stream()
        for token in row:
            stream.push(token)
        assert stream.complete


@pytest.mark.parametrize("width", [1, 11])
def test_the_mask_allows_just_what_the_decoder_keeps(width):
    tokenizer, rng = Tokenizer.pretrained(3, width), np.random.default_rng(width)
    stream, ids = tokenizer.stream(), range(tokenizer.vocab_size)
    for _ in range(12):
        rows = [[*stream.tokens, other] for other in ids] + [stream.tokens]
        *others, own = tokenizer.decode(rows, True, fallback=[0] * width, return_status=True)[1]
        assert stream.allowed().tolist() == [status.kept > len(stream.tokens) for status in others]
        assert stream.complete == own.ok
        if stream.allowed().any():
            stream.push(rng.choice(np.flatnonzero(stream.allowed())))


def test_a_row_cannot_end_before_it_has_placed_every_column():
    tokenizer, pose = Tokenizer.pretrained(10, 6), np.array([0.9, -0.7, 0.5, 0.3, 0, 0])
    row = tokenizer.encode(np.tile(pose, (10, 1)))
    for count in range(len(row)):
        with pytest.raises(MotionPieceError, match="no end token"):
            tokenizer.decode([row[:count]])
        assert (tokenizer.decode([row[:count]], True, fallback=pose) == pose).all()


def test_the_first_vocabulary_stays_by_name():
    old, new = (
        Tokenizer.pretrained(20, 7, vocabulary=name) for name in ("universal-1", "universal")
    )
    assert (old.head(), old.end_token) == ((), None)
    assert len(new.head()) >= 7
    assert new.fingerprint == Tokenizer.pretrained(20, 7, vocabulary="universal-2").fingerprint


def test_a_budget_always_lets_the_row_end():
    tokenizer, rng = Tokenizer.pretrained(10, 12), np.random.default_rng(0)
    for budget in [len(tokenizer.head()) + more for more in (1, 2, 12)] * 10:
        stream = tokenizer.stream(max_tokens=budget)
        while (allowed := np.flatnonzero(stream.allowed())).size:
            stream.push(rng.choice(allowed[:600]))
        assert stream.complete
        assert len(stream.tokens) <= budget


def test_a_gripper_switches_cleanly_in_few_tokens_without_being_declared():
    tokenizer = Tokenizer.pretrained(30, 1)
    chunks = np.where(np.arange(30) < np.arange(1, 30)[:, None], -1.0, 1.0)[..., None]
    back = tokenizer.decode(tokenizer.encode(chunks))
    assert ((abs(np.diff(back, axis=1)) > 0.004) == (np.diff(chunks, axis=1) != 0)).all()
    assert mean_tokens(tokenizer, chunks) <= 8


def test_a_fit_takes_statistics_and_no_merges(tmp_path):
    episodes = [e * [1, 90, 1e-3] + [0, 200, 0] for e in smooth_episodes()]
    tokenizer = Tokenizer.fit(episodes, 20, vocabulary="universal")
    own = Tokenizer.fit(episodes, 20, basis="cosine")
    assert tokenizer.codec.temporal_merges == Tokenizer.pretrained(8, 2).codec.temporal_merges
    assert (tokenizer.tolerance == own.tolerance).all()
    held = windows([e * [1, 90, 1e-3] + [0, 200, 0] for e in smooth_episodes(1)], 20)
    assert mean_tokens(tokenizer, held) < 1.2 * mean_tokens(own, held)
    assert pickle.loads(pickle.dumps(tokenizer)).encode(held) == tokenizer.encode(held)
    sharded = Tokenizer.fit(episodes[::-1], 20, vocabulary="universal", shards=3)
    assert file_bytes(sharded, tmp_path) == file_bytes(tokenizer, tmp_path)


def test_robots_that_share_tokens_must_be_named_to_decode():
    episodes, names = smooth_episodes(count=2), [["a", "b", "c"], ["c", "d", "e"]]
    tokenizer = Tokenizer.fit(episodes, 5, columns=names, vocabulary="universal")
    row = tokenizer.encode(episodes[1][:5], columns=names[1])
    assert abs(tokenizer.decode(row, columns=names[1]) - episodes[1][:5]).max() < 0.04
    with pytest.raises(MotionPieceError, match="pass robot= or columns="):
        tokenizer.decode(row)


@pytest.mark.parametrize(("width", "frames"), [(4, 1), (19, 3)])
def test_any_legal_row_means_what_the_twin_says(tmp_path, width, frames):
    episodes = [np.column_stack([e, e[:, 0] > 0]) for e in smooth_episodes(columns=width - 1)]
    tokenizer = unclamped(Tokenizer.fit(episodes, 9, delta=1, angles=2, vocabulary="universal"))
    document, rng = json.loads(file_bytes(tokenizer, tmp_path)), np.random.default_rng(0)
    chunks = windows(episodes, 9, 20)
    rows = tokenizer.encode(
        np.concatenate([chunks, np.sign(chunks), rng.normal(size=chunks.shape)])
    )
    for _ in range(40):
        stream = tokenizer.stream()
        while (allowed := np.flatnonzero(stream.allowed())).size:
            stream.push(rng.choice(allowed))
        rows.append(stream.tokens)
    heads, tails = zip(*(head.split(document, row, range(width)) for row in rows), strict=True)
    cells = tokenizer.codec.decode(tails, 2 * 9 * frames)
    twins = [restore(document, *pair) for pair in zip(heads, cells, strict=True)]
    assert (tokenizer.error(tokenizer.decode(rows), twins) < 1e-5 * tokenizer.tolerance).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tokenizer.pretrained(30, 129), "action_dim"),
        (lambda: Tokenizer.pretrained(0, 7), "horizon"),
        (lambda: Tokenizer.pretrained(30, 7, -1), "above 0"),
        (lambda: Tokenizer.pretrained(30, 7, vocabulary="other"), "universal-1"),
        (
            lambda: Tokenizer.fit(smooth_episodes(), vocabulary="universal", vocab_size=1024),
            "2048 ids",
        ),
        (lambda: Tokenizer.fit(smooth_episodes(), vocabulary="universal", basis="time"), "cosine"),
    ],
)
def test_what_cannot_be_is_refused(make, message):
    with pytest.raises(MotionPieceError, match=message):
        make()
