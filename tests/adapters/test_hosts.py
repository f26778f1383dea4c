"""What an export keeps true in each host: the bound, the limits and safe ids."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from motionpiece import Limits, MotionPieceError, MotionPieceWarning, Rotation, Tokenizer
from motionpiece.adapters import Normalization, export, training_limits
from motionpiece.cli.export import export as command
from tests.adapters.robot import (
    HORIZON,
    NAMES,
    decode_as_lerobot,
    episodes,
    export_raw,
    host_functions,
    worst,
    write_statistics,
)

pytestmark = pytest.mark.filterwarnings("error::motionpiece.MotionPieceWarning")

LAYOUTS = [{"basis": "time"}, {"basis": "cosine"}, {"vocabulary": "universal"}]


def waves(width, frames=200):
    time = np.arange(frames)[:, None] / 20
    return [np.sin(time * np.linspace(1, 2, width) + phase) for phase in range(4)]


def through_lerobot(tok, values, chunks, folder):
    """By mean-std, in float32."""
    mean, std = np.float32([values.mean(axis=0), values.std(axis=0)])
    file = folder / "stats.json"
    file.write_text(json.dumps({"action": {"mean": mean.tolist(), "std": std.tolist()}}))
    processor = pickle.loads(pickle.dumps(export(tok, folder, Normalization.read(file))))
    rows = processor((chunks - mean) / (std + np.float32(1e-8)))
    return np.float32([decode_as_lerobot(processor, row, tok.horizon) for row in rows]) * std + mean


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_lerobot_keeps_the_bound_in_awkward_columns(layout, tmp_path):
    data = np.array(waves(5)) * [1, 1, 1e-7, 0, 3]  # one as small as LeRobot's epsilon
    data[3, 50, :2] = 3000  # an outlier, in a position and in a delta
    data = data.astype(np.float32)
    tok = Tokenizer.fit(data, 50, stride=25, delta=[1], angles=[4], **layout)
    chunks = data.reshape(-1, 50, 5)
    back = through_lerobot(tok, data.reshape(-1, 5).astype(float), chunks, tmp_path)
    assert worst(tok, chunks, back) <= 1


def test_lerobot_keeps_the_bound_beyond_the_reach(tmp_path):
    data = np.float32(waves(2))
    tok, far = Tokenizer.fit(data, 10, vocabulary="universal"), data[:, :10] + np.float32(100)
    with pytest.warns(
        MotionPieceWarning, match="far beyond the training data|outside the tokenizer's envelope"
    ):
        back = through_lerobot(tok, data.reshape(-1, 2), far, tmp_path)
    assert worst(tok, far, back) <= 1


def test_rotations_keep_their_bound_and_get_no_range(tmp_path):
    data = np.float32(waves(4))
    options = {"rotations": [Rotation("rotvec", [0, 1, 2], degrees=1)], "vocabulary": "universal"}
    tok, chunks = Tokenizer.fit(data, 10, **options), data.reshape(-1, 10, 4)
    assert worst(tok, chunks, through_lerobot(tok, data.reshape(-1, 4), chunks, tmp_path)) <= 1
    assert list(training_limits(tok, data).low) == ["action.3"]
    with pytest.raises(MotionPieceError, match="part of a rotation"):
        export_raw(tok, tmp_path, limits=Limits(low=-1))
    with pytest.warns(MotionPieceWarning, match="get wrong by subtracting"):
        export_raw(Tokenizer.fit(data, 10, states=data / 2, **options), tmp_path)


@pytest.mark.parametrize("mode", ["mean-std", "quantiles", "min-max"])
def test_limits_from_the_training_data_hold_on_both_paths(tok, chunks, tmp_path, mode):
    normalization = Normalization.read(write_statistics(tmp_path, "lerobot"), mode)
    normalize, unnormalize = host_functions("lerobot", mode)
    values = np.concatenate(episodes())[:, :3]

    def excess(back):
        return np.maximum(values.min(0) - back[..., :3], back[..., :3] - values.max(0)).max()

    free = export(tok, tmp_path, normalization)
    rows = free(normalize(chunks))
    assert excess(unnormalize(free.decode(rows))) > 1e-3
    bound = export(tok, tmp_path, normalization, limits=training_limits(tok, episodes()))
    bound = pickle.loads(pickle.dumps(bound))
    ours = normalization.restore(bound.decode(rows))
    theirs = unnormalize(np.float32([decode_as_lerobot(bound, row) for row in rows]))
    assert excess(ours) < 1e-12 and excess(theirs) <= 0
    assert max(worst(tok, chunks, ours), worst(tok, chunks, theirs)) <= 1


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (Limits(low=1, high=0), "low <= high"),
        (Limits(max_step=np.nan), "max_step >= 0"),
        (Limits(high={"elbow": 1}), "no column matches"),
        (Limits(start=[0] * 5), "hosts pass no state"),
    ],
)
def test_bad_limits_are_refused_before_anything_is_written(tok, tmp_path, limits, message):
    with pytest.raises(MotionPieceError, match=message):
        export_raw(tok, tmp_path, limits=limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("data", [[], [np.zeros((3, 4))], [np.full((3, 5), np.nan)]])
def test_limits_need_whole_finite_episodes(tok, data):
    with pytest.raises(MotionPieceError, match=r"at least one frame|\(T, 5\)"):
        training_limits(tok, data)


def test_the_command_takes_limits_from_a_dataset_and_from_flags(tmp_path):
    tok = Tokenizer.fit(episodes(), HORIZON, columns=NAMES, delta="wrist", vocabulary="universal")
    tok.save(tmp_path / "tok.json")
    values = episodes()[3]
    table = pa.table({"action": values.tolist(), "episode_index": [0] * len(values)})
    pq.write_table(table, tmp_path / "data.parquet")
    arguments = [tmp_path / "tok.json", tmp_path, "--limits-from", tmp_path / "data.parquet"]
    arguments += ["--high=rare=4", "--max-step=grip*=1", "--max-step=50", "--normalization=none"]
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert "so not wrist." in result.output and "first 1,024 ids" in result.output
    assert json.loads((tmp_path / "processor_config.json").read_text())["limits"] == {
        "low": [values[:, 0].min(), None, 0, 0.7, 0],
        "high": [values[:, 0].max(), None, 1, 0.7, 4],
        "max_step": [50, 50, 1, 50, 50],
    }
    assert "not a valid float" in CliRunner().invoke(command, ["a", "b", "--low=x=y"]).output


def test_limits_from_a_dataset_go_by_its_names(tok, tmp_path):
    values = episodes()[3]
    for folder in ("meta", "data"):
        (tmp_path / folder).mkdir()
    table = pa.table({"action": values[:, ::-1].tolist(), "episode_index": [0] * len(values)})
    pq.write_table(table, tmp_path / "data/episode_000000.parquet")
    info = {"codebase_version": "v2.1", "features": {"action": {"names": NAMES[::-1]}}}
    (tmp_path / "meta/info.json").write_text(json.dumps(info))
    assert training_limits(tok, tmp_path).high == dict(zip(NAMES, values.max(0), strict=True))
    assert training_limits(tok, tmp_path, ["gripper", "rare"]).high == {"gripper": 1, "rare": 5}


def test_fewer_ids_write_longer_rows_that_mean_the_same(tok, chunks, tmp_path):
    atoms = len(tok.codec.atom_ids)
    rows = export_raw(tok, tmp_path, max_ids=atoms + 5)(chunks)
    assert max(map(max, rows)) < atoms + 5 <= max(map(max, tok.encode(chunks)))
    np.testing.assert_array_equal(tok.decode(rows), tok.decode(tok.encode(chunks)))
    with pytest.raises(MotionPieceError, match=f"max_ids must be at least {atoms}"):
        export_raw(tok, tmp_path, max_ids=atoms - 1)


def test_only_lerobot_gets_the_ids_that_openpi_corrupts(chunks, tmp_path):
    tok = Tokenizer.fit(episodes(), HORIZON, columns=NAMES, vocabulary="universal")

    def highest(host, **options):
        normalization = Normalization.identity(5)
        if host:
            normalization = Normalization.read(write_statistics(tmp_path, host))
        processor = export(tok, tmp_path, normalization, **options)
        rows = processor(processor.normalization.normalize(chunks))
        assert worst(tok, chunks, tok.decode(rows)) <= 1
        return max(map(max, rows))

    assert max(highest("openpi"), highest(None)) < 1024
    assert min(highest("lerobot"), highest("openpi", max_ids=2048)) >= 1024


def test_a_pretrained_tokenizer_is_safe_and_takes_normalized_chunks(tmp_path):
    tok, chunks = Tokenizer.pretrained(20, 7), np.reshape(waves(7), (-1, 20, 7))
    processor = export_raw(tok, tmp_path)
    rows = processor(chunks)
    assert max(map(max, rows)) < 1024 < processor.vocab_size
    assert worst(tok, chunks, processor.decode(rows)) <= 1


@pytest.mark.parametrize(("max_ids", "end"), [(None, 1023), (4096, 2048)])
def test_an_end_token_that_is_added_to_format_2_is_a_safe_id_and_shows_a_cut(
    tmp_path, max_ids, end
):
    tok = Tokenizer.pretrained(20, 7, vocabulary="universal-1")
    chunks = np.reshape(waves(7), (-1, 20, 7))
    processor = pickle.loads(
        pickle.dumps(export_raw(tok, tmp_path, max_ids=max_ids, end_token=True))
    )
    rows = processor(chunks)
    assert all(max(row[:-1]) < row[-1] == end for row in rows)
    assert worst(tok, chunks, processor.decode(rows)) <= 1
    assert worst(tok, chunks[0], decode_as_lerobot(processor, rows[0], frames=20)) <= 1
    with pytest.warns(MotionPieceWarning, match="it was cut off"):
        processor.decode([rows[0][:-2]])


def test_refuses_where_safe_ids_cannot_say_it_all(tmp_path):
    data = np.random.default_rng(0).normal(size=(1, 12, 48))
    tok = Tokenizer.fit(data, 2, "0.1%", vocab_size=4096, basis="time")
    with pytest.raises(MotionPieceError, match=f"universal, or pass --max-ids {tok.vocab_size}"):
        export_raw(tok, tmp_path / "own")
    assert export_raw(tok, tmp_path / "own", max_ids=tok.vocab_size).max_ids == tok.vocab_size
    universal = Tokenizer.fit(data, 2, "0.1%", vocabulary="universal")
    assert export_raw(universal, tmp_path / "universal").max_ids == 1024


@pytest.mark.parametrize("relative", [False, True])
def test_adapt_to_pi_is_undone(tmp_path, relative):
    data = np.array(waves(14, 40)) * 0.3 + 0.5
    options = {"states": data - data[:, ::-1] / 5, "absolute": [6, 13]} if relative else {}
    tok, chunks = Tokenizer.fit(data, 10, vocabulary="universal", **options), data[:, :10]
    if relative:
        chunks = tok.to_relative(chunks, options["states"][:, 0])
    seen = chunks * np.tile([1, -1, -1, 1, 1, 1, 1], 2)
    seen[..., [6, 13]] = seen[..., [6, 13]] * 2.1123 - 1.1689
    centre, spread = seen.mean(axis=(0, 1)), seen.std(axis=(0, 1))
    normalization = Normalization(tuple(centre), tuple(spread))
    processor = export(tok, tmp_path, normalization, adapt_to_pi=True, pad_to=16)
    rows = processor((seen - centre) / spread)
    assert worst(tok, chunks, tok.decode(rows)) <= 1
    back = processor.decode(rows, action_dim=14) * spread + centre
    assert (np.abs(back - seen) <= tok.tolerance * np.tile([1] * 6 + [2.1123], 2)).all()


def test_adapt_to_pi_is_for_aloha_with_absolute_grippers(tok, tmp_path):
    with pytest.raises(MotionPieceError, match="14 columns"):
        export_raw(tok, tmp_path, adapt_to_pi=True)
    data = np.array(waves(14, 40))
    relative = Tokenizer.fit(data, 10, states=data / 2, vocabulary="universal")
    with pytest.raises(MotionPieceError, match=r"--absolute action\.6"):
        export_raw(relative, tmp_path, adapt_to_pi=True)
