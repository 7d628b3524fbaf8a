"""Times a training step of Stapes against NeMo's: FastConformer-Hybrid large, and Citrinet-512.

Run it with the Python that has NeMo. The two take turns, each in a new process, on the same model
file and the same batches, with the same number of threads. Every ratio is the median over those
pairs, which cancels a machine's drift. A round's time is the mean of its steps after the warm-up.
Memory is the peak resident size of the whole process.

Both train random weights with 1,024 pieces in fp32, with AdamW, dither, dropout and SpecAugment, on
batches of about 60 s. The hybrid's are drawn from buckets 1.5 s wide, so that NeMo pads little, and
its gradients are clipped. Citrinet's are shuffled, as its recipe has them.

NeMo runs its own training step, without Lightning's loop and without decoding for a training WER.
Its audio is read beforehand, while Stapes reads as it trains. Its AdamW is fused, denormals are
flushed, and torchaudio's transducer loss replaces its own, which on a CPU is a Python loop. It is
timed twice: as it comes, and with glibc told to keep freed memory, which trades memory for time.
"""

import argparse
import functools
import itertools
import json
import random
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

from pairs import (
    BUILD,
    TUNED_ALLOCATOR,
    Run,
    alternate,
    launch,
    parse_with_counts,
    per_step,
    read_corpus,
    read_lines,
    report,
    write_lines,
)

# -P keeps this folder out of the peer's path, where this file would hide the real package.
PEER = [sys.executable, "-P", Path(__file__).with_name("nemo_training.py")]
PARITY = Path(__file__).resolve().parents[1] / "tests" / "parity"
PEER_PATH = f"{PARITY}:{PARITY / 'nemo'}"
ALLOCATORS = {
    "default": {},
    "tuned": TUNED_ALLOCATOR,
}
BATCH_SECONDS = 60
BUCKET_SECONDS = 1.5
LONGEST_SECONDS = 20
# In words that both programs take.
OPTIMISERS = {
    "hybrid": "--lr 1e-4 --betas 0.9,0.98 --weight-decay 1e-3 --clip 1",
    "citrinet": "--lr 1e-4 --betas 0.8,0.25 --weight-decay 1e-3 --clip 0",
}

Batch = list[Any]


def seconds_of(batch: Batch) -> float:
    return sum(float(row["duration"]) for row in batch)


def full_batches(rows: list[Any], size: int) -> list[Batch]:
    return [rows[end - size : end] for end in range(size, len(rows) + 1, size)]


def shuffled_batches(rows: list[Any]) -> list[Batch]:
    return full_batches(rows, round(BATCH_SECONDS / mean(row["duration"] for row in rows)))


def bucketed_batches(rows: list[Any]) -> list[Batch]:
    """Those nearest to the wanted length come first."""
    size = round(BATCH_SECONDS / median(row["duration"] for row in rows))
    buckets: dict[float, list[Any]] = {}
    for row in rows:
        buckets.setdefault(row["duration"] // BUCKET_SECONDS, []).append(row)
    batches = [batch for bucket in buckets.values() for batch in full_batches(bucket, size)]
    return sorted(batches, key=lambda batch: abs(seconds_of(batch) - BATCH_SECONDS))


@dataclass
class Job:
    """A model and its batches, and the two ways to train it."""

    options: argparse.Namespace
    kind: str
    model: Path
    batches: list[Batch]

    def arguments(self, scratch: Path) -> list[Any]:
        manifest = write_lines(scratch / "clips.json", list(itertools.chain(*self.batches)))
        words = ["--base", self.model, "--train", manifest, *OPTIMISERS[self.kind].split()]
        return words + ["--batch-size", len(self.batches[0]), "--threads", self.options.threads]

    def ours(self, scratch: Path) -> Run:
        command = [BUILD / "stapes", "train", "--device", "cpu", "--exp", scratch / "run"]
        command += ["--no-shuffle", "--speed-perturb", "off", "--epochs", 1]
        command += ["--opt", "adamw", "--sched", "constant", "--warmup", 0]
        run = launch(command + self.arguments(scratch), scratch)
        steps = read_lines(scratch / "run" / "metrics.jsonl")
        for step, batch in zip(steps, self.batches, strict=True):
            if abs(step["audio_seconds"] - seconds_of(batch)) > 0.1:
                sys.exit(f"Stapes made another batch at step {step['step']}")
        return per_step(run, steps, self.options.warmup)

    def theirs(self, allocator: str, scratch: Path) -> Run:
        command = [*PEER, "train", "--out", scratch / "steps.json", *self.arguments(scratch)]
        run = launch(command, scratch, PYTHONPATH=PEER_PATH, **ALLOCATORS[allocator])
        return per_step(run, json.loads((scratch / "steps.json").read_text()), self.options.warmup)


def model_in(folder: Path, kind: str, options: argparse.Namespace) -> Path:
    size = "tiny" if options.tiny else "full"
    path = folder / f"{kind}-{size}.nemo"
    if not path.exists():
        command = [*PEER, "build", kind, size, options.corpus / "train.json", path]
        launch(command, folder, PYTHONPATH=PEER_PATH)
    return path


def compare(options: argparse.Namespace, kind: str, folder: Path) -> None:
    rows = read_corpus(options.corpus / "train.json", LONGEST_SECONDS)
    random.Random(0).shuffle(rows)
    batches = bucketed_batches(rows) if kind == "hybrid" else shuffled_batches(rows)
    if not batches:
        sys.exit(f"{options.corpus / 'train.json'} has too few clips for a batch")
    batches = list(itertools.islice(itertools.cycle(batches), options.warmup + options.steps))
    timed = batches[options.warmup :]
    padded = mean(len(batch) * max(row["duration"] for row in batch) for batch in timed)
    print(
        f"{kind}: {options.steps} steps after {options.warmup}, of {len(timed[0])} clips and "
        f"{mean(map(seconds_of, timed)):.1f} s, or {padded:.1f} s once padded"
    )
    job = Job(options, kind, model_in(folder, kind, options), batches)
    allocators = [options.allocator] if options.allocator else list(ALLOCATORS)
    peers = [functools.partial(job.theirs, allocator) for allocator in allocators]
    rounds = alternate(options.rounds, job.ours, *peers)
    for i, allocator in enumerate(allocators, 1):
        name = f"NeMo with the {allocator} allocator"
        report(name, "a step", "s", [(runs[0].seconds, runs[i].seconds) for runs in rounds])
        memory = [(runs[0].mebibytes, runs[i].mebibytes) for runs in rounds]
        report(name, "peak memory", "MiB", memory)
    ours, theirs = (run.outputs for run in rounds[0][:2])
    print(
        f"  the loss, with other random masks: {ours[0]:.1f} to {ours[-1]:.1f} in Stapes, "
        f"{theirs[0]:.1f} to {theirs[-1]:.1f} in NeMo"
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, help="a folder with the NeMo manifest train.json, at 16 kHz")
    add("--only", choices=list(OPTIMISERS))
    add("--allocator", choices=list(ALLOCATORS), help="time NeMo with only this one")
    add("--keep", type=Path, metavar="DIR", help="build the models there, or reuse them")
    add("--tiny", action="store_true", help="small models, to check the benchmark itself")
    return parse_with_counts(parser, "train.json")


def main() -> None:
    options = parse_options()
    print(f"On {options.threads} threads; a ratio is NeMo's over Stapes'")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for kind in [options.only] if options.only else OPTIMISERS:
            compare(options, kind, folder)


if __name__ == "__main__":
    main()
