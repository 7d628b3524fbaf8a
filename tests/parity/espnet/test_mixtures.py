"""Two speakers: decoding against asr_recog.py, the files both ways, and the starting weights."""

import json
from pathlib import Path

import pytest
import torch
from cases_mixtures import BY_UTTERANCE, LINEAR, RNN, TRANSFORMER, exact, pooled
from clips import read_rows
from espnet.asr.asr_utils import torch_save
from espnet.asr.pytorch_backend.asr_init import load_trained_model
from espnet.bin import asr_recog
from mixture_peer import MixturePeer
from model_peer import FEATURES, TOKENS
from recog_peer import OLD, RULED_OUT, THEIR_NAMES, as_flags, write_language_models

MODELS = {"rnn": RNN, "spa": {**RNN, "spa": True}, "transformer": LINEAR}
DATA = "mixed_unequal.json"
BEAM = {"beam_size": 3, "nbest": 4}
SEARCHES = [
    {**BEAM, "decode_ctc_weight": 0.3},
    {**BEAM, "decode_ctc_weight": 0},
    {**BEAM, "decode_ctc_weight": 0.5, "lm": OLD, "lm_weight": 0.8, "penalty": 0.7},
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_language_models()


def ours(stapes, weights, search):
    """Rows without references keep their voices in the model's order."""
    rows = json.loads(Path(DATA).read_text())["utts"]
    bare = {key: row | {"output": []} for key, row in rows.items()}
    Path("bare.json").write_text(json.dumps({"utts": bare}))
    files = {"model": weights, "data": "bare.json", "hyps": "hyps.json", "threads": 1}
    stapes.run("eval", *as_flags(files | search))
    return {row["id"]: row["voices"] for row in read_rows(Path("hyps.json"))}


def theirs(weights, search, recurrent):
    flags = {THEIR_NAMES.get(name, name): value for name, value in search.items()}
    flags |= {"model": weights, "recog_json": DATA, "result_label": "result.json", "verbose": 0}
    flags |= {"backend": "pytorch", "num_spkrs": 2, "batchsize": int(recurrent)}
    asr_recog.main(as_flags(flags))
    rows = json.loads(Path("result.json").read_text())["utts"]
    return {key: row["output"] for key, row in rows.items()}


def compare_lists(stapes, weights, search, recurrent):
    """Returns the gaps between the scores."""
    found, expected = ours(stapes, weights, search), theirs(weights, search, recurrent)
    assert found.keys() == expected.keys()
    gaps = []
    for key, voices in expected.items():
        for voice, ranked in zip(found[key], voices, strict=True):
            ranked = [one for one in ranked if one["score"] > RULED_OUT]
            ids = [map(int, one["rec_tokenid"].split()) for one in ranked]
            tokens = [[token for token in one if token != len(TOKENS) - 1] for one in ids]
            assert tokens
            assert [one["tokens"] for one in voice["nbest"]] == tokens, (key, search)
            pairs = zip(voice["nbest"], ranked, strict=True)
            gaps += [abs(a["score"] - b["score"]) for a, b in pairs]
    assert max(gaps) <= 1e-3
    return gaps


@pytest.mark.parametrize("name", MODELS)
def test_both_voices_nbest_lists(stapes, name):
    model = MixturePeer(exact(name, MODELS[name], "mixed_unequal"), Path()).model
    recurrent = hasattr(model, "dec")
    with torch.no_grad():  # so that texts of many lengths compete
        (model.dec.output if recurrent else model.decoder.output_layer).weight *= 2
        model.ctc.ctc_lo.bias[0] += 1
    torch_save("model.loss.best", model)
    # Without CTC, ESPnet's RNN model of two speakers fails.
    searches = [x for x in SEARCHES if x["decode_ctc_weight"] > 0 or not recurrent]
    gaps = [gap for x in searches for gap in compare_lists(stapes, "model.loss.best", x, recurrent)]
    print(f"\n{name}: {len(gaps)} hypotheses, with scores off by at most {max(gaps):.1e}")


def train(stapes, arguments, **changes):
    MixturePeer(exact("rows", LINEAR), Path()).write_batch(Path(), "mixed_unequal")
    Path("units.txt").write_text("".join(f"{t} {i}\n" for i, t in enumerate(TOKENS[1:-1], 1)))
    flags = {"train_json": DATA, "valid_json": DATA, "dict": "units.txt", "outdir": "run"}
    flags |= {"backend": "pytorch", "ngpu": 0, "threads": 1, "num_spkrs": 2, "opt": "adam"}
    flags |= {"batch_size": 3}
    flags |= {"elayers": 1, "elayers_sd": 1, "dlayers": 1, "eunits": 24, "dunits": 24, "adim": 24}
    if "atype" in arguments:
        flags |= {"etype": "vggblstmp", "eprojs": 24, "aconv_chans": 2, "aconv_filts": 2}
    flags |= arguments | changes
    switches = ["--spa"] * flags.pop("spa", False)
    stapes.run("asr_train", *as_flags(flags), *switches)
    return "run/model.loss.best"


@pytest.mark.parametrize("name", ["spa", "transformer"])
def test_asr_recog_decodes_what_we_trained(stapes, name):
    weights = train(stapes, MODELS[name], epochs=3)
    compare_lists(stapes, weights, SEARCHES[0], name == "spa")


@pytest.mark.parametrize(
    "arguments", [MODELS["spa"], {**TRANSFORMER, "transformer_init": "kaiming_normal"}]
)
def test_the_starting_weights_are_drawn_alike(stapes, arguments):
    model, args = load_trained_model(train(stapes, arguments, epochs=1, opt="adadelta", eps=1e-30))
    torch.manual_seed(0)
    fresh = dict(type(model)(FEATURES, len(TOKENS), args).named_parameters())
    for name, values in model.named_parameters():
        if values.numel() >= 16:
            sizes = [x.square().mean().sqrt().item() for x in (values, fresh[name])]
            spread = 4 / values.numel() ** 0.5
            assert sizes[0] == pytest.approx(sizes[1], rel=spread, abs=1e-6), name


@pytest.mark.parametrize(
    ("arguments", "documented"), [(RNN, 0.001), (LINEAR, 0.009), (LINEAR | BY_UTTERANCE, 0.19)]
)
def test_how_far_pooling_moves_the_attention_loss(arguments, documented):
    """test_models.py holds our pass to the pooled one. The rows' texts are far from equal."""
    cases = [exact("own", arguments, "mixed_apart"), pooled("pooled", arguments)]
    own, ours = (case.peer_class()(case, Path()).train_once() for case in cases)
    first, second = (torch.cat([x.flatten() for x in o.gradients.values()]) for o in (own, ours))
    loss = abs(ours.figures["loss.attention"] / own.figures["loss.attention"] - 1)
    gradient = ((second - first).norm() / first.norm()).item()
    print(f"\nthe attention loss differs by {loss:.1e}, and the whole gradient by {gradient:.1e}")
    assert loss == pytest.approx(documented, rel=0.05)
