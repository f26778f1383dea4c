"""The trainer with no bookkeeping: every round counts every valid match afresh."""

import math
from collections import Counter

from tests.reference.codec import ReferenceCodec


def valid_matches(codec, corpus, span):
    counts = Counter()
    for instances in corpus:
        for root, left in instances:
            for later, right in instances:
                offset = later - root
                ordered = offset > 0 or (offset == 0 and codec.lead(left) < codec.lead(right))
                if ordered and offset + codec.span(right) <= span:
                    rule = (left, right, offset)
                    counts[rule] += codec.is_valid(instances, root, rule)
    return counts


def pick(codec, corpus, span, limit, schedule, min_count):
    """The best rule, and those close behind it whose tokens are not already spoken for."""
    scores = {
        # A run of one token joins every other match.
        rule: (count + 1) // 2 if rule[0] == rule[1] else count
        for rule, count in valid_matches(codec, corpus, span).items()
        if rule not in codec.rules
    }
    lowest = max(min_count, math.ceil(max(scores.values(), default=0) * schedule.share))
    instances = Counter(token for chunk in corpus for _, token in chunk)
    picked, claimed = [], Counter()
    for rule in sorted(scores, key=lambda rule: (-scores[rule], rule)):
        if len(picked) == limit or scores[rule] < lowest:
            break
        if all(claimed[token] <= schedule.overlap * instances[token] for token in rule[:2]):
            picked.append(rule)
            for token in rule[:2]:
                claimed[token] += scores[rule]
    return picked


def train(cells, plan):
    """(spatial merges, temporal merges, tokens left in the corpus)."""
    codec = ReferenceCodec(plan.bins, plan.zero, lookahead=plan.lookahead)
    corpus = [codec.atoms_of(chunk) for chunk in cells]

    def run_stage(span, until):
        before = len(codec.rules)
        while (room := until - len(codec.tokens)) > 0:
            limit = min(room, plan.schedule.limit(len(codec.rules)))
            picked = pick(codec, corpus, span, limit, plan.schedule, plan.min_count)
            if not picked:
                break
            for rule in picked:
                codec.add_rule(*rule)
                for instances in corpus:
                    codec.apply(instances, rule, len(codec.tokens) - 1)
        return codec.rules[before:]

    spatial = [tuple(sorted(rule[:2])) for rule in run_stage(1, plan.spatial_vocab_size)]
    temporal = run_stage(plan.lookahead, plan.vocab_size)
    return spatial, temporal, sum(map(len, corpus))
