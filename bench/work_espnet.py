"""An epoch of AN4 by `stapes asr_train` and by ESPnet's asr_train.py: an RNN, and a Conformer.

Both get the same command line and the same data.json of compressed filter banks. An epoch is its
steps and its validation, by the last `elapsed_time` of each side's log; Stapes' includes its start,
and ESPnet's does not.

The RNN is recipes/an4/espnet-hybrid.yaml. The Conformer has the size of ESPnet's recipes, 12 and 6
layers of width 256, with legacy relative positions and dropout. Neither side draws pictures. ESPnet
has denormals flushed.
"""

import functools
import json
from pathlib import Path
from typing import Any

from pairs import Run, launch
from work import EVERY_STEP, HERE, ROOT, Bench, Training, Work

RECIPE = ROOT / "recipes" / "an4" / "espnet-hybrid.yaml"
CONFORMER = """
    --model-module espnet.nets.pytorch_backend.e2e_asr_conformer:E2E
    --elayers 12 --eunits 2048 --dlayers 6 --dunits 2048 --adim 256 --aheads 4
    --transformer-input-layer conv2d --transformer-encoder-pos-enc-layer-type rel_pos
    --transformer-encoder-selfattn-layer-type rel_selfattn
    --transformer-encoder-activation-type swish
    --macaron-style true --use-cnn-module true --cnn-module-kernel 15
    --dropout-rate 0.1 --transformer-attn-dropout-rate 0 --lsm-weight 0.1 --mtlalpha 0.3
    --transformer-length-normalized-loss false --opt noam --transformer-lr 1
"""
MODELS: dict[str, list[Any]] = {"rnn": ["--config", RECIPE], "conformer": CONFORMER.split()}
COMMON = "--backend pytorch --ngpu 0 --epochs 1 --num-save-attention 0 --num-save-ctc 0"
PEER = """
import sys, torch
from espnet.asr.pytorch_backend.asr import CustomUpdater
from espnet.bin.asr_train import main
CustomUpdater.device = None  # Chainer 7 made it read-only
torch.set_flush_denormal(True)
main(sys.argv[1:])
"""


BATCH = 30


def by_log(run: Run, scratch: Path) -> Run:
    last = json.loads((scratch / "run" / "log").read_text())[-1]
    return Run(last["elapsed_time"], run.mebibytes, [last["validation/main/loss"]], run.steps)


def epoch(kind: str, bench: Bench) -> Work:
    python, folder = bench.python("ESPnet"), bench.folder / "espnet"
    if not (folder / "dev.json").exists():
        folder.mkdir(exist_ok=True)
        launch([python, HERE / "espnet_features.py", bench.corpus("an4"), folder], folder)
    flags = [*MODELS[kind], *COMMON.split(), "--dict", folder / "units.txt"]
    flags += ["--train-json", folder / "train.json", "--valid-json", folder / "dev.json"]
    training = Training(["asr_train", *flags], BATCH)

    def ours(threads: int, scratch: Path) -> Run:
        return by_log(training.run(threads, scratch), scratch)

    def theirs(allocator: dict[str, str], scratch: Path) -> Run:
        command = [python, "-c", PEER, *flags, *EVERY_STEP, "--batch-size", BATCH]
        command += ["--outdir", scratch / "run"]
        threads = str(bench.options.threads)
        return by_log(launch(command, scratch, OMP_NUM_THREADS=threads, **allocator), scratch)

    return Work(f"an epoch at batch {BATCH}", ours, bench.sides("ESPnet", theirs), training)


WORKS = {f"espnet-{kind}": functools.partial(epoch, kind) for kind in MODELS}
