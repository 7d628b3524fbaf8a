"""Runs the same command line through ESPnet's asr_train.py and ours, from the same weights, and
compares the logs: optimisers, schedules, clipping, the decay of eps, the return to the best model,
early stopping, freezing and the starting weights."""

import json
import subprocess
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import torch
from espnet.bin.asr_train import main as asr_train

BINS, LETTERS = 12, "abcde"
# Sortagrad fixes the order of the batches, which is otherwise each trainer's own draw.
COMMON = """--backend pytorch --ngpu 0 --sortagrad -1 --batch-size 4 --report-interval-iters 1
    --num-save-attention 0 --num-save-ctc 0 --elayers 2 --dlayers 1 --adim 16"""
RNN = """--etype blstmp --eunits 16 --eprojs 16 --subsample 1_2_1 --dunits 16 --atype location
    --aconv-chans 3 --aconv-filts 4"""
TRANSFORMER = """--model-module espnet.nets.pytorch_backend.e2e_asr_transformer:E2E --aheads 2
    --eunits 24 --dunits 24 --lsm-weight 0.1 --mtlalpha 0.3"""
CONFORMER = TRANSFORMER.replace("asr_transformer", "asr_conformer") + " --use-cnn-module true"
RUNS = {
    "adadelta": f"{RNN} --eps 1e-3 --eps-decay 0.3 --criterion loss --epochs 8 --patience 0",
    "decay_only": f"{RNN} --eps 1e-3 --eps-decay 0.3 --criterion loss_eps_decay_only --epochs 12 "
    "--patience 2 --early-stop-criterion validation/main/loss_ctc --weight-decay 0.01",
    "adam": f"{RNN} --opt adam --weight-decay 0.1 --grad-clip 1 --epochs 3 --minibatches 2 "
    "--freeze-mods enc.enc.0.birnn0,ctc",
    "noam": f"{TRANSFORMER} --opt noam --transformer-lr 0.3 --transformer-warmup-steps 4 -e 3",
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Noise, so that the dev set soon gets worse. ESPnet leaks padding, so lengths are equal."""
    folder = tmp_path_factory.mktemp("corpus")
    random = np.random.default_rng(3)
    (folder / "units.txt").write_text("".join(f"{c} {i}\n" for i, c in enumerate(LETTERS, 1)))
    for name, count in (("train", 12), ("dev", 5)):
        matrices = {f"{name}{i}": random.normal(size=(39, BINS)).astype("f") for i in range(count)}
        kaldiio.save_ark(str(folder / f"{name}.ark"), matrices, str(folder / f"{name}.scp"))
        utterances = {}
        for key, place in map(str.split, (folder / f"{name}.scp").read_text().splitlines()):
            tokens = random.integers(1, len(LETTERS) + 1, random.integers(2, 5))
            output = {"tokenid": " ".join(map(str, tokens)), "shape": [len(tokens), 7]}
            output["text"] = "".join(LETTERS[token - 1] for token in tokens)
            utterances[key] = {
                "input": [{"name": "input1", "feat": place, "shape": [39, BINS]}],
                "output": [{"name": "target1", **output}],
            }
        (folder / f"{name}.json").write_text(json.dumps({"utts": utterances}))
    files = f"--train-json {folder}/train.json --valid-json {folder}/dev.json"
    return f"{files} --dict {folder}/units.txt"


def ours(build: Path, flags: str, folder: Path):
    command = [build / "stapes", "asr_train", *flags.split(), "--outdir", folder]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return json.loads((folder / "log").read_text())


def theirs(flags: str, folder: Path):
    asr_train([*flags.split(), "--outdir", str(folder)])
    return json.loads((folder / "log").read_text())


@pytest.mark.parametrize("name", RUNS)
def test_the_same_command_gives_the_same_log(build, corpus, tmp_path, name):
    flags = f"{COMMON} {corpus} {RUNS[name]}"
    ours(build, f"{flags} --epochs 1", tmp_path / "start")
    start = tmp_path / "start" / "model.loss.best"
    encoder, decoder = ("encoder.", "decoder.") if name == "noam" else ("enc.", "att.,dec.")
    flags += f" --enc-init {start} --enc-init-mods {encoder},ctc."
    flags += f" --dec-init {start} --dec-init-mods {decoder}"
    got, wanted = ours(build, flags, tmp_path / "ours"), theirs(flags, tmp_path / "theirs")

    assert len(got) == len(wanted)
    scores = [f"main/{key}" for key in ("loss", "loss_ctc", "loss_att", "acc")]
    worst = 0.0
    for mine, peer in zip(got, wanted, strict=True):
        assert (mine["epoch"], mine["iteration"]) == (peer["epoch"], peer["iteration"])
        for key in {*scores, *(f"validation/{key}" for key in scores)} & peer.keys():
            assert mine[key] == pytest.approx(peer[key], rel=1e-3), (peer["iteration"], key)
            worst = max(worst, abs(mine[key] - peer[key]) / max(peer[key], 1e-9))
        # ESPnet observes eps before or after its decay, depending on the order of its extensions.
        if "eps" in peer and "validation/main/loss" not in peer:
            assert mine["eps"] == pytest.approx(peer["eps"])
    print(f"\n{name}: {len(got)} steps agree within {worst:.1e}")
    if "--eps " in flags:
        assert wanted[-1]["eps"] < wanted[0]["eps"]
    if name == "decay_only":
        assert wanted[-1]["epoch"] < 12


INITIALISERS = ["pytorch", "xavier_uniform", "xavier_normal", "kaiming_uniform", "kaiming_normal"]
WIDE = "--adim 64 --eunits 64 --dunits 64"
STARTS = [f"{RNN} --etype vggbgrup --eprojs 64", f"{RNN} --atype multi_head_loc --dlayers 2"]
STARTS += [f"{CONFORMER} --transformer-init {kind}" for kind in INITIALISERS]
RELATIVE = """--transformer-encoder-pos-enc-layer-type rel_pos
    --transformer-encoder-selfattn-layer-type rel_selfattn"""


@pytest.mark.parametrize("model", STARTS, ids=range(len(STARTS)))
def test_new_weights_are_drawn_as_espnet_draws_them(build, corpus, tmp_path, model):
    """After a step of next to nothing."""
    flags = f"{COMMON} {corpus} {model} {WIDE} --epochs 1 --minibatches 1 --eps 1e-25"
    flags += f" {RELATIVE}" if "conformer" in model else ""
    ours(build, flags, tmp_path / "ours")
    theirs(flags, tmp_path / "theirs")
    got, wanted = (torch.load(tmp_path / side / "snapshot.ep.1") for side in ("ours", "theirs"))
    assert got["model"].keys() == wanted["model"].keys()
    for name, peer in wanted["model"].items():
        mine = got["model"][name]
        if "running_" in name:
            continue
        if torch.allclose(peer.float(), peer.float().round(), atol=1e-9):
            assert torch.allclose(mine, peer, atol=1e-9), name
        elif peer.numel() >= 16:
            scatter = 4 / peer.numel() ** 0.5
            assert mine.norm() / peer.norm() == pytest.approx(1, abs=scatter), name
            if peer.numel() >= 2000:  # tells a uniform draw from a normal one
                assert (mine.max() > 2 * mine.std()) == (peer.max() > 2 * peer.std()), name
