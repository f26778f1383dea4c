"""The revision of a dataset on the Hub that LeRobot would read: its version's tag, and not main."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from urllib.parse import quote

from motionpiece.datasets.readers.protocol import library
from motionpiece.storage import Location, StoreUnavailableError, one_line

_NEWEST = (3, 0)  # The layout that LeRobot asks for.
_REPOSITORY = re.compile(r"/[^/@*?\[]+/[^/@*?\[]+(?=/|$)")
_VERSION = re.compile(r"v(\d{1,4})\.(\d{1,4})")


def at_lerobot_revision(location: Location) -> Location:
    """The newest version up to that of LeRobot. Without one, or if the user names one, as given."""
    on_the_hub = (location.scheme, location.host) == ("hf", "datasets")
    if not on_the_hub or not (repository := _REPOSITORY.match(location.path)):
        return location
    tags = filter(None, map(_VERSION.fullmatch, _refs(replace(location, path=repository[0]))))
    versions = {(int(tag[1]), int(tag[2])): tag[0] for tag in tags}
    if not (known := [version for version in versions if version <= _NEWEST]):
        return location
    rest = location.path[repository.end() :]
    return replace(location, path=f"{repository[0]}@{versions[max(known)]}{rest}")


def without_revision(location: Location) -> Location:
    return replace(location, path=re.sub(r"@[^/]*", "", location.path, count=1))


def _refs(repository: Location) -> list[str]:
    """The names of its branches and tags. That it is not there is for the listing to report."""
    utils = library("huggingface_hub.utils", "hub", "hf://")
    endpoint = (
        os.environ.get("HF_ENDPOINT")
        or library("huggingface_hub.constants", "hub", "hf://").ENDPOINT
    )
    try:
        response = utils.http_backoff(
            "GET",
            f"{endpoint.rstrip('/')}/api/datasets{quote(repository.path)}/refs",
            headers=utils.build_hf_headers(),
            retry_on_status_codes=(429, 500, 502, 503, 504),
            timeout=30,
        )
        if response.status_code in (401, 404):
            return []
        response.raise_for_status()
        refs = response.json()
        return [ref["name"] for kind in ("branches", "tags") for ref in refs.get(kind, ())]
    except Exception as error:  # Reading main instead might give other rows.
        raise StoreUnavailableError(
            f"cannot list the versions of {repository}: {one_line(error)}"
        ) from None
