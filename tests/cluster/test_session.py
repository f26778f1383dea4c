import os

import pytest

from motionpiece.execution.session import restoring_environment


def test_the_environment_is_restored_even_after_an_error(monkeypatch):
    monkeypatch.setenv("MOTIONPIECE_CHANGED", "before")
    monkeypatch.setenv("MOTIONPIECE_REMOVED", "before")
    before = dict(os.environ)
    with pytest.raises(KeyboardInterrupt), restoring_environment():
        os.environ.update(MOTIONPIECE_CHANGED="inside", MOTIONPIECE_ADDED="inside")
        del os.environ["MOTIONPIECE_REMOVED"]
        raise KeyboardInterrupt
    assert dict(os.environ) == before
