"""The codec as its specification words it, with sets and no shortcuts.

A token is a frozenset of (frame offset, slot, value) atoms. An instance is (root, token id).
"""

HELD, DENSE, INACTIVE = -1, -2, -1


class Rejected(Exception):
    pass


class ReferenceCodec:
    def __init__(self, bins, zero, spatial_merges=(), lookahead=8, temporal_merges=()):
        self.bins, self.zero, self.lookahead = bins, zero, lookahead
        self.end_slot = len(bins)
        self.tokens = [
            frozenset({(0, slot, value)})
            for slot in range(len(bins))
            for value in range(bins[slot])
            if value != zero[slot]
        ]
        self.tokens.append(frozenset({(0, self.end_slot, 0)}))
        self.atom_ids = {min(token)[1:]: index for index, token in enumerate(self.tokens)}
        self.rules = []
        for pair in spatial_merges:
            self.add_rule(*sorted(pair, key=self.lead), 0)
        for rule in temporal_merges:
            self.add_rule(*rule)

    def joined(self, left, right, offset):
        return self.tokens[left] | {(at + offset, *rest) for at, *rest in self.tokens[right]}

    def add_rule(self, left, right, offset):
        self.tokens.append(self.joined(left, right, offset))
        self.rules.append((left, right, offset))

    def lead(self, token):
        return min(self.tokens[token])[1]

    def span(self, token):
        return max(self.tokens[token])[0] + 1

    def key(self, root, atoms):
        ends = [at for at, slot, _ in atoms if slot == self.end_slot]
        return root, bool(ends), min(ends, default=0), min(atoms)[1]

    def atoms_of(self, cells):
        """Step 1: a chunk as a set of instances."""
        instances = set()
        for frame, row in enumerate(cells):
            for slot, cell in enumerate(row):
                if self.zero[slot] == HELD:
                    stated = frame == 0 or cell != cells[frame - 1][slot]
                else:
                    stated = cell != self.zero[slot]
                if stated and cell != INACTIVE:
                    instances.add((frame, self.atom_ids[slot, cell]))
        last = max((root for root, _ in instances), default=0)
        return instances | {(frame, self.atom_ids[self.end_slot, 0]) for frame in range(last)}

    def is_valid(self, instances, root, rule):
        """After the join, is each E held by the last instance that touches its frame?"""
        left, right, offset = rule
        others = instances - {(root, left), (root + offset, right)}
        placed = [(at, self.tokens[token]) for at, token in others] + [(root, self.joined(*rule))]
        closed = set()
        for at, atoms in sorted(placed, key=lambda instance: self.key(*instance)):
            if closed & {at + offset for offset, _, _ in atoms}:
                return False
            closed |= {at + offset for offset, slot, _ in atoms if slot == self.end_slot}
        return True

    def apply(self, instances, rule, token):
        """Step 3 for one rule, in place."""
        left, right, offset = rule
        if offset == 0 and self.lead(left) >= self.lead(right):
            return
        for root in sorted(at for at, found in instances if found == left):
            pair = {(root, left), (root + offset, right)}
            if pair <= instances and self.is_valid(instances, root, rule):
                instances -= pair
                instances.add((root, token))

    def encode(self, cells):
        instances = self.atoms_of(cells)
        for token, rule in enumerate(self.rules, len(self.atom_ids)):
            self.apply(instances, rule, token)
        ordered = sorted(instances, key=lambda pair: self.key(pair[0], self.tokens[pair[1]]))
        return [token for _, token in ordered]

    def place(self, tokens, horizon, active):
        """{(frame, slot): value} for a stream, whole or not."""
        filled, closed = {}, set()
        for token in tokens:
            if not 0 <= token < len(self.tokens):
                raise Rejected("unknown id")
            root = min(set(range(horizon)) - closed)
            for offset, slot, value in self.tokens[token]:
                frame = root + offset
                if frame >= horizon - (slot == self.end_slot):
                    raise Rejected("past the horizon")
                if frame in closed or (frame, slot) in filled or not [*active, True][slot]:
                    raise Rejected("no room")
                filled[frame, slot] = value
            closed = {frame for frame, slot in filled if slot == self.end_slot}
        return filled

    def in_order(self, tokens, active):
        """Format 2's further rule, for tokens that can be placed."""

        def slots_at_root(token):
            return {slot for offset, slot, _ in self.tokens[token] if offset == 0}

        missing = {slot for slot, zero in enumerate(self.zero) if zero == HELD and active[slot]}
        every = map(slots_at_root, range(len(self.tokens)))
        may_come_last = {slot for slots in every if self.end_slot in slots for slot in slots}
        leads = []
        for slots in map(slots_at_root, tokens):
            skips = any(slot < min(slots) for slot in missing - may_come_last)
            goes_back = min(slots) <= max(leads, default=-1) and not slots & missing
            if self.end_slot not in slots and (skips or goes_back):
                return False
            leads = [] if self.end_slot in slots else [*leads, min(slots)]
            missing -= slots
        return True

    def decode(self, tokens, horizon, active=None):
        active = [True] * len(self.bins) if active is None else active
        filled, cells = self.place(tokens, horizon, active), []

        def cell(frame, slot):
            if not active[slot]:
                return INACTIVE
            if (frame, slot) in filled:
                return filled[frame, slot]
            if self.zero[slot] == DENSE or (self.zero[slot] == HELD and frame == 0):
                raise Rejected("missing atom")
            return cells[-1][slot] if self.zero[slot] == HELD else self.zero[slot]

        for frame in range(horizon):
            cells.append([cell(frame, slot) for slot in range(len(self.bins))])
        return cells
