"""The mask as whole-batch array operations, for `jax.jit` and for tensors that stay on a device.

It is `native/codec/stream.cpp` without branches. It uses only operators, indexing, `any`, `sum` and
`cumsum`, which NumPy, JAX and torch share.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motionpiece import _native
from motionpiece.adapters.choosing import choose
from motionpiece.adapters.ids import IdMap
from motionpiece.cells.arguments import whole
from motionpiece.errors import MotionPieceError
from motionpiece.tokenizer.selection import Columns, Robots, for_rows
from motionpiece.tokenizer.stream import Rules
from motionpiece.tokenizer.tokenizer import Tokenizer

_NO_BUDGET = 2**30


class MaskState(NamedTuple):
    """Arrays with the batch on their first axis. To JAX this is a pytree."""

    filled: Any  # (B, lookahead, slots + 1), from the lowest open frame on; the last slot is E
    frame: Any  # the lowest open frame
    horizon: Any  # in the codec's frames; 0 after the row's end token
    lowest_lead: Any  # the lowest slot that is in order
    left: Any  # of the budget
    ended: Any
    robot: Any  # its place in the tables that differ by robot
    place: Any  # in the head; it stays at the head's length after that


class ArrayMask:
    """Says which of a model's ids may come next, as `Stream` does. It holds no state itself.

    Args:
        model_ids: how many ids the model has, which is the width of its logits.
        convert: makes the framework's array of a NumPy one, such as `jax.numpy.asarray`, or
            `functools.partial(torch.as_tensor, device="cuda")`.
        max_tokens: every chunk ends within this many tokens. An `end_id` that is not the
            tokenizer's own takes one more step.
        robot: a robot's name, or one for each row. Or give the `columns` in use.
    """

    _end_token = -1  # in formats 1 and 2

    def __init__(
        self,
        tokenizer: Tokenizer,
        ids: IdMap,
        model_ids: int,
        convert: Callable[[NDArray[Any]], Any] = np.asarray,
        *,
        max_tokens: int | None = None,
        columns: Columns = None,
        robot: Robots = None,
    ) -> None:
        ids.require_room(tokenizer.vocab_size)
        ids.require_within(whole("model_ids", model_ids))
        self._tokenizer, self._robots = tokenizer, tokenizer.columns_of(robot, columns)
        self._places = {used: place for place, used in enumerate(dict.fromkeys(self._robots))}
        rules = [tokenizer.stream(columns=c, max_tokens=max_tokens).rules() for c in self._places]
        if not rules:
            raise MotionPieceError("robot= has no entries")
        self._convert, self._rules = convert, rules
        self._budget = _NO_BUDGET if max_tokens is None else max_tokens
        self._window = tokenizer.codec.lookahead, len(rules[0].active) + 1
        tables = _tables(tokenizer, rules)

        if tokenizer.end_token is not None:
            self._end_token = tokenizer.end_token
            tables["usable"][:, : _native.MARKERS] = False
        # Two more tokens without atoms stand for the end id and for every other id.
        size, tokens = tokenizer.vocab_size, np.array(list(map(ids.token, range(model_ids))))
        tables["token_of"] = np.where((tokens >= 0) & (tokens < size), tokens, size + 1)
        last = self._end_token if ids.own_end else size
        tables["token_of"][ids.end_id] = last
        tables["is_end"] = np.arange(size + 2) == last
        tables["is_end_token"] = np.arange(size + 2) == self._end_token
        self._tables = SimpleNamespace(**{name: self._array(t) for name, t in tables.items()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_places" not in state:  # Release 0.1.0 pickled the tables of one robot.
            rules, t = state["_rules"], self._tables
            self._rules, self._robots, self._places = [rules], [()], {(): 0}
            t.usable, t.needed = t.usable[None], t.needed[None]
            t.ordered = self._array(np.array([rules.ordered]))
            t.least_closed = self._array(np.array([rules.least_closed]))
            vars(t).update({n: self._array(v) for n, v in _head_tables([rules], 1).items()})

    def start(self, batch: int, robot: Robots = None) -> MaskState:
        """The state of so many empty rows. `robot` picks among those that the mask was made for.

        Robots are part of the state, so one compiled step serves any batch of them.
        """
        rows = whole("batch", batch, 0)
        robots = self._robots if robot is None else self._tokenizer.columns_of(robot)
        if not self._places.keys() >= set(robots):
            raise MotionPieceError(
                "the mask was not made for these robots; name them all in robot="
            )
        places = np.array([self._places[used] for used in for_rows(robots, rows)], int)
        horizons = np.array([rules.horizon for rules in self._rules])[places]
        values = (np.full(rows, value) for value in (0, horizons, 0, self._budget, False))
        filled = np.zeros((rows, *self._window), bool)
        return MaskState(*map(self._array, [filled, *values, places, 0 * places]))

    def allowed(self, state: MaskState) -> Any:
        """(B, model_ids) flags. A row that has ended allows only the end id."""
        t, filled = self._tables, state.filled
        room = (state.horizon - state.frame)[:, None]
        shut = filled[:, :, -1] | (t.offsets >= room)
        never_closes = (t.offsets == room - 1)[:, :, None] & t.is_e
        taken = filled | shut[:, :, None] | never_closes
        legal = t.usable[state.robot] & ~(taken[:, t.atom_offsets, t.atom_slots] & t.is_atom).any(
            -1
        )
        legal = legal & ~t.is_gate

        missing = t.needed[state.robot] & ~filled[:, 0] & (state.frame == 0)[:, None]
        brings = (missing[:, t.atom_slots] & t.is_first).sum(-1)
        lacking = missing.sum(-1)[:, None]
        legal = legal & (~t.closes | (brings == lacking))
        if any(rules.ordered for rules in self._rules):
            highest_lead = ((missing & ~t.in_closers).cumsum(-1) == 0).sum(-1)[:, None]
            ahead = (t.lead >= state.lowest_lead[:, None]) | (brings > 0)
            in_order = t.closes | (ahead & (t.lead <= highest_lead))
            legal = legal & (in_order | ~t.ordered[state.robot][:, None])

        least = t.least_closed[state.robot]
        to_close = ((least - state.frame) * (state.frame < least))[:, None]
        spare = state.left[:, None] > lacking + to_close + (self._end_token >= 0)
        legal = legal & (spare | (brings > 0) | (t.closes & (to_close > 0)))
        ended = state.ended[:, None]
        may_end = lacking + to_close == 0
        if self._end_token >= 0:
            done = (state.horizon == 0)[:, None]
            legal, may_end = legal | (t.is_end_token & may_end & ~done), done
        legal = (legal & ~ended) | (t.is_end & (ended | may_end))

        at = state.robot, state.place
        of_head = (t.first[at][:, None] <= t.tokens) & (t.tokens <= t.last[at][:, None])
        return (of_head | (legal & ~t.in_head[at][:, None]))[:, t.token_of]

    def choose(self, state: MaskState, probabilities: Any) -> Any:
        """Returns the (B,) ids to push without sampling, given the softmax of masked logits."""
        return choose(probabilities, self._tables.graded[state.robot, state.place])

    def push(self, state: MaskState, chosen: Any) -> MaskState:
        """The state after each row's (B,) model id, which `allowed` must have allowed."""
        t = self._tables
        token = t.token_of[chosen]
        at_offset = (t.atom_offsets[token][:, :, None] == t.offsets) & t.is_atom[token][:, :, None]
        at_slot = t.atom_slots[token][:, :, None] == t.slots
        filled = state.filled | (at_offset[:, :, :, None] & at_slot[:, :, None, :]).any(1)

        closed = ((~filled[:, :, -1]).cumsum(-1) == 0).sum(-1)
        source = (t.offsets + closed[:, None])[:, :, None] == t.offsets
        after = t.lead[token] + 1
        lowest_lead = state.lowest_lead + (after - state.lowest_lead) * (after > state.lowest_lead)
        return MaskState(
            (source[:, :, :, None] & filled[:, None, :, :]).any(2),
            state.frame + closed,
            state.horizon * (token != self._end_token),
            lowest_lead * ~t.closes[token],
            state.left - 1,
            state.ended | t.is_end[token],
            state.robot,
            state.place + t.in_head[state.robot, state.place],
        )

    def _array(self, values: NDArray[Any]) -> Any:
        return self._convert(values if values.dtype == bool else values.astype(np.int64))


def _tables(tokenizer: Tokenizer, rules: Sequence[Rules]) -> dict[str, NDArray[Any]]:
    codec, size, active = tokenizer.codec, tokenizer.vocab_size, rules[0].active
    spelled = [codec.spell(token) for token in range(size)]
    atoms = np.full((size + 2, max(map(len, spelled)), 3), -1)
    for token, own in enumerate(spelled):
        atoms[token, : len(own)] = own
    of_head = slice(_native.MARKERS, _native.MARKERS + rules[0].head_ids)
    atoms[of_head] = -1  # They fill no cell, and only the head's own tables allow them.
    is_atom, is_first = atoms[..., 0] >= 0, atoms[..., 0] == 0
    offsets, slots = np.maximum(atoms[..., 0], 0), np.maximum(atoms[..., 1], 0)

    tokens, all_slots = np.arange(size + 2), np.arange(len(active) + 1)
    closes = (is_first & (slots == len(active))).any(axis=1)
    in_use = np.array([[*own.active, True] for own in rules], bool)
    return {
        **_head_tables(rules, size + 2),
        "offsets": np.arange(codec.lookahead),
        "slots": all_slots,
        "is_e": all_slots == len(active),
        "needed": in_use & (np.array([*codec.zero, 0]) < 0),
        "in_closers": np.isin(all_slots, slots[is_first & closes[:, None]]),
        "atom_offsets": offsets,
        "atom_slots": slots,
        "is_atom": is_atom,
        "is_first": is_first,
        "lead": atoms[:, 0, 1],
        "closes": closes,
        "usable": (in_use[:, slots] | ~is_atom).all(axis=2) & is_atom[:, 0],
        "is_gate": tokens == rules[0].gate,
        "ordered": np.array([own.ordered for own in rules], bool),
        "least_closed": np.array([own.least_closed for own in rules]),
    }


def _head_tables(rules: Sequence[Rules], tokens: int) -> dict[str, NDArray[Any]]:
    """Returns tables by robot and place. A place past a robot's head takes no id."""
    places = np.tile([0, -1, 0], (len(rules), 1 + max(len(own.head) for own in rules), 1))
    for robot, own in enumerate(rules):
        for number, place in enumerate(own.head):
            places[robot, number] = place.first, place.last, place.graded
    first, last, graded = np.moveaxis(places, -1, 0)
    tables = {"first": first, "last": last, "graded": graded > 0, "in_head": last >= 0}
    return {**tables, "tokens": np.arange(tokens)}
