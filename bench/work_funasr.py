"""A training step of Stapes and of FunASR: SenseVoiceSmall, and Fun-ASR-Nano, which needs 16 GB.

Both train random weights of the published sizes in fp32, with AdamW and clipping, on the same 8
clips. SenseVoice has dropout. Nano's encoder and adaptor are frozen, as in MindSpeed-MM's example.
FunASR's features are made beforehand, while Stapes reads as it trains. Its AdamW is fused and
denormals are flushed. Its peak memory leaves out its loading, and Stapes' does not.
"""

import functools
import json
import sys
from pathlib import Path

from pairs import Run, launch, per_step, read_corpus, write_lines
from work import HERE, PARITY, PLAIN_TRAINING, Bench, Training, Work

PEER = HERE / "funasr_training.py"
PEER_PATH = f"{PARITY}:{PARITY / 'funasr'}"
CLIPS = 8
# In words that both programs take.
OPTIMISER = "--lr 2e-5 --weight-decay 0 --clip 1"


def step(kind: str, bench: Bench) -> Work:
    options, python = bench.options, bench.python("FunASR")
    corpus, model = bench.corpus("commonvoice_zh") / "train.json", bench.folder / kind
    if not (model / "model.pt").exists():
        launch([python, PEER, "build", kind, corpus, model], bench.folder, PYTHONPATH=PEER_PATH)
    # Neighbours in length, as FunASR's sampler would batch them, so that it pads little.
    rows = sorted(read_corpus(corpus, 30), key=lambda row: row["duration"])
    clips = rows[max(0, len(rows) - CLIPS) // 2 :][:CLIPS]
    if len(clips) < CLIPS:
        sys.exit(f"{corpus} has too few clips for a batch")
    seconds = sum(row["duration"] for row in clips)
    manifest = write_lines(bench.folder / f"{kind}.json", clips * bench.step_count)
    flags = ["--base", model, "--train", manifest, *OPTIMISER.split()]
    words = [*PLAIN_TRAINING, "--speed-perturb", "off", *flags]
    training = Training(words, CLIPS, options.warmup, options.steps)

    def ours(threads: int, scratch: Path) -> Run:
        run = training.run(threads, scratch)
        if any(abs(line["audio_seconds"] - seconds) > 0.1 for line in run.steps):
            sys.exit("Stapes made another batch")
        return run

    def theirs(allocator: dict[str, str], scratch: Path) -> Run:
        command = [python, PEER, "train", "--out", scratch / "steps.json", *flags]
        command += ["--batch-size", CLIPS, "--threads", options.threads]
        launch(command, scratch, PYTHONPATH=PEER_PATH, **allocator)
        results = json.loads((scratch / "steps.json").read_text())
        return per_step(Run(0, results["mebibytes"]), results["steps"], options.warmup)

    padded = CLIPS * clips[-1]["duration"]
    about = f"a step of {CLIPS} clips: {seconds:.0f} s, {padded:.0f} s padded"
    return Work(about, ours, bench.sides("FunASR", theirs), training)


WORKS = {kind: functools.partial(step, kind) for kind in ("sensevoice", "nano")}
