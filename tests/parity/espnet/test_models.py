"""Losses, accuracy and every gradient of small models. Choose some with -k GROUP or -k NAME."""

import json

import numpy as np
import pytest
import torch
from comparison import assert_same_gradients, run_program
from model_cases import groups

CASES = {f"{group}-{case.name}": case for group, cases in groups().items() for case in cases}


def read_floats(path):
    """A safetensors file; ESPnet's environment has no reader."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entries = json.loads(data[8:start])
    entries.pop("__metadata__", None)
    floats = torch.tensor(np.frombuffer(data, np.float32, offset=start))
    return {
        name: floats[slice(*(byte // 4 for byte in entry["data_offsets"]))].reshape(entry["shape"])
        for name, entry in entries.items()
    }


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_training_pass(build, tmp_path, monkeypatch, case):
    monkeypatch.chdir(tmp_path)
    peer = case.peer_class()(case, tmp_path)
    out = tmp_path / "ours.safetensors"
    run_program(build / "tests/models/probe_espnet", tmp_path, peer.data, out)
    ours, theirs = read_floats(out), peer.train_once()

    figures = {name: ours[name].item() for name in theirs.figures}
    assert figures == pytest.approx(theirs.figures, rel=case.tolerance / 10)
    gradients = {name: torch.zeros_like(zeros) for name, zeros in theirs.gradients.items()}
    for name in (name for name in ours if name.startswith("gradient.")):
        gradients[name.removeprefix("gradient.")] = ours[name]
    assert_same_gradients(
        (figures["loss"], gradients), (theirs.figures["loss"], theirs.gradients), case.tolerance
    )
    for name, values in theirs.statistics.items():
        torch.testing.assert_close(ours[f"statistic.{name}"], values, rtol=1e-4, atol=1e-5)
