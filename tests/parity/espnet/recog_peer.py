"""Small recognisers and language models as ESPnet saves them, and what asr_recog.py makes of them.

A search is written with the options of `stapes eval`, and with paths from the working directory.
"""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from cases_convolutions import BIASED, KINDS, LINEAR, both
from espnet.asr.asr_utils import torch_save
from espnet.bin import asr_recog
from espnet.nets.lm_interface import dynamic_import_lm
from model_cases import CONFORMER, TRANSFORMER, Case
from model_peer import TOKENS, Peer, weights_for

RULED_OUT = -1e6  # ESPnet's logarithm of 0 is -1e10, times a weight
DATA = "unequal.json"

Search = dict[str, Any]
NBest = list[tuple[float, list[int]]]

RELATIVE = {
    **CONFORMER,
    "transformer_encoder_pos_enc_layer_type": "rel_pos",
    "transformer_encoder_selfattn_layer_type": "rel_selfattn",
    **{"macaron_style": True, "use_cnn_module": True, "cnn_module_kernel": 5},
}
MODELS: dict[str, dict[str, Any]] = {
    "location": {"atype": "location"},
    "gru": {"atype": "coverage_location", "dtype": "gru", "dlayers": 2, "context_residual": True},
    "heads": {"atype": "multi_head_multi_res_loc", "dlayers": 2},
    "recurrent": {"atype": "location_recurrent"},
    "window": {"atype": "location2d", "awin": 3},
    "coverage": {"atype": "coverage"},
    "dot": {"atype": "dot"},
    "transformer": {**TRANSFORMER, "dlayers": 2, "transformer_input_layer": "linear"},
    "conformer": {**RELATIVE, "rel_pos_type": "latest"},
    "legacy": {**RELATIVE, "transformer_input_layer": "linear"},
    **{kind: both(kind) | BIASED | LINEAR for kind in KINDS},
}
LANGUAGE_MODELS: dict[str, dict[str, Any]] = {
    "lm-old": {"layer": 2, "unit": 6},  # before there were any of the other keys
    "lm-narrow": {"layer": 1, "unit": 7, "type": "lstm", "embed_unit": 4},
    "lm-gru": {"layer": 2, "unit": 6, "type": "gru", "tie_weights": True},
    "lm-sequential": {"layer": 2, "unit": 6, "type": "lstm", "model_module": "seq_rnn"},
}
OLD, NARROW, GRU, SEQUENTIAL = (f"{name}/rnnlm.model.best" for name in LANGUAGE_MODELS)
SNAPSHOT = "lm-narrow/snapshot.ep.1"

BEAM = {"beam_size": 4, "nbest": 6}
SEARCHES: list[Search] = [
    {**BEAM, "decode_ctc_weight": 0.3},
    {**BEAM, "decode_ctc_weight": 0},
    {**BEAM, "decode_ctc_weight": 1},
    {**BEAM, "decode_ctc_weight": 0.5, "lm": OLD, "lm_weight": 0.8, "penalty": 0.7},
    {**BEAM, "decode_ctc_weight": 0, "lm": NARROW, "lm_weight": 1.5, "max_length_ratio": 0.6},
    {**BEAM, "decode_ctc_weight": 1, "lm": SNAPSHOT, "lm_weight": 0.5, "penalty": -0.4},
    {**BEAM, "decode_ctc_weight": 0.2, "max_length_ratio": 0.7, "min_length_ratio": 0.3},
    # CTC sees every token. A wider beam would have room for the blank, which ESPnet mishandles.
    {"beam_size": 6, "nbest": 12, "decode_ctc_weight": 0.3, "lm": NARROW},
]
# ESPnet reads these only with --api v2, which is our search for a Transformer's CTC head.
LATER_SEARCHES: list[Search] = [
    {**BEAM, "decode_ctc_weight": 1, "lm": GRU, "lm_weight": 1},
    {**BEAM, "decode_ctc_weight": 1, "lm": SEQUENTIAL, "lm_weight": 1},
]
THEIR_NAMES = {
    "decode_ctc_weight": "ctc_weight",
    "lm": "rnnlm",
    "max_length_ratio": "maxlenratio",
    "min_length_ratio": "minlenratio",
}


def is_recurrent(name: str) -> bool:
    return "model_module" not in MODELS[name]


def searches_for(name: str) -> list[Search]:
    return SEARCHES + ([] if is_recurrent(name) else LATER_SEARCHES)


def write_model(name: str) -> None:
    """Into the folder of that name. The rows go to the working directory."""
    folder = Path(name)
    folder.mkdir(exist_ok=True)
    model = Peer(Case(name, MODELS[name]), folder).model
    output = model.dec.output if is_recurrent(name) else model.decoder.output_layer
    with torch.no_grad():  # so that texts of many lengths compete
        output.weight *= 2
        output.bias[-1] += 1
        model.ctc.ctc_lo.bias[0] += 2
    torch_save(str(folder / "model.loss.best"), model)
    for path in [folder / DATA, *folder.glob("*.npy")]:
        path.replace(path.name)
    rows = json.loads(Path(DATA).read_text())["utts"]
    spoken = {key: row | {"utt2spk": "one"} for key, row in rows.items()}  # as asr_recog.py needs
    Path(DATA).write_text(json.dumps({"utts": spoken}) + "\n")


def write_language_models() -> None:
    usual = {"backend": "pytorch", "dropout_rate": 0.5, "n_vocab": len(TOKENS)}
    usual["char_list_dict"] = {token: i for i, token in enumerate(TOKENS)}
    for name, description in LANGUAGE_MODELS.items():
        folder = Path(name)
        folder.mkdir(exist_ok=True)
        kind = dynamic_import_lm(description.get("model_module", "default"), "pytorch")
        model = kind(len(TOKENS), Namespace(**{"type": "lstm", **usual, **description}))
        for key, weight in model.named_parameters():
            weight.data.copy_(torch.from_numpy(2 * weights_for(key, tuple(weight.shape))))
        torch_save(str(folder / "rnnlm.model.best"), model)
        (folder / "model.json").write_text(json.dumps(usual | description) + "\n")
    weights = torch.load(NARROW, weights_only=True)
    torch.save({"trainer": {"epoch": 1}, "model": weights, "optimizer": {"state": {}}}, SNAPSHOT)


def as_flags(search: Search) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in search.items()]


def recognise(weights: Path, data: Path, search: Search, recurrent: bool) -> dict[str, NBest]:
    """By each row's id, without end tokens and without what CTC has ruled out."""
    flags = as_flags({THEIR_NAMES.get(name, name): value for name, value in search.items()})
    if not recurrent:
        searches_by_ctc = search["decode_ctc_weight"] == 1 and search["beam_size"] > 1
        flags += ["--api=v2"] if searches_by_ctc else ["--batchsize=0"]
    result = Path("recognised.json")
    files = {"model": weights, "recog_json": data, "result_label": result}
    asr_recog.main([*as_flags(files), "--backend=pytorch", "--verbose=0", *flags])
    rows = json.loads(result.read_text())["utts"]
    result.unlink()
    end = json.loads(weights.with_name("model.json").read_text())[1] - 1
    return {
        key: [
            (
                one["score"],
                [token for token in map(int, one["rec_tokenid"].split()) if token != end],
            )
            for one in row["output"]
            if one["score"] > RULED_OUT
        ]
        for key, row in rows.items()
    }


def theirs(name: str, search: Search) -> dict[str, NBest]:
    return recognise(Path(name, "model.loss.best"), Path(DATA), search, is_recurrent(name))
