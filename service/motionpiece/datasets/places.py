"""From whatever a user gives as a dataset to sources whose place can be listed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from motionpiece.datasets.listing import Listing, list_dataset
from motionpiece.datasets.memory import TableSet
from motionpiece.datasets.mixture_file import is_mixture_file, read_mixture
from motionpiece.datasets.ray_source import ray_sources
from motionpiece.datasets.selection import Selection
from motionpiece.errors import DatasetError, StorageError
from motionpiece.sources.source import Source, episode_text, is_dataset, is_lerobot, is_path, is_ray
from motionpiece.sources.source import listed as listed_in
from motionpiece.storage import Location
from motionpiece.tokenizer.hub import is_hub_name


def sources_of(given: Any) -> list[Source]:
    """Returns a source for each dataset. Its place is a `Location`, unless it is not stored."""
    items = listed_in(given)
    if not items:
        raise DatasetError("no dataset is given")
    if not any(map(is_dataset, items)):
        items = [Source(items)]
    sources = [item if isinstance(item, Source) else Source(item) for item in items]
    return [found for source in sources for found in _resolved(source)]


def list_sources(
    given: Any, selection: Selection, state: Sequence[str], keep: Sequence[str]
) -> list[tuple[Source, Listing, str]]:
    """Returns each dataset's source with the selection applied, its files and a unique name."""
    sources = [
        found
        for source in sources_of(given)
        for found in (_blocks(source, selection, state, keep) if is_ray(source.place) else [source])
    ]
    listings = [
        place.listing() if isinstance(place, TableSet) else list_dataset(place)
        for place in (source.place for source in sources)
    ]
    names = _unique_names(listings)
    sources = selection.applied_to(sources, names)
    _refuse_overlap(sources, listings)
    sources = [replace(one, relative_to=one.relative_to or tuple(state)) for one in sources]
    return list(zip(sources, listings, names, strict=True))


def _resolved(source: Source) -> Iterator[Source]:
    place = source.place
    if isinstance(place, TableSet) or is_ray(place):
        yield source
    elif is_lerobot(place):
        yield _from_lerobot(source)
    elif not is_path(place):
        yield replace(source, place=TableSet.of_arrays(listed_in(place)))
    elif is_hub_name(place):
        yield replace(source, place=_on_hub(place))
    elif is_mixture_file(location := Location.of(place)):
        members = read_mixture(location)
        reading = source.column, source.relative_to, source.episode_column, source.episodes
        each = (() if one is None else one for one in (source.robot, source.weight, source.rate))
        members = Selection(*reading, source.skip_bad, *each).applied_to(
            members, [member.place.name for member in members]
        )
        yield from (replace(m, equal_share=m.equal_share or source.equal_share) for m in members)
    else:
        yield replace(source, place=location)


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


def _from_lerobot(source: Source) -> Source:
    dataset = source.place
    root = Location.of(dataset.root) if dataset.root else None
    if root is None or not (root / "data").is_dir():  # A streaming dataset has only its metadata.
        root = _on_hub(dataset.repo_id, getattr(dataset, "revision", None))
    chosen = episode_text(getattr(dataset, "episodes", None))
    if chosen and source.episodes:
        raise DatasetError(f"{dataset.repo_id} already has its episodes chosen")
    return replace(source, place=root, episodes=chosen or source.episodes)


def _blocks(
    source: Source, selection: Selection, state: Sequence[str], keep: Sequence[str]
) -> list[Source]:
    wanted = [*source.column, *selection.columns, *source.relative_to, *selection.state]
    episode_column = source.episode_column or selection.episode_column
    return ray_sources(source, [*wanted, *state, *keep], episode_column)


def _refuse_overlap(sources: Sequence[Source], listings: Sequence[Listing]) -> None:
    """Refuses two datasets that have episodes of a file in common, which would count twice."""
    owners: dict[tuple[Location, str], list[int]] = {}
    for number, listing in enumerate(listings if len(listings) > 1 else ()):
        if isinstance(sources[number].place, TableSet):
            continue
        # Links are followed for folders, but not for files: a download cache stores equal files of
        # two datasets once, and links both to that copy.
        resolved = cache(Location.resolved)
        sharing: dict[int, str] = {}
        for file in listing.files:
            others = owners.setdefault((resolved(file.parent), file.name), [])
            sharing.update({other: file.name for other in others if other not in sharing})
            others.append(number)
        for other, name in sharing.items():
            same_ids = listings[other].files == listing.files
            if other != number and not (same_ids and _apart(sources[other], sources[number])):
                raise DatasetError(
                    f"the same data is given twice: {listings[other].location} and "
                    f"{listing.location} both hold {name}"
                )


def _apart(first: Source, second: Source) -> bool:
    if first.split or second.split:  # The scan tells which episodes a split has, and compares them.
        return first.episode_column == second.episode_column
    ours, theirs = first.episode_ranges(), second.episode_ranges()
    if ours is None or theirs is None or first.episode_column != second.episode_column:
        return False
    return all(a[1] < b[0] or b[1] < a[0] for a in ours for b in theirs)


def _unique_names(listings: Sequence[Listing]) -> list[str]:
    """Names each dataset by the shortest ending of its path that no other one has.

    Those with the same path are numbered: pick, pick-2.
    """
    places = {(listing.label, listing.location) for listing in listings}
    labels = Counter(label for label, _ in places)
    paths = [
        tuple(str(one.label if labels[one.label] == 1 else one.location).strip("/").split("/"))
        for one in listings
    ]
    names: list[str] = []
    for path in paths:
        depth = 1
        while depth < len(path) and sum(other[-depth:] == path[-depth:] for other in {*paths}) > 1:
            depth += 1
        # Names go into Arrow columns, and a path need not be UTF-8.
        name = stem = "/".join(path[-depth:]).encode(errors="backslashreplace").decode()
        for number in range(2, len(paths) + 2):
            name = f"{stem}-{number}" if name in names else name
        names.append(name)
    return names
