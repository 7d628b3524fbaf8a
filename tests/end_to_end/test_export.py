"""stapes export: its formats, its means, and what it refuses."""

import array
import json
import resource
import shutil
import struct
from functools import partial

import pytest
from end_to_end.archives import FIXTURES, fixture, read_torch_file, weights_of
from end_to_end.program import (
    Stapes,
    checkpoints,
    complaint,
    digests,
    events,
    finish,
    record,
    tensor_places,
    tensors,
)
from end_to_end.stock import (
    BYTES,
    NON_SPEECH,
    read_ggml,
    tensor_table,
    text_tokens,
    write_stock_model,
)
from end_to_end.tones import write_architecture

WEIGHTS = "model.safetensors"


@pytest.fixture(scope="module")
def stock(store):
    return write_stock_model(store / "stock")


@pytest.fixture(scope="module")
def kept(build, store, training, model):
    """A run whose loss goes up and down, and that keeps its three best checkpoints."""
    flags = {"base": model, "exp": "kept", "lr": 0.02, "max_steps": 6, "val_interval": 1}
    Stapes(build / "stapes", store, training).train(monitor="loss", keep_best=3, **flags)
    return store / "kept"


def changed(model, copy, **files):
    """A copy with other keys in some of its JSON files."""
    shutil.copytree(model, copy)
    for name, changes in files.items():
        path = copy / f"{name}.json"
        before = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(before | changes))
    return copy


def overwrite(path, name, value):
    content = bytearray(path.read_bytes())
    start = tensor_places(content)[name].start
    content[start : start + 4] = struct.pack("<f", value)
    path.write_bytes(content)


def refusal(stapes, status=1, **flags):
    """A refused export leaves nothing behind."""
    before = sorted(stapes.folder.rglob("*"))
    said = complaint(stapes.run("export", status=status, **({"out": "out"} | flags)))
    assert sorted(stapes.folder.rglob("*")) == before
    return said


def assert_mean(mean, parts):
    for value, values in zip(mean, zip(*parts, strict=True), strict=True):
        assert abs(value - sum(values) / len(values)) <= 2e-7 * max(map(abs, values))


@pytest.mark.parametrize("dtype", [None, "f32"])
def test_a_ggml_file_holds_the_model(stapes, tmp_path, stock, dtype):
    result = stapes.run("export", model=stock, to="ggml", out="new/model.bin", dtype=dtype)
    assert result.stdout == "new/model.bin\n"
    assert "--language CODE, or auto" in result.stderr
    assert ": give whisper.cpp --suppress-nst" in result.stderr
    assert ("warning" in result.stderr) == (dtype == "f32")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["model.bin"]

    file = read_ggml(tmp_path / "new/model.bin")
    assert file.sizes == (51865, 1500, 4, 1, 2, 448, 4, 2, 2, 80, dtype is None)
    assert file.tokens == text_tokens(50257)
    # The peaks of three of whisper-tiny's own filters, and the sum of them all.
    peaks = [file.filters[0][1], file.filters[40][43], file.filters[79][192]]
    assert peaks == pytest.approx([0.0248625949, 0.0147355665, 0.0031647119], rel=1e-6)
    assert sum(map(sum, file.filters)) == pytest.approx(1.9990240924, rel=1e-6)

    source, expected = tensors(stock / WEIGHTS), {}
    for ours, theirs, shape in tensor_table(4, 2, 51865):
        letter = "e" if dtype is None and len(shape) > 1 and "positional" not in theirs else "f"
        column = (1,) if "conv" in theirs and theirs.endswith("bias") else ()
        values = struct.pack(f"<{len(source[ours])}{letter}", *source[ours])
        expected[theirs] = letter, shape + column, values
    assert file.tensors == expected


@pytest.mark.parametrize(("size", "texts"), [(51864, 50256), (51866, 50257)])
def test_english_and_v3_vocabularies_suit_ggml(stapes, tmp_path, size, texts):
    model = write_stock_model(tmp_path / "model", size)
    said = stapes.run("export", model=model, to="ggml", out="model.bin").stderr
    assert ("--language" in said) == (size == 51866)
    file = read_ggml(tmp_path / "model.bin")
    assert (file.sizes[0], len(file.tokens)) == (size, texts)


def test_what_a_runtime_does_not_read_is_told_with_its_flag(stapes, tmp_path, stock):
    generation = {
        "lang_to_id": {"<|en|>": 50259, "<|fr|>": 50265, "<|ar|>": 50272, "<|gsw|>": 50357},
        "language": "fr",
        "task": "translate",
        "borrowed_languages": {"kab": "ar"},
        "suppress_tokens": [*set(NON_SPEECH) - {BYTES.index(ord(":"))}, 1000],
    }
    model = changed(stock, tmp_path / "model", generation_config=generation)
    said = stapes.run("export", model=model, to="ggml", out="model.bin").stderr
    assert "give it --language fr\n" in said and "--translate" in said
    assert "for kab, give whisper.cpp --language ar\n" in said
    assert "for gsw, give whisper.cpp --language su\n" in said
    assert "do not give whisper.cpp --suppress-nst, or it will never write :\n" in said
    assert "the 1 other token that" in said

    said = stapes.run("export", model=model, to="hf", out="hf").stderr
    assert 'give it language="fr"' in said and 'task="translate"' in said
    assert 'for kab, give transformers and faster-whisper language="ar"' in said
    assert "suppress_tokens of generation_config.json, or it will never write :\n" in said


def test_an_hf_folder_is_complete(stapes, tmp_path, stock):
    said = stapes.run("export", model=stock, to="hf", out="hf").stderr
    assert "--copy_files tokenizer.json preprocessor_config.json" in said
    assert "suppress" not in said and "warning" not in said
    assert tensors(tmp_path / "hf" / WEIGHTS) == tensors(stock / WEIGHTS)

    def read(name):
        return json.loads((tmp_path / f"hf/{name}.json").read_text(encoding="utf-8"))

    generation = read("generation_config")
    assert generation["alignment_heads"] == [[1, 0], [1, 1]]
    assert generation["suppress_tokens"] == NON_SPEECH
    assert generation["begin_suppress_tokens"] == []
    assert sorted(generation["lang_to_id"].values()) == [50259, 50265, 50272, 50357]
    assert generation["prev_sot_token_id"] == 50361
    assert read("preprocessor_config")["feature_size"] == 80
    # By this token, CTranslate2 knows a multilingual model.
    assert read("tokenizer")["model"]["vocab"][""] == 50256


@pytest.mark.parametrize(("heads", "sound"), [([[0, 1]], True), ([[0, 1], [3, 0]], False)])
def test_alignment_heads_are_kept_if_they_exist(stapes, tmp_path, model, heads, sound):
    copy = changed(model, tmp_path / "copy", generation_config={"alignment_heads": heads})
    said = stapes.run("export", model=copy, to="hf", out="hf").stderr
    written = json.loads((tmp_path / "hf/generation_config.json").read_text())["alignment_heads"]
    assert written == (heads if sound else [[0, 0], [0, 1]])
    assert ("alignment_heads" in said) != sound
    assert "faster-whisper would not run it as it was trained: its window is 0.64 s" in said


def test_ggml_names_all_that_it_cannot_represent(stapes, tmp_path):
    changes = {"tie_word_embeddings": False, "activation_function": "relu"}
    base = write_architecture(tmp_path / "odd", **changes)
    (base.parent / "preprocessor_config.json").write_text('{"n_fft": 512}')
    stapes.train(base=base, val=None, max_steps=1)
    said = refusal(stapes, model="run", to="ggml")
    causes = ["window is 0.64 s", "16000, 512 and 160", "relu", "64 and 64", "not tied"]
    assert [cause for cause in [*causes, "vocab_size is 303"] if cause not in said] == []


def test_ggml_refuses_tokens_that_whisper_cpp_would_look_for_elsewhere(stapes, tmp_path, stock):
    moved = {"<|translate|>": 50359, "<|transcribe|>": 50358, "word": 51000}
    generation = {"lang_to_id": {"<|en|>": 50259, "<|kab|>": 51001}}
    model = changed(stock, tmp_path / "model", added_tokens=moved, generation_config=generation)
    said = refusal(stapes, model=model, to="ggml")
    assert "<|translate|> is token 50359, not 50358" in said
    assert "<|kab|> is token 51001, outside 50259 to 50357" in said
    assert 'token 51000, "word", is text after the end token' in said


def test_a_value_beyond_f16_is_refused(stapes, tmp_path, stock):
    model = changed(stock, tmp_path / "model")
    overwrite(model / WEIGHTS, "model.decoder.layers.1.fc2.weight", -65520)
    said = refusal(stapes, model=model, to="ggml")
    assert "model.decoder.layers.1.fc2.weight holds -65520" in said and "--dtype f32" in said
    stapes.run("export", model=model, to="ggml", out="out", dtype="f32")


def test_a_damaged_model_or_a_full_disk_leaves_no_export(stapes, tmp_path, model):
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (50000, 50000))
    command = stapes.command("export", model=model, to="hf", out="out")
    assert "cannot write" in finish(stapes.start(command, preexec_fn=limit), 1).stderr
    assert list(tmp_path.iterdir()) == []

    copy = changed(model, tmp_path / "copy", generation_config={"alignment_heads": [[0, 0]]})
    overwrite(copy / WEIGHTS, "model.decoder.layer_norm.bias", float("nan"))
    assert "layer_norm.bias holds NaN" in refusal(stapes, model=copy, to="hf")


def test_nothing_is_overwritten(stapes, tmp_path, model):
    copy = changed(model, tmp_path / "copy")
    (tmp_path / "link").symlink_to(copy)
    (tmp_path / "dangling").symlink_to("nowhere")
    before = digests(copy)
    for to, out in [("hf", copy), ("hf", "link/"), ("hf", "dangling"), ("ggml", copy / WEIGHTS)]:
        assert "exists" in refusal(stapes, 2, model=copy, to=to, out=out)
    assert "copy/ggml-model.bin" in refusal(stapes, 2, model=copy, to="ggml", out="copy")
    assert digests(copy) == before


def test_an_empty_folder_is_filled_unless_the_user_stands_in_it(stapes, tmp_path, bilingual):
    assert "working folder" in refusal(stapes, 2, model=bilingual[0], to="hf", out=".")
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    stapes.run("export", model=bilingual[0], to="hf", out="link/")
    assert tensors(tmp_path / "empty" / WEIGHTS) == tensors(bilingual[0] / "best" / WEIGHTS)
    assert record(tmp_path / "link") == record(bilingual[0] / "best")
    assert (tmp_path / "empty").stat().st_mode == (bilingual[0] / "best").stat().st_mode


def test_a_format_must_suit_the_family(stapes, model):
    assert "a whisper model; give --to hf or ggml" in refusal(stapes, 2, model=model, to="nemo")
    assert "give --to nemo" in refusal(stapes, 2, model=fixture("hybrid"), to="ggml")
    assert "--dtype is for --to ggml" in refusal(stapes, 2, model=model, to="hf", dtype="f16")


def test_nemo_is_one_file_or_a_folder(stapes, tmp_path):
    for out in ("out.nemo", "folder"):
        stapes.run("export", model=fixture("hybrid"), to="nemo", out=out)
    assert (tmp_path / "out.nemo").read_bytes() == (tmp_path / "folder/model.nemo").read_bytes()
    assert weights_of(tmp_path / "out.nemo") == weights_of(fixture("hybrid"))


@pytest.mark.parametrize(
    ("to", "source"),
    [
        ("espnet", "espnet/recog/conformer/model.loss.best"),
        ("funasr", "funasr/sensevoice/model.pt"),
        ("funasr", "funasr/nano/model.pt"),
    ],
)
def test_the_other_families_keep_their_tensors(stapes, tmp_path, to, source):
    source = FIXTURES.parent / source
    stapes.run("export", model=source.parent, to=to, out="out")
    weights = tmp_path / "out/model.pt"
    assert read_torch_file(weights.read_bytes()) == read_torch_file(source.read_bytes())
    assert stapes.json("info", "out")["family"] == to


def test_the_average_is_of_the_best_checkpoints(stapes, tmp_path, kept):
    best = [line["step"] for line in sorted(events(kept, "val"), key=lambda line: line["loss"])][:3]
    assert set(best) != set(checkpoints(kept)[-3:])
    stapes.run("export", model=kept, to="hf", out="mean", average=3)
    assert record(tmp_path / "mean") == {"mean_of_steps": best}
    parts = [tensors(kept / f"checkpoints/step-{step}" / WEIGHTS) for step in best]
    mean = tensors(tmp_path / "mean" / WEIGHTS)
    assert mean.keys() == parts[0].keys() and mean not in parts
    for name, values in mean.items():
        assert_mean(values, [part[name] for part in parts])
    frozen = "model.encoder.embed_positions.weight"
    assert mean[frozen] == parts[0][frozen]

    stapes.run("export", model=kept, to="hf", out="one", average=1)
    assert tensors(tmp_path / "one" / WEIGHTS) == tensors(kept / "best" / WEIGHTS)


def test_the_average_goes_by_the_runs_own_monitor(stapes, run, tmp_path, model):
    stapes.train(base=model, monitor="cer", lr=0.02, max_steps=1, keep_best=2)
    lines = sorted(events(run, "val"), key=lambda line: line["cer"])
    result = stapes.run("export", model=run, to="hf", out="mean", average=2)
    scores = ", ".join(f"{line['step']} ({line['cer']:.2%})" for line in lines)
    assert f"the steps with the best cer: {scores}" in result.stderr


def test_a_lora_runs_average_is_of_its_merged_weights(stapes, run, tmp_path, model):
    stapes.train(base=model, lora=2, lr=0.02, max_steps=2, val_interval=1, keep_best=3)
    for step in range(3):
        stapes.run("export", model=run / f"checkpoints/step-{step}", to="hf", out=step)
    stapes.run("export", model=run, to="hf", out="mean", average=3)
    parts = [tensors(tmp_path / str(step) / WEIGHTS) for step in range(3)]
    assert tensors(model / WEIGHTS) == parts[0] != parts[2] == tensors(run / "last" / WEIGHTS)
    for name, values in tensors(tmp_path / "mean" / WEIGHTS).items():
        assert_mean(values, [part[name] for part in parts])


def test_an_average_takes_statistics_too_and_the_counters_of_the_best(nemo, run, tmp_path):
    nemo.train(val=nemo.training["train"], val_interval=1, keep_best=3, monitor="loss", lr=0.01)
    nemo.run("export", model=run, to="nemo", out="mean.nemo", average=3)
    parts = [weights_of(run / f"checkpoints/step-{step}") for step in range(3)]
    best, mean = weights_of(run / "best"), weights_of(tmp_path / "mean.nemo")
    counters = [name for name in mean if mean[name][0] == "LongStorage"]
    assert counters and all(mean[name] == best[name] for name in counters)
    assert any(mean[name] != best[name] for name in mean if name.endswith("running_var"))
    for name in mean.keys() - counters:
        assert_mean(array.array("f", mean[name][2]), [array.array("f", p[name][2]) for p in parts])


def test_an_average_is_not_made_of_other_checkpoints_than_were_asked_for(stapes, tmp_path, kept):
    def refused(model, count, status=1):
        return refusal(stapes, status, model=model, to="hf", average=count)

    assert "--keep-best" in refused(kept, 7)
    assert "not a run folder" in refused(kept / "best", 2, status=2)
    copy = shutil.copytree(kept, tmp_path / "copy")
    step = record(copy / "best")["step"]
    overwrite(copy / f"checkpoints/step-{step}" / WEIGHTS, "model.decoder.layer_norm.bias", 1)
    assert "checksum" in refused(copy, 2)

    stapes.train(exp="unscored", val=None, max_steps=1)
    assert "needs --val" in refused("unscored", 1)
    stapes.train(exp="untrained", max_steps=1, keep_best=2)
    assert "has scores for 1 of its steps" in refused("untrained", 2)


def test_an_export_takes_less_memory_than_its_model(stapes, build, tmp_path):
    if "sanitize" in build.name:
        pytest.skip("a sanitizer takes memory of its own")
    model = write_stock_model(tmp_path / "model", width=128, layers=80)
    command = stapes.command("export", model=model, to="ggml", out="model.bin")
    finish(stapes.start(["time", "-qf", "%M", "-o", "peak", *command]), 0)
    assert int((tmp_path / "peak").read_text()) * 1024 < 0.6 * (model / WEIGHTS).stat().st_size
