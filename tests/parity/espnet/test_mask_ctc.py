"""Mask-CTC's masks, decoding and files against ESPnet's. test_models.py has its gradients."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from cases_mask_ctc import MASK_CTC
from espnet.asr.pytorch_backend.asr_init import load_trained_model
from espnet.nets.pytorch_backend.maskctc.add_mask_token import mask_uniform
from mask_ctc_peer import MODELS, SEARCHES, our_draws, their_texts, write_model
from model_peer import TOKENS
from recog_peer import DATA
from scipy.stats import chi2_contingency
from test_recog import NOAM, TRAINING, ours, write_corpus


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def our_texts(*arguments):
    return {key: row["pred_text"] for key, row in ours(*arguments).items()}


def test_the_masks_have_their_distribution():
    labels, rows = [3, 4, 5, 6, 7], 10000
    np.random.seed(0)  # noqa: NPY002
    inputs, _ = mask_uniform(torch.tensor([labels] * rows), 0, 8, -1)
    theirs = Counter(frozenset(np.flatnonzero(row == 0)) for row in inputs.numpy())
    own = Counter(frozenset(our_draws(key, labels)) for key in range(rows))
    assert own.keys() == theirs.keys()
    assert chi2_contingency([[own[masks], theirs[masks]] for masks in own])[1] > 0.01


@pytest.mark.parametrize("name", MODELS)
def test_the_texts_are_those_of_asr_recog(stapes, name):
    write_model(name)
    seen = set()
    for search in SEARCHES:
        expected = their_texts(Path(name, "model.loss.best"), DATA, search)
        assert our_texts(stapes, name, DATA, search) == expected, search
        seen.add(json.dumps(expected))
    assert len(seen) > 3


@pytest.mark.parametrize(
    "flags",
    [
        "--elayers 2 --intermediate-ctc-layer 1 --intermediate-ctc-weight 0.2 "
        "--self-conditioning true",
        "--maskctc-use-conformer-encoder true --use-cnn-module true --self-conditioning true "
        "--transformer-encoder-pos-enc-layer-type rel_pos "
        "--transformer-encoder-selfattn-layer-type rel_selfattn",
    ],
    ids=["transformer", "conformer"],
)
def test_espnet_loads_and_decodes_what_we_trained(stapes, flags):
    write_corpus()
    stapes.run("asr_train", *f"{TRAINING} {NOAM} {MASK_CTC['model_module']} {flags}".split())
    weights = Path("run/model.acc.best")
    model, arguments = load_trained_model(str(weights))
    model.load_state_dict(torch.load(weights, weights_only=True), strict=True)
    assert arguments.char_list == [*TOKENS, "<mask>"]
    assert model.mask_token == len(TOKENS)
    for search in SEARCHES[:3]:
        expected = their_texts(weights, "dev.json", search)
        assert any(expected.values())
        assert our_texts(stapes, weights, "dev.json", search) == expected, search
