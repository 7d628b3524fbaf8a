"""--lora: what it trains, what it leaves alone, and the files that it writes."""

import array
import json
import shutil
import struct
from pathlib import Path

import pytest
from end_to_end.archives import read_torch_file, weights_of
from end_to_end.program import (
    Stapes,
    column,
    complaint,
    digests,
    outcome,
    tensor_places,
    tensors,
)
from end_to_end.teams import assert_same_steps, on_ranks, write_clips

FIXTURES = Path(__file__).parents[1] / "fixtures"
WHISPER = FIXTURES / "whisper/model"
CLIPS = FIXTURES / "whisper/clips.json"
ESPNET = FIXTURES / "espnet/recog"
BASES = {
    "whisper": (WHISPER, CLIPS),
    "nemo": (FIXTURES / "nemo/hybrid.nemo", FIXTURES / "nemo/clips.json"),
    "espnet": (ESPNET / "conformer", ESPNET / "unequal.json"),
    "sensevoice": (FIXTURES / "funasr/sensevoice", FIXTURES / "funasr/sensevoice/rows.jsonl"),
    "nano": (FIXTURES / "funasr/nano", FIXTURES / "funasr/nano/rows.jsonl"),
}


@pytest.fixture
def lora(build, tmp_path):
    flags = {"base": WHISPER, "train": CLIPS, "exp": "run", "lora": 2, "lr": 0.01, "threads": 1}
    return Stapes(build / "stapes", tmp_path, flags | {"max_steps": 2, "warmup": 0})


def contents(model: Path) -> dict[str, bytes]:
    """The bytes of each tensor of any family's model."""
    if (model / "model.safetensors").exists():
        content = (model / "model.safetensors").read_bytes()
        return {name: content[at] for name, at in tensor_places(content).items()}
    files = [] if model.is_file() else [*model.glob("model.pt"), *model.glob("model.*.best")]
    stored = read_torch_file(files[0].read_bytes()) if files else weights_of(model)
    return {name: tensor[2] for name, tensor in stored.items()}


def whisper_in(folder: Path, dtype: str) -> Path:
    """The fixture's weights, cut to numbers that f16 and bf16 both hold."""
    shutil.copytree(WHISPER, folder)
    content = (WHISPER / "model.safetensors").read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    data = b""
    for name, at in tensor_places(content).items():
        upper = array.array("H", content[at])[1::2]
        values = array.array("f", b"".join(struct.pack("<HH", 0, bits) for bits in upper))
        values = array.array("f", [value if abs(value) >= 2**-14 else 0 for value in values])
        stored = {
            "F32": values.tobytes(),
            "F16": struct.pack(f"<{len(values)}e", *values),
            "BF16": array.array("H", values.tobytes())[1::2].tobytes(),
        }[dtype]
        header[name] |= {"dtype": dtype, "data_offsets": [len(data), len(data) + len(stored)]}
        data += stored
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder


def assert_only_adapted_weights_differ(base: Path, run: Path) -> None:
    trained = tensors(run / "checkpoints/step-2/lora.safetensors")
    adapted = {name.replace("lora_A.", "").replace("lora_B.", "") for name in trained}
    before, after = contents(base), contents(run / "last")
    assert {name: len(data) for name, data in after.items()} == {
        name: len(data) for name, data in before.items()
    }
    assert {name for name in before if before[name] != after[name]} == adapted


@pytest.mark.parametrize("family", BASES)
def test_the_result_is_the_model_that_was_validated(lora, run, tmp_path, family):
    base, rows = BASES[family]
    for features in ESPNET.glob("*.npy"):
        shutil.copy(features, tmp_path)
    limit = {"max_tokens": 4} if family in ("whisper", "nano") else {}
    lora.training |= {"train": rows, "val": rows, "val_interval": 2, "monitor": "loss"} | limit
    lora.train(base=base)
    first, last = column(run, "loss", "val")
    assert abs(last - first) > 1e-3 * first
    lora.train(base=run / "checkpoints/step-2", exp="merged", lora=None, lr=0, max_steps=1)
    assert column(tmp_path / "merged", "loss", "val")[0] == pytest.approx(last, rel=2e-5)
    assert_only_adapted_weights_differ(base, run)

    frozen, published = digests(run / "checkpoints/step-2/frozen"), digests(run / "last")
    assert published.keys() - frozen.keys() == {"stapes.json"}
    assert sum(published[name] != frozen[name] for name in frozen) == 1


def test_half_precision_stays_so_and_trains_alike(lora, tmp_path):
    for dtype in ("F32", "F16", "BF16"):
        base, run = whisper_in(tmp_path / f"base-{dtype}", dtype), tmp_path / dtype
        said = lora.train(base=base, exp=dtype).stderr
        assert f"the frozen weights are {dtype.lower()}" in said
        assert lora.json("info", run)["dtype"] == dtype.lower()
        assert_only_adapted_weights_differ(base, run)
        changes = "checkpoints/step-2/lora.safetensors"
        assert (run / changes).read_bytes() == (tmp_path / "F32" / changes).read_bytes()

    for name, model in {"published": run / "last", "apart": run / "checkpoints/step-2"}.items():
        lora.train(base=model, exp=name, max_steps=1)
    assert digests(tmp_path / "published/last") == digests(tmp_path / "apart/last")


@pytest.mark.parametrize(
    "flags",
    [{}, {"tokenizer": "char"}, {"extend_vocab": True}],
    ids=["whisper", "new-vocabulary", "more-tokens"],
)
def test_a_resumed_run_ends_with_the_same_bytes(lora, run, tmp_path, flags):
    if flags:
        clips = write_clips(tmp_path / "clips.json", 6)
        clips.write_text(clips.read_text().replace("cat", "c\u00e2t"), encoding="utf-8")
        lora.training |= {"base": BASES["nemo"][0], "train": clips} | flags
    else:
        lora.training["base"] = whisper_in(tmp_path / "base", "BF16")
    lora.training |= {"sched_steps": 3, "batch_size": 2, "dropout": 0.1, "save_interval": 2}
    lora.train(exp="whole", max_steps=3)
    said = lora.train().stderr
    lora.train(max_steps=3)
    assert outcome(run) == outcome(tmp_path / "whole")

    trained = tensors(run / "checkpoints/step-3/lora.safetensors")
    in_full = {name: values for name, values in trained.items() if ".lora_" not in name}
    assert ("train in full" in said) == ("joint.joint_net.1.weight" in in_full) == bool(flags)
    assert ("joint.enc.weight" in in_full) == ("tokenizer" in flags)
    published = contents(run / "last")
    assert all(published[name] == values.tobytes() for name, values in in_full.items())


def test_checkpoints_share_the_frozen_weights_but_no_damage(lora, run):
    lora.training |= {"save_interval": 1, "keep_last": 9}
    lora.train()
    first, second = (run / f"checkpoints/step-{n}/frozen/model.safetensors" for n in (1, 2))
    assert first.samefile(second) and contents(first.parent) == contents(WHISPER)
    assert not (run / "checkpoints/step-2/config.json").exists()
    facts = lora.json("info", run / "checkpoints/step-2")
    assert (facts["lora_rank"], facts["lora_alpha"], facts["step"]) == (2, 4, 2)
    assert facts["parameters"] == lora.json("info", WHISPER)["parameters"]

    sound = first.read_bytes()
    first.unlink()
    first.write_bytes(sound[:-1] + b"?")
    lora.train(max_steps=3)
    assert (run / "checkpoints/step-3/frozen/model.safetensors").samefile(second)

    published = digests(run / "last")
    (run / "last/model.safetensors").unlink()
    lora.train(max_steps=3)
    assert digests(run / "last") == published


def test_two_ranks_take_the_same_steps(lora, tmp_path):
    lora.training |= {"base": whisper_in(tmp_path / "base", "F16"), "max_steps": 3, "lr": 0.001}
    for flags in (on_ranks(1), on_ranks(2), on_ranks(2, shard=True)):
        lora.train(**flags)
        run = tmp_path / flags["exp"]
        assert_same_steps(run, tmp_path / "1")
        assert contents(run / "checkpoints/step-3/frozen") == contents(tmp_path / "base")


def test_frozen_parts_get_no_adapters_and_the_rate_is_higher(lora, run, tmp_path):
    lora.train(freeze="encoder", lr=None)
    lora.train(lora=None, lr=None, exp="full")
    trained = tensors(run / "checkpoints/step-2/lora.safetensors")
    assert trained and all(name.startswith("model.decoder.layers.") for name in trained)
    assert '--freeze was ["encoder"]' in lora.train(status=1, lr=None).stderr
    assert column(run, "lr")[0] == pytest.approx(20 * column(tmp_path / "full", "lr")[0])


def test_what_cannot_be_done_is_refused(lora, run):
    def refusal(status, **flags):
        return complaint(lora.train(status=status, **flags))

    assert "has no weights" in refusal(2, base=WHISPER / "config.json")
    assert "--lora-alpha needs --lora" in refusal(2, lora=None, lora_alpha=8)
    assert "no linear layer" in refusal(2, freeze="encoder.layers,decoder.layers")
    lora.train()
    assert "a run with --lora 2," in refusal(1, lora=None)
    assert "a run with --lora 2," in refusal(1, lora=3)
    assert "--lora-alpha was 4" in lora.train(status=1, lora_alpha=5).stderr
    lora.train(exp="full", lora=None)
    assert "a run without --lora" in refusal(1, exp="full")

    checkpoint = run / "checkpoints/step-2"
    (checkpoint / "lora.json").write_text('{"rank": 3, "alpha": 4}')
    assert "has the shape [2," in lora.run("eval", model=checkpoint, data=CLIPS, status=1).stderr
    shutil.copy(checkpoint / "optimizer.safetensors", checkpoint / "lora.safetensors")
    assert "have no place in the model" in complaint(lora.run("info", checkpoint, status=1))
