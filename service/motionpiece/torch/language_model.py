"""Giving a Hugging Face model and its text tokenizer the ids of an action tokenizer."""

from __future__ import annotations

import functools
from typing import Any

from motionpiece.adapters.ids import IdMap
from motionpiece.errors import MotionPieceError
from motionpiece.tokenizer.lineage import descends_from
from motionpiece.tokenizer.tokenizer import Tokenizer, Where
from motionpiece.torch.loss import SoftLoss

_KEY = "motionpiece"  # in config.json and in tokenizer_config.json


def add_action_tokens(model: Any, text_tokenizer: Any, tokenizer: Tokenizer) -> IdMap:
    """Adds the tokens `<action_0>`, `<action_1>`, ... where they are absent, and returns their ids.

    From then on `save_pretrained`, of the model or of the text tokenizer, also saves `tokenizer`
    for `Tokenizer.from_pretrained`. Call this again after loading a checkpoint: it refuses any
    tokenizer but the one that was saved, or one that extends it. Call it before making an
    optimizer or wrapping the model, since it replaces the embeddings.

    The model's loss then uses a collator's `soft_targets`. The model refuses paged generation,
    which would drop the mask without a word. To generate plain text that way,
    `del model.init_continuous_batching`.
    """
    from transformers import AddedToken

    # Formats 1 and 2 need one more id to end a row.
    count = tokenizer.vocab_size + (tokenizer.end_token is None)
    names = [f"<action_{token}>" for token in range(tokenizer.vocab_size)]
    names = ["<action_end>"] * (count - len(names)) + names
    found = [getattr(model.config, _KEY, None), text_tokenizer.init_kwargs.get(_KEY)]
    records = [record for record in found if record]
    for record in records:
        if not descends_from(tokenizer._model, record["fingerprint"], [tokenizer.state_columns]):
            raise MotionPieceError(
                f"this checkpoint was trained with the tokenizer {record['fingerprint'][:12]}, not "
                f"{tokenizer.fingerprint[:12]}; load its own with Tokenizer.from_pretrained"
            )
    known = text_tokenizer.get_vocab()
    if not records and (taken := known.keys() & names):
        raise MotionPieceError(
            f"the text tokenizer already has {min(taken)}, from an action tokenizer that it does "
            "not name"
        )
    start = known.get(names[0], len(text_tokenizer))
    first_id, new = start + count - tokenizer.vocab_size, [n for n in names if n not in known]
    if any(record["first_id"] != first_id for record in records):
        raise MotionPieceError("the model was saved with another text tokenizer; load its own")
    if new and len(text_tokenizer) + len(new) != start + count:
        raise MotionPieceError("other tokens follow the action tokens, so no more can be added")
    # They are not special, or `skip_special_tokens` would drop them from the text.
    text_tokenizer.add_tokens([AddedToken(name, normalized=False, special=False) for name in new])
    if text_tokenizer.convert_tokens_to_ids(names) != list(range(start, start + count)):
        raise MotionPieceError("the text tokenizer does not number added tokens consecutively")
    if model.get_input_embeddings().weight.shape[0] < start + count:
        model.resize_token_embeddings(start + count)

    record = {"fingerprint": tokenizer.fingerprint, "first_id": first_id}
    setattr(model.config, _KEY, record)
    text_tokenizer.init_kwargs[_KEY] = dict(record)
    for owner in (model, text_tokenizer):
        owner.save_pretrained = functools.partial(_save_both, owner, tokenizer)
    model.init_continuous_batching = _refuse_paging
    if not isinstance(model.loss_function, SoftLoss):
        model.loss_function = SoftLoss(model.loss_function)
    if tokenizer.end_token is None:
        return IdMap(tokenizer.vocab_size, first_id, start)
    return IdMap.of(tokenizer, first_id)


def _refuse_paging(*arguments: Any, **options: Any) -> None:
    raise MotionPieceError(
        'cache_implementation="paged" and generate_batch ignore logits processors, so they cannot '
        "mask action tokens; call generate with another cache"
    )


def _save_both(
    owner: Any, tokenizer: Tokenizer, save_directory: Where, *arguments: Any, **options: Any
) -> Any:
    """The checkpoint's other files are replaced without asking, and ours must match them."""
    tokenizer.save_pretrained(save_directory, overwrite=True)
    return type(owner).save_pretrained(owner, save_directory, *arguments, **options)
