"""How soon --pack on reaches the dev CER that the usual transformers recipe ends with.

Stapes' time is that of a whole process that takes one step, with its loading and saving, plus the
further steps up to the first validation that reaches the mark. The peer's leaves out Python's
imports and the saving. Finished runs are kept in --work, so the script goes on where it stopped.
"""

import argparse
import json
import os
import random
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from pairs import BUILD, TUNED_ALLOCATOR, launch, read_lines

PEER_RATE = 3e-5  # the best of an unpacked search on the Persian dev split
PEER_EPOCHS = 2
RESAMPLES = 10_000


def once(folder: Path, work: Callable[[], Any]) -> Any:
    """What the work returned, now or when it last finished in this folder."""
    record = folder / "result.json"
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        record.write_text(json.dumps(work()))
    return json.loads(record.read_text())


def common_flags(options: argparse.Namespace) -> list[Any]:
    return ["--language", options.language, "--threads", options.threads]


def errors_of(options: argparse.Namespace, model: Path, split: str) -> list[list[int]]:
    """Each clip's character errors, and its characters."""
    folder = options.work / "scores" / model.relative_to(options.work) / split

    def score() -> list[list[int]]:
        command = [BUILD / "stapes", "eval", "--model", model, *common_flags(options)]
        command += ["--data", options.corpus / f"{split}.json", "--hyps", folder / "hyps.json"]
        launch([*command, "--normalizer", options.normalizer], folder)
        rows = read_lines(folder / "hyps.json")
        return [[row["character_errors"], row["characters"]] for row in rows]

    return list(once(folder, score))


def rate_of(clips: list[list[int]]) -> float:
    return sum(errors for errors, _ in clips) / sum(length for _, length in clips)


def run_peer(options: argparse.Namespace, seed: int) -> tuple[Path, float]:
    folder = options.work / f"peer-{seed}"

    def train() -> Any:
        command = [sys.executable, Path(__file__).with_name("whisper_recipe.py")]
        command += ["--model", options.model, *common_flags(options), "--seed", seed]
        command += ["--data", options.corpus / "train.json", "--out", folder / "model"]
        launch([*command, "--lr", PEER_RATE, "--epochs", PEER_EPOCHS], folder, **TUNED_ALLOCATOR)
        return json.loads((folder / "model/time.json").read_text())

    return folder / "model", once(folder, train)["seconds"]


def training(options: argparse.Namespace, seed: int) -> list[Any]:
    command = [BUILD / "stapes", "train", "--base", options.model, *common_flags(options)]
    return [*command, "--train", options.corpus / "train.json", "--seed", seed, "--pack", "on"]


def run_stapes(options: argparse.Namespace, seed: int) -> tuple[Path, list[list[Any]]]:
    """The run's checkpoints, and each validation's step, dev CER and seconds of training."""
    folder = options.work / f"stapes-{seed}"

    def train() -> list[list[Any]]:
        command = training(options, seed)
        seconds = launch([*command, "--exp", folder / "first", "--max-steps", 1], folder).seconds
        shutil.rmtree(folder / "first")
        command += ["--val", options.corpus / "dev.json", "--normalizer", options.normalizer]
        launch([*command, "--exp", folder / "run", "--keep-last", 1000, "--no-save-optim"], folder)
        curve = []
        for line in read_lines(folder / "run/metrics.jsonl"):
            if line["event"] == "train" and line["step"] > 1:
                seconds += line["step_seconds"]
            elif line["event"] == "val" and line["step"] > 0:
                curve.append([line["step"], line["cer"], seconds])
        return curve

    return folder / "run/checkpoints", once(folder, train)


def difference(ours: list[list[int]], theirs: list[list[int]]) -> str:
    """Of the rates, with a 95% interval from resampling the clips."""
    gaps = [[a[0] - b[0], a[1]] for a, b in zip(ours, theirs, strict=True)]
    draw = random.Random(0)
    rates = sorted(rate_of(draw.choices(gaps, k=len(gaps))) for _ in range(RESAMPLES))
    low, high = rates[RESAMPLES // 40], rates[-RESAMPLES // 40]
    return f"{100 * rate_of(gaps):+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"


def compare(options: argparse.Namespace) -> None:
    peers = []
    for seed in range(1, options.peer_seeds + 1):
        model, seconds = run_peer(options, seed)
        peers.append((rate_of(errors_of(options, model, "dev")), seconds, model))
        print(f"transformers, seed {seed}: dev CER {peers[-1][0]:.1%} in {seconds:.0f} s")
    target, _, model = sorted(peers)[(len(peers) - 1) // 2]
    peer_seconds = median(seconds for _, seconds, _ in peers)
    peer_test = errors_of(options, model, "test")
    print(f"to reach: dev CER {target:.1%}; that model's test CER is {rate_of(peer_test):.1%}")

    ratios = []
    for seed in range(1, options.seeds + 1):
        checkpoints, curve = run_stapes(options, seed)
        reached = [point for point in curve if point[1] <= target]
        ratios.append(peer_seconds / reached[0][2] if reached else 0)
        verdict = f"{ratios[-1]:.2f} times sooner" if reached else "NOT reached"
        print(f"Stapes, seed {seed}: {verdict}")
        for step, rate, seconds in curve:
            if step == curve[-1][0] or (reached and step == reached[0][0]):
                test = errors_of(options, checkpoints / f"step-{step}", "test")
                print(
                    f"  step {step}, {seconds:.0f} s: dev CER {rate:.1%}; "
                    f"test CER {rate_of(test):.1%}, {difference(test, peer_test)}",
                    flush=True,
                )
    middle = median(ratios)
    print(f"median: {f'{middle:.2f} times sooner' if middle else 'NOT reached'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("corpus", type=Path, help="a folder with train.json, dev.json and test.json")
    add("--language", required=True)
    add("--normalizer", required=True)
    add("--work", type=Path, required=True, help="keeps the runs of one corpus and build")
    add("--model", default="openai/whisper-tiny")
    add("--seeds", type=int, default=3, help="of Stapes (%(default)s)")
    add("--peer-seeds", type=int, default=1, help="whose median sets the mark (%(default)s)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    if min(options.seeds, options.peer_seeds, options.threads) < 1:
        parser.error("every count must be at least 1")
    compare(options)


if __name__ == "__main__":
    main()
