"""Checkpoints that torch writes of FunASR's Nano, sharded and not, in bf16."""

import shutil

import torch
from funasr_peer import load
from mindspeed_peer import as_fsdp_splits, save
from nano_peer import write_nano


def test_a_checkpoint_gives_what_its_weights_give_as_a_model(stapes, chinese, tmp_path):
    rows = chinese[:2]
    start = write_nano(tmp_path / "start", [row["text"] for row in rows])
    model = load(start).model
    with torch.no_grad():
        for weight in model.llm.parameters():
            weight.mul_(1 + 0.1 * torch.randn_like(weight))
    weights = model.to(torch.bfloat16).state_dict()
    trained = shutil.copytree(start, tmp_path / "trained")
    torch.save(weights, trained / "model.pt")
    sharded, whole = tmp_path / "sharded", tmp_path / "whole"
    save(weights, [(sharded, 5000, as_fsdp_splits(weights), 16), (whole, "release", {}, 16)])

    options = ("--max-tokens", "10", "--threads", "1")
    expected = stapes.evaluate(trained, rows, tmp_path, *options)
    assert expected != stapes.evaluate(start, rows, tmp_path, *options)
    for folder in (sharded, whole):
        named = ("--architecture", str(start))
        assert stapes.evaluate(folder, rows, tmp_path, *named, *options) == expected
        run = tmp_path / f"{folder.name}-run"
        stapes.train(folder, rows, run, f"--architecture {start} --lr 0 --max-steps 1 --threads 1")
        ours = load(run / "last").model.state_dict()
        assert ours.keys() == weights.keys()
        assert all(torch.equal(ours[name].float(), weights[name].float()) for name in weights)
