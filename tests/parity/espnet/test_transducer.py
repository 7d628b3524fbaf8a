"""The transducer's searches, files and starting weights against ESPnet's."""

import json
from argparse import Namespace
from pathlib import Path

import kaldiio
import pytest
import torch
from espnet.asr.pytorch_backend.asr_init import load_trained_model, load_trained_modules
from model_cases import Case
from model_peer import FEATURES, TOKENS, Peer
from recog_peer import DATA, NARROW, as_flags, write_language_models
from test_recog import ours, text_of, write_corpus
from transducer_peer import GREEDY, MODELS, MODULE, SEARCHES, recognise, write_model

END = len(TOKENS) - 1  # which a random model may write, and no text shows


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_language_models()


def assert_same_searches(stapes, weights, data, searches):
    lists = recognise(weights, data, GREEDY)
    texts = {
        key: text_of([token for token in found[0][1] if token != END])
        for key, found in lists.items()
    }
    assert any(texts.values())
    assert {
        k: row["pred_text"].split() for k, row in ours(stapes, weights, data, {}).items()
    } == texts
    gaps = []
    for search in searches:
        rows = ours(stapes, weights, data, search)
        for key, expected in recognise(weights, data, search).items():
            found = rows[key]["nbest"]
            assert [one["tokens"] for one in found] == [tokens for _, tokens in expected], search
            assert rows[key]["pred_text"] == found[0]["text"]
            gaps += [abs(a["score"] - b[0]) for a, b in zip(found, expected, strict=True)]
    print(f"\n{weights}: {len(gaps)} hypotheses, with scores off by at most {max(gaps):.1e}")
    assert max(gaps) <= 1e-3


@pytest.mark.parametrize("name", MODELS)
def test_the_searches_are_asr_recogs(stapes, name):
    write_model(name)
    assert_same_searches(stapes, Path(name, "model.loss.best"), Path(DATA), SEARCHES)


@pytest.mark.parametrize("change", ["few_keys", "no_heads", "more_tensors"])
def test_files_that_their_decoder_takes(stapes, change):
    """It gives absent keys their defaults, and drops whatever serves only training."""
    peer = write_model("tasks")
    description, weights = Path("tasks/model.json"), Path("tasks/model.loss.best")
    sizes, state = [FEATURES, len(TOKENS)], peer.model.state_dict()
    if change == "few_keys":
        loader = {"preprocess_conf": None, "sym_space": "<space>", "sym_blank": "<blank>"}
        arguments = {k: v for k, v in peer.arguments.items() if not k.startswith(("use_", "aux_"))}
        description.write_text(json.dumps([*sizes, arguments | loader]))
    elif change == "no_heads":
        torch.save({k: v for k, v in state.items() if "_lin" not in k and "mlp" not in k}, weights)
    else:
        torch.save(state | {f"error_calculator.{k}": v for k, v in state.items()}, weights)
    assert_same_searches(stapes, weights, Path(DATA), SEARCHES[:1])


TRAINING = f"""--backend pytorch --ngpu 0 --threads 1 --train-json train.json --valid-json dev.json
    --dict units.txt --outdir run --batch-size 4 --patience 0 --model-module {MODULE} --opt noam
    --noam-lr 0.4 --noam-adim 16 --optimizer-warmup-steps 10
    --etype blstm --elayers 2 --eunits 24 --eprojs 20 --dunits 22 --dec-embed-dim 18 --joint-dim 26
    --use-ctc-loss true --use-lm-loss true --use-aux-transducer-loss true
    --aux-transducer-loss-enc-output-layers [0] --aux-transducer-loss-mlp-dim 30
    --use-symm-kl-div-loss true"""


def test_they_load_and_decode_what_we_trained(stapes):
    write_corpus()
    stapes.run("asr_train", *TRAINING.split(), "--epochs=12", "--report-cer")
    for weights in ["run/model.loss.best", "run/snapshot.ep.11"]:
        load_trained_model(weights, training=True)
        assert_same_searches(stapes, Path(weights), Path("dev.json"), SEARCHES[3:4])

    # Their own validation of the last weights, a row at a time for lack of padding.
    model, _ = load_trained_model("run/snapshot.ep.12", training=True)
    reports, letters = [], []
    model.eval().reporter.report = lambda *values: reports.append(values)
    for row in json.loads(Path("dev.json").read_text())["utts"].values():
        features = torch.tensor(kaldiio.load_mat(row["input"][0]["feat"]))[None]
        tokens = torch.tensor([list(map(int, row["output"][0]["tokenid"].split()))])
        model(features, torch.tensor([features.shape[1]]), tokens)
        letters.append(tokens.numel())
    last = json.loads(Path("run/log").read_text())[-1]
    errors = sum(report[6] * count for report, count in zip(reports, letters, strict=True))
    assert last["validation/main/cer"] == pytest.approx(errors / sum(letters))
    parts = ["loss_trans", "loss_ctc", "loss_aux_trans", "loss_symm_kl_div", "loss_lm"]
    total = sum(last[f"validation/main/{key}"] for key in parts)
    assert total == pytest.approx(last["validation/main/loss"], rel=1e-5)


def starts(stapes, data, flags):
    """Our weights after a step that changes none, and those that ESPnet starts from."""
    Path("units.txt").write_text("".join(f"{t} {i}\n" for i, t in enumerate(TOKENS[1:-1], 1)))
    files = {"train_json": data, "valid_json": data, "dict": "units.txt", "outdir": "run"}
    still = {"opt": "noam", "noam_lr": 1e-30, "noam_adim": 1, "epochs": 1, "ngpu": 0, "threads": 1}
    still |= {"batch_size": 3, "patience": 0}
    stapes.run("asr_train", *as_flags(files | still | {"model_module": MODULE} | flags))
    *sizes, arguments = json.loads(Path("run/model.json").read_text())
    theirs = load_trained_modules(*sizes, Namespace(**arguments)).state_dict()
    return torch.load("run/model.loss.best", weights_only=True), theirs


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_the_first_weights_are_drawn_as_theirs(stapes, kind):
    write_model("lstm")
    widths = ["eunits", "eprojs", "dunits", "dec_embed_dim", "joint_dim"]
    flags = MODELS["tasks"] | dict.fromkeys([*widths, "aux_transducer_loss_mlp_dim"], 72)
    drawn, theirs = starts(
        stapes, DATA, flags | {"etype": f"vggb{kind}", "dtype": kind, "subsample": 1}
    )
    assert drawn.keys() == theirs.keys()
    theirs["transducer_tasks.mlp.1.weight"] += 1  # at 0 it never learns
    for name, values in theirs.items():
        if values.dim() == 1:
            torch.testing.assert_close(drawn[name], values, msg=name)
        else:
            assert drawn[name].std().item() == pytest.approx(values.std().item(), rel=0.15), name


@pytest.mark.parametrize("kind", ["blstm", "gru", "vggbgru", "blstmp"])
def test_a_hybrid_model_and_a_language_model_lend_as_there(stapes, kind):
    shape = {"etype": kind, "elayers": 3, "eunits": 10, "eprojs": 11, "subsample": "1"}
    Path("lender").mkdir()
    Peer(Case("lender", shape), Path("lender"))
    write_model("lstm")
    flags = {"enc_init": "lender/model.loss.best", "dec_init": NARROW, "dec_init_mods": "dec."}
    borrowed, theirs = starts(stapes, DATA, shape | flags | {"dunits": 7, "dec_embed_dim": 4})
    for name in (name for name in theirs if name.startswith(("enc.", "dec."))):
        torch.testing.assert_close(borrowed[name], theirs[name], msg=name)
