"""A Transformer with light and dynamic convolutions in place of self-attention."""

import pytest
from end_to_end.program import Stapes, column, history
from end_to_end.teams import assert_same_steps
from end_to_end.tones import write_manifest

FLAGS = {
    "model_module": "espnet.nets.pytorch_backend.e2e_asr_transformer:E2E",
    "transformer_encoder_selfattn_layer_type": "dynamicconv2d",
    "transformer_decoder_selfattn_layer_type": "lightconv2d",
    "ldconv_encoder_kernel_length": "5",
    "ldconv_usebias": "true",
    **{"elayers": 1, "eunits": 8, "dlayers": 2, "dunits": 8, "adim": 8, "wshare": 2},
    **{"opt": "noam", "transformer_lr": 0.1, "transformer_warmup_steps": 4, "dropout_rate": 0.1},
    **{"ngpu": 0, "threads": 1, "batch_size": 4, "epochs": 2, "patience": 0, "outdir": "run"},
    **{"num_save_attention": 0, "num_save_ctc": 0},
}


@pytest.fixture(scope="module")
def flags(tmp_path_factory, english):
    folder = tmp_path_factory.mktemp("sets")
    return FLAGS | {
        "train_json": write_manifest(folder / "train.json", english[:8]),
        "valid_json": write_manifest(folder / "dev.json", english[8:10]),
    }


@pytest.fixture(scope="module")
def whole(build, tmp_path_factory, flags):
    folder = tmp_path_factory.mktemp("whole")
    Stapes(build / "stapes", folder).run("asr_train", **flags | {"num_save_attention": 1})
    return folder / "run"


def test_it_learns_and_draws_its_dynamic_filters(whole):
    losses = column(whole, "loss", "val")
    assert losses[-1] < losses[0]
    drawn = {path.name.split(".", 1)[1] for path in whole.glob("att_ws/*.ep.2.png")}
    assert drawn == {
        *(f"encoder.encoders.0.self_attn_{axis}.ep.2.png" for axis in ("time", "freq")),
        *(f"decoder.decoders.{layer}.src_attn.ep.2.png" for layer in (0, 1)),
    }


def test_it_resumes_exactly(stapes, run, flags, whole):
    stapes.run("asr_train", resume=whole / "snapshot.ep.1", **flags)
    assert (run / "last/model.pt").read_bytes() == (whole / "last/model.pt").read_bytes()
    assert history(run) == history(whole)


def test_a_search_does_not_depend_on_the_batch(stapes, flags, whole):
    search = {"model": whole / "last", "data": flags["train_json"], "beam_size": 3}
    texts = stapes.hypotheses(batch_size=8, penalty=2, **search)
    assert any(texts) and texts == stapes.hypotheses(batch_size=1, penalty=2, **search)


def test_too_few_lengths_are_refused(stapes, run, flags):
    result = stapes.run("asr_train", status=1, **flags | {"elayers": 2})
    assert "ldconv_encoder_kernel_length is 5" in result.stderr and not run.exists()


@pytest.mark.heavy
def test_sharded_ranks_that_recompute_take_the_same_steps(stapes, run, flags, whole):
    stapes.run("asr_train", devices=2, shard=True, recompute=True, **flags)
    assert_same_steps(run, whole)
