"""Whisper's training step beside transformers', and its greedy decoding beside three programs'.

Training is in fp32 on full windows, with AdamW and clipping and without augmentation. transformers
uses SDPA and fused AdamW, and its features are made beforehand; Stapes reads as it trains.

Decoding counts loading the model, reading the audio, making features and searching. It leaves out
Python's start and imports, but not Stapes' start. faster-whisper computes in fp32. whisper.cpp has
f16 weights, since it cannot run others that are not quantised. Its wheel has no AVX-512, so on a
processor with that, install pywhispercpp from source (pip's --no-binary).
"""

import functools
import itertools
import json
from pathlib import Path
from typing import Any

from pairs import BUILD, Run, launch, per_step, read_corpus, read_lines, write_lines
from work import HERE, PLAIN_TRAINING, Bench, Side, Training, Work

PEER = HERE / "whisper_transformers.py"
RUNTIMES = HERE / "whisper_runtimes.py"
DECODED_CLIPS = 32
OFFLINE = {"HF_HUB_OFFLINE": "1"}


def fetched(size: str, bench: Bench) -> str:
    """So that no timed run waits for the network."""
    name = f"openai/whisper-{size}"
    launch([BUILD / "stapes", "info", name], bench.folder)
    return name


def list_clips(bench: Bench, split: str, count: int) -> Path:
    """The first that fit a window, repeated if there are too few."""
    rows = itertools.cycle(read_corpus(bench.corpus("librispeech") / f"{split}.json", 30))
    return write_lines(bench.folder / f"{split}.json", list(itertools.islice(rows, count)))


def ask_peer(command: list[Any], variables: dict[str, str], scratch: Path) -> tuple[Run, Any]:
    run = launch([*command, "--out", scratch / "result.json"], scratch, **OFFLINE, **variables)
    return run, json.loads((scratch / "result.json").read_text())


def step(size: str, batch_size: int, bench: Bench) -> Work:
    options, clips = bench.options, list_clips(bench, "train", batch_size * bench.step_count)
    model, shared = fetched(size, bench), ["--language", "en", "--lr", 1e-5]
    words = [*PLAIN_TRAINING, "--base", model, "--train", clips, *shared]
    words += ["--augment", "off", "--pack", "off", "--dropout", 0, "--weight-decay", 0, "--clip", 1]
    training = Training(words, batch_size, options.warmup, options.steps)

    def theirs(allocator: dict[str, str], scratch: Path) -> Run:
        command = [bench.python("transformers"), PEER, "train", "--model", model, "--data", clips]
        command += [*shared, "--batch-size", batch_size, "--threads", options.threads]
        run, result = ask_peer(command, allocator, scratch)
        return per_step(run, result["steps"], options.warmup)

    peers = bench.sides("transformers", theirs)
    return Work(f"a step of {batch_size} windows", training.run, peers, training)


def their_decoding(command: list[Any], variables: dict[str, str], scratch: Path) -> Run:
    run, result = ask_peer(command, variables, scratch)
    return Run(result["seconds"], run.mebibytes, result["texts"])


def runtimes(model: str, flags: list[Any], bench: Bench) -> dict[str, Side]:
    python, export = bench.python("runtimes"), [BUILD / "stapes", "export", "--model", model]
    ggml, converted = bench.folder / "ggml.bin", bench.folder / "ctranslate2"
    if not ggml.exists():
        launch([*export, "--to", "ggml", "--out", ggml], bench.folder)
    if not converted.exists():
        launch([*export, "--to", "hf", "--out", bench.folder / "hf"], bench.folder)
        converter = [python.with_name("ct2-transformers-converter"), "--output_dir", converted]
        converter += ["--model", bench.folder / "hf", "--copy_files", "tokenizer.json"]
        launch(converter, bench.folder, **OFFLINE)
    return {
        name: functools.partial(their_decoding, [python, RUNTIMES, name, path, *flags], {})
        for name, path in (("whisper.cpp", ggml), ("faster-whisper", converted))
    }


def decoding(batch_size: int, bench: Bench) -> Work:
    options, clips = bench.options, list_clips(bench, "test", DECODED_CLIPS)
    model, shared = fetched("tiny", bench), ["--data", clips, "--language", "en"]
    batched = ["--model", model, "--batch-size", batch_size, *shared]

    def ours(threads: int, scratch: Path) -> Run:
        command = [BUILD / "stapes", "eval", "--device", "cpu", "--threads", threads, *batched]
        run = launch([*command, "--hyps", scratch / "hyps.json"], scratch, **OFFLINE)
        run.outputs = [row["pred_text"] for row in read_lines(scratch / "hyps.json")]
        return run

    def theirs(allocator: dict[str, str], scratch: Path) -> Run:
        command = [bench.python("transformers"), PEER, "decode", "--threads", options.threads]
        return their_decoding(command + batched, allocator, scratch)

    peers = bench.sides("transformers", theirs)
    if batch_size == 1 and bench.has("runtimes") and "default" in options.against:
        peers |= runtimes(model, [*shared, "--threads", options.threads], bench)
    seconds = sum(row["duration"] for row in read_lines(clips))
    return Work(f"{DECODED_CLIPS} clips, {seconds:.0f} s, at batch {batch_size}", ours, peers)


WORKS = {
    "whisper-tiny": functools.partial(step, "tiny", 4),
    "whisper-small": functools.partial(step, "small", 2),
    "decoding": functools.partial(decoding, 1),
    "batched-decoding": functools.partial(decoding, 8),
}
