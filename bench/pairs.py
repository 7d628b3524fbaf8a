"""What the benchmarks share: programs that take turns, and the ratios of their figures."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, median
from typing import Any

BUILD = Path(os.environ.get("STAPES_BUILD", Path(__file__).parents[1] / "build"))
# glibc then keeps the memory that PyTorch frees, which spares it the page faults of every step.
TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


@dataclass
class Run:
    seconds: float
    mebibytes: float
    outputs: list[Any] = field(default_factory=list)  # losses or transcripts
    steps: list[Any] = field(default_factory=list)  # the timed lines of Stapes' metrics
    peak: float = 0  # the machine's operations a second, at the time


def read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_steps(run: Path) -> list[Any]:
    """The training steps among the metrics of a run folder."""
    return [line for line in read_lines(run / "metrics.jsonl") if line["event"] == "train"]


def write_lines(path: Path, rows: list[Any]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_corpus(manifest: Path, longest: float) -> list[Any]:
    rows = [row for row in read_lines(manifest) if row["duration"] <= longest]
    for row in rows:
        row["audio_filepath"] = str((manifest.parent / row["audio_filepath"]).resolve())
    return rows


def reap(process: subprocess.Popen[bytes], enough: Callable[[], bool] | None) -> tuple[int, Any]:
    """Returns the exit status and the usage. A process that has done enough is killed."""
    while True:
        ended, status, usage = os.wait4(process.pid, os.WNOHANG if enough else 0)
        if ended:
            return os.waitstatus_to_exitcode(status), usage
        if enough and enough():
            os.kill(process.pid, signal.SIGKILL)
            return 0, os.wait4(process.pid, 0)[2]
        time.sleep(0.2)


def launch(
    command: list[Any], scratch: Path, enough: Callable[[], bool] | None = None, /, **variables: str
) -> Run:
    words, environment = [str(word) for word in command], os.environ | variables
    with (scratch / "log").open("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(words, stdout=log, stderr=log, env=environment)
        process.returncode, usage = reap(process, enough)
        seconds = time.perf_counter() - began
        if process.returncode != 0:
            log.seek(0)
            sys.exit(f"{command[0]} failed:\n{log.read()}")
    return Run(seconds, usage.ru_maxrss / 1024)


def per_step(run: Run, steps: list[Any], warmup: int) -> Run:
    seconds = mean(step["step_seconds"] for step in steps[warmup:])
    return Run(seconds, run.mebibytes, [step["loss"] for step in steps], steps[warmup:])


def alternate(rounds: int, *sides: Callable[[Path], Run]) -> list[list[Run]]:
    results = []
    for number in range(1, rounds + 1):
        runs = []
        for side in sides:
            with tempfile.TemporaryDirectory() as scratch:
                runs.append(side(Path(scratch)))
        times = " and ".join(f"{run.seconds:.2f} s" for run in runs)
        print(f"  round {number}: {times}", flush=True)
        results.append(runs)
    return results


def spread(values: list[float], form: str = ".2f") -> str:
    """The median, and the range if there is one."""
    ends = f" ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else ""
    return f"{median(values):{form}}{ends}"


def report(peer: str, name: str, unit: str, pairs: list[tuple[float, float]]) -> None:
    ours, theirs = (median(side) for side in zip(*pairs, strict=True))
    digits = 2 if unit == "s" else 0
    print(
        f"  {name}: Stapes {ours:.{digits}f} {unit}, {peer} {theirs:.{digits}f} {unit}; "
        f"ratio {spread([b / a for a, b in pairs])}"
    )


def parse_with_counts(parser: argparse.ArgumentParser, *manifests: str) -> argparse.Namespace:
    """Adds the options of every benchmark. The parser's `corpus` must hold the manifests."""
    cores = len(os.sched_getaffinity(0))
    add = parser.add_argument
    add("--rounds", type=int, default=5, help="pairs of runs (%(default)s)")
    add("--steps", type=int, default=5, help="timed training steps in a round (%(default)s)")
    add("--warmup", type=int, default=2, help="steps before those (%(default)s)")
    add("--threads", type=int, default=cores, help="for each side (%(default)s)")
    options = parser.parse_args()
    if min(options.rounds, options.steps, options.threads, options.warmup + 1) < 1:
        parser.error("every count must be at least 1, and --warmup at least 0")
    for path in (BUILD / "stapes", *(options.corpus / name for name in manifests)):
        if not path.exists():
            parser.error(f"{path} does not exist")
    return options
