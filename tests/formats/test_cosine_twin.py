"""The cosine basis means what its readable twin says."""

import json

import numpy as np
import pytest

from motionpiece import Tokenizer
from tests.formats.cases import CASES, GOLDEN, GOLDEN_2, ROBOTS
from tests.motions import smooth_episodes, unclamped, windows
from tests.reference.cosine import columns_with_cells


def compare(file, chunks, used):
    """Returns how many columns of chunks the twin could also encode."""
    tokenizer, document = Tokenizer.load(file), json.loads(file.read_text())
    rows, slots = tokenizer.encode(chunks, columns=used), [c.slot_count for c in tokenizer.columns]
    active, encoded = np.repeat(np.isin(range(len(slots)), used), slots), 0
    marked = tokenizer.end_token is not None  # Its markers come first, and format 2's gate last.
    bare = [row[: len(row) - marked] for row in rows]
    cells = tokenizer.codec.decode(bare, 2 * tokenizer.horizon, np.roll([*active, True], marked))
    assert tokenizer.codec.encode(cells) == bare
    for chunk, grid, back in zip(chunks, cells, tokenizer.decode(rows, columns=used), strict=True):
        twins = columns_with_cells(document, grid[:, marked:], used)
        restored = np.transpose([twin.restore(own) for twin, own in twins])
        misses = tokenizer.error(back, restored, columns=used) / tokenizer.tolerance[used]
        assert misses.max() < 1e-5
        for (twin, own), values in zip(twins, chunk.T.astype(float), strict=True):
            whole, final = twin.rounded(values)
            if twin.scheme == "cosine" and final:
                whole[0] -= twin.levels[own[0, 0]] if twin.states_level else 0
                assert twin.numbers(own).tolist() == [*whole, *[0] * (len(own) - len(whole))]
                encoded += 1
    return encoded


@pytest.mark.parametrize("name", CASES)
def test_the_golden_chunks(name):
    for robot in range(len(ROBOTS[name])):
        stored = np.load(GOLDEN / f"{name}.robot-{robot}.npz")
        assert compare(GOLDEN_2 / f"{name}.json", stored["chunks"], stored["columns"].tolist()) > 9


@pytest.mark.parametrize(("horizon", "tolerance"), [(1, "2%"), (2, "30%"), (3, 1e-5), (150, "1%")])
def test_extreme_horizons_and_tolerances(horizon, tolerance, tmp_path):
    episodes, kinds = smooth_episodes(frames=160), {"delta": 1, "angles": {2: 1.5}}
    fitted = Tokenizer.fit(episodes, horizon, tolerance, 400, 9, basis="cosine", **kinds)
    unclamped(fitted).save(tmp_path / "tokenizer.json")
    assert compare(tmp_path / "tokenizer.json", windows(episodes, horizon, 37), [0, 1, 2]) > 3
