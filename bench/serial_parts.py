"""The parts of a step at batch 1 that 64 cores could not share.

Stapes cuts the step into tasks for 64 threads, but OpenMP is held to one, so --profile times each
task alone. An interruption looks like a long task, so the figures are those of the least serial of
the profile's steps. The profile's own bookkeeping counts as time between kernels.
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from pairs import launch
from work import Training

THREADS = 64
BETWEEN = "between kernels"


def sections_of(step: Any, kernels: list[Any]) -> list[tuple[str, float]]:
    """Each serial stretch, as a share of the step."""
    sections = []
    reached, end = step["ts"], step["ts"] + step["dur"]
    for kernel in kernels:
        if step["ts"] <= kernel["ts"] < end:
            sections.append((BETWEEN, kernel["ts"] - reached))
            sections.append((kernel["name"], kernel["args"]["serial_us"]))
            reached = kernel["ts"] + kernel["dur"]
    sections.append((BETWEEN, end - reached))
    return [(name, time / step["dur"]) for name, time in sections]


def find_serial_parts(training: Training) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        command = [*training.command(1, THREADS, scratch), "--profile"]
        launch(command, scratch, (scratch / "run/profile.txt").exists, OMP_THREAD_LIMIT="1")
        events = json.loads((scratch / "run/profile.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    kernels = [span for span in spans if span["tid"] == 1]
    steps = [sections_of(span, kernels) for span in spans if span["name"] == "step"]
    sections = min(steps, key=lambda sections: sum(share for _, share in sections))
    by_op: dict[str, float] = defaultdict(float)
    for name, share in sections:
        by_op[name] += share
    for title, parts in (("longest section", sections), ("most in one op", list(by_op.items()))):
        name, share = max(parts, key=lambda part: part[1])
        print(f"  {title}: {share:.2%}, {name}")
    print(f"  in all: {sum(by_op.values()):.1%}")
