import pickle
from collections import Counter

import numpy as np
import pyarrow.dataset
import pytest

import motionpiece
from motionpiece import MotionPieceError, Source, Tokenizer
from motionpiece.storage import Location
from tests.s3 import s3_url  # noqa: F401
from tests.shared_data import ROOT

torch = pytest.importorskip("torch")
from motionpiece.torch import TokenDataset  # noqa: E402
from motionpiece.torch.order import Order  # noqa: E402


@pytest.fixture(scope="module")
def folder(datasets, tmp_path_factory):
    sources = [Source(datasets / robot, robot=robot) for robot in ("arm", "hand")]
    tok, output = Tokenizer.fit(sources, 6, vocabulary="universal"), tmp_path_factory.mktemp("rows")
    motionpiece.encode(sources, tok, output, keep="observation.state", part_rows=24)
    return output


def key(row):
    return row["dataset"], row["episode_index"], row["frame_index"]


def batches(data, sampler, size, workers=0):
    loader = torch.utils.data.DataLoader(
        data, size, sampler=sampler, num_workers=workers, collate_fn=list
    )
    return [list(map(key, batch)) for batch in loader]


def test_an_epoch_is_every_stored_row_once(folder):
    stored = pyarrow.dataset.dataset(folder).to_table().to_pylist()
    assert list(TokenDataset(folder, shuffle=False)) == stored
    data = TokenDataset(folder, window=2)
    assert list(data) != stored == sorted(data, key=key)
    assert {(row["robot"], len(row["observation.state"])) for row in data} == {
        ("arm", 2),
        ("hand", 10),
    }
    orders = [[key(data[epoch, n]) for n in range(len(data))] for epoch in (0, 1)]
    assert orders[0] != orders[1] and sorted(orders[0]) == sorted(orders[1])
    assert (
        list(pickle.loads(pickle.dumps(data))) == list(data) != list(TokenDataset(folder, seed=1))
    )


@pytest.mark.parametrize(
    ("weights", "counts"),
    [("equal", (2, 1)), ({"hand": 3}, (1, 3)), ({"hand": 0.5}, (2, 1)), ({"arm": 0}, (0, 1))],
)
def test_weights_say_how_often_each_row_comes(folder, weights, counts):
    seen = Counter(map(key, TokenDataset(folder, weights=weights)))
    wanted = dict(zip(("arm", "hand"), counts, strict=True))
    assert all(seen[row] == wanted[row[0]] for row in map(key, TokenDataset(folder)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")  # about forks
def test_a_run_resumes_mid_epoch_with_other_ranks_and_workers(folder):
    data = TokenDataset(folder, weights="equal")
    whole = batches(data, data.sampler(epoch=2), 12)
    before = [batches(data, data.sampler(2, rank=n, world_size=2), 6, workers=2) for n in range(2)]
    after = [batches(data, data.sampler(2, 5 * 12, rank=n, world_size=3), 4) for n in range(3)]
    steps = [*[*zip(*before, strict=True)][:5], *zip(*after, strict=True)]
    joined = [sorted(row for batch in step for row in batch) for step in steps]
    assert joined == list(map(sorted, whole))

    resumed = data.sampler(2, 60)
    resumed.set_epoch(2)
    assert len(resumed) == len(data) - 60
    resumed.set_epoch(3)
    assert list(resumed) == list(data.sampler(3))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_workers_read_a_folder_on_s3(folder, s3_url):  # noqa: F811
    for file in folder.iterdir():
        Location.of(f"{s3_url}/rows/{file.name}").write_bytes(file.read_bytes())
    remote, local = TokenDataset(f"{s3_url}/rows"), TokenDataset(folder)
    assert batches(remote, remote.sampler(), 50, workers=2) == batches(local, local.sampler(), 50)


def test_a_long_epoch_mixes_evenly_and_stays_in_few_parts():
    order = Order([[700] * 9, [300, 0, 301]], [6300, 3005], seed=0, window=2)
    found = [order.locate(0, position) for position in range(order.length)]
    assert Counter(Counter(found).values()) == {1: 6300, 5: 601}
    for block in range(0, order.length - 1024, 1024):
        own = [part for dataset, part, _ in found[block : block + 1024] if dataset == 0]
        assert abs(len(own) - 1024 * 6300 / order.length) <= 1 and len(set(own)) <= 4


@pytest.mark.parametrize("stored", ["manifest-2/encoded", "version-1/encoded"])
def test_folders_of_earlier_releases_are_read(stored):
    folder, given = ROOT / "tests/formats" / stored, None
    if "version-1" in stored:
        with pytest.raises(MotionPieceError, match="pass tokenizer="):
            TokenDataset(folder)
        given = Tokenizer.load(folder.parent / "tokenizer.json")
    data = TokenDataset(folder, given, shuffle=False)
    rows, robots = ([row[name] for row in data] for name in ("tokens", "robot"))
    assert rows == pyarrow.dataset.dataset(folder).to_table()["tokens"].to_pylist()
    assert np.isfinite(data.tokenizer.decode_padded(rows, robot=robots)[0]).all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"weights": {"leg": 1}}, "no dataset leg"),
        ({"weights": {"arm": -1}}, "from 0 up"),
        ({"weights": {"arm": 0, "hand": 0}}, "weight of 0"),
        ({"weights": [1, 2]}, "weights must be"),
        ({"tokenizer": Tokenizer.pretrained(6, 2)}, "another tokenizer"),
    ],
)
def test_refusals(folder, options, reason):
    with pytest.raises(MotionPieceError, match=reason):
        TokenDataset(folder, **options)
