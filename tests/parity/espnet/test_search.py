"""The n-best lists of each of ESPnet's searches."""

import random

import pytest
import torch
from search_peer import STYLES, Peer, rules_for

CASES = [(style, kind) for style, kinds in STYLES.items() for kind in kinds]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("style", "kind"), CASES)
def test_nbest_lists(build, style, kind, seed):
    torch.set_num_threads(1)
    peer = Peer(kind, 12, [5, 14], seed)
    searches = rules_for(style, 6, random.Random(f"{style} {kind} {seed}"))
    compared = 0
    for rules in searches:
        for utterance, ours in enumerate(peer.ours(build, rules)):
            theirs = peer.theirs(rules, utterance)
            assert ours, rules
            if not theirs:  # where we search again, or end early
                continue
            assert [tokens for _, tokens in ours] == [tokens for _, tokens in theirs], rules
            scores = [score for score, _ in theirs]
            assert [score for score, _ in ours] == pytest.approx(scores, rel=1e-4, abs=1e-4), rules
            compared += 1
    assert compared >= 1.5 * len(searches)
