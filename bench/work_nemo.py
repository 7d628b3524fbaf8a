"""A training step of Stapes and of NeMo: FastConformer-Hybrid large, and Citrinet-512.

Both train random weights with 1,024 pieces in fp32, with AdamW, dither, dropout and SpecAugment, on
batches of about 60 s. The hybrid's are drawn from buckets 1.5 s wide, so that NeMo pads little, and
its gradients are clipped. Citrinet's are shuffled, as its recipe has them.

NeMo runs its own training step, without Lightning's loop and without decoding for a training WER.
Its audio is read beforehand, while Stapes reads as it trains. Its AdamW is fused, denormals are
flushed, and torchaudio's transducer loss replaces its own, which on a CPU is a Python loop.
"""

import functools
import itertools
import json
import random
import sys
from pathlib import Path
from statistics import mean, median
from typing import Any

from pairs import Run, launch, per_step, read_corpus, write_lines
from work import HERE, PARITY, PLAIN_TRAINING, Bench, Training, Work

PEER = HERE / "nemo_training.py"
PEER_PATH = f"{PARITY}:{PARITY / 'nemo'}"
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


def model_of(kind: str, bench: Bench) -> Path:
    path = bench.folder / f"{kind}-full.nemo"
    if not path.exists():
        texts = bench.corpus("librispeech") / "train.json"
        command = [bench.python("NeMo"), PEER, "build", kind, texts, path]
        launch(command, bench.folder, PYTHONPATH=PEER_PATH)
    return path


def step(kind: str, bench: Bench) -> Work:
    options, python = bench.options, bench.python("NeMo")
    rows = read_corpus(bench.corpus("librispeech") / "train.json", LONGEST_SECONDS)
    random.Random(0).shuffle(rows)
    batches = bucketed_batches(rows) if kind == "hybrid" else shuffled_batches(rows)
    if not batches:
        sys.exit("librispeech has too few clips for a batch")
    batches = list(itertools.islice(itertools.cycle(batches), bench.step_count))
    manifest = write_lines(bench.folder / f"{kind}.json", list(itertools.chain(*batches)))
    flags = ["--base", model_of(kind, bench), "--train", manifest, *OPTIMISERS[kind].split()]
    size, timed = len(batches[0]), batches[options.warmup :]
    words = [*PLAIN_TRAINING, "--speed-perturb", "off", *flags]
    training = Training(words, size, options.warmup, options.steps)

    def ours(threads: int, scratch: Path) -> Run:
        run = training.run(threads, scratch)
        for line, batch in zip(run.steps, timed, strict=True):
            if abs(line["audio_seconds"] - seconds_of(batch)) > 0.1:
                sys.exit(f"Stapes made another batch at step {line['step']}")
        return run

    def theirs(allocator: dict[str, str], scratch: Path) -> Run:
        command = [python, PEER, "train", "--out", scratch / "steps.json", *flags]
        command += ["--batch-size", size, "--threads", options.threads]
        run = launch(command, scratch, PYTHONPATH=PEER_PATH, **allocator)
        return per_step(run, json.loads((scratch / "steps.json").read_text()), options.warmup)

    padded = mean(size * max(row["duration"] for row in batch) for batch in timed)
    about = f"a step of {size} clips: {mean(map(seconds_of, timed)):.0f} s, {padded:.0f} s padded"
    return Work(about, ours, bench.sides("NeMo", theirs), training)


WORKS = {
    "fastconformer": functools.partial(step, "hybrid"),
    "citrinet": functools.partial(step, "citrinet"),
}
