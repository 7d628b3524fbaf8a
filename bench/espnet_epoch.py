"""Times an epoch of `stapes asr_train` against ESPnet's asr_train.py: an RNN, and a Conformer.

Run it with the Python that has ESPnet. The two take turns, each in a new process, with the same
command line, the same data.json of compressed filter banks and the same number of threads. Every
ratio is the median over those pairs, which cancels a machine's drift. An epoch is its steps and its
validation, by the last `elapsed_time` of each side's log; Stapes' includes its start, and ESPnet's
does not. Memory is the peak resident size of the whole process.

The RNN is recipes/an4/espnet-hybrid.yaml. The Conformer has the size of ESPnet's recipes, 12 and 6
layers of width 256, with legacy relative positions and dropout. Neither side draws pictures. ESPnet
has denormals flushed.
"""

import argparse
import functools
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import kaldiio
import numpy
import soundfile
from espnet.transform.spectrogram import logmelspectrogram
from pairs import BUILD, Run, alternate, launch, read_corpus, report

RECIPE = Path(__file__).resolve().parents[1] / "recipes" / "an4" / "espnet-hybrid.yaml"
CONFORMER = """
    --model-module espnet.nets.pytorch_backend.e2e_asr_conformer:E2E
    --elayers 12 --eunits 2048 --dlayers 6 --dunits 2048 --adim 256 --aheads 4
    --transformer-input-layer conv2d --transformer-encoder-pos-enc-layer-type rel_pos
    --transformer-encoder-selfattn-layer-type rel_selfattn
    --transformer-encoder-activation-type swish
    --macaron-style true --use-cnn-module true --cnn-module-kernel 15
    --dropout-rate 0.1 --transformer-attn-dropout-rate 0 --lsm-weight 0.1 --mtlalpha 0.3
    --transformer-length-normalized-loss false --opt noam --transformer-lr 1 --batch-size 30
"""
MODELS: dict[str, list[Any]] = {"rnn": ["--config", RECIPE], "conformer": CONFORMER.split()}
COMMON = """--backend pytorch --ngpu 0 --epochs 1 --report-interval-iters 1
    --num-save-attention 0 --num-save-ctc 0"""
PEER = """
import sys, torch
from espnet.asr.pytorch_backend.asr import CustomUpdater
from espnet.bin.asr_train import main
CustomUpdater.device = None  # Chainer 7 made it read-only
torch.set_flush_denormal(True)
main(sys.argv[1:])
"""


def filter_banks(row: Any) -> Any:
    samples, rate = soundfile.read(row["audio_filepath"], dtype="float32")
    return logmelspectrogram(samples, rate, n_mels=80, n_fft=512, n_shift=160, win_length=400)


def dump(corpus: Path, folder: Path) -> None:
    """As a recipe's first stages do: normalised features, a dictionary and a data.json."""
    sets = {name: read_corpus(corpus / f"{name}.json", 30) for name in ("train", "dev")}
    features = {name: [filter_banks(row) for row in rows] for name, rows in sets.items()}
    frames = numpy.concatenate(features["train"])
    mean, deviation = frames.mean(0), frames.std(0)
    letters = sorted({letter for rows in sets.values() for row in rows for letter in row["text"]})
    units = ["<unk>", *(letter.replace(" ", "<space>") for letter in letters)]
    (folder / "units.txt").write_text("".join(f"{u} {i}\n" for i, u in enumerate(units, 1)))
    for name, rows in sets.items():
        matrices = {f"{name}{i:05}": (x - mean) / deviation for i, x in enumerate(features[name])}
        index = folder / f"{name}.scp"
        kaldiio.save_ark(str(folder / f"{name}.ark"), matrices, str(index), compression_method=2)
        utterances = {}
        for line, row in zip(index.read_text().splitlines(), rows, strict=True):
            key, place = line.split(maxsplit=1)
            tokens = [str(letters.index(letter) + 2) for letter in row["text"]]
            output = {"tokenid": " ".join(tokens), "shape": [len(tokens), len(units) + 2]}
            utterances[key] = {
                "input": [{"name": "input1", "feat": place, "shape": matrices[key].shape}],
                "output": [{"name": "target1", "text": row["text"], **output}],
            }
        (folder / f"{name}.json").write_text(json.dumps({"utts": utterances}))


def epoch(program: list[Any], flags: list[Any], threads: int, scratch: Path) -> Run:
    command = [*program, *flags, "--outdir", scratch / "run"]
    run = launch(command, scratch, OMP_NUM_THREADS=str(threads))
    log = json.loads((scratch / "run" / "log").read_text())
    return Run(log[-1]["elapsed_time"], run.mebibytes, outputs=log)


def compare(options: argparse.Namespace, kind: str, folder: Path) -> None:
    flags = [*MODELS[kind], *COMMON.split(), "--dict", folder / "units.txt"]
    flags += ["--train-json", folder / "train.json", "--valid-json", folder / "dev.json"]
    programs: list[list[Any]] = [[BUILD / "stapes", "asr_train"], [sys.executable, "-c", PEER]]
    print(f"{kind}:")
    sides = [functools.partial(epoch, program, flags, options.threads) for program in programs]
    rounds = alternate(options.rounds, *sides)
    report("ESPnet", "an epoch", "s", [(a.seconds, b.seconds) for a, b in rounds])
    report("ESPnet", "peak memory", "MiB", [(a.mebibytes, b.mebibytes) for a, b in rounds])
    for name, run in zip(("Stapes", "ESPnet"), rounds[0], strict=True):
        last = run.outputs[-1]
        print(f"  {name}: {last['iteration']} steps, dev loss {last['validation/main/loss']:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, help="a folder with the NeMo manifests train.json and dev.json")
    add("--only", choices=list(MODELS))
    add("--rounds", type=int, default=3, help="pairs of runs (%(default)s)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for each side")
    options = parser.parse_args()
    print(f"On {options.threads} threads; a ratio is ESPnet's over Stapes'")
    with tempfile.TemporaryDirectory() as folder:
        dump(options.corpus, Path(folder))
        for kind in [options.only] if options.only else MODELS:
            compare(options, kind, Path(folder))


if __name__ == "__main__":
    main()
