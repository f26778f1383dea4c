"""The cosine basis means what its readable twin says."""

import json

import numpy as np
import pytest

from motionpiece import Tokenizer
from tests.formats.cases import CASES, GOLDEN, GOLDEN_2, ROBOTS
from tests.motions import smooth_episodes, unclamped, windows
from tests.reference import head
from tests.reference.cosine import columns_with_cells


def compare(file, chunks, used):
    """Returns how many columns of chunks the twin could also encode."""
    tokenizer, document = Tokenizer.load(file), json.loads(file.read_text())
    rows, slots = tokenizer.encode(chunks, columns=used), [c.slot_count for c in tokenizer.columns]
    active, encoded = np.repeat(np.isin(range(len(slots)), used), slots), 0
    marked = tokenizer.end_token is not None  # Its markers come first, and format 2's gate last.
    heads, bare = zip(
        *(head.split(document, r[: len(r) - marked], used) for r in rows), strict=True
    )
    cells = tokenizer.codec.decode(bare, 2 * tokenizer.horizon, np.roll([*active, True], marked))
    assert tokenizer.codec.encode(cells) == list(bare)
    decoded = tokenizer.decode(rows, columns=used)
    for chunk, said, grid, back in zip(chunks, heads, cells, decoded, strict=True):
        twins = columns_with_cells(document, grid[:, marked:], used)
        twins = [(t, t.stated(own, said[n])) for n, (t, own) in zip(used, twins, strict=True)]
        restored = np.transpose([twin.restore(*stated) for twin, stated in twins])
        misses = tokenizer.error(back, restored, columns=used) / tokenizer.tolerance[used]
        assert misses.max() < 1e-5
        for (twin, (levels, numbers)), values in zip(twins, chunk.T.astype(float), strict=True):
            whole, final = twin.rounded(values)
            if twin.scheme == "cosine" and final:
                whole[0] -= twin.levels[levels[0]] if twin.states_level else 0
                assert numbers.tolist() == [*whole, *[0] * (len(numbers) - len(whole))]
                encoded += 1
    return encoded


@pytest.mark.parametrize("name", CASES)
def test_the_golden_chunks(name):
    for robot in range(len(ROBOTS[name])):
        stored = np.load(GOLDEN / f"{name}.robot-{robot}.npz")
        assert compare(GOLDEN_2 / f"{name}.json", stored["chunks"], stored["columns"].tolist()) > 9


@pytest.mark.parametrize(("horizon", "tolerance"), [(1, "2%"), (2, "30%"), (3, 1e-5), (150, "1%")])
def test_extreme_horizons_and_tolerances(horizon, tolerance, tmp_path):
    kinds, moving = {"delta": 1, "angles": {2: 1.5}}, smooth_episodes(frames=160)
    sticks = [np.sign(e[:, :1]) * (1 + e[0, 1]) for e in moving]
    episodes = [np.hstack([e, e[:, :1] > 0, s]) for e, s in zip(moving, sticks, strict=True)]
    fitted = Tokenizer.fit(episodes, horizon, tolerance, 600, 9, basis="cosine", **kinds)
    unclamped(fitted).save(tmp_path / "tokenizer.json")
    assert compare(tmp_path / "tokenizer.json", windows(episodes, horizon, 37), [*range(5)]) > 3
