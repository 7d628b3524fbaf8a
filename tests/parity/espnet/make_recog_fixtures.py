"""make_recog_fixtures.py: writes tests/fixtures/espnet/recog.

It holds small models as ESPnet saved them, and in expected.json asr_recog.py's n-best lists.
"""

import json
import os
from pathlib import Path

from recog_peer import searches_for, theirs, write_language_models, write_model

FOLDER = Path(__file__).parents[2] / "fixtures/espnet/recog"
STORED = ["location", "transformer", "conformer"]


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    os.chdir(FOLDER)
    write_language_models()
    lines = []
    for name in STORED:
        write_model(name)
        for search in searches_for(name):
            lists = {
                key: [[round(score, 4), "".join(map(str, tokens))] for score, tokens in found]
                for key, found in theirs(name, search).items()
            }
            case = {"model": name, "search": search, "lists": lists}
            lines.append(json.dumps(case, separators=(",", ":")))
    Path("expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
