"""Small models of several encoders, and what asr_recog.py makes of them.

Run as a program, it writes tests/fixtures/espnet/multi_encoder.
"""

import itertools
import json
import os
from pathlib import Path
from typing import Any

import torch
from cases_decoders import ATTENTIONS
from cases_streams import UNLIKE, case
from espnet.asr.asr_utils import torch_save
from multi_encoder_peer import MultiEncoderPeer
from recog_peer import BEAM, SEARCHES, NBest, Search, recognise

FOLDER = Path(__file__).parents[2] / "fixtures/espnet/multi_encoder"
# ESPnet's decoding fails if a first factor is above 1.
SMALLER = {"subsample": ["1_2_2", "1", "1_2"], "dunits": 7, "eprojs": 6}
MODELS = {
    "unlike": case("unlike", UNLIKE | SMALLER, "inputs3"),
    "shared": case("shared", {"share_ctc": True, "han_type": "add", "dtype": "gru"}),
    **{kind: case(kind, {"han_type": kind}) for kind in ATTENTIONS},
}


def write_model(name: str) -> MultiEncoderPeer:
    """With its rows, into the working directory."""
    peer = MultiEncoderPeer(MODELS[name], Path())
    with torch.no_grad():  # so that texts of many lengths compete
        peer.model.dec.output.weight *= 2
        peer.model.dec.output.bias[-1] += 1
        for head in peer.model.ctc:
            head.ctc_lo.bias[0] += 1
            head.ctc_lo.bias[-1] -= 5  # no text has the end token
    torch_save("model.loss.best", peer.model)
    return peer


def weighings(count: int) -> list[str]:
    return [",".join(weights[:count]) for weights in (["5", "1", "2"], ["0", "1", "0"])]


def searches_for(count: int) -> list[Search]:
    joint = {**BEAM, "decode_ctc_weight": 0.6}
    return SEARCHES + [joint | {"weights_ctc_dec": weights} for weights in weighings(count)]


def theirs(weights: Path, data: Path, search: Search) -> dict[str, NBest]:
    """asr_recog.py must be told what model.json says."""
    arguments = json.loads(weights.with_name("model.json").read_text())[2]
    search = dict(search)
    given = search.pop("weights_ctc_dec", None)
    heads = given.split(",") if given else map(str, arguments["weights_ctc_dec"])
    config = Path("decode.yaml")
    config.write_text(f"num-encs: {arguments['num_encs']}\nweights-ctc-dec: [{', '.join(heads)}]\n")
    lists = recognise(weights, data, search | {"config": config}, recurrent=True)
    config.unlink()
    return lists


def likeliest_path(model: Any, inputs: list[Any], weights: list[float]) -> list[int]:
    """Of the best paths of the heads that have weight, by PyTorch's CTC loss."""
    with torch.no_grad():
        heads = [
            (weight, model.ctc[0 if model.share_ctc else i].log_softmax(frames[None])[0])
            for i, (weight, frames) in enumerate(zip(weights, model.encode(inputs), strict=True))
            if weight > 0
        ]

    def loss(path: list[int]) -> float:
        labels = torch.tensor(path, dtype=torch.long)
        return sum(
            weight * float(torch.ctc_loss(x[:, None], labels, [len(x)], [len(path)], reduction=2))
            for weight, x in heads
        )

    heaviest_first = sorted(heads, key=lambda head: -head[0])
    runs = (itertools.groupby(x.argmax(1).tolist()) for _, x in heaviest_first)
    return min(([token for token, _ in run if token] for run in runs), key=loss)


def greedy_texts(peer: MultiEncoderPeer, weights: str) -> list[str]:
    numbers = list(map(float, weights.split(",")))
    paths = [likeliest_path(peer.model, list(row[:-1]), numbers) for row in peer.rows]
    texts = ["".join(peer.model.char_list[token] for token in path) for path in paths]
    return [" ".join(text.replace("<space>", " ").split()) for text in texts]


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    os.chdir(FOLDER)
    peer = write_model("unlike")
    lines: list[dict[str, Any]] = []
    for search in searches_for(3):
        search = search | {"lm": f"../recog/{search['lm']}"} if "lm" in search else search
        lists = {
            key: [[round(score, 4), "".join(map(str, tokens))] for score, tokens in found]
            for key, found in theirs(Path("model.loss.best"), peer.data, search).items()
        }
        lines.append({"search": search, "lists": lists})
    for weights in [*weighings(3), "1,1,1", "1,1,3"]:
        search = {"decoder": "ctc", "weights_ctc_dec": weights}
        lines.append({"search": search, "texts": greedy_texts(peer, weights)})
    cases = ",\n".join(json.dumps(line, separators=(",", ":")) for line in lines)
    Path("expected.json").write_text(f"[\n{cases}\n]\n")


if __name__ == "__main__":
    main()
