"""What ESPnet's asr_train.py and Stapes's make of one command line."""

import json
import subprocess
import sys
import types
from pathlib import Path
from typing import Any
from unittest import mock

from espnet.asr.asr_utils import format_mulenc_args
from espnet.bin import asr_train

TRAINERS = ["espnet.asr.pytorch_backend.asr", "espnet.asr.pytorch_backend.asr_mix"]


def dry_run(build: Path, words: list[str]) -> "subprocess.CompletedProcess[str]":
    command = [str(build / "asr_train.py"), *words, "--dry-run"]
    return subprocess.run(command, capture_output=True, text=True)


def our_arguments(build: Path, words: list[str]) -> Any:
    result = dry_run(build, words)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def their_arguments(words: list[str]) -> Any:
    """As its trainer would write them into model.json."""
    calls: list[Any] = []
    trainers: Any = dict.fromkeys(TRAINERS, types.SimpleNamespace(train=calls.append))
    real = {name: sys.modules.get(name) for name in TRAINERS}
    sys.modules.update(trainers)
    try:
        with mock.patch.object(asr_train, "setup_logging"):
            asr_train.main(words)
    finally:
        for name, module in real.items():
            del sys.modules[name]
            sys.modules.update({name: module} if module else {})
    arguments = vars(format_mulenc_args(calls[0]) if calls[0].num_encs > 1 else calls[0])
    del arguments["char_list"]  # which Stapes adds when it opens the model
    return arguments | {"resume": arguments["resume"] or ""}
