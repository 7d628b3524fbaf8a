"""make_search_fixtures.py BUILD: writes tests/fixtures/espnet/search.json.

It holds ESPnet's n-best lists, and the models' scores after each prefix that a search reaches.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

from search_peer import STYLES, Peer, rules_for

VOCABULARY, FRAMES, DRAWN = 8, 9, 8


def rounded(values: list[float]) -> list[float]:
    return [round(value, 4) for value in values]


def describe(kind: str, build: Path) -> dict[str, Any]:
    peer = Peer(kind, VOCABULARY, [FRAMES], seed=1)
    searches = []
    for style in (style for style, kinds in STYLES.items() if kinds[0] == kind):
        for rules in rules_for(style, DRAWN, random.Random(style)):
            peer.ours(build, rules)  # only to learn which prefixes are needed
            if found := peer.theirs(rules, 0):
                nbest = [[round(score, 4), "".join(map(str, tokens))] for score, tokens in found]
                searches.append({"rules": rules, "nbest": nbest})
    scores = {"".join(map(str, prefix)): rounded(row) for (_, prefix), row in peer.scores.items()}
    return {"ctc": rounded(peer.ctc[0]), "scores": scores, "searches": searches}


def main() -> None:
    models = {kind: describe(kind, Path(sys.argv[1])) for kind in ("rnn", "transformer")}
    path = Path(__file__).parents[2] / "fixtures/espnet/search.json"
    path.write_text(json.dumps(models, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
