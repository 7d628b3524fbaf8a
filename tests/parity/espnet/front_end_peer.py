"""ESPnet's models with --use-frontend, on the spectra of a few microphones."""

import json
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from espnet.asr.pytorch_backend import asr_mix
from espnet.nets.pytorch_backend.nets_utils import to_torch_tensor
from model_cases import MODULES
from model_peer import SMALL, TEXTS, TOKENS, Outcome, Peer, noise

BINS, MELS = 9, 4
# Each row's frames; the channels, or None for no such axis; and each channel's noise of its own.
ARRAYS: dict[str, tuple[list[int], int | None, float]] = {
    "array": ([29, 29], 3, 0.3),
    "array-unequal": ([37, 30, 23], 3, 0.3),
    "array-close": ([60, 60], 4, 0.002),
    "array-of-one": ([29, 29], 1, 0.3),
    "no-array": ([29, 21], None, 0.3),
}


def complex_noise(name: str, *shape: int) -> Any:
    return noise(name, 2 * int(np.prod(shape))).view(np.complex128).reshape(shape)


def spectrum(name: str, frames: int, channels: int | None, own: float) -> Any:
    """A source that comes and goes, and its echo, each from a direction of its own."""
    count = channels or 1
    source = complex_noise(name, frames, 1, BINS) * (1.2 + np.sin(np.arange(frames)))[:, None, None]
    direct, echo = complex_noise(f"{name} room", 2, count, BINS)
    heard = direct * source + 0.5 * echo * np.roll(source, 2, axis=0)
    heard += own * complex_noise(f"{name} noise", frames, count, BINS)
    return (heard if channels else heard[:, 0]).astype(np.complex64)


class ArrayPeer(Peer):
    small = {
        **SMALL,
        **{"subsample": "1_1", "use_frontend": True, "n_mels": MELS, "badim": 5},
        **{"blayers": 1, "bunits": 4, "bprojs": 6, "wlayers": 1, "wunits": 3, "wprojs": 5},
        **{"wpe_taps": 2, "wpe_delay": 1},
    }
    input_size = BINS
    voices = 1
    # How far through the routes, and through the channels, the draws fall: those of step key 0.
    draws = (0.903, 0.953)

    def write_batch(self, folder: Path, batch: str) -> list[Any]:
        sound = batch.removesuffix("-of-two-voices")
        lengths, channels, own = ARRAYS[sound]
        rows, utterances = [], {}
        for i, frames in enumerate(lengths):
            name = f"{sound}{i}"
            x = spectrum(name, frames, channels, own)
            np.save(folder / f"{name}.npy", x)
            texts = [TEXTS[i], TEXTS[i][::-1]][: self.voices]
            labels = [[TOKENS.index("<space>" if c == " " else c) for c in text] for text in texts]
            heard = {"feat": f"{name}.npy", "filetype": "npy", "shape": list(x.shape)}
            utterances[name] = {
                "utt2spk": "one",
                "input": [{"name": "input1", **heard}],
                "output": [
                    {
                        "name": f"target{voice + 1}",
                        "text": texts[voice],
                        "tokenid": " ".join(map(str, tokens)),
                        "shape": [len(tokens), len(TOKENS)],
                    }
                    for voice, tokens in enumerate(labels)
                ],
            }
            rows.append((x, *map(np.array, labels)))
        (folder / f"{batch}.json").write_text(json.dumps({"utts": utterances}) + "\n")
        return rows

    def build(self, kind: Any, args: Any) -> Any:
        if args.stats_file:
            mean, deviation = noise("mean", MELS), 1.5 + noise("deviation", MELS)
            np.save(args.stats_file, 50 * np.array([*mean, *(mean**2 + deviation**2), 1]))
        return super().build(kind, args)

    def forward(self) -> Any:
        route, channel = self.draws
        array = self.rows[0][0].ndim == 3
        shares = iter([route, channel] if array else [])
        with mock.patch("numpy.random.randint", lambda count: int(next(shares) * count)):
            return super().forward()

    def train_once(self) -> Outcome:
        if not self.arguments.get("uttmvn_norm_vars"):
            return super().train_once()
        # ESPnet divides in place, and so cannot differentiate its own normalisation.
        with torch.autograd.graph.allow_mutation_on_saved_tensors():
            return super().train_once()

    def features(self, row: int) -> list[Any]:
        """What evaluation gives the encoder, for each voice."""
        self.model.eval()
        x = self.rows[row][0][:: self.model.subsample[0]]
        with torch.no_grad():
            voices, lengths, _ = self.model.frontend(to_torch_tensor(x[None]), [len(x)])
            voices = voices if isinstance(voices, list) else [voices]
            return [self.model.feature_transform(voice, lengths)[0][0] for voice in voices]


class VoicesPeer(ArrayPeer):
    small = ArrayPeer.small | {
        "model_module": f"{MODULES}.e2e_asr_mix:E2E",
        "num_spkrs": 2,
        "bnmask": 3,
    }
    voices = 2

    def converter(self) -> Any:
        return asr_mix.CustomConverter(subsampling_factor=self.model.subsample[0])
