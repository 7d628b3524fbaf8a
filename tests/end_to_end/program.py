"""Running the program as a user does, and reading what it leaves behind."""

import array
import hashlib
import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 300
SANITIZER_STATUS = 99  # by default a leak exits 1, which would pass for a refusal


class Stapes:
    """Keywords are flags: max_steps=3 is --max-steps 3, a list repeats, True stands alone, and
    None leaves the flag out."""

    def __init__(self, path: Path, folder: Path, training: dict[str, Any] | None = None) -> None:
        self.path = path
        self.folder = folder
        self.training = training or {}
        self.environment = os.environ | {
            "HOME": str(folder / "home"),
            "HF_HOME": str(folder / "hub"),
            "HF_HUB_CACHE": str(folder / "hub"),
            "HF_HUB_OFFLINE": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "HWLOC_PLUGINS_PATH": "",  # which MPI loads, and which leak
            "TERM": "xterm",
            "ASAN_OPTIONS": f"exitcode={SANITIZER_STATUS}",
            "UBSAN_OPTIONS": f"exitcode={SANITIZER_STATUS}",
        }
        for name in ("NEMO_CACHE_DIR", "XDG_CACHE_HOME", "STAPES_CUDA", "STAPES_CUDA_PLUGIN"):
            self.environment.pop(name, None)

    def command(self, *words: object, **flags: Any) -> list[str]:
        line = [str(self.path), *map(str, words)]
        for key, values in flags.items():
            for value in values if isinstance(values, list) else [values]:
                if value is not None:
                    line += ["--" + key.replace("_", "-"), *([] if value is True else [str(value)])]
        return line

    def training_command(self, **flags: Any) -> list[str]:
        return self.command("train", **(self.training | flags))

    def start(self, command: list[str], **streams: Any) -> "subprocess.Popen[str]":
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, encoding="utf-8", **streams
        )

    def run(
        self, *words: object, status: int = 0, **flags: Any
    ) -> "subprocess.CompletedProcess[str]":
        return finish(self.start(self.command(*words, **flags)), status)

    def train(self, status: int = 0, **flags: Any) -> "subprocess.CompletedProcess[str]":
        return finish(self.start(self.training_command(**flags)), status)

    def json(self, *words: object, **flags: Any) -> Any:
        return json.loads(self.run(*words, json=True, **flags).stdout)

    def hypotheses(self, **flags: Any) -> list[str]:
        self.run("eval", hyps="hyps.json", threads=1, **flags)
        lines = json_lines((self.folder / "hyps.json").read_text(encoding="utf-8"))
        return [line["pred_text"] for line in lines]


def finish(process: "subprocess.Popen[str]", status: int) -> "subprocess.CompletedProcess[str]":
    try:
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.kill()
    assert process.returncode == status, f"exit status {process.returncode}:\n{stderr}"
    assert "Sanitizer" not in (stderr or ""), stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def wait_until(process: "subprocess.Popen[str]", condition: Callable[[], object]) -> None:
    """Also returns if the process ends first."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while process.poll() is None and not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def complaint(result: "subprocess.CompletedProcess[str]") -> str:
    """The one line of a command that was refused before it did anything."""
    assert result.stdout == ""
    assert result.stderr.startswith("stapes: ") and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def json_lines(text: str) -> list[Any]:
    """Leaves out a last line that is still being written."""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def events(run: Path, event: str) -> list[Any]:
    path = run / "metrics.jsonl"
    lines = json_lines(path.read_text()) if path.exists() else []
    return [line for line in lines if line["event"] == event]


def column(run: Path, key: str, event: str = "train") -> list[Any]:
    return [line[key] for line in events(run, event)]


def history(run: Path) -> list[Any]:
    """The metrics without their times, and without the diagnosis that depends on those."""
    lines = json_lines((run / "metrics.jsonl").read_text())
    lines = [line for line in lines if line.get("kind") != "waiting_for_data"]
    return [line | dict.fromkeys(["elapsed", "step_seconds", "wait_seconds"]) for line in lines]


def checkpoints(run: Path) -> list[int]:
    return sorted(int(path.name[5:]) for path in run.glob("checkpoints/step-*[0-9]"))


def record(model: Path) -> Any:
    return json.loads((model / "stapes.json").read_text())


def digests(folder: Path) -> dict[str, str]:
    """Of every file below a folder."""
    assert folder.is_dir(), folder
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.rglob("*")
        if path.is_file()
    }


def outcome(run: Path) -> dict[str, Any]:
    """All that two equal runs have in common."""
    final = run / "checkpoints" / f"step-{checkpoints(run)[-1]}"
    folders = {"best": run / "best", "last": run / "last", "final": final}
    return {name: digests(path) for name, path in folders.items()} | {"metrics": history(run)}


def tensor_places(content: bytes) -> dict[str, slice]:
    """Where each tensor lies in a safetensors file."""
    start = 8 + int.from_bytes(content[:8], "little")
    return {
        name: slice(*(start + offset for offset in entry["data_offsets"]))
        for name, entry in json.loads(content[8:start]).items()
        if name != "__metadata__"
    }


def tensors(path: Path) -> dict[str, "array.array[float]"]:
    content = path.read_bytes()
    return {name: array.array("f", content[at]) for name, at in tensor_places(content).items()}
