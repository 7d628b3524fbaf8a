"""Times a training step of Stapes against FunASR's: SenseVoiceSmall, and Fun-ASR-Nano.

Run it with the Python that has FunASR; Nano needs 16 GB. The two take turns, each in a new process,
on the same folder and the same 8 clips, with the same number of threads. Every ratio is the median
over those pairs, which cancels a machine's drift. A round's time is the mean of its steps after the
warm-up.

Both train random weights of the published sizes in fp32, with AdamW and clipping. SenseVoice has
dropout. Nano's encoder and adaptor are frozen, as in MindSpeed-MM's example. FunASR's features are
made beforehand, while Stapes reads as it trains. Its AdamW is fused and denormals are flushed.

Memory is the peak resident size, less the weights, gradients and moments. Stapes' covers its whole
process. FunASR's covers only its steps, and leaves out what Python holds after its imports.
"""

import argparse
import json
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

PEER = [sys.executable, Path(__file__).with_name("funasr_training.py")]
PARITY = Path(__file__).resolve().parents[1] / "tests" / "parity"
PEER_PATH = f"{PARITY}:{PARITY / 'funasr'}"
KINDS = ["sensevoice", "nano"]
CLIPS = 8
# In words that both programs take.
OPTIMISER = "--lr 2e-5 --weight-decay 0 --clip 1"


@dataclass
class Job:
    """A model and its batch, and the two ways to train it."""

    options: argparse.Namespace
    model: Path
    clips: list[Any]
    state_mebibytes: float = 0  # of the weights, gradients and moments, as FunASR counts them

    def arguments(self, scratch: Path) -> list[Any]:
        steps = self.options.warmup + self.options.steps
        manifest = write_lines(scratch / "clips.json", self.clips * steps)
        words = ["--base", self.model, "--train", manifest, *OPTIMISER.split()]
        return words + ["--batch-size", CLIPS, "--threads", self.options.threads]

    def ours(self, scratch: Path) -> Run:
        command = [BUILD / "stapes", "train", "--device", "cpu", "--exp", scratch / "run"]
        command += ["--no-shuffle", "--speed-perturb", "off", "--epochs", 1, "--no-save-optim"]
        command += ["--opt", "adamw", "--sched", "constant", "--warmup", 0]
        run = launch(command + self.arguments(scratch), scratch)
        steps = read_lines(scratch / "run" / "metrics.jsonl")
        if any(abs(step["audio_seconds"] - seconds_of(self.clips)) > 0.1 for step in steps):
            sys.exit("Stapes made another batch")
        return per_step(run, steps, self.options.warmup)

    def theirs(self, scratch: Path) -> Run:
        command = [*PEER, "train", "--out", scratch / "steps.json", *self.arguments(scratch)]
        launch(command, scratch, PYTHONPATH=PEER_PATH)
        results = json.loads((scratch / "steps.json").read_text())
        self.state_mebibytes = results["state_mebibytes"]
        return per_step(Run(0, results["mebibytes"]), results["steps"], self.options.warmup)


def seconds_of(clips: list[Any]) -> float:
    return sum(float(row["duration"]) for row in clips)


def compare(options: argparse.Namespace, kind: str, folder: Path) -> None:
    manifest, model = options.corpus / "train.json", folder / kind
    if not (model / "model.pt").exists():
        launch([*PEER, "build", kind, manifest, model], folder, PYTHONPATH=PEER_PATH)
    # Neighbours in length, as FunASR's sampler would batch them, so that it pads little.
    rows = sorted(read_corpus(manifest, 30), key=lambda row: row["duration"])
    clips = rows[max(0, len(rows) - CLIPS) // 2 :][:CLIPS]
    if len(clips) < CLIPS:
        sys.exit(f"{manifest} has too few clips for a batch")
    print(
        f"{kind}: {options.steps} steps after {options.warmup}, of {seconds_of(clips):.1f} s, or "
        f"{CLIPS * clips[-1]['duration']:.1f} s once padded"
    )
    job = Job(options, model, clips)
    rounds = alternate(options.rounds, job.ours, job.theirs)
    report("FunASR", "a step", "s", [(a.seconds, b.seconds) for a, b in rounds])
    state = job.state_mebibytes
    memory = [(a.mebibytes - state, b.mebibytes - state) for a, b in rounds]
    report("FunASR", f"memory beyond {state:.0f} MiB", "MiB", memory)
    for name, run in zip(("Stapes", "FunASR"), rounds[0], strict=True):
        print(f"  {name}'s losses: {', '.join(f'{loss:.4f}' for loss in run.outputs)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, help="a folder with the NeMo manifest train.json, in Chinese")
    add("--only", choices=KINDS)
    add("--keep", type=Path, metavar="DIR", help="build the models there, or reuse them")
    options = parse_with_counts(parser, "train.json")
    print(f"On {options.threads} threads; a ratio is FunASR's over Stapes'")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for kind in [options.only] if options.only else KINDS:
            compare(options, kind, folder)


if __name__ == "__main__":
    main()
