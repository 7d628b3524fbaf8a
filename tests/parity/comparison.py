"""Runs Stapes as a user would, and holds its figures to a peer's."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from clips import Row, read_rows, write_rows

# A loss, and its gradients by name.
Pass = tuple[float, dict[str, Any]]
Norms = dict[str, float]


def run_program(*words: Any) -> str:
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Stapes:
    def __init__(self, build: Path) -> None:
        self.program = build / "stapes"

    def run(self, *arguments: Any) -> str:
        return run_program(self.program, *arguments)

    def train(self, base: Path | str, rows: list[Row], folder: Path, options: str) -> list[Row]:
        """Returns the lines of the metrics."""
        manifest = write_rows(folder.with_suffix(".json"), rows)
        paths = ["--base", base, "--train", manifest, "--exp", folder]
        self.run("train", *paths, "--no-shuffle", "--augment", "off", *options.split())
        return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]

    def evaluate(
        self, model: Path | str, rows: list[Row], folder: Path, *options: str
    ) -> tuple[Row, list[str]]:
        """Returns the scores and the transcripts."""
        manifest, hyps = write_rows(folder / "eval.json", rows), folder / "hyps.json"
        paths = ["--model", model, "--data", manifest, "--hyps", hyps]
        scores = json.loads(self.run("eval", *paths, "--json", *options))
        return scores, [row["pred_text"] for row in read_rows(hyps)]


def measure_gradients(title: str, result: Pass, oracle: Pass) -> tuple[Norms, Norms]:
    """Returns the norms of the differences and of the oracle's tensors. Prints the worst tensor,
    leaving out those that are zero but for rounding."""
    (loss, gradients), (true_loss, true_gradients) = result, oracle
    shapes = [{name: g.shape for name, g in side.items()} for side in (gradients, true_gradients)]
    assert shapes[0] == shapes[1]
    norms = {name: gradient.double().norm().item() for name, gradient in true_gradients.items()}
    gaps = {name: (gradients[name] - true_gradients[name]).norm().item() for name in norms}
    floor = rounding_floor(norms)
    worst = max((n for n in norms if norms[n] > floor), key=lambda name: gaps[name] / norms[name])
    print(f"\n{title}: loss {loss:.7f} against {true_loss:.7f}; the worst of {len(norms)}", end="")
    print(f" gradients is {worst}, off by {gaps[worst] / norms[worst]:.1e}")
    return gaps, norms


def rounding_floor(norms: Norms) -> float:
    return 1e-6 * float(np.linalg.norm(list(norms.values())))


def assert_same_gradients(ours: Pass, theirs: Pass, tolerance: float = 1e-3) -> None:
    """For each tensor, |ours - theirs| <= tolerance |theirs| + 1e-6 |all gradients|."""
    gaps, norms = measure_gradients("Stapes", ours, theirs)
    assert ours[0] == pytest.approx(theirs[0], rel=tolerance / 10)
    floor = rounding_floor(norms)
    assert [name for name in norms if not gaps[name] <= tolerance * norms[name] + floor] == []


def assert_same_steps(metrics: list[Row], theirs: list[Row]) -> None:
    ours = [line for line in metrics if line["event"] == "train"]
    assert [line["lr"] for line in ours] == pytest.approx([x["learning_rate"] for x in theirs])
    for key in ("loss", "grad_norm"):
        gaps = [abs(a[key] / b[key] - 1) for a, b in zip(ours, theirs, strict=True)]
        print(f"{key}: {ours[0][key]:.4f} to {ours[-1][key]:.4f}, off by at most {max(gaps):.1e}")
        assert all(gap <= 1e-3 for gap in gaps)
