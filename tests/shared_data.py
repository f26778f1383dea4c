"""Real datasets and schemas that are not part of the project. Tests skip where they are absent."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("MOTIONPIECE_TEST_MATERIAL", ROOT.parent / "shared"))


def shared_path(*parts):
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"{'/'.join(parts)} is not under MOTIONPIECE_TEST_MATERIAL")
    return path
