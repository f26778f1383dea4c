"""The same episodes, written in each format as its users lay it out, with a camera beside them."""

import json
import shutil
import struct

import google_crc32c
import h5py
import numpy as np
import zarr

from motionpiece.storage import Location


def pictures(frames, side):
    return np.random.default_rng(frames).integers(0, 256, (frames, side, side, 3), np.uint8)


def hdf5(file, arrays):
    with h5py.File(file, "w") as root:
        root.update(arrays)
    return file


def robomimic(folder, episodes, side=2, numbers=None):
    with h5py.File(folder / "demos.hdf5", "w") as file:
        settings = {"env_name": "Lift", "env_kwargs": {"control_freq": 20}}
        file.create_group("data").attrs["env_args"] = json.dumps(settings)
        file["mask/train"] = [b"demo_0"]
        for number, actions in zip(numbers or range(len(episodes)), episodes, strict=True):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["obs/qpos"] = actions, -actions
            demo["obs/camera"] = pictures(len(actions), side)
    return folder / "demos.hdf5"


def aloha(folder, episodes, side=2):
    for number, actions in enumerate(episodes):
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            file["action"], file["obs/qpos"], file["base_action"] = (
                actions,
                -actions,
                actions[:, :2],
            )
            file["obs/images/top"] = pictures(len(actions), side)
    return folder


def long_arrays(episodes, side=2):
    actions = np.concatenate(episodes)
    return {
        "data/action": actions,
        "data/obs/qpos": -actions,
        "data/camera": pictures(len(actions), side),
        "meta/episode_ends": np.cumsum(list(map(len, episodes))),
    }


def write_zarr(path, arrays, version=2, rows=None):
    """Release 2 of the library writes its own version, whichever is asked for."""
    options = {} if zarr.__version__.startswith("2.") else {"zarr_format": version}
    for group in sorted({"", *(name.rpartition("/")[0] for name in arrays)}):
        zarr.open_group(str(path / group), mode="w", **options)
    for name, values in arrays.items():
        chunks = (rows or len(values), *values.shape[1:])
        layout = {"shape": values.shape, "dtype": values.dtype, "chunks": chunks}
        zarr.open_array(str(path / name), mode="w", **layout, **options)[...] = values
    return path


def zarr_2(folder, episodes, side=2):
    return write_zarr(folder / "buffer.zarr", long_arrays(episodes, side))


def zarr_3(folder, episodes, side=2):
    return write_zarr(folder / "buffer.zarr", long_arrays(episodes, side), 3)


def zarr_zip(folder, episodes, side=2):
    store = zarr_2(folder, episodes, side)
    shutil.make_archive(str(store), "zip", store)
    shutil.rmtree(store)
    return folder / "buffer.zarr.zip"


def npz(folder, episodes, side=2):
    arrays = long_arrays(episodes, side)
    np.savez(folder / "all.npz", **{name.partition("/")[2]: one for name, one in arrays.items()})
    return folder / "all.npz"


def npy(folder, episodes, side=2):
    for number, actions in enumerate(episodes):
        (folder / f"run{number}").mkdir(exist_ok=True)
        np.save(folder / f"run{number}/actions.npy", actions)
        np.save(folder / f"run{number}/camera.npy", pictures(len(actions), side))
    return folder


def csv(folder, episodes, side=None):
    names = [f"action_{place}" for place in range(episodes[0].shape[1])]
    lines = [",".join(["episode", *names])]
    for number, actions in enumerate(episodes):
        lines += [",".join(map(repr, [number, *row])) for row in actions.tolist()]
    (folder / "log.csv").write_text("\n".join(lines) + "\n")
    return folder / "log.csv"


def _varint(number):
    number &= 2**64 - 1
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(rest) if rest else bytes([low])


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _checked(content):
    crc = google_crc32c.value(content)
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def _feature(values):
    """A tf.train.Feature, and its entry in features.json."""
    tensor = {"shape": {"dimensions": list(map(str, values.shape[1:]))}, "dtype": str(values.dtype)}
    if values.dtype == np.float32:
        return _field(2, _field(1, values.tobytes())), {"tensor": {**tensor, "encoding": "none"}}
    if values.dtype.kind in "ib":
        packed = b"".join(_varint(int(value)) for value in values.ravel())
        return _field(3, _field(1, packed)), {"tensor": {**tensor, "encoding": "none"}}
    stored = _field(1, b"".join(_field(1, row.tobytes()) for row in values))
    return stored, {"image": {}} if values.ndim == 4 else {
        "tensor": {**tensor, "encoding": "bytes"}
    }


def write_rlds(file, episodes):
    """Each episode is a dict of arrays, by their paths under "steps"."""
    records, steps = [], {}
    for episode in episodes:
        entries = []
        for path, values in episode.items():
            *groups, name = path.split("/")
            within = steps
            for group in groups:
                within = within.setdefault(group, {"featuresDict": {"features": {}}})
                within = within["featuresDict"]["features"]
            stored, within[name] = _feature(values)
            entries.append(_field(1, _field(1, f"steps/{path}".encode()) + _field(2, stored)))
        example = _field(1, b"".join(entries))
        records += [_checked(struct.pack("<Q", len(example))), _checked(example)]
    sequence = {"sequence": {"feature": {"featuresDict": {"features": steps}}}}
    features = {"featuresDict": {"features": {"steps": sequence}}}
    file.with_name("features.json").write_text(json.dumps(features))
    file.write_bytes(b"".join(records))
    return file


def rlds(folder, episodes, side=2):
    steps = [{"obs/camera": pictures(len(a), side), "action": a, "obs/qpos": -a} for a in episodes]
    write_rlds(folder / "toy-train.tfrecord-00000-of-00002", steps[:1])
    write_rlds(folder / "toy-train.tfrecord-00001-of-00002", steps[1:])
    return folder


WRITERS = [robomimic, aloha, zarr_2, zarr_3, zarr_zip, rlds, npz, npy, csv]


def upload(folder, url):
    for file in folder.rglob("*"):
        if file.is_file():
            (Location.of(url) / str(file.relative_to(folder))).write_bytes(file.read_bytes())
    return url
