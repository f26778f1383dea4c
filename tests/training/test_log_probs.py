import numpy as np
import pytest

from motionpiece import MotionPieceError, MotionPieceWarning, Tokenizer, pad_rows
from motionpiece.adapters import ActionLogitsProcessor, IdMap, writable_rows
from tests.two_robots import chunk, episodes, tokenizer

torch = pytest.importorskip("torch")
from motionpiece.torch import add_action_tokens, masked_log_probs  # noqa: E402


def all_rows(stream):
    if stream.complete:
        yield stream.tokens
    for token in np.flatnonzero(stream.allowed()):
        (longer := stream.copy()).push(token)
        yield from all_rows(longer)


def targets_of(rows, ids):
    return torch.from_numpy(pad_rows(ids.to_model(rows), pad_id=-100).ids)


@pytest.mark.parametrize("own_end", [True, False])
def test_they_sum_to_one_over_all_rows_and_give_their_entropy(own_end):
    tiny = [episode[:, :1] for episode in episodes("arm")]
    tok = Tokenizer.fit(tiny, 2, "25%", vocab_size=24, basis="time")
    ids = IdMap.of(tok, 3) if own_end else IdMap(tok.vocab_size, 30, 1, reverse=True)
    targets = targets_of(list(all_rows(tok.stream(max_tokens=4))), ids)
    assert len(targets) > 50
    bigrams = torch.randn(32, 32, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    bigrams.requires_grad_()
    logits = bigrams[torch.nn.functional.pad(targets, (1, -1)).clamp(min=0)]
    log_probs, entropy = masked_log_probs(
        logits, targets, tok, ids, max_tokens=4, temperature=0.7, return_entropy=True
    )
    of_rows = log_probs.sum(1)
    assert of_rows.exp().sum().item() == pytest.approx(1)
    assert (of_rows.exp() @ entropy.sum(1)).item() == pytest.approx(
        -(of_rows.exp() @ of_rows).item()
    )
    assert (
        torch.autograd.grad(of_rows.exp().sum(), bigrams, retain_graph=True)[0].abs().max() < 1e-9
    )
    for value in (of_rows[0], entropy.sum()):
        (gradient,) = torch.autograd.grad(value, bigrams, retain_graph=True)
        assert gradient.isfinite().all() and gradient.any()


def test_they_equal_the_samplers_for_a_batch_of_robots(language_model):
    (model, text), tok, robots = language_model(), tokenizer(), ["arm", "hand"]
    ids, given = add_action_tokens(model, text, tok), {"robot": robots, "max_tokens": 32}
    model.generation_config.update(do_sample=True, top_k=3, top_p=0.5, repetition_penalty=2.0)
    sampled = model.eval().generate(
        torch.tensor([[5], [6]]),
        **ActionLogitsProcessor(tok, ids, **given).options(temperature=0.5),
        num_return_sequences=3,
        **{"output_scores": True, "return_dict_in_generate": True, "pad_token_id": ids.end_id},
    )
    targets = sampled.sequences[:, 1:]
    theirs = torch.stack(sampled.scores, 1).log_softmax(-1).gather(2, targets[..., None])[..., 0]
    logits = model(sampled.sequences).logits[:, :-1]
    ours = masked_log_probs(logits, targets, tok, ids, temperature=0.5, **given)
    assert ours.lt(0).sum() > 30 and torch.allclose(ours, theirs, atol=1e-4)


def test_prompts_padding_seals_and_far_rows_leave_it_finite():
    tok, inside = tokenizer(), chunk("arm")
    ids, rows = IdMap.of(tok, 5), tok.encode([inside, inside * 3, inside * 1e6], robot="arm")
    targets = torch.nn.functional.pad(targets_of(rows, ids), (2, 0), value=-100)
    logits = torch.randn(*targets.shape, 2100).masked_fill(targets[..., None] < 0, np.nan)
    logits = logits.bfloat16().requires_grad_()
    with pytest.warns(MotionPieceWarning, match="far outside"):
        found = masked_log_probs(logits, targets, tok, ids, robot="arm")
    found.sum().backward()
    assert found.dtype == torch.float32 and logits.grad.isfinite().all()
    assert not found[2].any() and not found[targets < 0].any()
    legal = targets_of(writable_rows(tok, rows[1:2], robot="arm"), ids)
    steps = slice(2, 2 + legal.shape[1])
    expected = masked_log_probs(logits[1:2, steps], legal, tok, ids, robot="arm")[0]
    assert found[1, steps].equal(expected) and not found[1, steps.stop :].any()


def test_a_row_that_the_mask_forbids_is_an_error():
    tok = tokenizer()
    ids = IdMap.of(tok, 5)
    rough = np.random.default_rng(0).uniform(-0.5, 0.5, chunk("hand").shape)
    targets = targets_of([tok.encode(rough, robot="hand")], ids)
    logits = torch.zeros(*targets.shape, 2100)
    for wrong in (
        {"robot": "arm"},
        {"robot": "hand", "max_tokens": len(tok.head(robot="hand")) + 1},
    ):
        with pytest.raises(MotionPieceError, match=r"row 0 has id \d+ at step \d+"):
            masked_log_probs(logits, targets, tok, ids, **wrong)
    with pytest.raises(MotionPieceError, match="logits must be"):
        masked_log_probs(logits[:, 1:], targets, tok, ids, robot="hand")
