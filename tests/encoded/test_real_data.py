"""Real robots, where their datasets are present."""

import numpy as np
import pytest

import motionpiece
from motionpiece.datasets import open_dataset
from motionpiece.execution import InProcess
from motionpiece.fitting import FitRequest, fit_datasets
from tests.encoded.conftest import expected_chunks, read_folder
from tests.shared_data import shared_path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("so101-oc", {}),
        ("gr1-sim-demo", {}),
        ("rebot-devarm", {}),
        ("cr5-banana", {}),
        ("bridge-octo", {"delta": "action.[0-5]"}),
        ("droid-subset", {"angles": "action.[3-5]"}),
    ],
)
def test_every_frame_has_a_row_within_tolerance(name, options, tmp_path):
    where, here = [str(shared_path("data", name))], InProcess(2)
    request = FitRequest(horizon=10, stride=3, **options)
    tokenizer = fit_datasets(where, tmp_path / "t.json", request, here).tokenizer
    motionpiece.encode(where, tokenizer, tmp_path / "out")

    read = open_dataset(where[0]).segments(10**9)[0].read()
    chunks, rows = (
        expected_chunks(np.split(read.actions, read.starts[1:-1]), 10),
        read_folder(tmp_path / "out"),
    )
    padding = np.arange(10) >= rows["valid_frames"].to_numpy()[:, None]
    chunks[padding[..., None] & [column.delta for column in tokenizer.columns]] = 0
    assert (
        tokenizer.error(chunks, tokenizer.decode(rows["tokens"].to_pylist())) <= tokenizer.tolerance
    ).all()
    assert len(tokenizer.codec.temporal_merges) > 2048 / 3
