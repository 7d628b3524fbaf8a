"""Writes small feature files of every type, and what ESPnet reads from them and makes of them."""

import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

import features_peer as peer
import numpy as np

FOLDER = Path(__file__).resolve().parents[2] / "fixtures" / "espnet" / "features"


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    os.chdir(FOLDER)
    random = np.random.default_rng(0)
    matrix = (random.normal(0, 2, (20, 6)) + np.arange(6)).astype(np.float32)
    cases = peer.write_matrices(matrix)
    cases += peer.write_sounds(random.normal(0, 2000, 400).astype(np.int16))
    peer.write_statistics(matrix)
    cases += peer.matrix_cases(len(matrix), matrix.shape[1], range(3)) + peer.sound_cases(
        64, 6, range(1)
    )
    cases += peer.write_arrays(random.normal(0, 2000, (400, 3)).astype(np.int16))
    cases += peer.array_cases(32, 6, 2, range(1))
    results = [peer.expected(case) for case in cases]
    lines = [
        json.dumps(asdict(case) | {"rows": len(result), "floats": result.size})
        for case, result in zip(cases, results, strict=True)
    ]
    Path("cases.json").write_text('{"cases": [\n' + ",\n".join(lines) + "\n]}\n")
    Path("expected.f32").write_bytes(b"".join(result.tobytes() for result in results))


if __name__ == "__main__":
    main()
