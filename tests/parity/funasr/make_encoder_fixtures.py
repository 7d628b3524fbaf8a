"""Writes tests/fixtures/funasr/encoder: FunASR's filter banks under several settings, and a folder
with only a front end and an encoder, with its outputs and gradients.

    PYTHONPATH=tests/parity python tests/parity/funasr/make_encoder_fixtures.py
"""

import json
from pathlib import Path
from typing import Any

import funasr_peer as peer
import torch
import yaml
from funasr.frontends.wav_frontend import WavFrontend
from funasr.models.sense_voice.model import SenseVoiceEncoderSmall
from safetensors.torch import save_file

FOLDER = Path(__file__).parents[2] / "fixtures" / "funasr" / "encoder"
# The changes to the published front end, and the clip's samples. test_filter_banks.c has the same.
BANKS: dict[str, tuple[peer.Config, int]] = {
    "published": ({}, 1200),
    "short": ({}, 130),
    "povey": ({"window": "povey", "snip_edges": False}, 1000),
    "blackman": ({"window": "blackman", "fs": 8000, "n_mels": 23}, 600),
    "rectangular": ({"window": "rectangular", "upsacle_samples": False}, 600),
}
FRONTEND = peer.FRONTEND | {"n_mels": 8, "lfr_m": 3, "lfr_n": 2}
ENCODER = peer.ENCODER | {"output_size": 16, "attention_heads": 2, "linear_units": 20}
ENCODER |= {"num_blocks": 2, "tp_blocks": 1, "kernel_size": 5, "sanm_shfit": 1}
MASKS = {"apply_time_warp": False, "freq_mask_width_range": [0, 5], "lfr_rate": 2}
MASKS |= {"num_freq_mask": 1, "time_mask_width_range": [0, 4], "num_time_mask": 1}
CLIP_SAMPLES = [4000, 450, 2000]


def sound() -> Any:
    """A rising tone in noise, about an offset."""
    time = torch.arange(max(CLIP_SAMPLES)) / 16000
    return 0.2 * torch.sin(20000 * time**2) + 0.02 * torch.randn(len(time)) + 0.05


def features(settings: peer.Config, samples: Any) -> Any:
    return WavFrontend(**settings, dither=0.0)(samples[None], [len(samples)])[0][0].contiguous()


def write_folder(encoder: Any) -> None:
    config = {"model": "SenseVoiceSmall", "encoder": "SenseVoiceEncoderSmall"}
    config |= {"frontend": "WavFrontend", "specaug": "SpecAugLFR"}
    sections = {"encoder_conf": ENCODER, "frontend_conf": FRONTEND, "specaug_conf": MASKS}
    (FOLDER / "config.yaml").write_text(yaml.safe_dump(config | sections))
    paths = {"init_param": "model.pt", "config": "config.yaml"}
    files = {"file_path_metas": paths | {"frontend_conf": {"cmvn_file": "am.mvn"}}}
    (FOLDER / "configuration.json").write_text(json.dumps(files) + "\n")
    weights = {f"encoder.{name}": weight for name, weight in encoder.state_dict().items()}
    torch.save(weights, FOLDER / "model.pt")
    halved = {f"module.{name}": weight.bfloat16() for name, weight in weights.items()}
    torch.save({"epoch": 3, "model_state_dict": halved}, FOLDER / "model.pt.ep3")


def main() -> None:
    torch.manual_seed(0)
    FOLDER.mkdir(parents=True, exist_ok=True)
    samples = sound()
    expected = {"samples": samples}
    for name, (changes, count) in BANKS.items():
        settings = peer.FRONTEND | {"lfr_m": 1, "lfr_n": 1} | changes
        expected[f"banks.{name}"] = features(settings, samples[:count])

    peer.write_mvn(FOLDER / "am.mvn", 24)
    encoder = SenseVoiceEncoderSmall(24, **ENCODER)
    peer.enlarge(encoder)
    encoder.bfloat16().float()
    write_folder(encoder)
    settings = FRONTEND | {"cmvn_file": str(FOLDER / "am.mvn")}
    clips = [features(settings, samples[:count]) for count in CLIP_SAMPLES]
    lengths = torch.tensor([len(clip) for clip in clips])
    padded = encoder(torch.nn.utils.rnn.pad_sequence(clips, batch_first=True), lengths)[0]
    encoded = torch.cat([clip[:length] for clip, length in zip(padded, lengths, strict=True)])
    seed = torch.randn(encoded.shape)
    encoded.backward(seed)
    expected |= {"features": torch.cat(clips), "encoded": encoded.detach(), "seed": seed}
    expected |= {f"encoder.{name}": weight.grad for name, weight in encoder.named_parameters()}
    save_file(expected, FOLDER / "expected.safetensors")


if __name__ == "__main__":
    main()
