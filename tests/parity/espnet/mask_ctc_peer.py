"""ESPnet's Mask-CTC, trained with the masks that Stapes draws, and decoded by asr_recog.py.

As a program, it writes tests/fixtures/espnet/mask_ctc.
"""

import json
import os
import tempfile
from pathlib import Path
from shutil import copy
from typing import Any
from unittest.mock import patch

import torch
from cases_mask_ctc import CONFORMER, LINEAR, TAPPED, case
from espnet.asr.asr_utils import torch_save
from espnet.bin import asr_recog
from model_peer import SMALL, TOKENS, Peer
from recog_peer import DATA, Search, as_flags

FIXTURES = Path(__file__).parents[2] / "fixtures/espnet/mask_ctc"
RANDOM_MASKS = 21  # in src/base/random.h
WORD = 2**32 - 1

MODELS: dict[str, dict[str, Any]] = {
    "transformer": LINEAR,
    "conditioned": LINEAR | TAPPED | {"self_conditioning": True},
    "conformer": LINEAR | CONFORMER,
    "subsampled": CONFORMER,
}
SEARCHES: list[Search] = [
    {},
    {"maskctc_probability_threshold": 0},
    {"maskctc_probability_threshold": 0.6},
    {"maskctc_probability_threshold": 0.8, "maskctc_n_iterations": 3},
    {"maskctc_probability_threshold": 0.9, "maskctc_n_iterations": 0},
    {"maskctc_probability_threshold": 1, "maskctc_n_iterations": 1},
    {"maskctc_probability_threshold": 1, "maskctc_n_iterations": 4},
]


def philox(key: int, position: int, use: int) -> int:
    """As `draw` in src/base/random.c."""
    a, b, c, d = position & WORD, position >> 32, use, WORD
    low, high = key & WORD, key >> 32
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (second >> 32) ^ b ^ low, second & WORD, (first >> 32) ^ d ^ high, first & WORD
        low, high = (low + 0x9E3779B9) & WORD, (high + 0xBB67AE85) & WORD
    return b << 32 | a


def our_draws(key: int, labels: list[int]) -> list[int]:
    """The positions that mask_ctc_draw picks. Any other would show in the losses."""
    for label in labels:
        key = philox(key, label, RANDOM_MASKS)
    below = [philox(key, i, 0) * len(labels) >> 64 for i in range(len(labels) + 1)]
    return below[1 : below[0] + 2]


class MaskPeer(Peer):
    small = SMALL | {"char_list": [*TOKENS, "<mask>"]}

    def forward(self) -> Any:
        """Only the two draws of ESPnet's mask_uniform are replaced. Our rows' keys count from 1."""
        draws = [our_draws(key, row[1].tolist()) for key, row in enumerate(self.rows, 1)]
        with (
            patch("numpy.random.randint", side_effect=list(map(len, draws))),
            patch("numpy.random.choice", side_effect=draws),
        ):
            return super().forward()


def write_model(name: str) -> None:
    """Into the folder of that name. The rows go to the working directory."""
    folder = Path(name)
    folder.mkdir()
    model = MaskPeer(case(name, MODELS[name], "unequal"), folder).model
    with torch.no_grad():  # so that a guess depends on the other tokens, and may be the mask
        for layer in model.decoder.decoders:
            layer.self_attn.linear_out.weight *= 4
        model.decoder.output_layer.bias[-1] += 0.5
        model.ctc.ctc_lo.weight *= 2
    torch_save(str(folder / "model.loss.best"), model)
    for path in folder.glob("*.npy"):
        path.replace(path.name)
    rows = json.loads((folder / DATA).read_text())["utts"]
    spoken = {key: row | {"utt2spk": "one"} for key, row in rows.items()}  # as asr_recog.py needs
    Path(DATA).write_text(json.dumps({"utts": spoken}) + "\n")


def their_texts(weights: Path, data: Path | str, search: Search) -> dict[str, str]:
    """By each row's id, without the symbols that spell nothing."""
    files = {"model": weights, "recog_json": data, "result_label": "recognised.json"}
    asr_recog.main([*as_flags(files | search), "--backend=pytorch", "--verbose=0", "--batchsize=0"])
    texts = {}
    for key, row in json.loads(Path("recognised.json").read_text())["utts"].items():
        text = row["output"][0]["rec_text"]
        for symbol in ("<blank>", "<eos>", "<mask>"):
            text = text.replace(symbol, "")
        texts[key] = " ".join(text.split())
    return texts


def main() -> None:
    """The rows are those of tests/fixtures/espnet/recog."""
    FIXTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_model("transformer")
        weights = Path("transformer/model.loss.best")
        cases = [{"search": s, "texts": their_texts(weights, DATA, s)} for s in SEARCHES]
        copy(weights, FIXTURES)
        idim, odim, arguments = json.loads(weights.with_name("model.json").read_text())
    (FIXTURES / "model.json").write_text(
        json.dumps([idim, odim, arguments | {"train_json": None}]) + "\n"
    )
    (FIXTURES / "expected.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
