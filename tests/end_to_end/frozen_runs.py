"""The sets of stopped runs in tests/fixtures/runs, which every later version must resume.

A set holds `inputs/`, a folder for each run, and in `ends/` each run's command with the metrics
and the weights that it ended with when nothing stopped it."""

import array
import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from end_to_end.archives import read_torch_file, weights_of
from end_to_end.program import digests, tensors

SETS = Path(__file__).parents[1] / "fixtures/runs"
CHECKSUMS = "SHA256SUMS"
WEIGHT_FILES = ["model.safetensors", "model.nemo", "model.pt"]

Weights = dict[str, "array.array[float]"]


@dataclass(frozen=True)
class FrozenRun:
    set: Path
    name: str

    def __str__(self) -> str:
        return f"{self.set.name}-{self.name}"

    @property
    def end(self) -> Path:
        return self.set / "ends" / self.name

    @property
    def facts(self) -> Any:
        """`command`, the `step` that it stopped after, and the whole run's `metrics`."""
        return json.loads((self.end / "run.json").read_text())

    def thaw(self, folder: Path) -> Path:
        """Copies it and its inputs into the folder that its command is to run in."""
        shutil.copytree(self.set / "inputs", folder / "inputs", dirs_exist_ok=True)
        return Path(shutil.copytree(self.set / self.name, folder / self.name))


def frozen_runs() -> list[FrozenRun]:
    return [FrozenRun(end.parents[1], end.name) for end in sorted(SETS.glob("*/ends/*"))]


def checksum_list(folder: Path) -> str:
    """As sha256sum writes it."""
    files = sorted(digests(folder).items())
    return "".join(f"{digest}  {name}\n" for name, digest in files if name != CHECKSUMS)


def weight_file(model: Path) -> Path:
    return next(model / name for name in WEIGHT_FILES if (model / name).exists())


def read_weights(model: Path) -> Weights:
    """The tensors of floats in a saved model's folder, or in a .nemo file."""
    path = weight_file(model) if model.is_dir() else model
    if path.suffix == ".safetensors":
        return dict(tensors(path))
    stored = weights_of(path) if path.suffix == ".nemo" else read_torch_file(path.read_bytes())
    floats = {name: data for name, (kind, _, data) in stored.items() if kind == "FloatStorage"}
    return {name: array.array("f", data) for name, data in floats.items()}


def distance(first: Weights, second: Weights) -> float:
    assert first.keys() == second.keys()
    return math.hypot(*(math.dist(first[name], second[name]) for name in first))
