"""Runs on several ranks, and what they should have in common with a run on one."""

import json
import os
from pathlib import Path
from typing import Any

import pytest
from end_to_end.archives import FIXTURES
from end_to_end.program import Stapes, column
from end_to_end.tones import write_manifest

GLOBAL_BATCH = 6
TOLERANCE = 1e-4


def is_sanitized(program: Stapes) -> bool:
    return b"__asan_init" in program.path.read_bytes()


def on_ranks(count: int, shard: bool = False, batch: int = GLOBAL_BATCH) -> dict[str, Any]:
    assert batch % count == 0
    name = f"{count}{'-sharded' if shard else ''}"
    return {"exp": name, "devices": count, "shard": shard or None, "batch_size": batch // count}


def write_clips(path: Path, count: int) -> Path:
    """Of many lengths, for the NeMo fixtures."""
    words = ["the", "cat", "sat", "on", "the", "mat", "it", "is", "in", "the", "tin"]
    rows = [
        {
            "audio_filepath": str(FIXTURES / "tones.flac"),
            "offset": round(0.11 * i, 2),
            "duration": round(0.7 + 0.09 * (i * 5 % 11), 2),
            "text": " ".join(words[i % 7 : i % 7 + 1 + i % 2]),
        }
        for i in range(count)
    ]
    write_manifest(path, rows)
    return path


def assert_same_steps(run: Path, expected: Path, tolerance: float = TOLERANCE) -> None:
    for key in ("step", "utterances", "audio_seconds", "lr"):
        assert column(run, key) == column(expected, key), (run.name, key)
    for key in ("loss", "grad_norm"):
        assert column(run, key) == pytest.approx(column(expected, key), rel=tolerance), run.name


def worst_difference(run: Path, expected: Path) -> float:
    return max(
        abs(float(ours) / float(theirs) - 1)
        for key in ("loss", "grad_norm")
        for ours, theirs in zip(column(run, key), column(expected, key), strict=True)
    )


def state_of(checkpoint: Path) -> Any:
    return json.loads((checkpoint / "state.json").read_text())


def rank_processes(folder: Path) -> dict[int, int]:
    """The process of each rank that works in the folder."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            entries = (process / "environ").read_text(errors="replace").split("\0")
            if Path(os.readlink(process / "cwd")) != folder.resolve():
                continue
        except OSError:
            continue
        for name, _, value in (entry.partition("=") for entry in entries):
            if name in ("PMI_RANK", "OMPI_COMM_WORLD_RANK"):
                found[int(value)] = int(process.name)
    return found
