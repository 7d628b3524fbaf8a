"""Finding, reading and writing NeMo's files, and refusing what they ask that Stapes cannot do."""

import re
import shutil

import pytest
from end_to_end.archives import (
    CONFIG,
    EXPECTED,
    FIXTURES,
    WEIGHTS,
    architecture_of,
    config_of,
    edited,
    fixture,
    members,
    weights_of,
)
from end_to_end.program import column, complaint
from end_to_end.tones import write_manifest

CLIPS = FIXTURES / "clips.json"
WHISPER = FIXTURES.parent / "whisper/model"


def unquoted(config):
    return re.sub("['\"]", "", config)


@pytest.mark.parametrize("kind", EXPECTED)
def test_import_then_export_keeps_tensors_files_and_unknown_keys(nemo, tmp_path, run, kind):
    unknown = "my_notes:\n  who: me\n  seeds:\n  - 1\n  - 2.5\n  nothing: null\n"
    base = edited(tmp_path / "base.nemo", kind, {"nemo_version:": unknown + "nemo_version:"})
    nemo.train(base=base, val=CLIPS, max_steps=1)
    saved = run / "checkpoints/step-0"
    assert weights_of(saved) == weights_of(base)
    assert unquoted(config_of(saved)) == unquoted(config_of(base)) + "stapes_frontend: current\n"
    rewritten = {CONFIG: b"", WEIGHTS: b""}
    assert members(saved) | rewritten == members(base) | rewritten


@pytest.mark.parametrize(
    ("kind", "old", "new", "name"),
    [
        ("hybrid", "subsampling: dw_striding", "subsampling: vggnet", "encoder.subsampling"),
        ("hybrid", "model: rel_pos", "model: rope", "encoder.self_attention_model"),
        ("hybrid", "  xscaling:", "  novelty: 1\n  xscaling:", "encoder.novelty"),
        ("hybrid", "frame_splicing: 1", "frame_splicing: 3", "preprocessor.frame_splicing"),
        ("hybrid", "modules.RNNTDecoder", "modules.StatelessDecoder", "decoder._target_"),
        ("hybrid", "loss_name: default", "loss_name: multiblank_rnnt", "loss.loss_name"),
        ("hybrid", "  type: bpe", "  type: agg", "tokenizer.type"),
        ("hybrid", "EncDecHybridRNNTCTCBPEModel", "EncDecMultiTaskModel", "target"),
        ("hybrid", "conv_kernel_size: 9", "conv_kernel_size: 257", "encoder.conv_kernel_size"),
        ("hybrid", "n_layers: 2", "n_layers: 99999999999", "encoder.n_layers"),
        ("hybrid", "  d_model: 16\n  use", "  d_model: 2147483648\n  use", "encoder.d_model"),
        ("hybrid", "joint_hidden: 12", "joint_hidden: 1.0e+30", "joint.jointnet.joint_hidden"),
        ("tdt", "pred_rnn_layers: 2", "pred_rnn_layers: 65", "decoder.prednet.pred_rnn_layers"),
        ("tdt", "num_extra_outputs: 5", "num_extra_outputs: 4", "joint.num_extra_outputs"),
        ("local_attention", "global_tokens: 0", "global_tokens: 1", "encoder.global_tokens"),
        ("citrinet", "se_context_size: -1", "se_context_size: 9", "encoder.jasper[0].se_context"),
        ("citrinet", "size_factor: 0.25", "size_factor: 16", "encoder.jasper[3].kernel"),
        ("citrinet", "filters: 16", "filters: 4000000", "encoder.jasper[0].filters"),
        ("quartznet", "    - 33\n", "    - 257\n", "encoder.jasper[0].kernel"),
        ("quartznet", "stride:\n    - 2", "stride:\n    - 17", "encoder.jasper[0].stride"),
        ("quartznet", "dilation:\n    - 2", "dilation:\n    - 17", "encoder.jasper[4].dilation"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(nemo, tmp_path, run, kind, old, new, name):
    base = edited(tmp_path / "base.nemo", kind, {old: new})
    assert f"base.nemo: {name}" in complaint(nemo.train(status=1, base=base))
    assert not list(run.rglob("*.nemo"))


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("hybrid", "loss_weights: []", "loss_weights: [0.3]"),
        ("hybrid", "stochastic_depth_drop_prob: 0.0", "stochastic_depth_drop_prob: 0.1"),
        ("hybrid", "clamp: -1.0", "clamp: 1.0"),
    ],
)
def test_what_only_training_would_need_stops_only_training(nemo, tmp_path, kind, old, new):
    base = edited(tmp_path / "base.nemo", kind, {old: new})
    assert old.split(":")[0] in complaint(nemo.train(status=1, base=base))
    texts = nemo.hypotheses(model=base, data=CLIPS, decoder="ctc")
    assert texts == [text.strip() for text in EXPECTED[kind]["ctc"]]


def test_the_longest_filters_and_strides_run(nemo, tmp_path, run):
    changes = {"    - 33\n    stride:\n    - 2": "    - 255\n    stride:\n    - 16"}
    changes |= {"dilation:\n    - 2": "dilation:\n    - 16"}
    base = architecture_of(tmp_path / "base.yaml", "quartznet", changes)
    row = {"audio_filepath": str(FIXTURES / "tones.flac"), "text": "no"}
    nemo.train(base=base, train=write_manifest(tmp_path / "long.json", [row]))
    assert column(run, "step") == [1, 2]


def test_the_repeats_of_all_blocks_count_as_layers(nemo, tmp_path):
    block = "  - {filters: 16, repeat: 64, kernel: 1, stride: 1, dilation: 1}\n"
    changes = {"  jasper:\n": "  jasper:\n" + 17 * block}
    base = architecture_of(tmp_path / "base.yaml", "quartznet", changes)
    message = complaint(nemo.run("info", base, status=1))
    assert "encoder.jasper[16].repeat brings the encoder to more than 1024 layers" in message


def test_an_architecture_too_large_for_any_machine_is_an_error(nemo, tmp_path):
    changes = {"n_layers: 2": "n_layers: 1024", "d_model: 16": "d_model: 16384"}
    changes |= {"ff_expansion_factor: 1": "ff_expansion_factor: 16"}
    base = architecture_of(tmp_path / "base.yaml", "rnnt_characters", changes)
    assert "base.yaml: its weights alone take" in nemo.train(status=1, base=base).stderr
    base = edited(tmp_path / "base.nemo", "rnnt_characters", changes)
    assert "but the configuration makes it" in complaint(nemo.train(status=1, base=base))


@pytest.mark.parametrize(
    ("base", "flags", "reason"),
    [
        (fixture("hybrid"), {"language": "en"}, "--language is for funasr or whisper"),
        (fixture("hybrid"), {"task": "translate"}, "--task is for whisper"),
        (fixture("hybrid"), {"max_tokens": 5}, "--max-tokens is for funasr or whisper"),
        (fixture("hybrid"), {"decoder": "attention"}, "only rnnt and ctc"),
        (fixture("citrinet"), {"decoder": "rnnt"}, "no such head, only ctc"),
        (fixture("citrinet"), {"ctc_weight": 0.5}, "--ctc-weight is for hybrid"),
        (fixture("citrinet"), {"att_context": "[70,0]"}, "has no attention"),
        (WHISPER, {"tokenizer": "char"}, "--tokenizer is for funasr or nemo"),
        (WHISPER, {"extend_vocab": True}, "--extend-vocab is for funasr or nemo"),
        (WHISPER, {"att_context": "[70,0]"}, "--att-context is for nemo"),
        (WHISPER, {"ctc_weight": 0}, "--ctc-weight is for nemo"),
        (WHISPER, {"frontend": "legacy"}, "--frontend is for nemo"),
        (WHISPER, {"decoder": "ctc"}, "no such head"),
    ],
)
def test_an_option_for_another_kind_of_model_is_refused(nemo, base, flags, reason):
    assert reason in complaint(nemo.train(status=2, base=base, **flags))


@pytest.mark.parametrize(("kind", "head"), [("hybrid", "joint"), ("citrinet", "decoder")])
def test_a_checkpoint_takes_only_its_own_tokenizer(nemo, tmp_path, kind, head):
    for name, content in members(fixture(kind)).items():
        (tmp_path / name).write_bytes(content)
    checkpoint = (tmp_path / WEIGHTS).rename(tmp_path / "epoch=3.ckpt")
    texts = nemo.hypotheses(model=checkpoint, data=CLIPS, decoder="ctc")
    assert texts == [text.strip() for text in EXPECTED[kind]["ctc"]]
    [own] = tmp_path.glob("*_tokenizer.model")
    for size, reason in [(24, "its piece "), (20, "it has 20 pieces")]:
        nemo.run("tokenizer", data=CLIPS, vocab_size=size, out=size)
        shutil.copy(tmp_path / f"{size}/tokenizer.model", own)
        message = complaint(nemo.train(status=1, base=checkpoint))
        assert f"epoch=3.ckpt: the tokenizer is another model's: {reason}" in message
        assert f"{head}.vocabulary lists" in message


def test_a_run_resumes_though_its_base_has_a_tokenizer_that_cannot_be_read(nemo, tmp_path, run):
    base = edited(tmp_path / "wordpiece.nemo", "citrinet", {"type: bpe": "type: wpe"})
    assert "tokenizer.type" in complaint(nemo.train(status=1, base=base))
    for steps in (1, 2):
        nemo.train(base=base, tokenizer="bpe:20", max_steps=steps)
    assert column(run, "step") == [1, 2]


def test_a_config_json_hides_a_nemo_file_only_if_it_is_whispers(nemo, tmp_path):
    folder = tmp_path / "both"
    shutil.copytree(WHISPER, folder)
    shutil.copy(fixture("tdt"), folder / "parakeet.nemo")
    assert nemo.json("info", folder)["family"] == "whisper"
    (folder / "config.json").write_text('{"model_type": "parakeet_tdt"}')
    assert nemo.json("info", folder)["family"] == "nemo"


def test_rectangles_are_cut_out_in_training(nemo, tmp_path):
    cutting = edited(tmp_path / "cutting.nemo", "quartznet", {"rect_masks: 0": "rect_masks: 5"})
    for name, base in (("plain", fixture("quartznet")), ("cut", cutting)):
        nemo.train(base=base, exp=name, augment="on", max_steps=1)
    assert column(tmp_path / "plain", "loss") != column(tmp_path / "cut", "loss")


def test_a_short_name_is_found_in_nemos_cache_or_says_where_it_is(nemo, tmp_path):
    name = "stt_en_citrinet_1024"
    message = complaint(nemo.run("info", name, status=1))
    assert "https://api.ngc.nvidia.com/" in message and f"files/{name}.nemo" in message
    for cache, kind in [("home/.cache/torch/NeMo/NeMo_3.0.0", "citrinet"), ("chosen", "quartznet")]:
        path = tmp_path / cache / name / "0a1b" / f"{name}.nemo"
        path.parent.mkdir(parents=True)
        shutil.copy(fixture(kind), path)
        result = nemo.run("info", name)
        assert result.stderr == f"{name} is {path}\n" and "jasper" in result.stdout
        nemo.environment["NEMO_CACHE_DIR"] = str(tmp_path / "chosen")


def test_other_short_names_are_nvidias_on_the_hub(nemo, tmp_path):
    name = "stt_en_fastconformer_hybrid_large_pc"
    message = complaint(nemo.run("info", name, status=1))
    assert f"nvidia/{name}" in message and "catalog.ngc.nvidia.com" in message

    repository, commit = tmp_path / f"hub/models--nvidia--{name}", "0" * 40
    for folder in ("refs", f"snapshots/{commit}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    shutil.copy(fixture("hybrid"), repository / f"snapshots/{commit}/{name}.nemo")
    assert nemo.json("info", name)["decoders"] == ["rnnt", "ctc"]
