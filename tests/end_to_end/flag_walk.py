"""Trying each flag of `asr_train` on a tiny run, and seeing what it does."""

import hashlib
import json
import os
import random
import re
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from end_to_end.flag_trials import (
    LENDER,
    MODULES,
    USUAL,
    Flags,
    module_path,
    sets,
    trial_for,
)
from end_to_end.program import TIMEOUT_SECONDS, Stapes, history

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/asr_train.md").read_text()
TOKENS = ["<unk>", "<space>", *"abcde"]  # those of the language model among the fixtures
MEMORY = "/dev/shm"
MEMORY_BYTES = 32 << 20  # ample for the runs, and for the ranks that some of them start
OWN_OPTIONS = {"device", "devices"}
# What would only repeat a flag, or differs between equal runs.
UNSEEN = dict.fromkeys(["lr", "eps", "set", "elapsed_time"])


def write_npy(path: Path, shape: list[int], values: list[float], kind: str = "<f4") -> None:
    header = repr({"descr": kind, "fortran_order": False, "shape": tuple(shape)}).encode() + b"\n"
    start = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header
    path.write_bytes(start + struct.pack(f"<{len(values)}f", *values))


def write_set(path: Path, inputs: int = 1, outputs: int = 1, spectra: bool = False) -> None:
    """Six random utterances; as spectra, they have two channels."""
    draw = random.Random(path.parent.name == "others")
    rows: dict[str, Any] = {}
    for row in range(6):
        frames = 40 - 2 * row
        shape, size = ([frames, 2, 9], frames * 36) if spectra else ([frames, 8], frames * 8)
        files = [path.with_suffix(f".{row}.{i}.npy") for i in range(inputs)]
        for file in files:
            write_npy(
                file, shape, [draw.gauss(1, 2) for _ in range(size)], "<c8" if spectra else "<f4"
            )
        texts = [[3, *draw.sample([2, 4, 5, 6], row % 3), 7] for _ in range(outputs)]
        rows[f"row{row}"] = {
            "input": [
                {"name": f"input{i + 1}", "feat": str(file), "filetype": "npy", "shape": shape}
                for i, file in enumerate(files)
            ],
            "output": [
                {
                    "name": f"target{i + 1}",
                    "tokenid": " ".join(map(str, ids)),
                    "shape": [len(ids), len(TOKENS) + 2],
                }
                for i, ids in enumerate(texts)
            ],
        }
    path.write_text(json.dumps({"utts": rows}))


def write_files(folder: Path) -> None:
    """All that the trials name."""
    for place, tokens in [(folder, TOKENS), (folder / "others", TOKENS[::-1])]:
        place.mkdir(exist_ok=True)
        (place / "units").write_text("".join(f"{t} {i + 1}\n" for i, t in enumerate(tokens)))
        write_set(place / "plain.json")
        write_set(place / "voices.json", outputs=2)
        write_set(place / "streams.json", inputs=2)
    write_set(folder / "spectra.json", spectra=True)
    write_set(folder / "crowd.json", outputs=2, spectra=True)
    write_npy(folder / "stats.npy", [9], [10.0] * 4 + [900.0] * 4 + [10.0])
    (folder / "seed.yaml").write_text("seed: 2\n")
    (folder / "cmvn.yaml").write_text("process:\n  - type: utterance_cmvn\n")
    shutil.copytree(ROOT / "tests/fixtures/espnet/recog/lm-old", folder / "lm")
    shutil.copy(folder / "lm/rnnlm.model.best", folder)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """With the trials' files. It is in memory if it can be, since a run this small would spend most
    of its time in syncing files to a disk."""
    fits = os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free >= MEMORY_BYTES
    with tempfile.TemporaryDirectory(dir=MEMORY if fits else None) as name:
        write_files(Path(name))
        yield Path(name)


def dashed(key: str) -> str:
    return "--" + (key if key == "ctc_type" else key.replace("_", "-"))


def is_documented(line: str, flag: str, module: str) -> bool:
    """Whether a line is a notice that the page promises for the flag."""
    standing = re.search(rf"^\| `{flag}` .* \| Notice [^|]*?: it ([^|]*) \|", PAGE, re.M)
    if standing and line.startswith(flag + " ") and line.endswith(standing[1]):
        return True
    idle = re.fullmatch(r"(.*) ha(?:s|ve) no effect (.*), as in ESPnet", line)
    if not idle or flag not in re.findall(r"--[\w-]+", idle[1]):
        return False
    return any(
        flag in re.findall(r"--[\w-]+", flags)
        and (modules == "any module" or module in re.findall(r"\w+", modules))
        and idle[2] == (f"in the module {module}" if when == "always" else when)
        for flags, modules, when in re.findall(r"^\| (--.*) \| (.*) \| (.*) \|$", PAGE, re.M)
    )


@dataclass
class Outcome:
    folder: Path
    status: int
    notices: list[str]
    seen: Any  # the weights, the logs and the names of all files; but no record of the flags


def observe(folder: Path, run: Path) -> Any:
    names = [str(path.relative_to(folder)) for path in folder.rglob("*")]
    lines = history(run) + json.loads((run / "log").read_text())
    return (
        hashlib.sha256((run / "last/model.pt").read_bytes()).hexdigest(),
        [line | UNSEEN for line in lines],
        sorted(name for name in names if "tfevents" not in name),
    )


class Walk:
    """The runs of one module, each of which is made only once."""

    def __init__(self, build: Path, folder: Path, module: str) -> None:
        self.program = build / "asr_train.py"
        self.folder = folder
        self.module = module
        self.outcomes: dict[str, Outcome] = {}
        self.own = MODULES[module] | {
            "model_module": None if module == "e2e_asr" else module_path(module)
        }
        needed = {key: USUAL[key] for key in ("train_json", "valid_json", "outdir", "batch_size")}
        result = Stapes(self.program, folder).run(dry_run=True, ngpu=0, **needed | self.own)
        self.keys = set(json.loads(result.stdout)) - {"version"}

    def run(self, changes: Flags, keep: bool = False) -> Outcome:
        flags = {
            key: self.lender() if value == LENDER else value
            for key, value in (USUAL | self.own | changes).items()
            if key in self.keys | OWN_OPTIONS and value is not None
        }
        name = repr(sorted(flags.items()))
        if name not in self.outcomes:
            folder = self.folder / f"{self.module}-{len(self.outcomes)}"
            folder.mkdir()
            script = Stapes(self.program, folder)
            command = script.command(threads=1, **flags)
            process = script.start(
                [dashed("ctc_type") if word == "--ctc-type" else word for word in command]
            )
            try:
                notices = process.communicate(timeout=TIMEOUT_SECONDS)[1].splitlines()
            finally:
                process.kill()
            seen = None if process.returncode else observe(folder, folder / flags["outdir"])
            self.outcomes[name] = Outcome(folder, process.returncode, notices, seen)
            if not keep:
                shutil.rmtree(folder)
        return self.outcomes[name]

    def lender(self) -> Path:
        return self.run({"seed": 3}, keep=True).folder / "run/last/model.pt"

    def notice_for(self, key: str, outcome: Outcome) -> str | None:
        lines = (line for line in outcome.notices if is_documented(line, dashed(key), self.module))
        return next(lines, None)

    def fault_of(self, key: str) -> str | None:
        """None if the flag changes the run, or gives its documented notice and that is true."""
        trial = trial_for(self.module, key)
        context = trial.context | (sets(trial.data) if trial.data else {})
        before = self.run(context)
        after = self.run(context | {key: trial.value})
        notice = self.notice_for(key, after)
        if after.status:
            return f"is refused: {after.notices[-1]}"
        if notice:
            return None if after.seen == before.seen else f"changes the run, yet says: {notice}"
        if before.status and key not in before.notices[-1].replace("-", "_"):
            return f"has a context that is refused for another's sake: {before.notices[-1]}"
        return "does nothing, and says nothing" if after.seen == before.seen else None

    def check(self, keys: Iterable[str]) -> None:
        faults = [f"{dashed(key)} {fault}" for key in sorted(keys) if (fault := self.fault_of(key))]
        assert not faults, "\n".join(faults)
