"""One training pass of a small ESPnet model, and of ours from the files that ESPnet would save.

The weights are a function of their names, which tests/models/espnet_rig.c computes too, so that no
fixture has to hold them.
"""

import json
import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from espnet.asr.asr_utils import torch_save
from espnet.asr.pytorch_backend.asr import CustomConverter
from espnet.bin.asr_train import get_parser
from espnet.utils.dynamic_import import dynamic_import
from model_cases import MODULES, Case

FEATURES = 17
TOKENS = ["<blank>", "<unk>", "<space>", *"abcde", "<eos>"]
TEXTS = ["ab cc", "da", "ead"]
BATCHES = {"unequal": [37, 30, 23], "equal": [37, 37, 37], "single": [37]}
GAIN = 1.5  # of a matrix; at ESPnet's own scale, a broken layer hardly moves the loss

SMALL = {
    "model_module": f"{MODULES}.e2e_asr:E2E",
    "char_list": TOKENS,
    "mtlalpha": 0.3,
    **{"etype": "blstmp", "elayers": 1, "eunits": 10, "eprojs": 11, "subsample": "1_2"},
    **{"dlayers": 1, "dunits": 13, "adim": 12, "aheads": 2, "aconv_chans": 3, "aconv_filts": 2},
}


def noise(name: str, count: int) -> Any:
    """Evenly between -1 and 1: MurmurHash3's finaliser, on a counter from the name's CRC."""
    bits = np.arange(count, dtype=np.uint32) + np.uint32(zlib.crc32(name.encode()))
    for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]:
        bits = (bits ^ (bits >> np.uint32(shift))) * np.uint32(factor)
    return bits / 2**31 - 1


def weights_for(name: str, shape: tuple[int, ...]) -> Any:
    values = noise(name, math.prod(shape)).reshape(shape)
    if len(shape) > 1:
        return values * GAIN * math.sqrt(3 / math.prod(shape[1:]))
    return 0.3 * values + name.endswith(("weight", "running_var"))


def write_batch(folder: Path, batch: str) -> list[tuple[Any, Any]]:
    """Writes BATCH.json and its features. Returns each row's features and tokens."""
    rows, utterances = [], {}
    for i, (frames, text) in enumerate(zip(BATCHES[batch], TEXTS, strict=False)):
        name = f"row{i}-{frames}"
        features = 2 * noise(name, frames * FEATURES).reshape(frames, FEATURES).astype(np.float32)
        np.save(folder / f"{name}.npy", features)
        tokens = [TOKENS.index("<space>" if letter == " " else letter) for letter in text]
        heard = {"feat": f"{name}.npy", "filetype": "npy", "shape": [frames, FEATURES]}
        said = {"text": text, "tokenid": " ".join(map(str, tokens))}
        utterances[name] = {
            "input": [{"name": "input1", **heard}],
            "output": [{"name": "target1", **said, "shape": [len(tokens), len(TOKENS)]}],
        }
        rows.append((features, np.array(tokens)))
    (folder / f"{batch}.json").write_text(json.dumps({"utts": utterances}) + "\n")
    return rows


class ListPath(str):
    """Unigram smoothing counts the end token as len(path), where the number of rows was meant."""

    def __len__(self) -> int:
        return len(json.loads(Path(self[:]).read_text())["utts"])


@dataclass
class Outcome:
    figures: dict[str, float]  # the loss, and those of its parts that both sides have
    gradients: dict[str, Any]  # zeros for a tensor that the loss does not reach
    statistics: dict[str, Any]


class Peer:
    """Leaves model.json, model.loss.best and the batch in the folder.

    A subclass replaces what its kind of model has otherwise. Its batches need names of their own,
    as the fixtures keep them all in one folder.
    """

    small: dict[str, Any] = SMALL
    input_size: Any = FEATURES  # idim and odim, as model.json has them
    classes = len(TOKENS)

    def __init__(self, case: Case, folder: Path) -> None:
        torch.set_num_threads(1)
        self.rows = self.write_batch(folder, case.batch)
        self.data = folder / f"{case.batch}.json"
        given = {**self.small, **case.arguments}
        if given.get("num_spkrs") == 2:  # outside asr_train, ours divides CTC by this size
            given["batch_size"] = len(self.rows)
        kind = dynamic_import(given["model_module"])
        parser = get_parser(required=False)
        kind.add_arguments(parser)
        args = parser.parse_args([])
        unknown = case.arguments.keys() - vars(args).keys()
        assert not unknown, f"ESPnet has no {unknown}"
        # The arguments that are not ESPnet's defaults.
        self.arguments = {k: v for k, v in given.items() if k in vars(args) or k == "char_list"}
        vars(args).update(self.arguments, train_json=ListPath(self.data))

        self.model = self.build(kind, args)
        # A shared tensor goes by its first name.
        for name, tensor in [*self.model.named_parameters(), *self.statistics().items()]:
            tensor.data.copy_(torch.tensor(weights_for(name, tuple(tensor.shape))))
        (folder / "model.json").write_text(json.dumps([self.input_size, self.classes, vars(args)]))
        torch_save(str(folder / "model.loss.best"), self.model)

    def write_batch(self, folder: Path, batch: str) -> list[Any]:
        return write_batch(folder, batch)

    def build(self, kind: Any, args: Any) -> Any:
        return kind(self.input_size, self.classes, args)

    def converter(self) -> Any:
        return CustomConverter(subsampling_factor=self.model.subsample[0])

    def forward(self) -> Any:
        """The loss of all rows."""
        return self.model(*self.converter()([tuple(map(list, zip(*self.rows, strict=True)))]))

    def parts(self, report: tuple[Any, ...]) -> dict[str, Any]:
        """What the model gave its reporter, under our names."""
        parts = dict(zip(["loss.ctc", "loss.attention", "loss.acc"], report, strict=False))
        if self.arguments.get("lsm_type"):  # ESPnet's has the smoothing in it, which is ours apart
            del parts["loss.attention"]
        return parts

    def statistics(self) -> dict[str, Any]:
        return {name: x for name, x in self.model.named_buffers() if ".running_" in name}

    def train_once(self) -> Outcome:
        reports = []
        self.model.reporter.report = lambda *values: reports.append(values)
        self.model.train()
        loss = self.forward()
        loss.backward()

        parts = self.parts(reports[0])
        figures = {name: float(value) for name, value in parts.items() if value is not None}
        gradients = {
            name: torch.zeros_like(weight) if weight.grad is None else weight.grad
            for name, weight in self.model.named_parameters()
        }
        return Outcome({"loss": loss.item(), **figures}, gradients, self.statistics())
