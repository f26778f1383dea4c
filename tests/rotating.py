"""Seeded rotations for tests, and SciPy's reading of each way to write one."""

import numpy as np
from scipy.spatial.transform import Rotation as SciPy

from motionpiece import Rotation
from tests.motions import smooth_episodes

ALL_KINDS = ["wxyz", "xyzw", "rotvec", "6d", "matrix", "euler-xyz", "euler-ZYZ"]


def written(kind, rotations):
    """(N, columns) from N of SciPy's rotations."""
    if kind.startswith("euler-"):
        return rotations.as_euler(kind[6:])
    if kind in ("wxyz", "xyzw"):
        return np.roll(rotations.as_quat(), kind == "wxyz", axis=1)
    if kind == "rotvec":
        return rotations.as_rotvec()
    return rotations.as_matrix().reshape(-1, 9)[:, : 6 if kind == "6d" else 9]


def read(kind, values):
    values = np.array(values, float).reshape(-1, values.shape[-1])
    if kind.startswith("euler-"):
        return SciPy.from_euler(kind[6:], values)
    if kind in ("wxyz", "xyzw"):
        return SciPy.from_quat(np.roll(values, -(kind == "wxyz"), axis=1))
    if kind == "rotvec":
        return SciPy.from_rotvec(values)
    if kind == "6d":
        values = np.hstack([values, np.cross(values[:, :3], values[:, 3:])])
    return SciPy.from_matrix(values.reshape(-1, 3, 3))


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
