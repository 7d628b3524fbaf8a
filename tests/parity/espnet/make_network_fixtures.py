"""make_network_fixtures.py [GROUP...]: writes tests/fixtures/espnet/networks.

GROUP.cases holds the arguments and ESPnet's figures for each stored case of cases_GROUP.py. A
gradient is kept as its norm and a few projections on noise, whose errors estimate its own.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from model_cases import Case, groups
from model_peer import BATCHES, noise, write_batch

FOLDER = Path(__file__).parents[2] / "fixtures/espnet/networks"
PROJECTIONS = 3


def sketch(name: str, gradient: Any) -> list[float]:
    values = gradient.double().flatten().numpy()
    signs = np.where(noise(f"sketch.{name}", PROJECTIONS * len(values)) < 0, -1, 1)
    numbers = [np.linalg.norm(values), *(signs.reshape(PROJECTIONS, -1) @ values)]
    return [float(f"{number:.6g}") for number in numbers]


def describe(case: Case) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        peer = case.peer_class()(case, Path(folder))
        outcome = peer.train_once()
    peer.write_batch(FOLDER, case.batch)
    return {
        "model": [peer.input_size, peer.classes, peer.arguments],
        "batch": case.batch,
        **({} if case.tolerance == Case.tolerance else {"tolerance": case.tolerance}),
        "figures": outcome.figures,
        "gradients": {name: sketch(name, x) for name, x in outcome.gradients.items() if x.any()},
    }


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for batch in BATCHES:
        write_batch(FOLDER, batch)
    for group in sys.argv[1:] or groups():
        cases = (case for case in groups()[group] if case.stored)
        lines = (f'"{c.name}":{json.dumps(describe(c), separators=(",", ":"))}' for c in cases)
        (FOLDER / f"{group}.cases").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
