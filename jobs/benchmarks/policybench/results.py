"""The file of finished runs, one JSON object a line."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    task: str
    tokens: str
    seed: int
    aid: str = ""
    condition: str = ""
    steps: int | None = None  # of training, if not the task's own number


@dataclass(frozen=True)
class Result:
    run: Run
    scores: dict[str, float]  # by scene; a task with one scene calls it ""
    tokens_per_chunk: float  # 0 for the flow head
    cpu_seconds: int


def read_results(file: Path) -> dict[Run, Result]:
    lines = file.read_text().splitlines() if file.exists() else []
    results = [Result(Run(**line.pop("run")), **line) for line in map(json.loads, lines)]
    return {result.run: result for result in results}


def keep_result(file: Path, result: Result) -> None:
    with file.open("a") as stream:
        stream.write(json.dumps(asdict(result)) + "\n")
