"""Generates under the mask on llama.cpp's server, which needs no plugin and no flag for it.

The server takes no logits processor, and the mask has too many states for a grammar. So each
request asks for one token, with a bias on the allowed ids. Its prompt cache holds the rest.
"""

from __future__ import annotations

import json
import urllib.error
import urllib.request
from collections.abc import Sequence
from typing import Any

import numpy as np

from motionpiece.adapters.choosing import choose
from motionpiece.adapters.ids import IdMap
from motionpiece.cells.arguments import wholes
from motionpiece.errors import MotionPieceError
from motionpiece.tokenizer.selection import Columns
from motionpiece.tokenizer.tokenizer import Tokenizer

_BIAS = 1000.0  # It leaves other ids no chance, and moves a float32 logit by at most 3e-5.


def generate(
    url: str,
    prompt: Sequence[int],
    tokenizer: Tokenizer,
    ids: IdMap,
    *,
    robot: str | None = None,
    columns: Columns = None,
    max_tokens: int | None = None,
    temperature: float = 0.0,
    seed: int | None = None,
    timeout: float = 60,
    **fields: Any,
) -> list[int]:
    """Returns one whole row of tokens, for `Tokenizer.decode`. Threads may call it at once.

    Args:
        url: the server's, such as "http://127.0.0.1:8080".
        prompt: the model's ids.
        temperature: 0 takes the median at the head's graded places, and elsewhere the likeliest id.
            Samples follow the masked probabilities, with no top-k or top-p.
        timeout: in seconds, for each token.
        fields: more fields of the server's `/completion`, such as `top_p`.
    """
    ids.require_room(tokenizer.vocab_size)
    stream = tokenizer.stream(robot=robot, columns=columns, max_tokens=max_tokens)
    so_far, seeds = wholes("the prompt", prompt), np.random.default_rng(seed)
    sampling = {"temperature": temperature, "top_k": 0, "top_p": 1, "min_p": 0, **fields}
    while not (stream.complete and tokenizer.end_token is not None):
        allowed = ids.to_model([np.flatnonzero(stream.allowed())])[0]
        allowed = allowed if ids.own_end or stream.complete else allowed[:-1]
        request = {
            **sampling,
            "prompt": so_far,
            "logit_bias": [[model_id, _BIAS] for model_id in allowed],
            "seed": int(seeds.integers(2**31)),
            "n_predict": 1,
            "cache_prompt": True,
            "return_tokens": True,
        }
        if takes_median := stream.graded and not temperature:
            request.update(temperature=1, n_probs=len(allowed), post_sampling_probs=True)
        answer = _post(f"{url.rstrip('/')}/completion", request, timeout)
        chosen = (answer.get("tokens") or [None])[0]
        if chosen not in allowed:
            raise MotionPieceError(
                f"the server wrote id {chosen}, which the mask forbids; check that its model "
                f"has the ids up to {ids.span[-1]}"
            )
        if takes_median:
            told = {p["id"]: p["prob"] for p in answer["completion_probabilities"][0]["top_probs"]}
            chosen = allowed[choose(np.array([[told.get(one, 0) for one in allowed]]))[0]]
        if chosen == ids.end_id and not ids.own_end:
            break
        stream.push(ids.token(chosen))
        so_far.append(chosen)
    return stream.tokens


def _post(url: str, content: dict[str, Any], timeout: float) -> Any:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(content).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=timeout) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        raise MotionPieceError(f"the server answered {error.code}: {error.read(300)!r}") from None
