"""The mask in array operations is the stream's mask, in NumPy, torch and JAX."""

import pickle
import re

import numpy as np
import pytest

from motionpiece import MotionPieceError, Tokenizer
from motionpiece.adapters import ArrayMask, IdMap
from tests.formats.cases import GOLDEN, GOLDEN_2, GOLDEN_3
from tests.shared_data import ROOT

END = 1
FILES = {
    "time": (GOLDEN / "named-robots.json", ["shoulder", "trim", "gripper"]),
    "cosine": (GOLDEN_2 / "schemes.json", None),
    "extended": (GOLDEN_2 / "extended-cosine.json", ["dx", "roll", "dial"]),
    "folded": (GOLDEN_2 / "wide.json", None),
    **{f"{name} 3": (GOLDEN_3 / f"{name}.json", None) for name in ("cosine", "time", "folded")},
    "own end": (GOLDEN_3 / "cosine.json", None),
}


def made(name, convert=np.asarray, max_tokens=None):
    """The budget, like the steps of `follow`, counts from the end of the head."""
    file, columns = FILES[name]
    tok = Tokenizer.load(file)
    ids = IdMap(tok.vocab_size, tok.vocab_size + 4, END, reverse=True)
    if name == "own end":
        ids = IdMap.of(tok, tok.vocab_size + 4, reverse=True)
    budget = max_tokens and max_tokens + len(tok.head(columns=columns))
    options = {"columns": columns, "max_tokens": budget}
    return ArrayMask(tok, ids, tok.vocab_size + 9, convert, **options), ids, tok.stream(**options)


def follow(mask, ids, empty, steps, convert=np.asarray, rows=6):
    """Random legal rows. Every other one ends as soon as it can."""
    rng, streams = np.random.default_rng(0), [empty.copy() for _ in range(rows)]
    state = mask.start(rows)
    for _ in range(len(empty.rules().head) + steps):
        allowed, chosen = np.asarray(mask.allowed(state)), []
        for row, stream in enumerate(streams):
            tokens = np.flatnonzero(stream.allowed()) if stream else np.zeros(0, int)
            ends = [ids.end_id] * (not stream or stream.complete)
            expected = [*ends, *(ids.first_id - tokens)[::-1]]
            assert np.flatnonzero(allowed[row]).tolist() == expected
            chosen.append(
                ids.end_id if row % 2 and ids.end_id in expected else rng.choice(expected)
            )
            if chosen[-1] == ids.end_id:
                streams[row] = None
            else:
                stream.push(ids.token(chosen[-1]))
        state = mask.push(state, convert(np.array(chosen)))
    return state


@pytest.mark.parametrize("max_tokens", [None, 6, 9])
@pytest.mark.parametrize("name", FILES)
def test_numpy(name, max_tokens):
    mask, ids, empty = made(name, max_tokens=max_tokens)
    state = follow(pickle.loads(pickle.dumps(mask)), ids, empty, 11 if max_tokens else 120)
    assert state.ended.all() if max_tokens else state.ended.any()


@pytest.mark.parametrize("name", FILES)
def test_torch(name):
    torch = pytest.importorskip("torch")
    state = follow(*made(name, torch.as_tensor, 12), 13, torch.as_tensor, rows=3)
    assert state.ended.all()


@pytest.mark.parametrize("name", ["cosine 3", "folded", "own end"])
def test_sampling_inside_jit_and_while_loop(name):
    jax = pytest.importorskip("jax")
    jnp, rows = jax.numpy, 8
    mask, ids, empty = made(name, jnp.asarray, 14)
    budget = len(empty.rules().head) + 14

    @jax.jit
    def sample(noise):
        def step(carry):
            position, state, output = carry
            chosen = jnp.where(mask.allowed(state), noise[position], -jnp.inf).argmax(-1)
            return position + 1, mask.push(state, chosen), output.at[:, position].set(chosen)

        first = 0, mask.start(rows), jnp.zeros((rows, budget + 1), int)
        return jax.lax.while_loop(lambda carry: ~carry[1].ended.all(), step, first)[2]

    noise = np.random.default_rng(0).random((budget + 1, rows, ids.vocab_size + 9), np.float32)
    generated, cut_off = ids.from_model(np.asarray(sample(noise)))
    assert not any(cut_off)
    for number, row in enumerate(generated):
        stream = empty.copy()
        for position, token in enumerate(row):
            scores = noise[position, number, ids.first_id - np.arange(ids.vocab_size)]
            assert token == np.where(stream.allowed(), scores, -1).argmax()
            stream.push(token)
        assert stream.complete


def test_a_model_with_too_few_ids_is_refused():
    tok = Tokenizer.pretrained(4, 2)
    with pytest.raises(MotionPieceError, match="the model has 2048 ids"):
        ArrayMask(tok, IdMap(2048, 2, END), 2048)


def test_the_example_in_the_manual_runs():
    pytest.importorskip("jax")
    names, page = {}, (ROOT / "docs/serving.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["actions"].shape == (4, 10, 7)
