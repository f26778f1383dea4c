"""The processors for vLLM and SGLang, called as their samplers call them.

Where a package is missing, as in CI, a bare base class stands in for its interface.
"""

import importlib
import json
import sys
from array import array
from types import SimpleNamespace

import numpy as np
import pytest

from motionpiece import MotionPieceError
from motionpiece.adapters import IdMap
from motionpiece.adapters.serving import VARIABLE, served
from tests.adapters.robot import chosen_by_hand

torch = pytest.importorskip("torch")
END, WIDTH, BUDGET = 1, 330, 12
UNCOMMITTED = "__uncommitted_output_ids__"
INTERFACES = {
    "vllm": ("vllm.v1.worker.gpu.sample.logits_processor", {"LogitsProcessor": object}),
    "sglang": (
        "sglang.srt.sampling.custom_logit_processor",
        {
            "CustomLogitProcessor": object,
            "output_ids_with_uncommitted": lambda req, p: [
                *req.output_ids,
                *p.get(UNCOMMITTED, ()),
            ],
        },
    ),
}


@pytest.fixture
def ids(tok, tmp_path, monkeypatch):
    tok.save(tmp_path / "t.json")
    settings = {"tokenizer": f"{tmp_path}/t.json", "first_id": 20, "end_id": END}
    monkeypatch.setenv(VARIABLE, json.dumps({**settings, "max_tokens": BUDGET}))
    return IdMap(tok.vocab_size, 20, END)


def processor_class(host, monkeypatch):
    module, names = INTERFACES[host]
    if not importlib.util.find_spec(host):
        monkeypatch.setitem(sys.modules, module, SimpleNamespace(**names))
    return importlib.import_module(f"motionpiece.adapters.{host}").ActionMask


def expected(tok, ids, generated):
    stream = tok.stream(max_tokens=BUDGET)
    for model_id in generated:
        stream.push(ids.token(model_id))
    return [*[END] * stream.complete, *(np.flatnonzero(stream.allowed()) + ids.first_id)]


def allowed(logits):
    return [torch.isfinite(row).nonzero()[:, 0].tolist() for row in logits]


def test_vllm_with_recycled_slots_drafts_and_a_request_that_opts_out(tok, ids, chunks, monkeypatch):
    first, second = ids.to_model(tok.encode(chunks[[0, 9]]))
    history = torch.zeros((4, 20), dtype=torch.int32)
    history[0, :5], history[3, :2] = torch.tensor([7, 25, 7, *first[:2]]), torch.tensor([7, 7])
    requests = SimpleNamespace(
        max_num_reqs=4,
        all_token_ids=SimpleNamespace(gpu=history),
        prompt_len=SimpleNamespace(np=np.array([3, 1, 0, 2])),
        total_len=SimpleNamespace(gpu=torch.tensor([5, 1, 0, 2])),
    )
    processor = processor_class("vllm", monkeypatch)(None, requests)
    for slot, extra in ((0, None), (1, None), (3, {}), (1, {"motionpiece": False})):
        params = SimpleNamespace(extra_args=extra, temperature=1)
        assert processor.add_request(slot, params) == (not extra)
    step = SimpleNamespace(
        expanded_idx_mapping=torch.tensor([3, 3, 3, 1, 0]),
        expanded_local_pos=torch.tensor([0, 1, 2, 0, 0]),
        input_ids=torch.tensor([7, *second[:2], 7, first[1]]),
    )
    *drafted, free, last = allowed(processor.apply(torch.zeros(5, WIDTH), step))
    assert drafted == [expected(tok, ids, second[:count]) for count in range(3)]
    assert (len(free), last) == (WIDTH, expected(tok, ids, first[:2]))

    processor.add_request(3, SimpleNamespace(extra_args=None, temperature=0))
    logits = torch.randn(5, WIDTH, generator=torch.Generator().manual_seed(0))
    scores = processor.apply(logits.clone(), step)
    assert scores[0].argmax() == chosen_by_hand(tok.stream(), ids, logits[0])
    assert allowed(scores)[-1] == last


def test_sglang_generates_rows_that_decode(tok, ids, monkeypatch):
    processor = processor_class("sglang", monkeypatch)()
    rows, generator = [[] for _ in range(4)], torch.Generator().manual_seed(0)
    while running := [row for row in rows if END not in row][::-1]:
        params = [
            {"__req__": SimpleNamespace(output_ids=array("q", row[:-1])), UNCOMMITTED: row[-1:]}
            for row in running
        ]
        logits = processor(torch.rand(len(running), WIDTH, generator=generator), params)
        assert allowed(logits) == [expected(tok, ids, row) for row in running]
        for row, chosen in zip(running, logits.argmax(-1).tolist(), strict=True):
            row.append(chosen)
    assert tok.decode(ids.from_model(rows)[0]).shape[0] == 4


def test_sglang_takes_the_median_only_for_a_greedy_request(tok, ids, monkeypatch):
    params = [
        {"__req__": SimpleNamespace(output_ids=[], sampling_params=SimpleNamespace(top_k=top_k))}
        for top_k in (1, 50)
    ]
    logits = torch.randn(3, WIDTH, generator=torch.Generator().manual_seed(0))
    scores = processor_class("sglang", monkeypatch)()(logits.clone(), [None, *params])
    assert scores[1].argmax() == chosen_by_hand(tok.stream(), ids, logits[1])
    assert allowed(scores)[2] == expected(tok, ids, [])


def test_sglang_ends_only_the_requests_that_it_cannot_mask(tok, ids, monkeypatch, caplog):
    good = {"__req__": SimpleNamespace(output_ids=[])}
    params = [None, good, {**good, "motionpiece": "no robot"}, {**good, "motionpiece": False}]
    logits = processor_class("sglang", monkeypatch)()(torch.zeros(4, WIDTH), params)
    assert allowed(logits) == [[END], expected(tok, ids, []), [END], list(range(WIDTH))]
    assert "custom_params" in caplog.text and "no robot" in caplog.text
    with pytest.raises(MotionPieceError):
        tok.decode(ids.from_model([[END]])[0])


def test_vllm_refuses_beam_search_and_unknown_robots_at_admission(ids, monkeypatch):
    def validate(max_tokens, **extra):
        params = SimpleNamespace(max_tokens=max_tokens, extra_args=extra or None)
        processor_class("vllm", monkeypatch).validate_params(params)

    validate(BUDGET + 1)
    validate(1, motionpiece=0)
    with pytest.raises(MotionPieceError, match="beam search"):
        validate(1)
    with pytest.raises(MotionPieceError, match="no robot 'false'"):
        validate(BUDGET + 1, motionpiece="false")


@pytest.mark.parametrize("settings", ["", "t.json", "[]", '{"tokenizer": "t.json"}'])
def test_missing_settings_are_explained(settings, monkeypatch):
    monkeypatch.setenv(VARIABLE, settings)
    with pytest.raises(MotionPieceError, match=f"set {VARIABLE} to JSON such as"):
        served()
