"""Seeded episodes for tests."""

import numpy as np

LAYOUTS = {
    "cosine": {"basis": "cosine"},
    "time": {"basis": "time"},
    "folded": {"vocabulary": "universal"},
}


def smooth_episodes(seed=0, count=8, frames=90, columns=3):
    rng = np.random.default_rng(seed)
    time = np.arange(frames)[:, None]
    return [
        rng.uniform(0.3, 1, columns)
        * np.sin(time / rng.uniform(8, 25, columns) + rng.uniform(0, 6, columns))
        for _ in range(count)
    ]


def windows(episodes, horizon, stride=1):
    return np.stack(
        [e[i : i + horizon] for e in episodes for i in range(0, len(e) - horizon + 1, stride)]
    )


def unclamped(tokenizer):
    """The same tokens with no envelope, for tests of what lies beneath it."""
    return tokenizer.with_envelope(-np.inf, np.inf)


def mean_tokens(tokenizer, chunks, **options):
    return np.mean([len(row) for row in tokenizer.encode(chunks, **options)])


def file_bytes(tokenizer, folder):
    tokenizer.save(folder / "tokenizer.json", overwrite=True)
    return (folder / "tokenizer.json").read_bytes()
