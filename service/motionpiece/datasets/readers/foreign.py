"""Files that we cannot read: what each is, and what to do about it."""

from __future__ import annotations

from typing import NamedTuple

from motionpiece.datasets.readers.stored import StoredFile

_SAVE = "save the actions with np.savez(file, *episodes)"
_UNPICKLE = f"which is never loaded, since that can run code; if you trust it, load it and {_SAVE}"
_TOPIC = f"read the action's topic with the rosbags or mcap package, and {_SAVE}"


class _Kind(NamedTuple):
    suffixes: str
    magic: tuple[bytes, ...]
    verdict: str


_KINDS = (
    _Kind(".mcap", (b"\x89MCAP",), f"an MCAP recording; {_TOPIC}"),
    _Kind(".bag", (b"#ROSBAG",), f"a ROS bag; {_TOPIC}"),
    _Kind(".db3", (), f"a ROS 2 bag; {_TOPIC}"),
    _Kind(".sqlite .db", (b"SQLite format",), "an SQLite database; export the table as CSV"),
    _Kind(".pt .pth .ckpt", (), f"a PyTorch file, a pickle, {_UNPICKLE}"),
    _Kind(
        ".pkl .pickle .joblib",
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        f"a Python pickle, {_UNPICKLE}",
    ),
    _Kind(".mat", (b"MATLAB",), "a MATLAB file; save the actions as CSV, with writematrix"),
    _Kind(
        ".xlsx .xlsm .xls .ods", (b"\xd0\xcf\x11\xe0",), "a spreadsheet workbook; save it as CSV"
    ),
    _Kind(".safetensors", (), f"a safetensors file; load it with safetensors.numpy, and {_SAVE}"),
    _Kind(
        ".mp4 .mov .mkv .webm .avi",
        (b"\x1a\x45\xdf\xa3",),
        "a video, which holds no actions; give the folder of the dataset that it belongs to",
    ),
    _Kind(
        ".png .jpg .jpeg",
        (b"\x89PNG", b"\xff\xd8\xff"),
        "an image, which holds no actions; give the folder of the dataset that it belongs to",
    ),
    _Kind(".tar .tgz .tar.gz .tar.xz .tar.bz2 .tar.zst", (), "a tar archive; unpack it first"),
    _Kind(
        ".gz .bz2 .xz .zst .7z .rar",
        (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!"),
        "a compressed file (gzip or the like); unpack it first",
    ),
    _Kind(
        ".zip", (b"PK\x03\x04",), "a zip archive, and no zarr store or npz file; unpack it first"
    ),
    _Kind(
        ".json .jsonl .ndjson",
        (b"{",),
        "JSON; write its frames as CSV or Parquet, one row each, with pandas for instance",
    ),
    _Kind(".lance", (), "a piece of a Lance table; give the folder that holds _versions"),
    _Kind(".rrd", (), "a Rerun recording; export the actions as Parquet"),
    _Kind(".mdb .lmdb", (), f"an LMDB database; read it with the lmdb package, and {_SAVE}"),
)
_BY_SUFFIX = {suffix: kind for kind in _KINDS for suffix in kind.suffixes.split()}
_INSIDE_ZIP = {"data.pkl": ".pt", "xl/workbook.xml": ".xlsx", "content.xml": ".ods"}


def by_name(name: str) -> str | None:
    """What a file of this name is, to follow "it is"."""
    return next((k.verdict for s, k in _BY_SUFFIX.items() if name.lower().endswith(s)), None)


def by_content(file: StoredFile) -> str | None:
    """Like `by_name`. The name only chooses among kinds that begin alike."""
    members = file.archive.namelist() if file.archive else []
    for ending, suffix in _INSIDE_ZIP.items():
        if any(member.endswith(ending) for member in members):
            return by_name(suffix)
    if file.head[4:8] == b"ftyp":
        return by_name(".mp4")
    if file.size > 262 and file.stream.read_at(5, 257) == b"ustar":
        return by_name(".tar")
    found = next((kind.verdict for kind in _KINDS if file.head.startswith(kind.magic)), None)
    return found and (by_name(file.location.name) or found)
