"""Measures what a long manifest adds to the time and the memory before train's first step.

Each row has a path of its own, a hard link to one of the corpus's clips, and that clip's duration.
Its text is as long as the clip's, and is drawn afresh from the corpus's words, or from its
characters if it has no spaces. One word in fifty is a new one, so the vocabulary keeps growing as
a real one does.

A figure is a run's less that of the same run on 1,000 rows: the time from the start of the process
to the start of its first step, and the peak resident size. To resume late in the epoch, the first
step's checkpoint is moved to 99% of it. The NeMo model gets a tokenizer of the corpus's own.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pairs import BUILD, Run, launch, read_corpus, read_lines

BASELINE_ROWS = 1000
FILES_IN_A_FOLDER = 1000
NEW_WORD_SHARE = 0.02
SMALL_NEMO = Path(__file__).parents[1] / "tests/fixtures/nemo/hybrid.nemo"


def make_rows(corpus: list[Any], folder: Path, count: int) -> Iterator[str]:
    draw = random.Random(0)
    space = " " if sum(" " in row["text"] for row in corpus) > len(corpus) / 2 else ""
    texts = [row["text"].split() if space else list(row["text"]) for row in corpus]
    words = [word for text in texts for word in text]
    clips = [shutil.copy(row["audio_filepath"], folder / str(i)) for i, row in enumerate(corpus)]
    for number in range(count):
        source = number % len(corpus)
        name = f"audio/{number // FILES_IN_A_FOLDER:04}/utterance_{number:07}.flac"
        if number % FILES_IN_A_FOLDER == 0:
            (folder / name).parent.mkdir(parents=True)
        os.link(clips[source], folder / name)
        text = draw.choices(words, k=len(texts[source]))
        if space and draw.random() < NEW_WORD_SHARE * len(text):
            text[0] = "".join(word[:3] for word in draw.choices(words, k=3))
        row = {"audio_filepath": name, "duration": corpus[source]["duration"]}
        yield json.dumps(row | {"text": space.join(text)}, ensure_ascii=False) + "\n"


def write_manifests(corpus: list[Any], folder: Path, sizes: list[int]) -> None:
    """One pass, and no list of rows: a child's peak size starts from its parent's."""
    files = {size: (folder / f"{size}.json").open("w", encoding="utf-8") for size in sizes}
    for number, line in enumerate(make_rows(corpus, folder, max(sizes))):
        for size, file in files.items():
            if number < size:
                file.write(line)
    for file in files.values():
        file.close()


def logged_step(run: Path, step: int) -> Any:
    path = run / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return next((line for line in map(json.loads, lines) if line["step"] == step), None)


def until_step(command: list[Any], run: Path, step: int) -> Run:
    words = [str(word) for word in (*command, "--exp", run, "--max-steps", step)]
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(words, stdout=log, stderr=log)
        while not logged_step(run, step) and not os.waitid(
            os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT
        ):
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            log.seek(0)
            sys.exit(f"stapes failed:\n{log.read()}")
    return Run(
        seconds - logged_step(run, step)["step_seconds"],
        usage.ru_maxrss / 1024,
        outputs=[usage.ru_utime + usage.ru_stime],
    )


def move_late(run: Path, rows: int) -> None:
    dropped = read_lines(run / "dropped.jsonl") if (run / "dropped.jsonl").exists() else []
    state, manifest = (
        run / "checkpoints/step-1" / name for name in ("state.json", "checkpoint.json")
    )
    position = (rows - len(dropped)) * 99 // 100
    state.write_text(json.dumps(json.loads(state.read_text()) | {"position": position}))
    checksums = json.loads(manifest.read_text())
    checksums["crc32"][state.name] = zlib.crc32(state.read_bytes())
    manifest.write_text(json.dumps(checksums))


def start_and_resume(command: list[Any], folder: Path, rows: int) -> tuple[Run, Run]:
    command = [*command, "--train", folder / f"{rows}.json"]
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        start = until_step(command, run, 1)
        move_late(run, rows)
        return start, until_step(command, run, 2)


def added(run: Run, baseline: Run) -> str:
    megabytes = (run.mebibytes - baseline.mebibytes) * 2**20 / 1e6
    processor = run.outputs[0] - baseline.outputs[0]
    return (
        f"{run.seconds - baseline.seconds:5.2f} s ({processor:5.2f} s of CPU), {megabytes:3.0f} MB"
    )


def measure(options: argparse.Namespace, folder: Path) -> None:
    stapes = BUILD / "stapes"
    corpus = read_corpus(options.corpus, longest=30)
    write_manifests(corpus, folder, [BASELINE_ROWS, *options.rows])
    tokenizer = ["--type", options.type, "--vocab-size", options.vocab_size]
    launch(
        [stapes, "tokenizer", "--data", options.corpus, "--out", folder / "pieces", *tokenizer],
        folder,
    )
    models = {
        "Whisper": [options.whisper, "--language", options.language, "--batch-size", 1],
        "NeMo": [options.nemo, "--tokenizer", folder / "pieces", "--bd", 30],
    }
    for name, flags in models.items():
        command = [stapes, "train", "--warmup", 0, "--base", *flags]
        command += ["--data-splits", options.data_splits]
        baseline = start_and_resume(command, folder, BASELINE_ROWS)
        for rows in options.rows:
            start, resumed = map(added, start_and_resume(command, folder, rows), baseline)
            print(f"{name:8}{rows:9,} rows: start {start}; late resume {resumed}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, help="a NeMo manifest with durations, of 16 rows or more")
    add("--rows", type=int, nargs="+", default=[100_000, 1_000_000], help="(%(default)s)")
    add("--data-splits", type=int, default=1, help="(%(default)s)")
    add("--whisper", default="openai/whisper-tiny", help="(%(default)s)")
    add("--language", default="en", help="of the corpus (%(default)s)")
    add("--nemo", default=SMALL_NEMO, help="(a small hybrid from the tests)")
    add("--type", default="bpe", help="of the NeMo model's tokenizer (%(default)s)")
    add("--vocab-size", type=int, default=1024, help="(%(default)s)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(options, Path(folder))


if __name__ == "__main__":
    main()
