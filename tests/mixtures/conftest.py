import warnings

import pytest

from motionpiece.cli import main


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in the test's folder. Returns stdout and stderr together."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, ok=True):
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stopped:
            warnings.simplefilter("always")
            main([str(argument) for argument in arguments])
        text = "".join(capsys.readouterr())
        assert (not stopped.value.code) == ok, text
        return text

    return run
