"""`stapes eval` against asr_recog.py, from the files to the n-best lists."""

import json
import sys
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from clips import read_rows
from comparison import run_program
from model_peer import TOKENS
from recog_peer import (
    DATA,
    MODELS,
    OLD,
    as_flags,
    is_recurrent,
    recognise,
    searches_for,
    theirs,
    write_language_models,
    write_model,
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_language_models()


def ours(stapes, model, data, search):
    files = {"model": model, "data": data, "hyps": "hyps.json", "threads": 1}
    stapes.run("eval", *as_flags(files | search))
    return {row["id"]: row for row in read_rows(Path("hyps.json"))}


def text_of(tokens):
    return "".join(TOKENS[token] for token in tokens if token).replace("<space>", " ").split()


@pytest.mark.parametrize("name", MODELS)
def test_nbest_lists(stapes, name):
    write_model(name)
    worst, count = 0.0, 0
    for search in searches_for(name):
        rows, lists = ours(stapes, name, DATA, search), theirs(name, search)
        assert rows.keys() == lists.keys()
        for key, expected in lists.items():
            found = rows[key]["nbest"]
            assert expected, (key, search)
            assert [one["tokens"] for one in found] == [tokens for _, tokens in expected], search
            gaps = [abs(a["score"] - b[0]) for a, b in zip(found, expected, strict=True)]
            assert max(gaps) <= 1e-3, search
            worst, count = max(worst, *gaps), count + len(gaps)
    print(f"\n{name}: {count} hypotheses, with scores off by at most {worst:.1e}")


@pytest.mark.parametrize("name", ["location", "transformer"])
def test_the_default_is_their_beam_of_one(stapes, name):
    write_model(name)
    # Their greedy CTC is only for Transformers, and their RNN's joint beam of 1 is at fault.
    for decoder, weight in [("attention", 0)] + [("ctc", 1), ("joint", 0.3)] * (
        not is_recurrent(name)
    ):
        rows = ours(stapes, name, DATA, {"decoder": decoder})
        lists = theirs(name, {"beam_size": 1, "decode_ctc_weight": weight})
        compared = {key: text_of(found[0][1]) for key, found in lists.items() if found}
        assert compared or decoder == "joint"
        assert {key: rows[key]["pred_text"].split() for key in compared} == compared, decoder


def write_corpus():
    """Each letter is a few frames of its own sound, so that a short run learns something."""
    random = np.random.default_rng(5)
    sounds = 2 * random.normal(size=(len(TOKENS), 12))
    Path("units.txt").write_text("".join(f"{t} {i}\n" for i, t in enumerate(TOKENS[1:-1], 1)))
    for name, count in (("train", 48), ("dev", 6)):
        texts = {f"{name}{i}": random.permutation(range(3, 8))[: 2 + i % 3] for i in range(count)}
        heard = {key: sounds[tokens].repeat(12, axis=0) for key, tokens in texts.items()}
        heard = {key: (x + random.normal(size=x.shape)).astype("f") for key, x in heard.items()}
        kaldiio.save_ark(f"{name}.ark", heard, f"{name}.scp")
        rows = {}
        for key, place in map(str.split, Path(f"{name}.scp").read_text().splitlines()):
            said = {"text": text_of(texts[key])[0], "tokenid": " ".join(map(str, texts[key]))}
            rows[key] = {
                "input": [{"name": "input1", "feat": place, "shape": heard[key].shape}],
                "output": [{"name": "target1", "shape": [len(texts[key]), len(TOKENS)], **said}],
                "utt2spk": "one",
            }
        Path(f"{name}.json").write_text(json.dumps({"utts": rows}))


TRAINING = """--backend pytorch --ngpu 0 --threads 1 --train-json train.json --valid-json dev.json
    --dict units.txt --outdir run --epochs 4 --batch-size 4 --mtlalpha 0.5 --patience 0
    --num-save-attention 0 --num-save-ctc 0 --elayers 1 --dlayers 1 --eunits 24 --dunits 24
    --adim 16"""
NOAM = "--aheads 2 --opt noam --transformer-lr 0.2 --transformer-warmup-steps 10 --model-module"
DESIGNS = {
    "rnn": "--eprojs 16 --subsample 1_2 --atype location --aconv-chans 2 --aconv-filts 4 "
    "--opt adam",
    "transformer": f"{NOAM} espnet.nets.pytorch_backend.e2e_asr_transformer:E2E",
    "conformer": f"{NOAM} espnet.nets.pytorch_backend.e2e_asr_conformer:E2E --use-cnn-module true",
    "convolutions": f"{NOAM} espnet.nets.pytorch_backend.e2e_asr_transformer:E2E "
    "--transformer-encoder-selfattn-layer-type lightconv2d --ldconv-usebias true "
    "--transformer-decoder-selfattn-layer-type dynamicconv2d",
}


@pytest.mark.parametrize("design", DESIGNS)
def test_asr_recog_decodes_what_we_trained(stapes, design):
    write_corpus()
    stapes.run("asr_train", *TRAINING.split(), *DESIGNS[design].split())
    search = {"beam_size": 3, "nbest": 3, "decode_ctc_weight": 0.4, "lm": OLD, "lm_weight": 0.2}
    for weights in ["run/model.acc.best", "run/snapshot.ep.2"]:
        rows = ours(stapes, weights, "dev.json", search)
        lists = recognise(Path(weights), Path("dev.json"), search, design == "rnn")
        assert len(lists) == 6
        for key, expected in lists.items():
            found = rows[key]["nbest"]
            assert [one["tokens"] for one in found] == [tokens for _, tokens in expected]
            scores = [score for score, _ in expected]
            assert [one["score"] for one in found] == pytest.approx(scores, abs=1e-3)


def test_a_recipes_own_command_decodes_it_too(stapes):
    write_corpus()
    stapes.run("asr_train", *TRAINING.split(), *DESIGNS["rnn"].split())
    files = "--model run/model.loss.best --recog-json dev.json --result-label result.json"
    search = "--backend pytorch --beam-size 3 --ctc-weight 0.3"
    run_program(sys.executable, "-m", "espnet.bin.asr_recog", *files.split(), *search.split())
    result = json.loads(Path("result.json").read_text())["utts"]
    texts = {key: row["output"][0]["rec_text"].removesuffix("<eos>") for key, row in result.items()}
    rows = ours(stapes, "run/model.loss.best", "dev.json", {"beam_size": 3})
    assert {key: row["pred_text"] for key, row in rows.items()} == texts
    assert any(texts.values())
