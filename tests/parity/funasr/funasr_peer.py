"""Makes small random model folders with FunASR, and runs FunASR on any folder."""

import copy
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import torch
import yaml
from clips import Row, samples_of
from comparison import assert_same_gradients
from funasr.auto.auto_model import AutoModel

Config = dict[str, Any]
Tensors = dict[str, Any]

# As in both published models, which leave the dither at 1.
FRONTEND: Config = {
    "fs": 16000,
    "window": "hamming",
    "n_mels": 80,
    "frame_length": 25,
    "frame_shift": 10,
    "lfr_m": 7,
    "lfr_n": 6,
    "cmvn_file": None,
}
# The published keys with small sizes. Each program draws its own dropout, so there is none.
ENCODER: Config = {
    "output_size": 32,
    "attention_heads": 4,
    "linear_units": 48,
    "num_blocks": 3,
    "tp_blocks": 2,
    "dropout_rate": 0.0,
    "positional_dropout_rate": 0.1,
    "attention_dropout_rate": 0.0,
    "input_layer": "pe",
    "pos_enc_class": "SinusoidalPositionEncoder",
    "normalize_before": True,
    "kernel_size": 11,
    "sanm_shfit": 0,
    "selfattention_layer_type": "sanm",
}
# FunASR's code has the numbers of the published model's tags, so they must be among the pieces.
SENSEVOICE_PIECES = 25055
SENSEVOICE_TAGS = {24884: "zh", 24885: "en", 24888: "yue", 24892: "ja", 24893: "de", 24896: "ko"}
SENSEVOICE_TAGS |= {24992: "nospeech", 24993: "Speech", 24995: "BGM", 25001: "HAPPY", 25002: "SAD"}
SENSEVOICE_TAGS |= {25003: "ANGRY", 25004: "NEUTRAL", 25009: "EMO_UNKNOWN"}
SENSEVOICE_TAGS |= {25016: "withitn", 25017: "woitn", 25019: "Event_UNK"}


def write_mvn(path: Path, width: int) -> None:
    """Statistics like those of speech, which differ in every column."""
    random = np.random.default_rng(0)
    shifts, scales = -random.uniform(8, 15, width), random.uniform(0.12, 0.25, width)
    lines = ["<Nnet> ", f"<Splice> {width} {width}", "[ 0 ]"]
    for name, values in (("AddShift", shifts), ("Rescale", scales)):
        numbers = " ".join(f"{value:.7g}" for value in values)
        lines += [f"<{name}> {width} {width} ", f"<LearnRateCoef> 0 [ {numbers} ]"]
    path.write_text("\n".join([*lines, "</Nnet> \n"]))


def write_pieces(path: Path, texts: list[str]) -> None:
    """A SentencePiece model of the texts' characters, filled up to the published size and tags."""
    from sentencepiece import sentencepiece_model_pb2

    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=trained,
        model_type="bpe",
        vocab_size=len(set("".join(texts))) + 20,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        add_dummy_prefix=False,  # or FunASR's data set would make two tokens of each tag
        minloglevel=2,
    )
    model = sentencepiece_model_pb2.ModelProto.FromString(trained.getvalue())
    for number in range(len(model.pieces), SENSEVOICE_PIECES):
        tag = SENSEVOICE_TAGS.get(number)
        piece = model.pieces.add(piece=f"<|{tag}|>" if tag else f"w{number}", score=-number)
        piece.type = piece.USER_DEFINED if tag else piece.NORMAL
    path.write_bytes(model.SerializeToString())


def enlarge(model: Any) -> None:
    """Moves the norms and biases off their starting values, and sharpens attention, so that every
    tensor matters to the loss."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in model.parameters():
            noise = torch.randn(weight.shape, generator=generator)
            if weight.dim() == 1:
                weight += 0.1 * noise
            else:
                weight.copy_(noise / weight[0].numel() ** 0.5)


def write_folder(folder: Path, config: Config, files: Config) -> Path:
    """Writes the configuration and random weights. `files` is configuration.json's map, as in
    {"tokenizer_conf": {"bpemodel": "bpe.model"}}, of files that the folder already has."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    paths = {"init_param": "model.pt", "config": "config.yaml"} | files
    whole = {"framework": "pytorch", "task": "auto-speech-recognition", "file_path_metas": paths}
    (folder / "configuration.json").write_text(json.dumps(whole, indent=2) + "\n")
    (folder / "model.pt").unlink(missing_ok=True)
    model = AutoModel(model=str(folder), **QUIETLY).model
    enlarge(model)
    torch.save(model.state_dict(), folder / "model.pt")
    return folder


def write_sensevoice(folder: Path, texts: list[str], **changes: Any) -> Path:
    """A change replaces a key at the top, or is merged into it if both are mappings."""
    config: Config = {
        "encoder": "SenseVoiceEncoderSmall",
        "encoder_conf": ENCODER,
        "model": "SenseVoiceSmall",
        "model_conf": {"length_normalized_loss": True, "sos": 1, "eos": 2, "ignore_id": -1},
        "tokenizer": "SentencepiecesTokenizer",
        "tokenizer_conf": {"bpemodel": None, "unk_symbol": "<unk>", "split_with_space": True},
        "frontend": "WavFrontend",
        "frontend_conf": FRONTEND,
        "dataset": "SenseVoiceCTCDataset",
        "dataset_conf": {"sos": "${model_conf.sos}", "eos": "${model_conf.eos}"},
    }
    config = merged(config, changes)
    folder.mkdir(parents=True, exist_ok=True)
    write_pieces(folder / "pieces.bpe.model", texts)
    frontend = config["frontend_conf"]
    write_mvn(folder / "am.mvn", frontend["n_mels"] * frontend["lfr_m"])
    files = {"tokenizer_conf": {"bpemodel": "pieces.bpe.model"}}
    return write_folder(folder, config, files | {"frontend_conf": {"cmvn_file": "am.mvn"}})


def merged(config: Config, changes: Config) -> Config:
    result = copy.deepcopy(config)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result


QUIETLY: Config = {"device": "cpu", "ncpu": 1, "disable_update": True, "disable_pbar": True}


def load(folder: Path, lacking: tuple[str, ...] = (), **options: Any) -> Any:
    """An AutoModel without dither. FunASR only logs a tensor that it cannot find or fit, so this
    requires that each came from the folder, but for those whose names begin as in `lacking`."""
    options = merged(QUIETLY | {"frontend_conf": {"dither": 0.0}}, options)
    peer = AutoModel(model=str(folder), **options)
    stored = torch.load(folder / "model.pt")
    stored = stored.get("state_dict", stored)
    for name, weight in peer.model.state_dict().items():
        if not name.startswith(lacking):
            assert torch.equal(weight, stored[name].to(weight.dtype)), name
    return peer


def features_of(peer: Any, samples: Any) -> Any:
    """[frames, width], from a float32 array."""
    return peer.kwargs["frontend"](torch.from_numpy(samples)[None], [len(samples)])[0][0]


def batch_of(peer: Any, rows: list[Row]) -> tuple[Any, Any]:
    """The padded features of a NeMo manifest's rows, and their lengths."""
    features = [features_of(peer, samples_of(row)) for row in rows]
    lengths = torch.tensor([len(clip) for clip in features], dtype=torch.int32)
    return torch.nn.utils.rnn.pad_sequence(features, batch_first=True), lengths


def training_pass(model: Any, batch: dict[str, Any]) -> Tensors:
    """`loss` and `gradient.NAME`, as the probe names them, from the model's own forward pass."""
    model.train().zero_grad()
    loss = model(**copy.deepcopy(batch))[0]  # the encoder scales its input in place
    loss.backward()
    model.eval()
    weights = model.named_parameters()
    gradients = {f"gradient.{n}": w.grad.clone() for n, w in weights if w.grad is not None}
    return gradients | {"loss": loss.detach()}


def transcripts(peer: Any, rows: list[Row], **options: Any) -> list[str]:
    """What `generate` gives for each row of a NeMo manifest, taken alone."""
    clips = [torch.from_numpy(samples_of(row)) for row in rows]
    return [peer.generate(input=[clip], cache={}, **options)[0]["text"] for clip in clips]


def section(tensors: Tensors, prefix: str) -> Tensors:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def assert_same_pass(ours: Tensors, theirs: Tensors) -> None:
    """The loss within 1e-4 and every gradient within 1e-3, both relative."""
    passes = [(side["loss"].item(), section(side, "gradient.")) for side in (ours, theirs)]
    assert_same_gradients(passes[0], passes[1])
