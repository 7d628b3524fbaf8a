"""Models of several encoders against asr_recog.py, and their pictures against ESPnet's."""

import json
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import torch
from espnet.asr.pytorch_backend.asr_init import load_trained_model
from multi_encoder_recog import (
    MODELS,
    greedy_texts,
    searches_for,
    theirs,
    weighings,
    write_model,
)
from recog_peer import OLD, write_language_models
from test_recog import TRAINING, ours, write_corpus


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_language_models()


def score_gaps(stapes, weights, data, search):
    rows, lists = ours(stapes, weights, data, search), theirs(Path(weights), Path(data), search)
    assert rows.keys() == lists.keys()
    gaps = []
    for key, expected in lists.items():
        found = rows[key]["nbest"]
        assert expected, (key, search)
        assert [one["tokens"] for one in found] == [tokens for _, tokens in expected], search
        gaps += [abs(a["score"] - b[0]) for a, b in zip(found, expected, strict=True)]
    assert max(gaps) <= 1e-3, search
    return gaps


@pytest.mark.parametrize("name", MODELS)
def test_nbest_lists(stapes, name):
    peer = write_model(name)
    searches = searches_for(len(peer.input_size))
    gaps = []
    for search in searches if name in ("unlike", "shared") else searches[:2]:
        gaps += score_gaps(stapes, "model.loss.best", peer.data, search)
    print(f"\n{name}: {len(gaps)} hypotheses, with scores off by at most {max(gaps):.1e}")


@pytest.mark.parametrize("name", ["unlike", "shared", "dot"])
def test_greedy_ctc_takes_the_likeliest_of_the_heads_paths(stapes, name):
    peer = write_model(name)
    count = len(peer.input_size)
    for weights in [*weighings(count), ",".join("1" * count)]:
        search = {"decoder": "ctc", "weights_ctc_dec": weights}
        rows = ours(stapes, "model.loss.best", peer.data, search)
        assert [row["pred_text"] for row in rows.values()] == greedy_texts(peer, weights)


def add_second_input(name):
    """Fewer frames of fewer features. Returns the first row's inputs and tokens."""
    rows = json.loads(Path(f"{name}.json").read_text())["utts"]
    for key, row in rows.items():
        features = kaldiio.load_mat(row["input"][0]["feat"])[::3, :7]
        np.save(f"{key}.npy", features)
        heard = {"feat": f"{key}.npy", "filetype": "npy", "shape": features.shape}
        row["input"].append({"name": "input2", **heard})
    Path(f"{name}.json").write_text(json.dumps({"utts": rows}))
    key, row = next(iter(rows.items()))
    inputs = [kaldiio.load_mat(row["input"][0]["feat"]), np.load(f"{key}.npy")]
    return inputs, list(map(int, row["output"][0]["tokenid"].split()))


SEVERAL = """--num-encs 2 --eprojs 16 --subsample 1_2 --subsample 1 --atype location --atype dot
    --aconv-chans 2 --aconv-filts 4 --han-type add --han-dim 8 --opt adam --num-save-attention 1
    --num-save-ctc 1"""


@pytest.mark.parametrize("shared", ["false", "true"])
def test_espnet_loads_draws_and_decodes_what_we_trained(stapes, shared):
    write_corpus()
    add_second_input("train")
    inputs, tokens = add_second_input("dev")
    stapes.run("asr_train", *TRAINING.split(), *SEVERAL.split(), "--share-ctc", shared)
    search = {"beam_size": 3, "nbest": 3, "decode_ctc_weight": 0.4, "lm": OLD, "lm_weight": 0.2}
    for weights in ["run/model.acc.best", "run/snapshot.ep.2"]:
        score_gaps(stapes, weights, "dev.json", search)

    model, _ = load_trained_model("run/snapshot.ep.2")
    batch = [torch.tensor(x)[None] for x in inputs], [torch.tensor([len(x)]) for x in inputs]
    attentions = model.calculate_all_attentions(*batch, torch.tensor([tokens]))
    chances = model.calculate_all_ctc_probs(*batch, torch.tensor([tokens]))
    files = [f"att_ws/dev0.ep.2.{name}" for name in ("att1", "att2", "han")]
    files += [f"ctc_prob/dev0.ep.2.{name}" for name in ("ctc1", "ctc2")]
    for file, expected in zip(files, [*attentions, *chances], strict=True):
        np.testing.assert_allclose(np.load(f"run/{file}.npy"), expected[0], atol=1e-5)
