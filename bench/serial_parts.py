"""The parts of a step at batch 1 that 64 cores could not share, over a step on one thread.

Stapes cuts the step into tasks for 64 threads, but OpenMP is held to one, so --profile times each
task alone. A section runs from one kernel that is shared out to the next, and takes in that one's
serial part. Each figure is the median of the profile's steps. The profile's own bookkeeping counts
as serial, and so does an interruption.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from pairs import launch
from work import Training

THREADS = 64


def profile(training: Training, threads: int) -> tuple[list[Any], list[Any]]:
    """The steps and the kernels of the trace."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        command = [*training.command(1, threads, scratch), "--profile"]
        launch(command, scratch, (scratch / "run/profile.txt").exists, OMP_THREAD_LIMIT="1")
        events = json.loads((scratch / "run/profile.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    return [s for s in spans if s["name"] == "step"], [s for s in spans if s["tid"] == 1]


def sections_of(step: Any, kernels: list[Any]) -> Iterator[float]:
    reached, end = step["ts"], step["ts"] + step["dur"]
    for kernel in kernels:
        serial = kernel["args"]["serial_us"]
        if step["ts"] <= kernel["ts"] < end and serial < kernel["dur"]:
            yield kernel["ts"] - reached + serial
            reached = kernel["ts"] + kernel["dur"]
    yield end - reached


def find_serial_parts(training: Training) -> None:
    plain_steps, _ = profile(training, 1)
    steps, kernels = profile(training, THREADS)
    shares = [
        [section / plain["dur"] for section in sections_of(step, kernels)]
        for step, plain in zip(steps, plain_steps, strict=True)
    ]
    print(
        f"  of a step of {median(step['dur'] for step in plain_steps) / 1e6:.2f} s, the longest "
        f"serial section is {median(map(max, shares)):.2%}, and all are "
        f"{median(map(sum, shares)):.1%}"
    )
