"""The added tokens, the collator, and the example that uses both."""

import copy
import pickle
import re
import runpy
import sys

import pytest

from motionpiece import MotionPieceError, Source, Tokenizer, encode
from motionpiece.adapters import ActionLogitsProcessor, IdMap, writable_rows
from tests.shared_data import ROOT
from tests.two_robots import chunk, episodes, tokenizer

torch = pytest.importorskip("torch")
from motionpiece.torch import Collator, add_action_tokens  # noqa: E402


@pytest.mark.parametrize("vocabulary", ["universal", "universal-1"])
def test_every_id_survives_a_trip_through_text(language_model, vocabulary):
    (model, text), tok = language_model(), Tokenizer.pretrained(4, 2, vocabulary=vocabulary)
    ids = add_action_tokens(model, text, tok)
    assert len(text) == len(model.get_output_embeddings().weight) == ids.span.stop
    written = text.encode("go: ") + ids.to_model([range(tok.vocab_size)])[0] + text.encode(" ok")
    assert text.encode(text.decode(written, skip_special_tokens=True)) == written
    assert add_action_tokens(model, text, tok) == ids


def test_a_checkpoint_holds_its_tokenizer_and_refuses_another(
    language_model, transformers, tmp_path
):
    (model, text), tok = language_model(), Tokenizer.fit(episodes("arm"), 6, vocab_size=150)
    ids = add_action_tokens(model, text, tok)
    copy.deepcopy(model).save_pretrained(tmp_path / "model")
    pickle.loads(pickle.dumps(text)).save_pretrained(tmp_path / "text")
    for folder in ("model", "text"):
        assert Tokenizer.from_pretrained(tmp_path / folder).fingerprint == tok.fingerprint

    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    text = transformers.AutoTokenizer.from_pretrained(tmp_path / "text")
    other, weights = Tokenizer.pretrained(6, 2), model.get_input_embeddings().weight.clone()
    for pair in ((model, language_model()[1]), (language_model()[0], text)):
        with pytest.raises(
            MotionPieceError, match=f"trained with the tokenizer {tok.fingerprint[:8]}"
        ):
            add_action_tokens(*pair, other)
    assert add_action_tokens(model, text, tok) == ids

    wider = Tokenizer.fit(episodes("arm", 12), vocabulary=tok, vocab_size=200)
    grown = add_action_tokens(model, text, wider)
    assert grown.first_id == ids.first_id and len(text) == grown.span.stop > ids.span.stop
    assert model.get_input_embeddings().weight[: len(weights)].equal(weights)


def test_paged_generation_is_refused_however_it_is_asked_for(language_model):
    (model, text), tok = language_model(), tokenizer()
    mask = ActionLogitsProcessor(tok, add_action_tokens(model, text, tok), robot="arm")
    with pytest.raises(MotionPieceError, match="cannot mask"):
        model.generate(torch.tensor([[5]]), logits_processor=[mask], cache_implementation="paged")
    with pytest.raises(MotionPieceError, match="cannot mask"):
        copy.deepcopy(model).generate_batch([[5]])


def test_the_collator_takes_tokens_or_actions_and_drops_seals():
    tok = tokenizer()
    ids, robots = IdMap.of(tok, 10), ["hand", "arm"]
    raw = [
        {"action": torch.tensor(chunk("hand")), "robot": "hand", "input_ids": [7], "x": [1.0]},
        {"action": chunk("arm") * 3, "robot": "arm", "input_ids": [7, 8, 9], "x": [2.0]},
    ]
    rows = tok.encode([one["action"] for one in raw], robot=robots)
    stored = [{**one, "action": None, "tokens": row} for one, row in zip(raw, rows, strict=True)]
    collate = Collator(tok, ids, keep=["robot", "x"])
    for batch in (collate(raw), collate(stored)):
        assert batch["robot"] == robots and batch["x"].tolist() == [[1.0], [2.0]]
        for n, row in enumerate(ids.to_model(writable_rows(tok, rows, robot=robots))):
            prompt, seen = raw[n]["input_ids"], batch["attention_mask"][n].bool()
            assert batch["input_ids"][n, seen].tolist() == prompt + row
            assert batch["labels"][n, seen].tolist() == [-100] * len(prompt) + row
            assert batch["labels"][n, ~seen].eq(-100).all() and ids.model_id(2) not in row
    assert collate.prompts(raw)["input_ids"].tolist() == [[0, 0, 7], [7, 8, 9]]
    assert collate.prompts(raw)["attention_mask"].tolist() == [[0, 0, 1], [1, 1, 1]]
    with pytest.raises(MotionPieceError, match="more than max_tokens=3"):
        Collator(tok, ids, max_tokens=3)(raw)
    with pytest.raises(MotionPieceError, match="a sample has no 'action'"):
        collate([{"robot": "arm"}])


def test_the_example_runs(language_model, datasets, tmp_path, monkeypatch, capsys):
    for part in language_model():
        part.save_pretrained(tmp_path / "base")
    monkeypatch.chdir(tmp_path)
    arguments = [datasets / "arm", datasets / "hand", "--model=base", "--steps=2", "--episodes=5"]
    monkeypatch.setattr(sys, "argv", ["finetune.py", *map(str, arguments)])
    names = runpy.run_path(str(ROOT / "examples/finetune.py"))
    assert names["actions"].shape[1:] == (10, 10) and set(names["robots"]) == {"arm", "hand"}
    assert capsys.readouterr().out.count("held-out error") == 2


def test_the_training_page_runs(language_model, datasets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources = [Source(datasets / robot, robot=robot) for robot in ("arm", "hand")]
    encode(sources, Tokenizer.fit(sources, 6, vocabulary="universal"), "encoded", stride=6)
    names = dict(zip(("model", "text_tokenizer"), language_model(), strict=True))
    page = (ROOT / "docs/training.md").read_text("utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["actions"].shape[:2] == (4, 6) and names["log_probs"].sum(1).lt(0).all()
