"""The fits behind the golden files of each format, shared by their writers and their tests."""

from pathlib import Path

import numpy as np

GOLDEN = Path(__file__).parent / "version-1" / "golden"
GOLDEN_2 = Path(__file__).parent / "version-2"
GOLDEN_3 = Path(__file__).parent / "version-3"

# What the writers told `fit` to get format 1.
FORMAT_1 = {"basis": "time"}

ARM = ["shoulder", "trim", "stick", "gripper", "unused"]
WRIST = ["dx", "dy", "roll", "yaw", "dial", "turret"]
LEFT, RIGHT = ["shoulder", "trim", "gripper"], ["gripper", "stick", "shoulder", "roll"]

# For each tokenizer: the simulated columns of each of its robots, and the options of its fit.
CASES = {
    "schemes": ([ARM], {"horizon": 12, "vocab_size": 500, "columns": ARM}),
    "kinds": (
        [WRIST],
        {
            "horizon": 10,
            "vocab_size": 600,
            "columns": WRIST,
            "tolerance": {"d[xy]": 0.004, "roll": 0.03, "yaw": "0.5%", "dial": 2, "turret": 0.05},
            "delta": "d[xy]",
            "angles": {"roll": 2 * np.pi, "yaw": 360, "dial": 360, "turret": 2 * np.pi},
        },
    ),
    "relative": (
        [["shoulder", "roll", "dx", "gripper"]],
        {
            "horizon": 8,
            "vocab_size": 400,
            "columns": ["shoulder", "roll", "dx", "gripper"],
            "tolerance": [0.01, 0.02, 0.004, "2%"],
            "delta": "dx",
            "angles": "roll",
            "absolute": "gripper",
        },
    ),
    "named-robots": ([LEFT, RIGHT], {"horizon": 8, "vocab_size": 450, "angles": "roll"}),
    "budget": ([LEFT], {"horizon": 16, "vocab_size": 250, "stride": 3, "max_tokens": 7}),
}

# The simulated columns in each Parquet file, which does not name them.
DATASETS = {"arm": ["shoulder", "roll", "dx", "gripper"], "left": LEFT}

# The jobs, as typed in the folder of the golden files.
FIT = ["fit", "arm.parquet", "--horizon=8", "--vocab-size=300", "--delta=action.2"]
FIT += ["--angle=action.1", "--relative-to=observation.state", "--absolute=action.3"]
FITS_3 = {
    "cosine": ("kinds", {}),
    "time": ("schemes", {"basis": "time"}),
    "folded": ("kinds", {"vocabulary": "universal", "vocab_size": 2048}),
}
FITS = {
    "arm": FIT,
    "arm-budget": [*FIT, "--stride=3", "--max-tokens=9"],
    "unnamed-robots": ["fit", "arm.parquet", "left.parquet", "--horizon=6", "--vocab-size=450"],
}
ENCODE = ["encode", "arm.parquet", "--tokenizer=arm.json", "--stride=3", "--part-rows=200"]
EXPORT = ["export", "schemes.json", "--stats=stats.json", "--pad-to=8", "--action-steps=5"]

# The tokenizers that have chunks and tokens stored beside them, for each of these robots.
ROBOTS = {name: robots for name, (robots, _) in CASES.items()}
ROBOTS["unnamed-robots"] = list(DATASETS.values())

# Those of format 2 alone, each with one robot.
NEWER = ["far", "pretrained", "wide", "universal", "extended-time", "extended-cosine", "rotations"]


def fit_arguments(name, recorded):
    """For `Tokenizer.fit`. `recorded` has an (episodes, frames) array for each simulated column."""
    robots, options = CASES[name]
    episodes, names = [], []
    for robot in robots:
        stacked = np.stack([recorded[column] for column in robot], axis=-1)
        episodes += list(stacked)
        names += [robot] * len(stacked)
    if name == "named-robots":
        options = {**options, "columns": names}
    if name == "relative":
        options = {**options, "states": [trailing_state(episode) for episode in episodes]}
    return {"episodes": episodes, **options}


def trailing_state(episode):
    """The arm follows its commands two frames late."""
    return episode[np.r_[0, 0, : len(episode) - 2]]
