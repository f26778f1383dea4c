import pytest

from motionpiece.cli import main


@pytest.fixture
def call(capsys):
    """Runs one command in this process. Returns its exit status, stdout and stderr."""

    def run(command, *arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments], command)
        return (stopped.value.code or 0, *capsys.readouterr())

    return run
