"""`motionpiece.evaluate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from motionpiece.errors import MotionPieceError
from motionpiece.sources.source import is_path, listed
from motionpiece.storage import Location
from motionpiece.tokenizer.tokenizer import Tokenizer, Where

if TYPE_CHECKING:
    from motionpiece.evaluation import Report

Given = Tokenizer | Where


def evaluate(
    tokenizer: Given | Sequence[Given] | Mapping[str, Given],
    dataset: Any,
    *,
    stride: int = 1,
    budget: int | None = None,
    probe: bool = True,
    probe_steps: int | None = None,
    device: str = "auto",
    report: Where | None = None,
    overwrite: bool = False,
    threads: int = 1,
    **options: Any,
) -> Report:
    """Measures how faithful, short and learnable tokens are, as `motionpiece evaluate` does.

    A notebook shows the result as the report. `.tokenizers[0]` has the figures of the first
    tokenizer, and `.to_json()` all that --json prints.

    Args:
        tokenizer: a tokenizer or its file; or, to compare several, a list or {name: tokenizer}.
        dataset: a path or URI, a Hub name, a `LeRobotDataset` or a Ray dataset, or a list of them.
        stride: frames from one chunk to the next.
        budget: also report the share of chunks that take more tokens than this.
        probe: train a small transformer on the tokens, for `probe_steps` steps on `device`: "auto",
            "cpu" or "cuda". This takes most of the time.
        report: where to write the HTML page. It replaces another kind of file only with
            `overwrite`, and never an input.
        options: the command's `column`, `relative_to`, `episode_column`, `episode_ids` (its
            --episodes), `skip_bad`, `robot`, `source_fps` and `address`.
    """
    from motionpiece import evaluation, outputs
    from motionpiece.notebook.staging import staged

    named = _named(tokenizer)
    files = {name: Location.of(one) for name, one in named.items() if is_path(one)}
    loaded = {**named, **{name: Tokenizer.load(file) for name, file in files.items()}}
    state = [column for one in loaded.values() for column in one.state_columns]
    with staged(listed(dataset), options, threads, state) as job:
        guard = outputs.Guard(datasets=job.wheres, files=files.values(), overwrite=overwrite)
        target = None if report is None else guard.file(report, outputs.REPORT)
        found = evaluation.evaluate(
            loaded,
            job.wheres,
            job.selection,
            job.executor,
            stride=stride,
            budget=budget,
            probe=probe,
            probe_steps=probe_steps,
            device=device,
        )
    if target is not None:
        evaluation.write_report(found, target)
    return found


def _named(given: Any) -> dict[str, Any]:
    from motionpiece.evaluation.formatting import short_names

    if isinstance(given, Mapping):
        named = {str(name): one for name, one in given.items()}
    else:
        items = list(given) if isinstance(given, (list, tuple)) else [given]
        names = [f"tokenizer {number}" for number in range(1, len(items) + 1)]
        if items and all(map(is_path, items)):
            names = short_names([Location.of(item) for item in items])
        elif len(items) == 1:
            names = ["tokenizer"]
        named = dict(zip(names, items, strict=True))
    for one in named.values():
        if not (isinstance(one, Tokenizer) or is_path(one)):
            raise MotionPieceError(
                f"evaluate takes a tokenizer or its file, and then a dataset, not {one!r:.60}"
            )
    return named
