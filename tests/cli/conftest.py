import shutil
import warnings
from typing import NamedTuple

import pytest

import motionpiece
from motionpiece import Tokenizer
from motionpiece.cli import main
from motionpiece.datasets import open_dataset
from motionpiece.datasets.simulate import write_pick_and_place
from tests.encoded.conftest import write_episodes
from tests.motions import smooth_episodes

SMALL_FIT = ["--horizon", "4", "--vocab-size", "200", "--threads", "1"]


class Ended(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="package")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    write_pick_and_place(folder / "arm", episodes=1)
    episodes = [episode[:30, :2] for episode in smooth_episodes()[:3]]
    file = write_episodes(folder / "data" / "d.parquet", episodes)
    tokenizer = Tokenizer.fit(episodes, 4, vocab_size=150, columns=open_dataset(file).columns)
    tokenizer.save(folder / "t.json")
    motionpiece.encode([file], tokenizer, folder / "encoded")
    (folder / "mix.json").write_text('{"datasets": ["data/d.parquet"]}')
    return folder


@pytest.fixture
def here(prepared, tmp_path, monkeypatch):
    """The working folder: data/d.parquet, its t.json, encoded/ and mix.json; and LeRobot's arm/."""
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.fixture
def call(capfd, here):
    """Runs a command in this process. Text is split into words, and a list is taken as it is."""

    def run(line):
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stopped:
            warnings.simplefilter("always")
            main(line.split() if isinstance(line, str) else list(map(str, line)))
        return Ended(stopped.value.code or 0, *capfd.readouterr())

    return run
