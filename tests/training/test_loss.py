"""Soft targets, against a target over the whole vocabulary that is written out by hand."""

import copy
import math

import numpy as np
import pytest

from motionpiece import MotionPieceError, Tokenizer
from motionpiece.adapters import IdMap, soft_targets
from tests.two_robots import chunk, episodes, tokenizer

torch = pytest.importorskip("torch")
from motionpiece.torch import Collator, action_loss, add_action_tokens  # noqa: E402

SAMPLES = [
    {"action": chunk("hand"), "robot": "hand", "input_ids": [7]},
    {"action": chunk("arm"), "robot": "arm", "input_ids": [7, 8, 9]},
]


def by_hand(logits, labels, tok, ids, robots):
    losses = []
    for scores, row, robot in zip(logits.log_softmax(-1), labels.tolist(), robots, strict=True):
        head = list(tok.head(robot=robot))
        for step in np.flatnonzero(np.array(row) >= 0):
            place, token = head.pop(0) if head else None, ids.token(row[step])
            shares = [(token, 1)]
            if place and place.graded:
                shares = [
                    (
                        min(max(token + n, place.first), place.last),
                        math.exp(-((n / place.spread) ** 2) / 2),
                    )
                    for n in range(-20, 21)
                    if abs(n) <= 3 * place.spread
                ]
            loss = -sum(share * scores[step - 1, ids.model_id(near)] for near, share in shares)
            losses.append(loss / sum(share for _, share in shares))
    return torch.stack(losses).mean()


@pytest.mark.parametrize("reverse", [False, True])
def test_the_loss_and_its_gradient_with_a_switch_and_the_ends_of_the_alphabet(reverse):
    data = [np.column_stack([one, one[:, 0] > 0]) for one in episodes("arm")]
    tok = Tokenizer.fit(data, 6, vocab_size=200)
    head, ids = tok.head(), IdMap.of(tok, tok.vocab_size - 1 if reverse else 0, reverse)
    assert {place.graded for place in head} == {True, False}
    edges = [[*(getattr(p, end) for p in head), tok.end_token] for end in ("first", "last")]
    rows = [tok.encode(data[0][:6]), *edges]
    batch = Collator(tok, ids)([{"tokens": row, "input_ids": [5]} for row in rows])
    assert batch["input_ids"][0, 1 : 1 + len(rows[0])].tolist() == ids.to_model(rows)[0]
    logits = torch.randn(*batch["labels"].shape, tok.vocab_size, requires_grad=True)
    ours = action_loss(logits, batch["labels"], batch["soft_targets"])
    expected = by_hand(logits, batch["labels"], tok, ids, [None] * 3)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, expected)))


def test_a_models_own_loss_takes_them_once_and_follows_the_trainers_count(language_model):
    (model, text), tok = language_model(), tokenizer()
    for _ in range(2):
        ids = add_action_tokens(model, text, tok)
    model.get_input_embeddings().weight.data.normal_()
    model, batch = copy.deepcopy(model).eval(), Collator(tok, ids)(SAMPLES)
    output, count = model(**batch), (batch["labels"] >= 0).sum()
    expected = by_hand(output.logits, batch["labels"], tok, ids, ["hand", "arm"])
    torch.testing.assert_close(output.loss, expected)
    torch.testing.assert_close(model(**batch, num_items_in_batch=4 * count).loss, expected / 4)

    plain = torch.nn.functional.cross_entropy(output.logits[:, :-1].mT, batch["labels"][:, 1:])
    torch.testing.assert_close(model(**Collator(tok, ids, soft=False)(SAMPLES)).loss, plain)
    assert abs(plain - expected) > 0.01
    with pytest.raises(MotionPieceError, match="shift_labels"):
        model(**batch, shift_labels=batch["labels"])
    with pytest.raises(MotionPieceError, match=r"the same \(B, T\)"):
        action_loss(output.logits[:, :-1], batch["labels"], batch["soft_targets"])


def test_rows_that_are_far_cut_or_headless_and_labels_that_are_no_row():
    tok, timed = tokenizer(), tokenizer("time")
    ids, row = IdMap.of(tok, 0), tok.encode(chunk("arm"), robot="arm")
    far = soft_targets(tok, ids, [tok.encode(chunk("arm") * 1e6, robot="arm")], robot="arm")
    assert (far[..., far.shape[-1] // 2] == 1).all()
    whole, cut = (soft_targets(tok, ids, [one], robot="arm") for one in (row, row[:1]))
    assert np.array_equal(whole[:, :1], cut) and cut.max() < 1
    assert soft_targets(timed, IdMap.of(timed, 0), [[-100, 9]], robot="arm").tolist() == [
        [[0], [1]]
    ]
    with pytest.raises(MotionPieceError, match="row 0 does not start"):
        soft_targets(tok, ids, [[2000, *row]], robot="arm")
    with pytest.raises(MotionPieceError, match=r"\(B, T\) ids"):
        soft_targets(tok, ids, row, robot="arm")
