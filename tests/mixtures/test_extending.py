"""Extending a tokenizer from datasets: robots, states and rates."""

import pyarrow.parquet as pq
import pytest

from motionpiece import MotionPieceWarning
from motionpiece.datasets import Selection
from motionpiece.encoded.inputs import open_for
from motionpiece.execution import InProcess
from motionpiece.fit.options import FitRequest
from motionpiece.fitting import fit_datasets
from tests.encoded.conftest import write_episodes
from tests.motions import smooth_episodes


def fit(dataset, output, selection=None, **options):
    request = FitRequest(horizon=4, stride=4, **options)
    return fit_datasets([str(dataset)], output, request, InProcess(), selection=selection).tokenizer


@pytest.fixture
def arm(tmp_path):
    file = write_episodes(tmp_path / "arm.parquet", smooth_episodes())
    table = pq.read_table(file)
    pq.write_table(table.append_column("state", table["action"]), file)
    return file


def test_a_dataset_finds_its_robot_again(arm, tmp_path):
    old = fit(arm, tmp_path / "old.json", Selection(robots=("ur5",)), vocab_size=200)
    new = fit(arm, tmp_path / "new.json", vocabulary=tmp_path / "old.json", vocab_size=220)
    assert new.column_names == old.column_names


def test_a_robot_without_a_state_can_join_one_with_a_state(arm, tmp_path):
    car = write_episodes(tmp_path / "car.parquet", smooth_episodes(columns=2))
    with_state = Selection(state=("state",))
    fit(arm, tmp_path / "old.json", with_state, vocab_size=200)
    new = fit(car, tmp_path / "new.json", vocabulary=tmp_path / "old.json", vocab_size=400)
    for dataset, selection in ((car, Selection()), (arm, with_state)):
        assert open_for(new, [str(dataset)], selection)[0].source.relative_to == selection.state


def test_a_first_rate_gets_a_warning(arm, tmp_path):
    fit(arm, tmp_path / "old.json", vocab_size=200)
    options = {"vocabulary": tmp_path / "old.json", "vocab_size": 220, "fps": 15}
    with pytest.warns(MotionPieceWarning, match="resamples its old datasets too"):
        fit(arm, tmp_path / "new.json", Selection(source_fps=("30",)), **options)
