"""The product quantizes and restores exactly as the readable twin of format 1 does."""

import json

import numpy as np
import pytest

from motionpiece import Tokenizer
from tests.formats.cases import GOLDEN, ROBOTS
from tests.motions import smooth_episodes, unclamped
from tests.reference.codec import ReferenceCodec
from tests.reference.quantizer import ReferenceQuantizer


def opened(file):
    return unclamped(Tokenizer.load(file)), ReferenceQuantizer(json.loads(file.read_text()))


def awkward_values(random, column, step, frames):
    """One column of a chunk. Values on and between grid points make paths tie."""
    origin = 0 if column["delta"] else column["median"]
    walk = random.integers(-3, 4, frames).cumsum()
    in_steps = [
        random.normal(0, 1, frames).cumsum().cumsum(),
        random.normal(0, 12, frames),  # around the largest change that has its own price
        walk,
        walk + 0.5,
        walk - 1e-7,
        np.full(frames, walk[0] / 2),
        np.repeat(random.integers(-60, 60, frames), 3)[:frames] / 2,
    ]
    choices = [origin + step * (steps + random.integers(-20, 20)) for steps in in_steps]
    choices.append(random.uniform(column["lowest"], column["highest"], frames))
    choices.append(random.choice([column["lowest"], column["highest"]], frames))
    if column["period"]:
        choices.append(column["wrap_from"] + column["period"] / 2 * random.integers(-1, 3, frames))
    if column["scheme"] == "discrete":
        choices += [random.choice(column["levels"], frames) + step * walk * (walk % 2)] * 3
    return np.clip(choices[random.integers(len(choices))], column["lowest"], column["highest"])


def compare_on_random_chunks(file, seed, count):
    random, (tokenizer, twin) = np.random.default_rng(seed), opened(file)
    stored, horizon = json.loads(file.read_text())["columns"], tokenizer.horizon
    marked = tokenizer.end_token is not None  # Format 3 has a slot more, and a token more in a row.
    assert (twin.bins, twin.zero) == (tokenizer.codec.bins[marked:], tokenizer.codec.zero[marked:])
    for _ in range(count):
        used = random.permutation(len(stored))[: random.integers(1, len(stored) + 1)].tolist()
        values = {
            n: awkward_values(random, stored[n], twin.columns[n].step, horizon).tolist()
            for n in used
        }
        cells = twin.quantize(values)
        tokens = tokenizer.encode(np.transpose([values[n] for n in used]), columns=used)
        (bare,) = tokenizer.codec.encode([np.pad(cells, ((0, 0), (int(marked), 0)))])
        assert tokens == bare + [tokenizer.end_token] * marked, values
        restored = twin.restore(cells, used)
        assert tokenizer.decode(tokens, columns=used).T.tolist() == [restored[n] for n in used]


@pytest.mark.parametrize("name", ROBOTS)
def test_awkward_chunks_of_any_columns_in_any_order(name):
    compare_on_random_chunks(GOLDEN / f"{name}.json", seed=len(name), count=60)


@pytest.mark.parametrize(("horizon", "tolerance"), [(1, "2%"), (2, "30%"), (3, 1e-5), (70, "1%")])
def test_extreme_horizons_and_tolerances(horizon, tolerance, tmp_path):
    kinds = {"delta": "action.1", "angles": {"action.2": 1.5}}
    fitted = Tokenizer.fit(smooth_episodes(), horizon, tolerance, 300, 5, **kinds, basis="time")
    fitted.save(tmp_path / "tokenizer.json")
    compare_on_random_chunks(tmp_path / "tokenizer.json", seed=horizon, count=15)


@pytest.mark.parametrize("name", ["schemes", "kinds"])
def test_any_tokens_that_a_policy_may_emit_restore_alike(name):
    """The encoder never writes most of these, such as a new level in the middle of a line."""
    random, (tokenizer, twin) = np.random.default_rng(0), opened(GOLDEN / f"{name}.json")
    every = range(tokenizer.action_dim)
    for _ in range(40):
        stream, length = tokenizer.stream(), random.integers(40)
        while not stream.complete or (len(stream.tokens) < length and stream.allowed().any()):
            stream.push(random.choice(np.flatnonzero(stream.allowed())))
        (cells,) = tokenizer.codec.decode([stream.tokens], tokenizer.horizon).tolist()
        assert stream.finish().T.tolist() == list(twin.restore(cells, every).values())


@pytest.mark.parametrize("name", ["schemes", "kinds", "named-robots"])
def test_the_twins_alone_give_the_golden_tokens_and_values(name):
    """No product code runs here, so the two twins and the file are a whole definition."""
    document = json.loads((GOLDEN / f"{name}.json").read_text())
    twin, stored = ReferenceQuantizer(document), dict(np.load(GOLDEN / f"{name}.robot-0.npz"))
    codec = ReferenceCodec(twin.bins, twin.zero, (), document["lookahead"], document["merges"])
    used, rows = stored["columns"].tolist(), np.split(stored["tokens"], stored["offsets"][1:-1])
    for number in range(0, len(rows), 5):
        cells = twin.quantize(dict(zip(used, stored["chunks"][number].T.tolist(), strict=True)))
        assert codec.encode(cells) == rows[number].tolist()
        restored = twin.restore(cells, used)
        assert [restored[n] for n in used] == stored["decoded"][number].T.tolist()
