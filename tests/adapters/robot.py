"""A small robot with awkward columns, and the hosts' arithmetic on its actions."""

import json

import numpy as np
from scipy.fft import idct

from motionpiece.adapters import Normalization, export

HORIZON = 8
NAMES = ["x_mm", "wrist", "gripper", "constant", "rare"]


def episodes():
    random, made = np.random.default_rng(0), []
    for _ in range(12):
        time, phase = np.arange(60), random.uniform(0, 6, 3)
        x, wrist = 400 + 150 * np.sin(time / 9 + phase[0]), 0.3 * np.sin(time / 5 + phase[1])
        gripper = np.sin(time / 12 + phase[2]) > 0
        made.append(np.column_stack([x, wrist, gripper, np.full(60, 0.7), np.zeros(60)]))
    made[3][20:23, 4] = 2.0, 5.0, 3.0  # too rare to move the 99th percentile
    return made


def statistics(pad_to=None):
    values = np.concatenate(episodes())
    if pad_to:
        values = np.pad(values, ((0, 0), (0, pad_to - len(NAMES))))
    shares = {"min": 0, "q01": 0.01, "q10": 0.1, "q90": 0.9, "q99": 0.99, "max": 1}
    found = {name: np.quantile(values, share, axis=0) for name, share in shares.items()}
    return {**found, "mean": values.mean(axis=0), "std": values.std(axis=0)}


def write_statistics(folder, host, pad_to=None):
    stored = {name: values.tolist() for name, values in statistics(pad_to).items()}
    file = folder / f"{host}.json"
    document = {"action": stored} if host == "lerobot" else {"norm_stats": {"actions": stored}}
    file.write_text(json.dumps(document))
    return file


def host_functions(host, mode, pad_to=None):
    """The host's `(normalize, unnormalize)`."""
    dtype = np.float32 if host == "lerobot" else np.float64
    stats = {name: values.astype(dtype) for name, values in statistics(pad_to).items()}
    if mode == "mean-std":
        mean, std = stats["mean"], stats["std"]
        divisor = std + dtype(1e-8 if host == "lerobot" else 1e-6)
        factor = std if host == "lerobot" else divisor
        return lambda x: (x.astype(dtype) - mean) / divisor, lambda x: x * factor + mean
    ends = {"quantiles": ("q01", "q99"), "quantile10": ("q10", "q90"), "min-max": ("min", "max")}
    low, high = (stats[name] for name in ends[mode])
    span = (
        np.where(high == low, dtype(1e-8), high - low) if host == "lerobot" else high - low + 1e-6
    )
    return lambda x: 2 * (x.astype(dtype) - low) / span - 1, lambda x: (x + 1) / 2 * span + low


def export_raw(tok, folder, **options):
    """For a host that passes the robot's own units."""
    units = Normalization.identity(len(options.get("columns", tok.columns)))
    return export(tok, folder, **{"normalization": units, "overwrite": True, **options})


def decode_as_lerobot(processor, row, frames=HORIZON):
    text = processor.bpe_tokenizer.decode(row)
    coefficients = np.array([ord(character) for character in text]) + processor.min_token
    return idct(coefficients.reshape(frames, -1) / processor.scale, axis=0, norm="ortho")


def worst(tok, chunks, back):
    return (tok.error(chunks, back) / tok.tolerance).max()


def chosen_by_hand(stream, ids, logits):
    """The model's id with the least expected distance at a graded place, or else the likeliest."""
    allowed = np.array([ids.model_id(token) for token in np.flatnonzero(stream.allowed())])
    odds, rest = (
        np.exp(np.asarray(logits, float)[allowed]),
        stream.rules().head[len(stream.tokens) :],
    )
    if rest and rest[0].graded:
        return int(allowed[(abs(allowed[:, None] - allowed) @ odds).argmin()])
    return int(allowed[odds.argmax()])
