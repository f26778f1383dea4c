"""An export checks the host's statistics against the tokenizer: names and units."""

import json

import numpy as np
import pytest

from motionpiece import MotionPieceError, MotionPieceWarning, Rotation, Tokenizer
from motionpiece.adapters import Normalization, export
from tests.adapters.robot import HORIZON, NAMES, episodes, statistics, worst
from tests.shared_data import shared_path

pytestmark = pytest.mark.filterwarnings("error::motionpiece.MotionPieceWarning")


def read(folder, stats, names=None, host="lerobot", mode=None):
    if host == "openpi":
        kept = {name: stats[name] for name in ("mean", "std", "q01", "q99")}
        document = {"norm_stats": {"actions": kept}}
    else:
        document = {"action": stats}
    (folder / "stats.json").write_text(json.dumps(document, default=np.ndarray.tolist))
    if names:
        (folder / "info.json").write_text(json.dumps({"features": {"action": {"names": names}}}))
    return Normalization.read(folder / "stats.json", mode)


def of_columns(order):
    return {name: values[order] for name, values in statistics().items()}


@pytest.mark.parametrize("order", [[4, 2, 0, 3, 1], [2, 0]])
@pytest.mark.parametrize("nest", [list, lambda names: [names], lambda names: {"motors": names}])
def test_columns_are_matched_by_the_names_in_info_json(tok, chunks, tmp_path, order, nest):
    names = [NAMES[place] for place in order]
    normalization = read(tmp_path, of_columns(order), nest(names))
    processor = export(tok, tmp_path / "out", normalization)
    assert [column.name for column in processor.columns] == names
    back = tok.decode(processor(normalization.normalize(chunks[..., order])), columns=names)
    assert (np.abs(back - chunks[..., order]) <= tok.tolerance[order]).all()


def test_other_names_are_refused_unless_renamed(tok, tmp_path):
    normalization = read(tmp_path, statistics(), ["slide", *NAMES[1:]])
    with pytest.raises(MotionPieceError, match=r"no column slide.*--use-column"):
        export(tok, tmp_path / "out", normalization)
    assert export(tok, tmp_path / "out", normalization, columns=NAMES).columns == tok.columns
    with pytest.raises(MotionPieceError, match=r"column 1 is wrist in info\.json, not x_mm"):
        export(tok, tmp_path / "out", normalization, columns=["wrist", "x_mm", *NAMES[2:]])


@pytest.mark.parametrize("names", [["motors"], ["a"] * 5])
def test_names_that_do_not_tell_the_columns_apart_are_no_names(tok, tmp_path, names):
    assert export(tok, tmp_path / "out", read(tmp_path, statistics(), names)).columns == tok.columns


def test_an_unnamed_tokenizer_is_matched_by_position(chunks, tmp_path):
    unnamed = Tokenizer.fit(episodes(), HORIZON, vocabulary="universal")
    normalization = read(tmp_path, statistics(), NAMES)
    rows = export(unnamed, tmp_path / "out", normalization)(normalization.normalize(chunks))
    assert worst(unnamed, chunks, unnamed.decode(rows)) <= 1


def test_robots_that_share_their_tokens_must_be_told_apart(chunks, tmp_path):
    data = [episodes()[0][:, :2], episodes()[1][:, 2:]]
    both = Tokenizer.fit(data, HORIZON, columns=[NAMES[:2], NAMES[2:]], vocabulary="universal")
    with pytest.raises(MotionPieceError, match=r"several robots.*--use-column"):
        export(both, tmp_path / "out")
    normalization = read(tmp_path, of_columns([0, 1]), NAMES[:2])
    processor = export(both, tmp_path / "out", normalization)
    assert processor.decode(processor(normalization.normalize(chunks[..., :2]))).shape[2] == 2


@pytest.mark.parametrize("host", ["lerobot", "openpi"])
@pytest.mark.parametrize("factor", [180 / np.pi, np.pi / 180, 1000, 0.001, 10])
def test_statistics_in_other_units_are_refused(tok, tmp_path, host, factor):
    stats = {name: row * factor for name, row in statistics().items()}
    with pytest.raises(MotionPieceError, match=r"other units|far outside"):
        export(tok, tmp_path / "out", read(tmp_path, stats, host=host))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("host", ["lerobot", "openpi"])
@pytest.mark.parametrize("factors", [[0.1] * 7, [1 / 2.54] * 3 + [1] * 4, [2.54] * 6 + [1]])
def test_a_near_unit_is_told_from_another_task(tmp_path, host, factors):
    walks = np.random.default_rng(0).normal(size=(12, 60, 7)).cumsum(axis=1)
    tok = Tokenizer.fit(walks, HORIZON, vocabulary="universal")

    def export_with(values):
        low, q01, q99, high = np.percentile(values, [0, 1, 99, 100], axis=(0, 1))
        stats = {"mean": values.mean(axis=(0, 1)), "std": values.std(axis=(0, 1))}
        stats.update(min=low, q01=q01, q99=q99, max=high)
        export(tok, tmp_path / "out", read(tmp_path, stats, host=host))

    with pytest.raises(MotionPieceError, match="the same ranges, multiplied by"):
        export_with(walks * factors)
    for first in range(0, 12, 2):
        export_with(walks[first : first + 2])


def test_one_column_that_is_far_larger_is_refused_and_one_far_smaller_may_be_idle(tok, tmp_path):
    def with_wrist(factor):
        stats = {name: row * [1, factor, 1, 1, 1] for name, row in statistics().items()}
        return export(tok, tmp_path / "out", read(tmp_path, stats))

    with pytest.raises(MotionPieceError, match="wrist"):
        with_wrist(10)
    with pytest.warns(MotionPieceWarning, match="other units.*wrist"):
        with_wrist(0.001)


@pytest.mark.parametrize("host", ["lerobot", "openpi"])
@pytest.mark.parametrize("factor", [1, 0.5, 2])
def test_statistics_of_similar_data_pass(tok, tmp_path, host, factor):
    stats = {name: row * [1, factor, 1, 1, factor] for name, row in statistics().items()}
    assert export(tok, tmp_path / "out", read(tmp_path, stats, host=host)).columns == tok.columns


@pytest.mark.parametrize(
    "options",
    [{"delta": "wrist"}, {"angles": "wrist"}, {"rotations": [Rotation("euler-xyz", [1, 2, 3])]}],
    ids=lambda options: next(iter(options)),
)
def test_degrees_for_radians_are_found_in_every_kind(tmp_path, options):
    tok = Tokenizer.fit(episodes(), HORIZON, columns=NAMES, vocabulary="universal", **options)
    export(tok, tmp_path / "out", read(tmp_path, statistics()))
    stats = {name: row * [1, 180 / np.pi, 1, 1, 1] for name, row in statistics().items()}
    with pytest.raises(MotionPieceError, match="wrist"):
        export(tok, tmp_path / "out", read(tmp_path, stats))


def test_absolute_statistics_do_not_pass_for_relative_ones(tmp_path):
    states = [np.roll(episode, 1, axis=0) for episode in episodes()]
    shifted = [episode + np.array([1000, 0, 0, 0, 0]) for episode in episodes()]
    tok = Tokenizer.fit(episodes(), HORIZON, columns=NAMES, states=states, vocabulary="universal")
    values = np.concatenate(shifted)
    with pytest.raises(MotionPieceError, match=r"x_mm.*relative or absolute"):
        export(
            tok, tmp_path / "out", read(tmp_path, {"mean": values.mean(0), "std": values.std(0)})
        )


def test_a_pretrained_tokenizer_is_told_to_do_without_statistics(tmp_path):
    with pytest.raises(MotionPieceError, match="needs no --stats"):
        export(Tokenizer.pretrained(HORIZON, 5), tmp_path / "out", read(tmp_path, statistics()))


def line_of(index, values):
    stats = {name: getattr(values, name)(axis=0).tolist() for name in ("mean", "std", "min", "max")}
    stats["count"] = [len(values)]
    return json.dumps({"episode_index": index, "stats": {"action": stats}})


@pytest.mark.parametrize("mode", ["mean-std", "min-max"])
def test_statistics_by_episode_are_pooled(tmp_path, mode):
    uneven = [episode[: 10 + 4 * index] for index, episode in enumerate(episodes())]
    file = tmp_path / "episodes_stats.jsonl"
    file.write_text("\r\n".join(line_of(*pair) for pair in enumerate(uneven)) + "\r\n\r\n")
    whole = json.loads(line_of(0, np.concatenate(uneven)))["stats"]["action"]
    wanted, found = read(tmp_path, whole, NAMES, mode=mode), Normalization.read(file, mode)
    np.testing.assert_allclose([found.centre, found.spread], [wanted.centre, wanted.spread], 1e-6)
    assert found.statistics.names == tuple(NAMES)


GOOD = line_of(0, np.eye(2))


@pytest.mark.parametrize(
    ("lines", "mode", "message"),
    [
        ([], None, "lists no episode"),
        ([GOOD, GOOD[:30]], None, "line 2 of .* is not JSON"),
        ([GOOD.replace("action", "arm")], None, r"no 'action'; it has \['arm'\]"),
        ([GOOD.replace("count", "size")], None, "line 1 of .* no 'count'"),
        ([GOOD.replace("[2]", "[0]")], None, "count above 0"),
        ([GOOD, line_of(1, np.eye(3))], None, "unusable statistics"),
        ([GOOD], "quantiles", "no 'q01'"),
    ],
)
def test_bad_statistics_by_episode_are_refused(tmp_path, lines, mode, message):
    (tmp_path / "episodes_stats.jsonl").write_text("\n".join(lines))
    with pytest.raises(MotionPieceError, match=message):
        Normalization.read(tmp_path / "episodes_stats.jsonl", mode)


def test_a_real_v2_1_dataset_gives_its_statistics_and_names():
    found = Normalization.read(shared_path("data", "cr5-banana", "meta", "episodes_stats.jsonl"))
    assert (found.width, found.statistics.names[-1]) == (7, "gripper")
