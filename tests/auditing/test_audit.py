"""Each kind of fault, planted in simulated episodes."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionpiece import MotionPieceError, Source, audit
from motionpiece.auditing.duplicates import find_copies, signature
from motionpiece.auditing.measures import Scale
from motionpiece.cli import main
from motionpiece.datasets import Segment, open_dataset
from motionpiece.evaluation import batching
from tests.evaluation.making import write_dataset
from tests.evaluation.test_report import AWKWARD, Page

NAMES = ["pan", "lift", "elbow", "wrist"]
FRAMES = 120


def task(count=24, seed=0):
    """One task done many times: each joint has its own place, and its pace and reach vary."""
    random, time = np.random.default_rng(seed), np.linspace(0, 1, FRAMES)[:, None]
    return [
        [0, 90, -60, 200]
        + random.uniform(25, 35, 4) * np.sin(time * random.uniform(6, 12, 4) + [0, 1, 2, 3])
        for _ in range(count)
    ]


def changed(rows, columns, change):
    def plant(episode):
        episode[rows, columns] = change(episode[rows, columns])
        return episode

    return plant


ALL, NOISE = slice(None), np.random.default_rng(1).normal(size=(FRAMES, 4))
FAULTS = {
    "spike": (changed(50, 1, lambda v: v + 40), "glitch", ("lift",), (50, 50)),
    "huge spike": (changed(50, 1, lambda v: 1e300), "glitch", ("lift",), (50, 50)),
    "step": (changed(slice(90, None), 2, lambda v: v + 25), "jump", ("elbow",), (89, 90)),
    "hold": (changed(slice(30, 70), 0, lambda v: v[0]), "frozen", ("pan",), (30, 69)),
    "stall": (lambda e: np.insert(e, [60] * 40, e[60], axis=0), "frozen", (), (60, 100)),
    "clipped": (changed(ALL, 3, lambda v: np.minimum(v, 205)), "saturated", ("wrist",), None),
    "dead": (changed(ALL, 2, lambda v: 0), "dead", ("elbow",), None),
    "late start": (lambda e: np.pad(e, ((70, 0), (0, 0)), "edge"), "idle", (), (0, 70)),
    "late stop": (lambda e: np.pad(e, ((0, 70), (0, 0)), "edge"), "idle", (), (119, 189)),
    "lost frames": (lambda e: np.delete(e, slice(40, 60), axis=0), "jump", (), (39, 40)),
    "radians": (np.radians, "units", (), None),
    "one unit": (changed(ALL, 0, lambda v: v * 57), "units", ("pan",), None),
    "one small unit": (changed(ALL, 1, np.radians), "units", ("lift",), None),
    "offset": (changed(ALL, 1, lambda v: v + 45), "calibration", ("lift",), None),
    "swap": (lambda e: e[:, [0, 2, 1, 3]], "swapped", ("elbow", "lift"), None),
    "jitter": (changed(ALL, 3, lambda v: v + 2 * NOISE[:, 0]), "irregular", ("wrist",), None),
    "erratic": (lambda e: e + 3 * NOISE, "irregular", tuple(sorted(NAMES)), None),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_named_and_placed(tmp_path, fault):
    (plant, kind, columns, frames), episodes = FAULTS[fault], task()
    episodes[7] = plant(episodes[7])
    found = audit(write_dataset(tmp_path, episodes, NAMES, ids=10 * np.arange(24)))
    (finding,) = found.findings
    assert (found.episodes, finding.kind, tuple(sorted(finding.columns))) == ([70], kind, columns)
    assert not frames or (finding.first_frame, finding.last_frame) == pytest.approx(frames, abs=2)
    assert not columns or finding.columns[0] in finding.reason


def test_clean_data_has_no_finding_in_any_units():
    for unit in (1e-6, 1, 1e9):
        assert audit([unit * episode for episode in task(60)]).findings == []


def test_a_wrap_and_a_change_of_sign_are_no_jumps():
    episodes, turn = [], np.linspace(0, 1, FRAMES)
    for number, joints in enumerate(task()):
        angle = (3.05 + joints[:, 0] / 400 + turn * (number == 3) / 9 + np.pi) % (2 * np.pi) - np.pi
        pose = np.column_stack([np.full(FRAMES, 100), joints[:, 1:]])
        pose /= np.linalg.norm(pose, axis=1, keepdims=True)
        pose[50:] *= -1 if number == 5 else 1
        episodes.append(np.column_stack([pose, angle]))
    assert np.abs(np.diff(episodes[3][:, 4])).max() > 6
    assert not {"jump", "glitch", "units"} & {one.kind for one in audit(episodes).findings}


def test_a_rotation_vector_that_passes_half_a_turn_is_no_jump():
    episodes = []
    for number, joints in enumerate(task()):
        axis = joints[:, 1:] / np.linalg.norm(joints[:, 1:], axis=1, keepdims=True)
        angle = 3 + joints[:, :1] / 300 + 0.1 * (number == 3)
        episodes.append(axis * np.where(angle > np.pi, angle - 2 * np.pi, angle))
    assert np.abs(np.diff(episodes[3], axis=0)).max() > 5
    assert not {"jump", "glitch"} & {one.kind for one in audit(episodes).findings}


@pytest.mark.parametrize("clock", ["frame_index", "timestamp"])
def test_dropped_frames_show_in_either_clock(tmp_path, clock):
    ticks = np.tile(2 * np.arange(FRAMES), (6, 1))  # a regular step is no gap
    columns = {"frame_index": ticks.ravel().copy(), "timestamp": ticks.ravel() / 30}
    columns[clock][4 * FRAMES + 30 : 5 * FRAMES] += 3 * columns[clock][1]
    columns |= {"episode_index": np.arange(6).repeat(FRAMES), "action": np.vstack(task(6)).tolist()}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    (finding,) = audit(tmp_path / "a.parquet").findings
    assert (finding.episode, finding.kind, finding.first_frame) == (4, "dropped", 58)


def test_copies_are_found_within_and_between_datasets(tmp_path):
    train, test = task(), task(8, seed=5)
    train[9], test[1] = train[2], train[4].astype(np.float32)
    test[2], test[3] = train[5] + 0.1 * NOISE, train[6][10:]
    found = audit([write_dataset(tmp_path / n, e) for n, e in (("train", train), ("test", test))])
    copies = {(f.dataset, f.episode): f.copy_of for f in found.findings if f.kind == "duplicate"}
    assert copies == {("train", 9): ("train", 2)} | {
        ("test", n): ("train", n + 3) for n in (1, 2, 3)
    }
    assert set(found.episodes) == set(copies) and ("train", 2) in found.keep


def test_a_robot_in_smaller_units_has_its_own_copies_and_no_others(tmp_path):
    large, small = task(), [episode / 1000 for episode in task(8, seed=1)]
    small[5] = small[2] + NOISE / 10_000
    large[3], large[9] = large[3] / 1000, large[9] / 1000
    found = audit([write_dataset(tmp_path / n, e) for n, e in (("large", large), ("small", small))])
    assert [one.copy_of for one in found.findings if one.copy_of] == [("small", 2)]


def test_near_copies_are_found_among_thousands():
    random, scale = np.random.default_rng(0), Scale(np.zeros(3), np.ones(3))
    episodes = random.normal(0, 0.05, (3000, 20, 3)).cumsum(axis=1)
    episodes[-50:] = episodes[:50] + random.normal(0, 0.003, (50, 20, 3))
    found = find_copies([signature(episode, scale) for episode in episodes])
    assert found == [(2950 + number, number, "near") for number in range(50)]


def test_an_episode_that_cannot_be_read_is_a_finding(tmp_path):
    episodes = task(6)
    episodes[2][5, 0] = np.nan
    (finding,) = audit(write_dataset(tmp_path, episodes)).findings
    assert (finding.episode, finding.kind) == (2, "unreadable")


@pytest.mark.parametrize("lengths", [[1], [1, 2, 3], [1, 2, 3, 1, 40, 2]])
def test_tiny_datasets_say_what_was_not_checked(lengths):
    found = audit([task(6)[number][:length] for number, length in enumerate(lengths)])
    assert ("under 5 episodes" in repr(found)) == (len(lengths) < 5)
    assert not re.search(r"\b(nan|inf|None)\b", Page(found.page()).text)


def test_a_glitch_is_found_in_a_lone_episode():
    (episode,) = task(1)
    episode[50, 1] += 40
    assert [(one.kind, one.first_frame) for one in audit([episode]).findings] == [("glitch", 50)]


def test_rows_of_chunks_are_refused(tmp_path):
    pq.write_table(pa.table({"action": np.array(task(3)).tolist()}), tmp_path / "a.parquet")
    with pytest.raises(MotionPieceError, match="a chunk in each row"):
        audit(Source(tmp_path / "a.parquet", column="action:chunks"))


@pytest.fixture
def spoiled(tmp_path):
    episodes = task()
    for number, fault in {3: "spike", 4: "radians", 20: "swap"}.items():
        episodes[number] = FAULTS[fault][0](episodes[number])
    episodes[23] = episodes[0]
    return write_dataset(tmp_path / "<iframe>", episodes, ["pan", *AWKWARD])


def test_the_command_gives_a_table_a_page_and_a_list(spoiled, tmp_path, capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stopped:
            main(["audit", spoiled, *map(str, words)])
        assert not stopped.value.code
        return capsys.readouterr().out

    table, document = run("--report", tmp_path / "a.html"), json.loads(run("--json"))
    ids = re.search(r"--episodes (\S+)", table)[1]
    kept = open_dataset(Source(spoiled, episodes=ids)).index.ids.tolist()
    assert kept == document["datasets"][0]["keep"] == sorted(set(range(24)) - {3, 4, 20, 23})
    scores = [finding["score"] for finding in document["findings"]]
    assert scores == sorted(scores, reverse=True) and "\x1b" not in table

    text = (tmp_path / "a.html").read_text("utf-8")
    assert text.count("<svg") == len(scores) == 4
    assert all(name in Page(text).text for name in (*AWKWARD[:2], "<iframe>"))
    assert not Page(text).tags & {"script", "img", "iframe"}


def test_the_result_is_the_same_on_ray(spoiled, ray_address, monkeypatch):
    here = audit(spoiled)
    monkeypatch.setattr(batching, "_FEWEST_FRAMES", 1)
    monkeypatch.setattr(Segment, "read", None)  # Only the workers can still read.
    assert audit(spoiled, address=ray_address) == here
