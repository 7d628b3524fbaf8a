"""ESPnet's transducer: its searches, a run with every auxiliary task, and its warm starts."""

import array
import json
import shutil
from pathlib import Path

import pytest
from end_to_end.archives import read_torch_file
from end_to_end.program import Stapes, column, complaint, json_lines
from end_to_end.tones import write_manifest

FIXTURES = Path(__file__).parents[1] / "fixtures/espnet"
EXPECTED = json.loads((FIXTURES / "transducer/expected.json").read_text())
TOKENS = ["<blank>", "<unk>", "<space>", *"abcde", "<eos>"]
LM = "lm-narrow/rnnlm.model.best"

FILES = {"train_json": "unequal.json", "valid_json": "unequal.json", "dict": "units.txt"}
QUIET = {"ngpu": 0, "threads": 1, "outdir": "run", "batch_size": 3, "epochs": 1, "patience": 0}
SHAPE = {"etype": "blstm", "elayers": 2, "eunits": 6, "eprojs": 5, "dunits": 7, "dec_embed_dim": 4}
PLAIN = SHAPE | {"model_module": "espnet.nets.pytorch_backend.e2e_asr_transducer:E2E"}
PLAIN |= FILES | QUIET | {"joint_dim": 8, "criterion": "loss"}
TAPPED = {"use_aux_transducer_loss": "true", "aux_transducer_loss_enc_output_layers": "[0]"}
TASKS = dict.fromkeys(["use_ctc_loss", "use_lm_loss", "use_symm_kl_div_loss"], "true")
DROPOUTS = ["dropout_rate", "dropout_rate_decoder", "dropout_rate_embed_decoder"]
DROPOUTS += ["ctc_loss_dropout_rate", "aux_transducer_loss_mlp_dropout_rate"]
EVERYTHING = TAPPED | TASKS | dict.fromkeys(DROPOUTS, 0.2) | {"aux_transducer_loss_mlp_dim": 9}


@pytest.fixture
def espnet(build, tmp_path):
    for name in ("recog", "transducer"):
        shutil.copytree(FIXTURES / name, tmp_path, dirs_exist_ok=True)
    units = "".join(f"{token} {i}\n" for i, token in enumerate(TOKENS[1:-1], 1))
    (tmp_path / "units.txt").write_text(units)
    return Stapes(build / "stapes", tmp_path)


def train(espnet, status=0, **flags):
    return espnet.run("asr_train", status=status, **(PLAIN | flags))


def evaluate(espnet, status=0, **flags):
    usual = {"model": "gru", "data": "unequal.json", "hyps": "hyps.json", "threads": 1}
    return espnet.run("eval", status=status, **(usual | flags))


def weights(path):
    tensors = read_torch_file(path.read_bytes())
    return {name: array.array("f", tensor[2]) for name, tensor in tensors.items()}


def test_the_searches_are_those_of_asr_recog(espnet):
    for case in EXPECTED:
        evaluate(espnet, model=case["model"], **case["search"])
        rows = json_lines((espnet.folder / "hyps.json").read_text())
        assert [row["id"] for row in rows] == list(case["lists"])
        for row in rows:
            scores, tokens = zip(*case["lists"][row["id"]], strict=True)
            text = "".join(TOKENS[int(token)] for token in tokens[0]).replace("<space>", " ")
            assert row["pred_text"].split() == text.replace("<eos>", "").split()
            if "nbest" in case["search"]:
                assert tuple("".join(map(str, one["tokens"])) for one in row["nbest"]) == tokens
                assert [one["score"] for one in row["nbest"]] == pytest.approx(scores, abs=1e-3)


def test_a_run_with_every_task_resumes_exactly(espnet, run):
    flags = EVERYTHING | {"batch_size": 2, "report_cer": True, "fastemit_lambda": 0.1}
    train(espnet, **flags, epochs=3)
    for epochs in (1, 3):
        train(espnet, **flags, epochs=epochs, outdir="parts")
    parts = espnet.folder / "parts"
    assert weights(parts / "model.loss.best") == weights(run / "model.loss.best")
    assert column(parts, "grad_norm") == column(run, "grad_norm")

    last = json.loads((run / "log").read_text())[-1]
    names = ["loss_trans", "loss_ctc", "loss_aux_trans", "loss_symm_kl_div", "loss_lm"]
    for side in ("main", "validation/main"):
        assert all(last[f"{side}/{name}"] > 0 for name in names)
        assert sum(last[f"{side}/{name}"] for name in names) == pytest.approx(last[f"{side}/loss"])
    assert "validation/main/cer" in last and not (run / "model.acc.best").exists()


def test_thinned_features_get_a_warning(espnet):
    assert "asr_recog.py fails" in train(espnet, etype="grup", subsample="2_1").stderr


@pytest.mark.heavy
@pytest.mark.parametrize("shard", [None, True])
def test_two_ranks_take_the_steps_of_one(espnet, run, shard):
    flags = EVERYTHING | {"epochs": 3, "report_cer": True}
    train(espnet, **flags)
    train(espnet, **flags, outdir="two", devices=2, shard=shard)
    for key in ("loss", "grad_norm"):
        assert column(espnet.folder / "two", key) == pytest.approx(column(run, key), rel=1e-4)


def test_a_hybrid_model_and_a_language_model_lend_their_weights(espnet, run):
    hybrid = SHAPE | FILES | QUIET | {"dec_embed_dim": None, "mtlalpha": 1, "atype": "dot"}
    espnet.run("asr_train", **hybrid | {"outdir": "hybrid"})
    lenders = {"enc_init": "hybrid/model.loss.best", "dec_init": LM, "dec_init_mods": "dec."}
    train(espnet, **lenders, freeze_mods="enc.,dec.")
    own = weights(run / "model.loss.best")
    language, lent = weights(espnet.folder / LM), weights(espnet.folder / lenders["enc_init"])
    assert own["dec.decoder.0.weight_hh_l0"] == language["predictor.rnn.0.weight_hh"]
    assert own["enc.enc.0.birnn1.bias_ih_l0_reverse"] == lent["enc.enc.0.nbrnn.bias_ih_l1_reverse"]
    # The lender's layers take both directions side by side, and ours their sum.
    for ours, theirs in [("l_last.weight",) * 2, ("birnn1.weight_ih_l0", "nbrnn.weight_ih_l1")]:
        wide = lent[f"enc.enc.0.{theirs}"]
        sums = [wide[i] + wide[i + 6] for i in range(len(wide)) if i % 12 < 6]
        assert own[f"enc.enc.0.{ours}"] == array.array("f", sums)


def test_it_learns_and_the_other_commands_take_it(espnet, run, english):
    row = max(english, key=lambda row: len(row["text"]))
    rows = write_manifest(espnet.folder / "rows.json", [row] * 150)
    few = write_manifest(espnet.folder / "few.json", [row])
    shape = {"etype": "blstmp", "elayers": 1, "subsample": "1_2", "eunits": 16, "joint_dim": 16}
    rate = {"opt": "noam", "noam_lr": 0.15, "noam_adim": 1, "optimizer_warmup_steps": 10}
    train(espnet, **shape, **rate, train_json=rows, valid_json=few, dict=None, batch_size=1)
    tuning = {"base": run / "model.loss.best", "train": few, "max_steps": 1, "threads": 1}
    espnet.run("train", **tuning, exp="tuned")
    espnet.run("export", model="tuned", out="exported", to="espnet")
    assert espnet.json("info", "exported")["width"] == SHAPE["eprojs"]
    for beam in (None, 3):
        flags = {"model": "exported", "format": "json", "beam_size": beam, "threads": 1}
        heard = json.loads(espnet.run("transcribe", row["audio_filepath"], **flags).stdout)
        assert [word["word"] for word in heard["words"]] == row["text"].split()
        assert heard["words"][0]["start"] < heard["words"][-1]["start"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"use_symm_kl_div_loss": "true"}, "needs --use-aux-transducer-loss"),
        ({"use_aux_transducer_loss": "true"}, "must list the layers"),
        (TAPPED | {"elayers": 1}, "has 0, which is no layer before the last of 1"),
        (TAPPED | TASKS | {"etype": "lstmp", "subsample": "1_1_2"}, "--subsample thins layer 1"),
        ({"transducer_weight": 0}, "no other loss has any weight"),
    ],
)
def test_tasks_that_cannot_work_are_refused(espnet, run, flags, cause):
    assert cause in train(espnet, 1, **flags).stderr
    assert not run.exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"lm": LM}, "--lm needs a --beam-size of 2 or more"),
        ({"beam_size": 1, "nbest": 2}, "--nbest needs a --beam-size of 2 or more"),
        ({"beam_size": 2, "penalty": 1}, "--penalty has no effect on a transducer"),
        ({"model": "tasks", "decoder": "ctc"}, "only rnnt"),
    ],
)
def test_an_option_without_effect_is_refused(espnet, flags, cause):
    assert cause in complaint(evaluate(espnet, 2, **flags))
