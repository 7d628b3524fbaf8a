"""ESPnet's models of two speakers, on rows with two texts."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from espnet.asr.pytorch_backend.asr_mix import CustomConverter
from model_peer import SMALL, TOKENS, Peer, write_batch

# By name: the batch that gives the features and the first texts, and the second texts.
MIXTURES = {
    "mixed": ("equal", ["ce db", "bb", "cab"]),
    "mixed_unequal": ("unequal", ["ce db", "bb", "cab"]),
    "mixed_single": ("single", ["ce db"]),
    "mixed_apart": ("equal", ["e", "bd cabe", "ac"]),
    "mixed_overlong": ("equal", ["ce db", "abcde abcde a", "cab"]),
}


def tokens_of(text: str) -> list[int]:
    return [TOKENS.index("<space>" if letter == " " else letter) for letter in text]


def add_second_texts(plain: Path, texts: list[str], mixed: Path) -> None:
    utterances = json.loads(plain.read_text())["utts"]
    for row, text in zip(utterances.values(), texts, strict=True):
        said = {"text": text, "tokenid": " ".join(map(str, tokens_of(text)))}
        row["output"].append({"name": "target2", **said, "shape": [len(text), len(TOKENS)]})
        row["utt2spk"] = "two"  # as asr_recog.py needs
    mixed.write_text(json.dumps({"utts": utterances}) + "\n")


class MixturePeer(Peer):
    small = SMALL | {"num_spkrs": 2, "elayers_sd": 1, "etype": "vggblstmp", "subsample": "1"}

    def write_batch(self, folder: Path, batch: str) -> list[Any]:
        plain, texts = MIXTURES[batch]
        rows = write_batch(folder, plain)
        add_second_texts(folder / f"{plain}.json", texts, folder / f"{batch}.json")
        return [(*row, np.array(tokens_of(text))) for row, text in zip(rows, texts, strict=True)]

    def converter(self) -> Any:
        return CustomConverter(subsampling_factor=self.model.subsample[0])


class PooledPeer(MixturePeer):
    """Weights each stream's attention loss as we do, by the totals of both."""

    def build(self, kind: Any, args: Any) -> Any:
        model = super().build(kind, args)
        rows = len(self.rows)
        both = sum(len(first) + len(second) for _, first, second in self.rows)

        def pool_rnn(_: Any, given: Any, results: Any) -> Any:
            own = int((given[2] >= 0).sum())
            return results[0] * (both / (both + 2 * rows)) / (own / (own + rows)), *results[1:]

        def pool_transformer(_: Any, given: Any, loss: Any) -> Any:
            own = int((given[1] >= 0).sum()) - rows
            per_token = args.transformer_length_normalized_loss
            return loss * ((own + rows) / (both + 2 * rows) if per_token else 0.5) / (own / both)

        if hasattr(model, "dec"):
            model.dec.register_forward_hook(pool_rnn)
        else:
            model.criterion.register_forward_hook(pool_transformer)
        return model

    def parts(self, report: tuple[Any, ...]) -> dict[str, Any]:
        return {key: x for key, x in super().parts(report).items() if key != "loss.acc"}
