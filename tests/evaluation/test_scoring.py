import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from motionpiece import MotionPieceError
from motionpiece.cli.loss import loss as command
from motionpiece.evaluation import logits as reading
from motionpiece.evaluation import score_logits
from motionpiece.execution import InProcess
from motionpiece.loss.device import why_no_gpu
from tests.evaluation.making import strict_json

ROWS, CLASSES = 120, 37
LOGITS = np.random.default_rng(0).normal(0, 4, (ROWS, CLASSES)).astype(np.float32)
TARGETS = np.where(np.arange(ROWS) % 3, np.arange(ROWS) % CLASSES, LOGITS.argmax(axis=1))
TARGETS[::7] = -100
TABLE = pa.table({"logits": list(LOGITS), "target": TARGETS})


def write(path, table, rows=ROWS):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=rows)
    else:
        opener = pa.ipc.new_stream if path.suffix == ".arrows" else pa.ipc.new_file
        with opener(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=rows)
    return str(path)


def scored(*wheres, **options):
    return score_logits(wheres, InProcess(), device="cpu", **options)


def log_softmax(logits):
    logits = logits.astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_command_agrees_with_float64(tmp_path, call, dtype):
    logits, kept = LOGITS.astype(dtype), TARGETS >= 0
    column = pa.FixedSizeListArray.from_arrays(logits.ravel(), CLASSES)
    file = write(tmp_path / "model.parquet", pa.table({"x": column, "y": np.maximum(TARGETS, -1)}))
    options = ("--logits-column", "x", "--target-column", "y", "--ignore-index", -1)
    found = strict_json(call(command, file, *options, "--json")[1])

    loss = -log_softmax(logits[kept])[np.arange(kept.sum()), TARGETS[kept]].mean()
    assert found["loss"] == pytest.approx(loss, rel=1e-6)
    assert found["perplexity"] == pytest.approx(np.exp(loss), rel=1e-5)
    assert found["accuracy"] == (logits.argmax(axis=1) == TARGETS)[kept].mean()
    assert (found["tokens"], found["ignored"]) == (kept.sum(), (~kept).sum())
    assert f"{found['loss']:.6g} nats" in call(command, file, *options)[1]


def test_any_split_and_format_gives_the_same_bits(tmp_path, monkeypatch):
    whole = scored(write(tmp_path / "whole.parquet", TABLE))
    monkeypatch.setattr(reading, "_VALUES_PER_BATCH", 4 * CLASSES)
    for suffix, start in ((".parquet", 0), (".arrow", 40), (".arrows", 80)):
        write(tmp_path / f"parts/part{suffix}", TABLE.slice(start, 40), rows=17)
    write(tmp_path / "parts/empty.parquet", TABLE.slice(0, 0))
    assert scored(str(tmp_path / "parts"), span_bytes=1) == whole


def test_rows_may_hold_sequences(tmp_path):
    offsets = [0, 50, 50, 51, ROWS]
    nested = {n: pa.ListArray.from_arrays(offsets, TABLE[n].chunk(0)) for n in TABLE.column_names}
    sequences = write(tmp_path / "sequences.arrow", pa.table(nested), rows=1)
    assert scored(sequences) == scored(write(tmp_path / "flat.parquet", TABLE))


def test_targets_may_be_distributions(tmp_path):
    weights = np.random.default_rng(1).dirichlet(np.ones(CLASSES), ROWS)
    weights[0] = 0
    table = TABLE.set_column(1, "target", pa.array(list(weights)))
    score = scored(write(tmp_path / "soft.parquet", table))
    assert score.loss == pytest.approx(-(weights * log_softmax(LOGITS)).sum() / (ROWS - 1), 1e-6)
    assert score.correct == (weights.argmax(axis=1) == LOGITS.argmax(axis=1))[1:].sum()


@pytest.mark.parametrize(("logit", "loss", "impossible"), [(-np.inf, None, 1), (-1e4, 1e4, 0)])
def test_json_has_null_for_what_is_infinite(tmp_path, call, logit, loss, impossible):
    file = write(tmp_path / "sure.parquet", pa.table({"logits": [[0.0, logit]], "target": [1]}))
    found = strict_json(call(command, file, "--json")[1])
    assert (found["loss"], found["perplexity"], found["impossible"]) == (loss, None, impossible)


@pytest.mark.parametrize("suffix", [".parquet", ".arrow", ".arrows"])
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("target", CLASSES, "the target is 37; ids must be from 0 to 36"),
        ("target", None, "the target is null"),
        ("logits", None, "there is a null"),
        ("logits", [1.0], "the length of the logits is 1"),
        ("logits", [np.nan] * CLASSES, "a logit is NaN"),
    ],
)
def test_a_bad_row_is_named(tmp_path, suffix, column, value, message):
    rows = TABLE.to_pylist()
    rows[53][column] = value
    file = write(tmp_path / f"bad{suffix}", pa.Table.from_pylist(rows), rows=10)
    with pytest.raises(MotionPieceError, match=f"bad{suffix}, row 53: {message}"):
        scored(file, span_bytes=1)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"scores": [[1.0]], "target": [0]}, "--logits-column from: scores, target"),
        ({"logits": [1.0], "target": [0]}, "must hold lists of floats"),
        ({"logits": [[1.0]], "target": [0.5]}, "must hold an integer id"),
        ({"logits": [[1.0]], "target": [[0.5, 0.5]]}, "2 weights for 1 logits"),
        ({"logits": [[1.0]], "target": [[-1.0]]}, "row 0: target weights must be finite"),
        ({"logits": [[[1.0]]], "target": [[0, 0]]}, "differ in length"),
        ({"logits": [[1.0], [1.0, 2.0]], "target": [0, 0]}, "differ in length: 1 and 2"),
        ({"logits": [[1.0]], "target": [-100]}, "nothing to score"),
    ],
)
def test_a_file_of_the_wrong_shape_is_refused(tmp_path, columns, message):
    with pytest.raises(MotionPieceError, match=message):
        scored(write(tmp_path / "odd.parquet", pa.table(columns), rows=1))


def test_cuda_is_the_gpu_or_an_error(tmp_path, call):
    file = write(tmp_path / "model.parquet", TABLE)
    status, out, err = call(command, file, "--device", "cuda", "--json")
    if why_no_gpu():
        assert (status, out, "needs a GPU" in err) == (1, "", True)
    else:
        assert strict_json(out)["devices"] == ["cuda"]
        assert strict_json(out)["loss"] == pytest.approx(scored(file).loss, rel=1e-5)
