"""ESPnet's e2e_asr_mulenc, on inputs that differ in length and size."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from espnet.asr.asr_utils import format_mulenc_args
from espnet.asr.pytorch_backend.asr import CustomConverterMulEnc
from model_cases import MODULES
from model_peer import SMALL, TEXTS, TOKENS, Peer, noise

SIZES = [7, 5, 9, 4, 6]
# Each input's frames in each row. ESPnet needs the longest row first in all of them.
BATCHES = {
    "inputs2": [[37, 30, 23], [21, 20, 11]],
    "inputs3": [[37, 30, 23], [21, 20, 11], [44, 25, 25]],
    "inputs5": [[13 + i, 12, 11] for i in range(5)],
    "inputs2-equal": [[37, 37, 37], [21, 21, 21]],
    "inputs2-single": [[37], [21]],
    "inputs2-short": [[37, 30, 23], [5, 4, 3]],  # too few for the first text
}


class MultiEncoderPeer(Peer):
    small = SMALL | {
        "model_module": f"{MODULES}.e2e_asr_mulenc:E2E",
        **{"num_encs": 2, "subsample": ["1_2", "1"], "atype": ["location", "add"], "awin": 3},
        **{"han_dim": 6, "han_heads": 2, "han_win": 2, "han_conv_chans": 2, "han_conv_filts": 1},
        **{"weights_ctc_train": [3.0, 1.0], "weights_ctc_dec": [1.0, 2.0]},
    }

    def write_batch(self, folder: Path, batch: str) -> list[Any]:
        self.input_size = SIZES[: len(BATCHES[batch])]
        rows, utterances = [], {}
        for i, lengths in enumerate(zip(*BATCHES[batch], strict=True)):
            features, inputs = [], []
            for n, shape in enumerate(zip(lengths, self.input_size, strict=True), 1):
                name = f"input{n}-row{i}-{shape[0]}.npy"
                features.append(2 * noise(name, shape[0] * shape[1]).reshape(shape).astype("f"))
                np.save(folder / name, features[-1])
                inputs.append(
                    {"name": f"input{n}", "feat": name, "filetype": "npy", "shape": shape}
                )
            tokens = [TOKENS.index("<space>" if letter == " " else letter) for letter in TEXTS[i]]
            said = {"text": TEXTS[i], "tokenid": " ".join(map(str, tokens))}
            output = {"name": "target1", **said, "shape": [len(tokens), len(TOKENS)]}
            utterances[f"row{i}"] = {"input": inputs, "output": [output], "utt2spk": "one"}
            rows.append((*features, np.array(tokens)))
        (folder / f"{batch}.json").write_text(json.dumps({"utts": utterances}) + "\n")
        return rows

    def build(self, kind: Any, args: Any) -> Any:
        return super().build(kind, format_mulenc_args(args))

    def converter(self) -> Any:
        return CustomConverterMulEnc([factors[0] for factors in self.model.subsample_list])

    def parts(self, report: tuple[Any, ...]) -> dict[str, Any]:
        (weighted, *heads), *others = report
        own = {f"loss.ctc{n}_loss": loss for n, loss in enumerate(heads, 1)}
        return super().parts((weighted, *others)) | own
