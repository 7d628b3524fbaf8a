"""Times Stapes against transformers on Whisper: a training step, and greedy decoding.

The two take turns, each in a new process, on the same clips with the same number of threads. Every
ratio is the median over those pairs, which cancels a machine's drift.

Training is in fp32 on full windows, with AdamW and clipping and without augmentation. A round's
time is the mean of its steps after the warm-up. transformers uses SDPA and fused AdamW, and its
features are made beforehand; Stapes decodes audio while it trains. Memory is the peak resident size
of the whole process.

Decoding counts the same work on both sides: loading the model, reading the audio, making features
and searching. It leaves out Python's start and imports. A second line leaves out transformers'
loading as well, though not Stapes', and so bounds the ratio on a longer corpus from below.
"""

import argparse
import itertools
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pairs import (
    BUILD,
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

PEER = Path(__file__).with_name("whisper_transformers.py")
NAME = "transformers"
TRAINING_BATCH = 4
RATE = 1e-5


@dataclass
class Job:
    """Some clips and a batch size, and the four ways to run them."""

    options: argparse.Namespace
    rows: list[Any]
    batch_size: int

    def arguments(self, scratch: Path, list_flag: str) -> list[Any]:
        manifest = write_lines(scratch / "clips.json", self.rows)
        machine = ["--batch-size", self.batch_size, "--threads", self.options.threads]
        return [list_flag, manifest, "--language", self.options.language, *machine]

    def our_training(self, scratch: Path) -> Run:
        command = [BUILD / "stapes", "train", "--base", self.options.model, "--device", "cpu"]
        command += ["--exp", scratch / "run", "--no-shuffle", "--augment", "off", "--epochs", 1]
        command += ["--lr", RATE, "--sched", "constant", "--warmup", 0, "--dropout", 0]
        command += ["--weight-decay", 0, "--clip", 1]
        run = launch(command + self.arguments(scratch, "--train"), scratch)
        return per_step(run, read_lines(scratch / "run" / "metrics.jsonl"), self.options.warmup)

    def their_training(self, scratch: Path) -> Run:
        run, result = self.launch_peer(scratch, "train", "--lr", RATE)
        return per_step(run, result["steps"], self.options.warmup)

    def our_decoding(self, scratch: Path) -> Run:
        command = [BUILD / "stapes", "eval", "--model", self.options.model, "--device", "cpu"]
        command += ["--hyps", scratch / "hyps.json"]
        run = launch(command + self.arguments(scratch, "--data"), scratch)
        run.outputs = [row["pred_text"] for row in read_lines(scratch / "hyps.json")]
        return run

    def their_decoding(self, scratch: Path) -> Run:
        run, result = self.launch_peer(scratch, "decode")
        return Run(result["seconds"], run.mebibytes, result["loading_seconds"], result["texts"])

    def launch_peer(self, scratch: Path, *words: Any) -> tuple[Run, Any]:
        command = [sys.executable, PEER, *words, "--model", self.options.model]
        command += ["--out", scratch / "result.json"]
        run = launch(command + self.arguments(scratch, "--data"), scratch)
        return run, json.loads((scratch / "result.json").read_text())


def read_clips(manifest: Path, count: int) -> list[Any]:
    """The first that fit a window, repeated if there are too few."""
    return list(itertools.islice(itertools.cycle(read_corpus(manifest, 30)), count))


def compare_training(options: argparse.Namespace) -> None:
    count = TRAINING_BATCH * (options.warmup + options.steps)
    job = Job(options, read_clips(options.corpus / "train.json", count), TRAINING_BATCH)
    print(f"Training at batch {TRAINING_BATCH}: {options.steps} steps after {options.warmup}")
    pairs = alternate(options.rounds, job.our_training, job.their_training)
    report(NAME, "a step", "s", [(a.seconds, b.seconds) for a, b in pairs])
    report(NAME, "peak memory", "MiB", [(a.mebibytes, b.mebibytes) for a, b in pairs])
    losses = zip(pairs[0][0].outputs, pairs[0][1].outputs, strict=True)
    print(f"  the losses agree within {max(abs(a / b - 1) for a, b in losses):.0e}")


def compare_decoding(options: argparse.Namespace, batch_size: int) -> None:
    job = Job(options, read_clips(options.corpus / "test.json", options.clips), batch_size)
    seconds = sum(row["duration"] for row in job.rows)
    print(f"Greedy decoding at batch {batch_size}: {options.clips} clips, {seconds:.0f} s of audio")
    pairs = alternate(options.rounds, job.our_decoding, job.their_decoding)
    report(NAME, "with both loading the model", "s", [(a.seconds, b.seconds) for a, b in pairs])
    warm = [(a.seconds, b.seconds - b.loading_seconds) for a, b in pairs]
    report(NAME, "with only Stapes loading it", "s", warm)
    report(NAME, "peak memory", "MiB", [(a.mebibytes, b.mebibytes) for a, b in pairs])
    same = sum(a == b for a, b in zip(pairs[0][0].outputs, pairs[0][1].outputs, strict=True))
    print(f"  {same} of {options.clips} transcripts are equal")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, help="a folder with the NeMo manifests train.json and test.json")
    add("--model", default="openai/whisper-tiny", help="a multilingual Whisper (%(default)s)")
    add("--language", default="en", help="of the corpus (%(default)s)")
    add("--clips", type=int, default=32, help="to decode in a round (%(default)s)")
    add("--only", choices=["train", "decode"])
    options = parse_with_counts(parser, "train.json", "test.json")
    if options.clips < 1:
        parser.error("--clips must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    # The model is fetched here, so that no timed run waits for the network.
    with tempfile.TemporaryDirectory() as scratch:
        launch([BUILD / "stapes", "info", options.model], Path(scratch))
    os.environ["HF_HUB_OFFLINE"] = "1"
    print(f"{options.model} on {options.threads} threads; a ratio is transformers' over Stapes'")
    if options.only != "decode":
        compare_training(options)
    if options.only != "train":
        for batch_size in (1, 8):
            compare_decoding(options, batch_size)


if __name__ == "__main__":
    main()
