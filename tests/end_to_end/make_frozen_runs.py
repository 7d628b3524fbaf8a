"""Makes the set of stopped runs for a new checkpoint format, with the program that first writes it:

    PYTHONPATH=tests python3 -m end_to_end.make_frozen_runs build/stapes FORMAT

A set that exists is never made again. docs/compatibility.md has the other steps."""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from end_to_end.frozen_runs import CHECKSUMS, SETS, checksum_list, weight_file
from end_to_end.program import Stapes, checkpoints, digests, finish, history
from end_to_end.tones import RATE, sound_of, write_architecture, write_manifest, write_samples

Flags = dict[str, Any]

RECIPES = Path(__file__).parents[2] / "recipes"
STOP = 6  # within the second epoch, and with the end of that epoch still to come

NEMO = """
sample_rate: 16000
preprocessor:
  _target_: nemo.collections.asr.modules.AudioToMelSpectrogramPreprocessor
  sample_rate: 16000
  features: 8
spec_augment:
  _target_: nemo.collections.asr.modules.SpectrogramAugmentation
  freq_masks: 1
  freq_width: 2
  time_masks: 1
  time_width: 0.1
"""
HYBRID = """
encoder:
  _target_: nemo.collections.asr.modules.ConformerEncoder
  feat_in: 8
  n_layers: 1
  d_model: 8
  n_heads: 2
  ff_expansion_factor: 1
  subsampling: dw_striding
  subsampling_factor: 4
  subsampling_conv_channels: 2
  conv_kernel_size: 3
decoder:
  _target_: nemo.collections.asr.modules.RNNTDecoder
  prednet: {pred_hidden: 4, pred_rnn_layers: 1, dropout: 0.1}
joint:
  _target_: nemo.collections.asr.modules.RNNTJoint
  jointnet: {joint_hidden: 8, activation: relu}
aux_ctc:
  ctc_loss_weight: 0.3
  decoder: {_target_: nemo.collections.asr.modules.ConvASRDecoder, feat_in: 8}
"""
CITRINET = """
encoder:
  _target_: nemo.collections.asr.modules.ConvASREncoder
  feat_in: 8
  activation: relu
  jasper:
    - {filters: 16, repeat: 2, kernel: [5], stride: [2], dilation: [1], dropout: 0.1, se: true,
       separable: true, stride_last: true, residual: true, residual_mode: stride_add}
decoder: {_target_: nemo.collections.asr.modules.ConvASRDecoder, feat_in: 16}
"""
FUNASR = """
frontend: WavFrontend
frontend_conf: {n_mels: 8, lfr_m: 3, lfr_n: 3}
specaug: SpecAugLFR
specaug_conf:
  {apply_time_warp: false, lfr_rate: 2, freq_mask_width_range: 3, time_mask_width_range: 2}
"""
SENSEVOICE = """
model: SenseVoiceSmall
encoder: SenseVoiceEncoderSmall
encoder_conf: {output_size: 8, attention_heads: 2, linear_units: 8, num_blocks: 1, kernel_size: 3}
"""
NANO = """
model: FunASRNano
audio_encoder: SenseVoiceEncoderSmall
audio_encoder_conf:
  {output_size: 8, attention_heads: 2, linear_units: 8, num_blocks: 1, freeze: true}
audio_adaptor: Transformer
audio_adaptor_conf: {downsample_rate: 1, ffn_dim: 8, n_layer: 1, attention_heads: 2, freeze: false}
llm_conf: {init_param_path: llm, freeze: false}
tokenizer: HuggingfaceTokenizer
tokenizer_conf: {init_param_path: llm}
"""
PREPROCESSING = """
process:
  - {type: fbank, fs: 16000, n_mels: 8, n_fft: 512, win_length: 400, n_shift: 160}
  - {type: utterance_cmvn, norm_vars: true}
  - {type: time_mask, T: 5, n_mask: 1, replace_with_zero: true}
"""

# With the usual --eps, Adam would make whole steps of the rounding in gradients that are truly 0.
COMMON = {"train": "inputs/train.json", "val": "inputs/dev.json", "max_steps": 10, "eps": 1e-4}
COMMON |= {"lr": 0.01, "val_interval": 4, "monitor": "loss", "keep_last": 1, "threads": 1}
WHISPER = COMMON | {"base": "inputs/whisper", "language": "en", "dropout": 0.1, "max_tokens": 4}
ESPNET = {"train_json": "inputs/train.json", "valid_json": "inputs/dev.json", "epochs": 3}
ESPNET |= {"preprocess_conf": "inputs/preprocessing.yaml", "batch_size": 3, "dropout_rate": 0.1}
ESPNET |= dict.fromkeys(["eunits", "eprojs", "dunits", "adim"], 4) | {"elayers": 1}
ESPNET |= {"atype": "location", "aconv_chans": 2, "aconv_filts": 2, "subsample": "1_2"}
ESPNET |= {"criterion": "loss", "eps": 1e-4, "patience": 0, "keep_last": 1, "ngpu": 0, "threads": 1}
ESPNET |= {"num_save_attention": 0, "num_save_ctc": 0}

# Between them they have each optimiser's moments, and each meaning of a position in the data.
RUNS: dict[str, Flags] = {
    "whisper": WHISPER | {"batch_size": 3},
    "whisper-lora": WHISPER | {"lora": 2, "pack": "on"},
    "whisper-sharded": WHISPER | {"batch_size": 1, "devices": 2, "shard": True, "val_interval": 3},
    "nemo-hybrid": COMMON
    | {"base": "inputs/hybrid.nemo", "bd": 2, "buckets": 2, "max_bad_share": 0.2}
    | {"train": ["inputs/train.json", "inputs/flawed.json"], "val_interval": 3},
    "nemo-citrinet": COMMON
    | {"base": "inputs/citrinet.yaml", "tokenizer": "inputs/tokenizer", "opt": "novograd"}
    | {"batch_size": 3},
    "espnet": ESPNET,
    "sensevoice": COMMON
    | {"base": "inputs/sensevoice.yaml", "tokenizer": "char", "batch_size": 3, "data_splits": 2},
    "nano": COMMON
    | {"base": "inputs/nano", "batch_size": 1, "accum": 3, "max_tokens": 4, "val_interval": 3},
}


def write_speech(inputs: Path) -> None:
    """Over noise, since the logarithm of silence would magnify a processor's rounding."""
    draw = random.Random(0)
    rows: list[Flags] = []
    for i in range(12):
        words = draw.sample("abc", 1 + i % 3)
        samples = [sample for word in words for sample in sound_of(word)] + [0] * (1600 + 48 * i)
        write_samples(inputs / f"{i}.wav", [s + draw.randint(-500, 500) for s in samples])
        clip = {"audio_filepath": f"{i}.wav", "duration": len(samples) / RATE}
        rows.append(clip | {"text": " ".join(words), "lang": "en"})
    write_manifest(inputs / "train.json", rows[:10])
    write_manifest(inputs / "dev.json", rows[10:])
    # One is left out at the start, and the other when it is first read.
    (inputs / "broken.wav").write_text("no sound")
    flawed = [rows[0] | {"text": "a b c " * 40}, rows[0] | {"audio_filepath": "broken.wav"}]
    write_manifest(inputs / "flawed.json", flawed)


def write_bases(program: Stapes, inputs: Path) -> None:
    """Those with weights have them from one step of training."""
    drafts = program.folder / "drafts"
    sizes = {"d_model": 8, "num_mel_bins": 8, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    write_architecture(drafts, window=1.0, max_target_positions=24, **sizes)
    (drafts / "hybrid.yaml").write_text(NEMO + HYBRID)
    nano = program.folder / "nano-draft"
    config = shutil.copytree(RECIPES / "small-nano/llm", nano / "llm") / "config.json"
    narrow = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 4}
    config.write_text(json.dumps(json.loads(config.read_text()) | narrow))
    (nano / "nano.yaml").write_text(FUNASR + NANO)
    (inputs / "citrinet.yaml").write_text(NEMO + CITRINET)
    (inputs / "sensevoice.yaml").write_text(FUNASR + SENSEVOICE)
    (inputs / "preprocessing.yaml").write_text(PREPROCESSING)

    program.run("tokenizer", data="inputs/train.json", vocab_size=8, out="inputs/tokenizer")
    step: Flags = {"train": "inputs/train.json", "max_steps": 1, "threads": 1}
    program.train(base=drafts / "config.json", exp="drafts/whisper", language="en", **step)
    program.train(base=drafts / "hybrid.yaml", exp="drafts/hybrid", tokenizer="bpe:8", **step)
    program.train(base=nano / "nano.yaml", exp="drafts/nano", **step)
    shutil.move(drafts / "whisper/last", inputs / "whisper")
    shutil.move(drafts / "hybrid/last/model.nemo", inputs / "hybrid.nemo")
    shutil.move(drafts / "nano/last", inputs / "nano")


def make_run(program: Stapes, name: str, into: Path) -> None:
    run, end = program.folder / name, into / "ends" / name
    words = ("asr_train", "--outdir") if RUNS[name] is ESPNET else ("train", "--exp")
    command = program.command(*words, name, **RUNS[name])
    finish(program.start(command), 0)
    metrics, last = history(run), digests(run / "last")
    end.mkdir(parents=True)
    shutil.copy(weight_file(run / "last"), end)
    facts = {"command": command[1:], "step": STOP, "metrics": metrics}
    (end / "run.json").write_text(json.dumps(facts) + "\n")
    shutil.rmtree(run)

    while STOP not in checkpoints(run):  # each start does one step or one validation
        finish(program.start([*command, "--time-limit", "0.001"]), 75)
    # The report is large and is only ever written, so one run's stands for all.
    shutil.copytree(
        run, into / name, ignore=lambda *_: [] if name == "whisper" else ["report.html"]
    )
    finish(program.start(command), 0)
    assert digests(run / "last") == last, f"{name} does not resume exactly"


def main(path: str, number: str) -> None:
    place = SETS / str(int(number))
    if place.exists():
        sys.exit(f"{place} exists, and stands for what users have stored; it is never made again")
    # The runs note their inputs' paths, which are to be nobody's and to exist nowhere afterwards.
    with tempfile.TemporaryDirectory(prefix="frozen-runs-", dir="/tmp") as temporary:
        program = Stapes(Path(path).resolve(), Path(temporary))
        inputs, into = program.folder / "inputs", program.folder / "set"
        inputs.mkdir()
        write_speech(inputs)
        write_bases(program, inputs)
        for name in RUNS:
            make_run(program, name, into)
        shutil.copytree(inputs, into / "inputs")
        (into / CHECKSUMS).write_text(checksum_list(into))
        shutil.copytree(into, place)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
