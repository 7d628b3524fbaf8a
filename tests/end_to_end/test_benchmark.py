"""The parts of bench/speed.py that need no peer, on the tests' tiny model."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[2] / "bench"
# Python is started afresh, since the benchmark's modules lie flat in their folder.
SCRIPT = """
import argparse, sys, serial_parts, speed, work
flags = ["--base", sys.argv[1], "--train", sys.argv[2], "--language", "en"]
training = work.Training([*work.PLAIN_TRAINING, *flags], 2, warmup=1, steps=2)
options = argparse.Namespace(against=["one-thread"], threads=2, rounds=1)
speed.compare(work.Work("", training.run), options)
serial_parts.find_serial_parts(training)
"""


def run_python(stapes, *words):
    environment = stapes.environment | {"STAPES_BUILD": str(stapes.path.parent)}
    command = [sys.executable, "-B", *words]
    result = subprocess.run(command, cwd=BENCH, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.heavy
def test_it_times_a_run_and_finds_its_serial_parts(stapes, training):
    printed = run_python(stapes, "-c", SCRIPT, training["base"], training["train"])
    rate, peak = re.search(r"(\d+) of (\d+) GFLOP/s", printed).groups()
    assert int(rate) < int(peak)
    assert re.search(r"one thread: .* last loss (\S+) against \1\n", printed)
    longest, whole = re.search(r"section is ([\d.]+)%, and all are ([\d.]+)%", printed).groups()
    assert 0 < float(longest) <= float(whole) + 0.06  # the second has one digit less


def test_a_serial_section_ends_only_at_a_kernel_that_is_shared_out(stapes):
    kernels = [(0, 5, 5), (12, 4, 4), (17, 3, 3), (21, 50, 2), (72, 8, 8), (200, 9, 1)]
    spans = [{"ts": ts, "dur": dur, "args": {"serial_us": serial}} for ts, dur, serial in kernels]
    step = {"ts": 10, "dur": 90}
    script = f"import serial_parts; print(*serial_parts.sections_of({step}, {spans}))"
    assert run_python(stapes, "-c", script) == "13 29\n"


@pytest.mark.heavy
def test_it_names_what_it_leaves_out(stapes, tmp_path):
    stapes.environment["STAPES_NEMO_PEERS"] = str(tmp_path)
    printed = run_python(stapes, "speed.py", tmp_path, "--only", "citrinet", "decoding")
    assert re.match(r"cpu \(.*\): \d+ GFLOP/s at most, and \d+ GB/s from memory\n", printed)
    assert "citrinet is left out, because NeMo is not installed" in printed
    assert "decoding is left out, because there is no " in printed
