"""ESPnet's own tools on the folder that `stapes asr_train` leaves, and we on ESPnet's snapshots."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import torch
from espnet.asr.asr_utils import torch_load
from espnet.asr.pytorch_backend.asr_init import load_trained_model
from espnet.bin.asr_recog import main as asr_recog
from espnet.bin.asr_train import main as asr_train
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

EGS = os.environ.get("STAPES_ESPNET_RECIPES")
FLAGS = """--backend pytorch --ngpu 0 --batch-size 4 --etype blstmp --elayers 1 --eunits 8
    --eprojs 8 --subsample 1_2 --dunits 8 --adim 8 --atype location --aconv-chans 2 --aconv-filts 3
    --patience 0 --report-interval-iters 2 --num-save-attention 1 --num-save-ctc 1"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    matrices = {f"u{i}": random.normal(size=(20, 6)).astype("f") for i in range(8)}
    kaldiio.save_ark(str(folder / "feats.ark"), matrices, str(folder / "feats.scp"))
    output = {"name": "target1", "text": "aba", "tokenid": "1 2 1", "shape": [3, 4]}
    utterances = {
        key: {
            "input": [{"name": "input1", "feat": place, "shape": [20, 6]}],
            "output": [output],
            "utt2spk": "one",
        }
        for key, place in map(str.split, (folder / "feats.scp").read_text().splitlines())
    }
    (folder / "data.json").write_text(json.dumps({"utts": utterances}))
    (folder / "units.txt").write_text("a 1\nb 2\n")
    return folder


def flags(folder, name, more):
    data = f"--train-json {folder}/data.json --valid-json {folder}/data.json"
    return f"{FLAGS} {data} --dict {folder}/units.txt --outdir {folder / name} {more}".split()


def train(build, *words):
    command = [build / "stapes", "asr_train", *flags(*words)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stderr


def weights(path):
    return torch.load(path, weights_only=True, mmap=True)


def assert_same(got, wanted):
    assert got.keys() == wanted.keys()
    for name, tensor in wanted.items():
        torch.testing.assert_close(got[name], tensor, rtol=0, atol=1e-7)


def assert_we_start_from(build, folder, name, path, wanted):
    """So small an eps leaves the weights where they are."""
    said = train(build, folder, name, f"--resume {path} --epochs 1 --eps 1e-30")
    assert "only the weights" in said
    assert_same(weights(folder / name / "snapshot.ep.1")["model"], wanted)


@pytest.fixture(scope="module")
def ours(build, folder):
    more = f"--opt adam --epochs 4 --save-interval-iters 3 --tensorboard-dir {folder}/board"
    train(build, folder, "ours", more)
    return folder / "ours"


@pytest.fixture(scope="module")
def theirs(folder):
    asr_train(flags(folder, "theirs", "--epochs 1"))
    return folder / "theirs"


def test_espnet_loads_and_decodes_our_files(folder, ours):
    model, _ = load_trained_model(str(ours / "snapshot.ep.4"))
    assert_same(model.state_dict(), weights(ours / "last" / "model.pt"))
    for name in ("snapshot.iter.3", "model.acc.best", "model.loss.best"):
        torch_load(str(ours / name), model)
    assert_same(model.state_dict(), weights(ours / "model.loss.best"))
    words = f"--backend pytorch --recog-json {folder}/data.json --model {ours}/snapshot.ep.4"
    asr_recog(f"{words} --result-label {folder}/result.json --batchsize 0".split())
    assert len(json.loads((folder / "result.json").read_text())["utts"]) == 8


@pytest.mark.skipif(not EGS, reason="set STAPES_ESPNET_RECIPES to ESPnet's egs folder")
@pytest.mark.parametrize("by_log", [False, True])
def test_the_recipes_average_our_snapshots(build, folder, ours, monkeypatch, by_log):
    script = str(Path(EGS).parent / "utils" / "average_checkpoints.py")
    average = folder / "model.average"
    words = ["--backend", "pytorch", "--num", "2", "--out", str(average), "--snapshots"]
    words += map(str, ours.glob("snapshot.ep.*"))
    epochs = [3, 4]
    if by_log:
        words += ["--log", str(ours / "log"), "--metric", "loss", "--max-epoch", "3"]
        epochs = [2, 3]
    monkeypatch.setattr(sys, "argv", [script, *words])
    runpy.run_path(script, run_name="__main__")
    first, second = (weights(ours / f"snapshot.ep.{epoch}")["model"] for epoch in epochs)
    wanted = {name: (first[name] + second[name]) / 2 for name in first}
    assert_same(weights(average), wanted)
    assert_we_start_from(build, folder, f"average-{by_log}", average, wanted)


def test_a_snapshot_of_espnets_gives_its_weights(build, folder, theirs):
    path = theirs / "snapshot.ep.1"
    wanted = torch.load(path, weights_only=False)["model"]
    assert_we_start_from(build, folder, "after", path, wanted)


def test_we_leave_each_file_and_key_that_espnet_leaves(ours, theirs):
    for path in theirs.rglob("*.*"):
        own = ours / path.relative_to(theirs)
        assert own.exists()
        if path.suffix == ".png":
            assert Image.open(own).convert("L").getextrema()[0] < 100
        elif path.suffix == ".npy":  # ESPnet cuts off the row of <eos>
            assert np.load(own).shape[1:] == np.load(path).shape[1:]
    got, wanted = (json.loads((run / "log").read_text())[0] for run in (ours, theirs))
    unasked = {f"{side}main/{key}" for side in ("", "validation/") for key in ("cer", "wer")}
    assert got.keys() == wanted.keys() - unasked - {"eps"}


def test_tensorboard_reads_the_scalars_and_the_pictures(folder, ours):
    board = EventAccumulator(str(folder / "board"))
    board.Reload()
    assert [event.step for event in board.Scalars("validation/main/acc")] == [2, 3, 4, 6, 8]
    assert sorted(board.Tags()["images"]) == ["u0", "u0_ctc"]
    last, path = board.Images("u0")[-1], ours / "att_ws" / "u0.ep.4.png"
    assert (last.step, last.encoded_image_string) == (8, path.read_bytes())
    assert (last.width, last.height) == Image.open(path).size
