"""Seeded rotations for tests."""

import numpy as np
from scipy.spatial.transform import Rotation as SciPy

from jobs.checks.check_bound import written
from motionpiece import Rotation
from tests.motions import smooth_episodes

ALL_KINDS = ["wxyz", "xyzw", "rotvec", "6d", "matrix", "euler-xyz", "euler-ZYZ"]


def degrees_between(first, second):
    return np.degrees((first.inv() * second).magnitude())


def swaying(seed=0, about=(np.pi, 0, 0), count=6):
    """Episodes of SciPy's rotations. By default a gripper that points down, at 180 degrees."""
    centre = SciPy.from_rotvec(about)
    return [centre * SciPy.from_rotvec(0.6 * e) for e in smooth_episodes(seed, count)]


def rotating_episodes(kinds, seed=0):
    """Episodes with one group of columns for each kind, and the declarations of those."""
    parts = [[written(kind, episode) for kind in kinds] for episode in swaying(seed)]
    ends = np.cumsum([0] + [part.shape[1] for part in parts[0]])
    rotations = [Rotation(kind, range(ends[n], ends[n + 1])) for n, kind in enumerate(kinds)]
    return [np.hstack(part) for part in parts], rotations
