"""Reading what --profile writes."""

import itertools
import json
from collections import Counter
from pathlib import Path

import pytest


def table_of(stem: Path) -> dict[str, list[float]]:
    """Each op's milliseconds, share, calls, MiB taken, MiB in use, serial ms and GFLOP/s."""
    rows = (line.split(None, 7) for line in stem.with_suffix(".txt").read_text().splitlines()[3:])
    return {row[7]: [float(cell.rstrip("%")) for cell in row[:7]] for row in rows}


def assert_profile_adds_up(stem: Path, device: str) -> None:
    assert device in stem.with_suffix(".txt").read_text().splitlines()[0]
    trace = json.loads(stem.with_suffix(".json").read_text())["traceEvents"]
    spans = [event for event in trace if event["ph"] == "X"]
    steps = [span for span in spans if span["name"] == "step"]
    works = [span for span in spans if span["tid"] == 1]
    for before, after in itertools.pairwise(works):
        assert 0 <= before["dur"] <= after["ts"] - before["ts"] + 0.1

    table = table_of(stem)
    calls = Counter(span["name"] for span in spans)
    assert table.keys() == calls.keys() >= {"linear_backward: gemm", "waiting for data"}
    for name, (milliseconds, _, count, _, _, serial, _) in table.items():
        assert 0 <= serial <= milliseconds, name
        total = sum(span["dur"] for span in spans if span["name"] == name)
        assert milliseconds == pytest.approx(total / 1000 / len(steps), abs=0.002), name
        assert count == pytest.approx(calls[name] / len(steps), abs=0.5), name
    assert 0 < sum(work["dur"] for work in works) < sum(step["dur"] for step in steps)
    assert sum(work["args"]["flops"] for work in works) == sum(s["args"]["flops"] for s in steps)
    most = max(event["args"]["bytes"] for event in trace if event["ph"] == "C")
    assert max(row[4] for row in table.values()) == pytest.approx(most / 2**20, abs=0.06)
