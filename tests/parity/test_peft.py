"""--lora against PEFT, on the small Whisper of the fixtures. `pytest -s` shows the figures."""

import json
from pathlib import Path

import peft
import torch
import whisper_peer as peer
from clips import read_rows
from comparison import assert_same_steps
from safetensors.torch import load_file
from transformers import WhisperProcessor

FIXTURES = Path(__file__).parents[1] / "fixtures" / "whisper"
MODEL = FIXTURES / "model"
ROWS = read_rows(FIXTURES / "clips.json")
OURS = "--lora 4 --lora-alpha 6 --language en --pack off --batch-size 2"


def with_adapters(base, checkpoint):
    """PEFT's own choice of all linear layers, with a checkpoint's values."""
    config = peft.LoraConfig(r=4, lora_alpha=6, target_modules="all-linear")
    model = peft.get_peft_model(peer.load(base), config)
    ours = load_file(checkpoint / "lora.safetensors")
    ours = {f"base_model.model.{name}": values for name, values in ours.items()}
    assert ours.keys() == peft.get_peft_model_state_dict(model).keys()
    peft.set_peft_model_state_dict(model, ours)
    return model


def test_ten_steps_and_the_merged_model(stapes, tmp_path):
    stapes.train(MODEL, ROWS, tmp_path / "start", f"{OURS} --lr 0 --max-steps 1")
    options = "--lr 3e-3 --max-steps 10 --sched linear --warmup 2 --weight-decay 0.1 --clip 1"
    ours = stapes.train(MODEL, ROWS, tmp_path / "run", f"{OURS} {options}")

    model = with_adapters(MODEL, tmp_path / "start/checkpoints/step-1")
    theirs = peer.train(
        model,
        WhisperProcessor.from_pretrained(MODEL),
        ROWS,
        "en",
        tmp_path,
        per_device_train_batch_size=2,
        learning_rate=3e-3,
        max_steps=10,
        warmup_steps=2,
        weight_decay=0.1,
        max_grad_norm=1,
    )
    assert_same_steps(ours, theirs)

    merged = with_adapters(MODEL, tmp_path / "run/checkpoints/step-10").merge_and_unload()
    torch.testing.assert_close(peer.load(tmp_path / "run/last").state_dict(), merged.state_dict())


def test_transformers_loads_a_half_precision_result_as_that(stapes, tmp_path):
    base, run = tmp_path / "base", tmp_path / "run"
    peer.load(MODEL, torch.float16).save_pretrained(base)
    WhisperProcessor.from_pretrained(MODEL).save_pretrained(base)
    stapes.train(base, ROWS, run, f"{OURS} --lr 3e-3 --max-steps 4")
    assert json.loads((run / "last/config.json").read_text())["dtype"] == "float16"

    ours = peer.load(run / "last", "auto").state_dict()
    exact = with_adapters(base, run / "checkpoints/step-4").merge_and_unload().state_dict()
    for name, values in ours.items():
        assert values.dtype == torch.float16
        torch.testing.assert_close(values.float(), exact[name], rtol=2**-10, atol=2**-23)
