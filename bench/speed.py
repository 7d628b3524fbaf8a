#!/usr/bin/env python3
"""Times every family against its peer and against what the machine allows.

Stapes and each installed peer take turns, each in a new process, on the same batches and threads. A
ratio is the median over those rounds, which cancels a machine's drift. The tuned allocator is glibc
told to keep freed memory. A round's time is the mean of its steps after the warm-up. Memory is the
peak resident size. The work_*.py files describe each piece of work.

The share of the peak is the timed steps' useful operations a second, as Stapes' metrics count them,
over the rate of multiply-adds that the same threads reach just before the run or just after it,
whichever is higher.

--serial instead finds the parts of a step that 64 cores could not share; see serial_parts.py.
"""

import argparse
import functools
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import work_espnet
import work_funasr
import work_mp3
import work_nemo
import work_whisper
from pairs import BUILD, Run, alternate, parse_with_counts, spread
from serial_parts import find_serial_parts
from work import ALLOCATORS, Bench, Missing, Work

WORKS: dict[str, Callable[[Bench], Work]] = {
    **work_whisper.WORKS,
    **work_nemo.WORKS,
    **work_espnet.WORKS,
    **work_funasr.WORKS,
    **work_mp3.WORKS,
}
ONE_THREAD = "one-thread"


def ask_machine(figure: str, threads: int) -> Any:
    return json.loads(subprocess.check_output([BUILD / "bench_machine", figure, str(threads)]))


def peak(threads: int) -> float:
    return float(ask_machine("peak", threads)["flops_per_second"])


def between_peaks(work: Work, threads: int, scratch: Path) -> Run:
    before = peak(threads)
    run = work.ours(threads, scratch)
    run.peak = max(before, peak(threads))
    return run


def per_second(run: Run, key: str) -> float:
    seconds = sum(float(step["step_seconds"]) for step in run.steps)
    return sum(float(step[key]) for step in run.steps) / seconds


def describe_own(runs: list[Run]) -> str:
    text = f"{median(run.seconds for run in runs):.2f} s, {max(r.mebibytes for r in runs):.0f} MiB"
    if not runs[0].steps:
        return text
    rates = [per_second(run, "flops") for run in runs]
    shares = [rate / run.peak for rate, run in zip(rates, runs, strict=True)]
    waits = [per_second(run, "wait_seconds") for run in runs]
    return (
        f"{text}; {median(rates) / 1e9:.0f} of {median(run.peak for run in runs) / 1e9:.0f} "
        f"GFLOP/s, {spread(shares, '.0%')}; waits for data {spread(waits, '.2%')}"
    )


def agreement(ours: Run, theirs: Run) -> str:
    """A check that both did the same work. Their dropout and first weights may differ."""
    if isinstance(ours.outputs[0], str):
        same = sum(a == b for a, b in zip(ours.outputs, theirs.outputs, strict=True))
        return f"{same} of {len(ours.outputs)} transcripts are Stapes'"
    return f"last loss {theirs.outputs[-1]:.5g} against {ours.outputs[-1]:.5g}"


def compare(work: Work, options: argparse.Namespace) -> None:
    others = dict(work.peers)
    if ONE_THREAD in options.against:
        others = {"Stapes on one thread": functools.partial(work.ours, 1)} | others
    ours = functools.partial(between_peaks, work, options.threads)
    own, *theirs = zip(*alternate(options.rounds, ours, *others.values()), strict=True)
    print(f"  Stapes: {describe_own(list(own))}")
    for name, runs in zip(others, theirs, strict=True):
        ratios = [b.seconds / a.seconds for a, b in zip(own, runs, strict=True)]
        print(
            f"  {name}: {median(run.seconds for run in runs):.2f} s, "
            f"{max(run.mebibytes for run in runs):.0f} MiB; ratio {spread(ratios)}; "
            f"{agreement(own[0], runs[0])}"
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, help="a folder of corpora, as for STAPES_SPEECH (docs/testing.md)")
    add("--only", nargs="+", choices=list(WORKS), default=list(WORKS), metavar="WORK",
        help=", ".join(WORKS))  # fmt: skip
    add("--against", nargs="*", choices=[*ALLOCATORS, ONE_THREAD], default=list(ALLOCATORS),
        help="the peers with either allocator (both), and Stapes on one thread")  # fmt: skip
    add("--serial", action="store_true", help="find the serial parts of a step")
    add("--keep", type=Path, metavar="DIR", help="build the models there, or reuse them")
    options = parse_with_counts(parser)
    if not (BUILD / "bench_machine").exists():
        parser.error(f"build it first: cmake --build {BUILD} --target bench_machine")
    return options


def main() -> None:
    options = parse_options()
    machine = ask_machine("bandwidth", options.threads)
    print(
        f"{machine['backend']}: {peak(options.threads) / 1e9:.0f} GFLOP/s at most, and "
        f"{machine['bytes_per_second'] / 1e9:.0f} GB/s from memory"
    )
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, (options.keep or Path(scratch)).resolve())
        bench.folder.mkdir(parents=True, exist_ok=True)
        for name in options.only:
            try:
                work = WORKS[name](bench)
            except Missing as cause:
                print(f"{name} is left out, because {cause}")
                continue
            if not options.serial:
                print(f"{name}, {work.about}", flush=True)
                compare(work, options)
            elif work.training:
                print(name, flush=True)
                find_serial_parts(work.training)


if __name__ == "__main__":
    main()
