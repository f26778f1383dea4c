"""Tokens against error for MotionPiece, FAST and 256-bin rounding, on held-out episodes."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click
import numpy as np
from benchlib import peers
from benchlib.corpus import TOLERANCE, Array, Split, load_split
from matplotlib.figure import Figure

from motionpiece.cli import main

Point = dict[str, float]


def point(tokens: float, errors: Array) -> Point:
    return {"tokens": tokens, "largest": peers.largest(errors), "rms": peers.rms(errors)}


def ours(split: Split, basis: str, tolerance: float) -> Point:
    tokenizer = split.fit(basis, tolerance)
    tokens, offsets = tokenizer.encode_flat(split.held)
    found = point(
        len(tokens) / len(split.held), tokenizer.decode_flat(tokens, offsets) - split.held
    )
    if found["largest"] > tolerance:
        raise AssertionError(f"{split.name} decodes outside its tolerance")
    return found


def fast(split: Split, scale: float) -> Point:
    rows = peers.Fast(split, scale).encode(split.held)
    return point(sum(map(len, rows)) / len(rows), peers.fast_errors(split.held, scale))


def binned(split: Split) -> Point:
    """256 bins over each column's full training range, and one token per value."""
    low, high = split.train.min(axis=(0, 1)), split.train.max(axis=(0, 1))
    width = np.where(high > low, high - low, 1) / 256
    back = low + (np.clip((split.held - low) // width, 0, 255) + 0.5) * width
    return point(split.held[0].size, back - split.held)


def measure(split: Split) -> dict[str, Any]:
    mine = ours(split, "cosine", TOLERANCE)
    return {
        "dataset": split.name,
        "shape": split.held.shape[1:],
        "training_chunks": len(split.train),
        "ours": mine,
        "ours_other": [ours(split, "cosine", TOLERANCE * factor) for factor in (0.5, 2)],
        "time": [ours(split, "time", TOLERANCE * factor) for factor in (1, 0.5, 2)],
        "fast_equal_largest": fast(split, peers.fast_scale(split.held, peers.largest, TOLERANCE)),
        "fast_equal_rms": fast(split, peers.fast_scale(split.held, peers.rms, mine["rms"])),
        "bins": binned(split),
        "plain_lines": peers.plain_lines_tokens(split),
    }


def print_table(results: list[dict[str, Any]]) -> None:
    print(
        "| Dataset | Chunk | Cosine | Time | FAST, equal largest error | FAST, equal RMSE "
        "| Plain lines | 256 bins (its largest error) |\n|---|---|--:|--:|--:|--:|--:|--:|"
    )
    ratios = []
    for row in results:
        mine, bins = row["ours"]["tokens"], row["bins"]
        rivals = [
            row["time"][0]["tokens"],
            row["fast_equal_largest"]["tokens"],
            row["fast_equal_rms"]["tokens"],
            row["plain_lines"],
        ]
        ratios.append([mine / tokens for tokens in rivals])
        compared = " | ".join(f"{tokens:.1f} ({mine / tokens:.2f})" for tokens in rivals)
        print(
            f"| {row['dataset']} | {row['shape'][0]} x {row['shape'][1]} | {mine:.1f} | {compared} "
            f"| {bins['tokens']} ({bins['largest']:.3f}) |"
        )
    means = " | ".join(f"({mean:.3f})" for mean in np.exp(np.log(ratios).mean(axis=0)))
    print(f"| Geometric mean | | | {means} | |")


def plot(results: list[dict[str, Any]], file: Path) -> None:
    figure = Figure(figsize=(1 + 2.1 * len(results), 5.2), layout="constrained")
    grid = figure.subplots(2, len(results), squeeze=False, sharex="row", sharey=True)
    for panels, row in zip(grid.T, results, strict=True):
        curves = {
            "MotionPiece, cosine": [row["ours"], *row["ours_other"]],
            "MotionPiece, time": row["time"],
            "FAST": [row["fast_equal_largest"], row["fast_equal_rms"]],
            "256 bins": [row["bins"]],
        }
        for axes, error in zip(panels, ("largest", "rms"), strict=True):
            for label, points in curves.items():
                pairs = sorted((found[error], found["tokens"]) for found in points)
                axes.loglog(*zip(*pairs, strict=True), "o-", label=label)
            axes.set_xlabel({"largest": "largest error", "rms": "RMS error"}[error])
            axes.tick_params(which="minor", labelbottom=False)
            axes.grid(alpha=0.3)
        panels[0].set_title(row["dataset"], fontsize=10, parse_math=False)
    figure.supylabel("tokens per chunk")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(file, dpi=80)


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, metavar="DATASET:HORIZON...")
@click.option("-o", "--output", type=Path, default="compression", help="For the JSON and the plot.")
@click.option("--stride", default=3, show_default=True)
@click.option("--train-episodes", type=int, help="Train on only this many, as on a small dataset.")
def bench(datasets: tuple[str, ...], output: Path, stride: int, train_episodes: int | None) -> None:
    output.mkdir(parents=True, exist_ok=True)
    results = [measure(load_split(argument, stride, train_episodes)) for argument in datasets]
    (output / "compression.json").write_text(json.dumps(results, indent=1))
    print_table(results)
    plot(results, output / "compression.png")


if __name__ == "__main__":
    main(command=bench)
