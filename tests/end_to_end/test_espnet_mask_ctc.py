"""ESPnet's Mask-CTC: its decoding, its options, its training and its warm starts."""

import array
import json
import shutil
import zipfile
from pathlib import Path

import pytest
from end_to_end.archives import fixture
from end_to_end.program import Stapes, column, complaint, history
from end_to_end.tones import write_manifest

FIXTURES = Path(__file__).parents[1] / "fixtures/espnet"
MODEL = FIXTURES / "mask_ctc"
MODULE = "espnet.nets.pytorch_backend.e2e_asr_{}:E2E"
TINY = {"elayers": 2, "eunits": 8, "dlayers": 1, "dunits": 8, "adim": 8, "aheads": 2}
QUIET = {"ngpu": 0, "threads": 1, "num_save_attention": 0, "num_save_ctc": 0}
CONDITIONED = {
    "intermediate_ctc_layer": 1,
    "intermediate_ctc_weight": 0.2,
    "self_conditioning": "true",
}
RELATIVE = {
    "transformer_encoder_pos_enc_layer_type": "rel_pos",
    "transformer_encoder_selfattn_layer_type": "rel_selfattn",
}


@pytest.fixture
def program(build, tmp_path):
    shutil.copytree(FIXTURES / "recog", tmp_path, dirs_exist_ok=True)
    return Stapes(build / "stapes", tmp_path)


@pytest.fixture
def asr_train(program, tmp_path, english):
    """Three steps an epoch. One row has no text, and the last batch has a single row."""
    rows = [*english[:8], english[8] | {"text": ""}]
    usual = TINY | QUIET | {"model_module": MODULE.format("maskctc"), "outdir": "run"}
    usual |= {"batch_size": 4, "epochs": 1, "patience": 0, "opt": "adam"}
    usual["train_json"] = write_manifest(tmp_path / "train.json", rows)
    usual["valid_json"] = write_manifest(tmp_path / "dev.json", english[9:12])
    return lambda status=0, **flags: program.run("asr_train", status=status, **(usual | flags))


def weights(path):
    """The tensors of a state dict, in its order."""
    with zipfile.ZipFile(path) as archive:
        names = (name for name in archive.namelist() if "/data/" in name)
        return [array.array("f", archive.read(name)) for name in names]


def test_the_texts_are_those_of_asr_recog(program):
    usual = {"model": MODEL, "data": "unequal.json"}
    for case in json.loads((MODEL / "expected.json").read_text()):
        texts = list(case["texts"].values())
        assert program.hypotheses(**usual, **case["search"]) == texts, case
        assert program.hypotheses(**usual, **case["search"], batch_size=1) == texts, case
        if case["search"].get("maskctc_probability_threshold") == 0:
            assert program.hypotheses(**usual, decoder="ctc") == texts


IDLE = [
    ({"beam_size": 4}, "--beam-size has no effect on Mask-CTC"),
    ({"lm": "lm-old/rnnlm.model.best"}, "--lm has no effect on Mask-CTC"),
    ({"decoder": "joint"}, "only maskctc and ctc"),
    ({"decoder": "ctc", "maskctc_probability_threshold": 0.5}, "no effect with --decoder ctc"),
    ({"maskctc_probability_threshold": 0, "maskctc_n_iterations": 2}, "masks nothing"),
    ({"weights_ctc_dec": "1,2"}, "--weights-ctc-dec"),
    ({"model": "transformer", "maskctc_n_iterations": 2}, "is for Mask-CTC"),
    ({"model": "transformer", "decoder": "maskctc"}, "only ctc, attention and joint"),
    ({"model": fixture("hybrid"), "maskctc_n_iterations": 2}, "is for espnet models"),
]


@pytest.mark.parametrize(("flags", "cause"), IDLE)
def test_an_option_without_effect_is_refused(program, flags, cause):
    usual = {"model": MODEL, "data": "unequal.json"}
    assert cause in complaint(program.run("eval", status=2, **(usual | flags)))


@pytest.mark.parametrize("mtlalpha", [0, 1])
def test_it_needs_both_heads(asr_train, mtlalpha):
    assert "needs both CTC and its decoder" in asr_train(status=1, mtlalpha=mtlalpha).stderr


def test_a_run_resumes_exactly_and_its_model_times_words(program, asr_train, run, english):
    flags = {"maskctc_use_conformer_encoder": "true", "dropout_rate": 0.1, "report_cer": True}
    whole = program.folder / "whole"
    asr_train(outdir=whole, num_save_attention=1, num_save_ctc=1, **flags)
    asr_train(status=75, time_limit=0.001, **flags)
    asr_train(recompute=True, **flags)
    assert history(run) == history(whole)
    assert weights(run / "model.acc.best") == weights(whole / "model.acc.best")

    _, classes, arguments = json.loads((run / "model.json").read_text())
    assert arguments["char_list"][classes - 1 :] == ["<eos>", "<mask>"]
    assert "<mask>" not in (run / "units.txt").read_text()
    logged = json.loads((run / "log").read_text())[-1]
    figures = ("loss_ctc", "loss_att", "acc", "cer_ctc", "cer")
    assert {f"validation/main/{figure}" for figure in figures} <= logged.keys()
    assert list(whole.glob("att_ws/*decoder*self_attn*.png"))
    assert list(whole.glob("ctc_prob/*.png"))

    clip = english[0]["audio_filepath"]
    heard = json.loads(program.run("transcribe", clip, model=run, format="json").stdout)
    assert heard["text"]
    assert [word["word"] for word in heard["words"]] == heard["text"].split()


@pytest.mark.heavy
@pytest.mark.parametrize("shard", [None, True])
def test_two_ranks_take_the_steps_of_one(asr_train, run, tmp_path, shard):
    asr_train(outdir="one", **CONDITIONED)
    asr_train(devices=2, shard=shard, **CONDITIONED)
    for key, event in [("loss", "train"), ("grad_norm", "train"), ("loss", "val"), ("acc", "val")]:
        wanted = column(tmp_path / "one", key, event)
        assert column(run, key, event) == pytest.approx(wanted, rel=1e-4)


def test_a_hybrid_lends_its_weights_with_zeros_for_the_mask(asr_train, run, tmp_path):
    asr_train(outdir="hybrid", model_module=MODULE.format("transformer"), **CONDITIONED)
    lender = tmp_path / "hybrid/model.loss.best"
    modules = {"enc_init_mods": "encoder.,ctc.", "freeze_mods": "encoder.,ctc."}
    assert "warning: --enc-init" not in asr_train(enc_init=lender, **modules, **CONDITIONED).stderr
    pairs = list(zip(weights(lender), weights(run / "model.loss.best"), strict=True))
    same = [old == new for old, new in pairs]
    lent = pairs[: len(same) - same[::-1].index(True) + 2]  # through the CTC head's two
    grown = [(old, new) for old, new in lent if old != new]
    assert [len(new) - len(old) for old, new in grown] == [8, 8, 1]
    conditioning, *head = grown
    classes = len(head[1][1])
    assert [x for i, x in enumerate(conditioning[1], 1) if i % classes] == list(conditioning[0])
    assert all(list(new) == [*old, *[0] * (len(new) - len(old))] for old, new in head)


@pytest.mark.heavy
@pytest.mark.parametrize("form", ["legacy", "latest"])
def test_a_conformer_of_legacy_positions_lends_with_a_warning(asr_train, form):
    asr_train(outdir="old", model_module=MODULE.format("conformer"), rel_pos_type=form, **RELATIVE)
    borrowing = {"enc_init": "old/model.loss.best", "enc_init_mods": "encoder."}
    said = asr_train(maskctc_use_conformer_encoder="true", **borrowing, **RELATIVE).stderr
    assert "tensors come from old/model.loss.best" in said
    assert ("trained with legacy relative positions" in said) == (form == "legacy")
