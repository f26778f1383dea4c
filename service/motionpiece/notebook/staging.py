"""From datasets as a notebook holds them to the arguments of a job."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from motionpiece.datasets import Selection
from motionpiece.errors import DatasetError, StorageError
from motionpiece.execution import Executor, InProcess, open_executor
from motionpiece.notebook import sources
from motionpiece.notebook.options import episode_ranges, selection_of, texts
from motionpiece.storage import Location
from motionpiece.tokenizer.hub import is_hub_name


class Job(NamedTuple):
    wheres: list[Location]
    selection: Selection
    executor: Executor
    scratch: Path  # a folder that lasts as long as the job


@contextmanager
def staged(
    datasets: Sequence[Any], options: Mapping[str, Any], threads: int, state: Sequence[str] = ()
) -> Iterator[Job]:
    """`state` has the columns that a tokenizer will read by itself."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="motionpiece-")))
        paths, wheres = [], []
        for number, dataset in enumerate(datasets, 1):
            if sources.is_ray(dataset):
                file = scratch / f"ray-dataset{f'-{number}' if len(datasets) > 1 else ''}.parquet"
                path = where = _from_ray(dataset, file, options, state)
            elif sources.is_lerobot(dataset):
                path, where = _from_lerobot(dataset, scratch / f"{number}.json", options)
            elif sources.is_path(dataset):
                path = where = _on_hub(dataset) if is_hub_name(dataset) else Location.of(dataset)
            else:
                raise DatasetError(
                    "a dataset is a path, a Hub name, a LeRobotDataset or a Ray dataset, "
                    f"not {type(dataset).__name__}"
                )
            paths.append(path.shareable())
            wheres.append(where)
        selection = selection_of(options, paths)
        executor: Executor = InProcess(threads)
        # Other nodes cannot read the scratch folder, so RAY_ADDRESS alone must not send work there.
        if options.get("address") or not any(map(sources.is_ray, datasets)):
            executor = stack.enter_context(open_executor(options.get("address"), threads))
        yield Job(wheres, selection, executor, scratch)


def _on_hub(name: str, revision: str | None = None) -> Location:
    location = Location.of(f"hf://datasets/{name}{f'@{revision}' if revision else ''}")
    try:
        if location.exists():
            return location
    except StorageError as error:
        raise DatasetError(f"{name} is not on this machine, and {error}") from None
    raise DatasetError(
        f"{name} is neither on this machine nor a dataset on the Hub (for a private one, log in "
        "with `hf auth login`)"
    )


def _from_lerobot(
    dataset: Any, file: Path, options: Mapping[str, Any]
) -> tuple[Location, Location]:
    """Where its files are, and what to open: with chosen episodes, a mixture file of it alone."""
    root = Location.of(dataset.root) if dataset.root else None
    if root is None or not (root / "data").is_dir():  # a streaming dataset has only its metadata
        root = _on_hub(dataset.repo_id, getattr(dataset, "revision", None))
    chosen = episode_ranges(getattr(dataset, "episodes", None))
    if chosen is None:
        return root, root
    if options.get("episode_ids") is not None:
        raise DatasetError(f"{dataset.repo_id} already has its episodes chosen; drop episode_ids")
    file.write_text(json.dumps({"datasets": [{"path": str(root), "episodes": chosen}]}))
    return root, Location.of(file)


def _from_ray(
    dataset: Any, file: Path, options: Mapping[str, Any], state: Sequence[str]
) -> Location:
    from motionpiece.execution.ray_datasets import write_episodes

    wanted = [*texts(options.get("column")), *texts(options.get("relative_to")), *state]
    write_episodes(dataset, file, wanted, options.get("episode_column"))
    return Location.of(file)
