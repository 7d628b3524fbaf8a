"""What speed.py asks of a piece of work, and what the families' pieces share."""

import argparse
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pairs import BUILD, TUNED_ALLOCATOR, Run, launch, per_step, read_steps

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PARITY = ROOT / "tests" / "parity"
# The variable that may name each peer's environment, and where `scripts/test --peers` puts it.
ENVIRONMENTS = {
    "transformers": ("STAPES_PEERS", "peers"),
    "NeMo": ("STAPES_NEMO_PEERS", "nemo-peers"),
    "ESPnet": ("STAPES_ESPNET_PEERS", "espnet-peers"),
    "FunASR": ("STAPES_FUNASR_PEERS", "funasr-peers"),
    "runtimes": ("STAPES_RUNTIME_PEERS", "runtime-peers"),
}
ALLOCATORS = {"default": {}, "tuned": TUNED_ALLOCATOR}
# The rows in their order, at one rate, until the benchmark has seen enough.
PLAIN_TRAINING = ["train", "--no-shuffle", "--opt", "adamw", "--sched", "constant", "--warmup", "0"]
PLAIN_TRAINING += ["--max-steps", "100000", "--save-interval", "100000"]
# asr_train otherwise reports every hundredth.
EVERY_STEP = ["--report-interval-iters", "1"]

Side = Callable[[Path], Run]


class Missing(Exception):
    """A piece of work cannot be run on this machine."""


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path  # for models and lists, which later runs may use again

    @property
    def step_count(self) -> int:
        return int(self.options.warmup + self.options.steps)

    def corpus(self, name: str) -> Path:
        folder: Path = self.options.corpus / name
        if not (folder / "train.json").exists():
            raise Missing(f"there is no {folder / 'train.json'}")
        return folder

    def has(self, peer: str) -> bool:
        return self._python(peer).exists()

    def python(self, peer: str) -> Path:
        if not self.has(peer):
            raise Missing(f"{peer} is not installed: there is no {self._python(peer)}")
        return self._python(peer)

    def sides(self, peer: str, run: Callable[[dict[str, str], Path], Run]) -> dict[str, Side]:
        """The peer with each allocator that is wanted."""
        return {
            peer + (", tuned" if variables else ""): functools.partial(run, variables)
            for name, variables in ALLOCATORS.items()
            if name in self.options.against and self.has(peer)
        }

    def _python(self, peer: str) -> Path:
        variable, folder = ENVIRONMENTS[peer]
        return Path(os.environ.get(variable) or ROOT / "build" / folder) / "bin" / "python"


@dataclass
class Training:
    """Stapes' side. Without a number of steps it runs to its end, and all are timed."""

    words: list[Any]
    batch_size: int
    warmup: int = 0
    steps: int | None = None

    def command(self, batch_size: int, threads: int, scratch: Path) -> list[Any]:
        folder = ["--outdir" if self.words[0] == "asr_train" else "--exp", scratch / "run"]
        machine = ["--device", "cpu", "--batch-size", batch_size, "--threads", threads]
        return [BUILD / "stapes", *self.words, *folder, *machine]

    def run(self, threads: int, scratch: Path) -> Run:
        metrics = scratch / "run" / "metrics.jsonl"
        count = self.warmup + self.steps if self.steps else None

        def enough() -> bool:
            text = metrics.read_text() if metrics.exists() else ""
            return text.endswith("\n") and text.count('"train"') >= (count or 0)

        command = self.command(self.batch_size, threads, scratch)
        command += EVERY_STEP if self.words[0] == "asr_train" else []
        run = launch(command, scratch, enough if count else None)
        return per_step(run, read_steps(scratch / "run")[:count], self.warmup)


@dataclass
class Work:
    about: str
    ours: Callable[[int, Path], Run]  # on that many threads
    peers: dict[str, Side] = field(default_factory=dict)
    training: Training | None = None
