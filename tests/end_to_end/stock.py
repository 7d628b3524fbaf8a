"""A narrow Whisper with OpenAI's window and tokens, and a reader of whisper.cpp's files."""

import array
import io
import json
import math
import random
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTES = VISIBLE + [byte for byte in range(256) if byte not in VISIBLE]
LETTERS = dict(zip(BYTES, map(chr, [*VISIBLE, *range(0x100, 0x144)]), strict=True))
LANGUAGES = {"en": 0, "fr": 6, "ar": 13, "su": 98}  # their places after the start token
CONTROLS = ["translate", "transcribe", "startoflm", "startofprev", "nocaptions", "notimestamps"]

# Of OpenAI's symbols, those that are one token here, and the first bytes of the others that count.
NON_SPEECH = sorted(BYTES.index(byte) for byte in b'"#()*+/:;<=>@[\\]^_`{|}~ \xe2')

Shape = tuple[int, ...]


def text_tokens(count: int) -> list[bytes]:
    """As in OpenAI's, one is half a character and the last is empty."""
    return [bytes([b]) for b in BYTES] + [b" \xd8%d" % i for i in range(count - 257)] + [b""]


def tensor_table(width: int, layers: int, size: int) -> list[tuple[str, str, Shape]]:
    """Each tensor's name in transformers, its name in whisper.cpp, and its shape."""
    table: list[tuple[str, str, Shape]] = [
        ("encoder.embed_positions.weight", "encoder.positional_embedding", (1500, width)),
        ("decoder.embed_positions.weight", "decoder.positional_embedding", (448, width)),
        ("decoder.embed_tokens.weight", "decoder.token_embedding.weight", (size, width)),
    ]

    def add(ours: str, theirs: str, *shape: int) -> None:
        table.append((f"{ours}.weight", f"{theirs}.weight", shape))
        if not ours.endswith("k_proj"):
            table.append((f"{ours}.bias", f"{theirs}.bias", shape[:1]))

    add("encoder.conv1", "encoder.conv1", width, 80, 3)
    add("encoder.conv2", "encoder.conv2", width, width, 3)
    add("encoder.layer_norm", "encoder.ln_post", width)
    add("decoder.layer_norm", "decoder.ln", width)
    attentions = [("self_attn", "attn"), ("encoder_attn", "cross_attn")]
    for side, kinds in [("encoder", attentions[:1]), ("decoder", attentions)]:
        for i in range(layers):
            layer, block = f"{side}.layers.{i}", f"{side}.blocks.{i}"
            add(f"{layer}.final_layer_norm", f"{block}.mlp_ln", width)
            add(f"{layer}.fc1", f"{block}.mlp.0", 4 * width, width)
            add(f"{layer}.fc2", f"{block}.mlp.2", width, 4 * width)
            for ours, theirs in kinds:
                add(f"{layer}.{ours}_layer_norm", f"{block}.{theirs}_ln", width)
                for short, long in [("q", "query"), ("k", "key"), ("v", "value"), ("out", "out")]:
                    add(f"{layer}.{ours}.{short}_proj", f"{block}.{theirs}.{long}", width, width)
    return [(f"model.{ours}", theirs, shape) for ours, theirs, shape in table]


def write_weights(path: Path, table: list[tuple[str, str, Shape]]) -> None:
    """Of every size that f16 has or rounds to zero, and some that lie half way between two."""
    draw = random.Random(0)
    pool = array.array("f", [draw.uniform(-1, 1) * 2 ** draw.randint(-28, 15) for _ in range(997)])
    pool.extend([1 + 2**-11, 1 + 3 * 2**-11, 2**-25, 3 * 2**-25, 2**-14 - 2**-25, 65519, -0.0])
    header, start = {}, 0
    for name, _, shape in table:
        end = start + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
        start = end
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for i, (_, _, shape) in enumerate(table):
            first, count = i % len(pool), math.prod(shape)
            file.write((pool * (2 + count // len(pool)))[first : first + count])


def write_stock_model(folder: Path, size: int = 51865, width: int = 4, layers: int = 2) -> Path:
    english = size == 51864
    end = 50256 if english else 50257
    translate = size - 1507
    languages = {f"<|{code}|>": end + 2 + place for code, place in LANGUAGES.items()}
    controls = {"<|endoftext|>": end, "<|startoftranscript|>": end + 1} | languages
    controls |= {f"<|{name}|>": translate + i for i, name in enumerate(CONTROLS)}
    config: dict[str, Any] = {"model_type": "whisper", "vocab_size": size, "d_model": width}
    for side, heads in [("encoder", 1), ("decoder", 2)]:
        config |= {f"{side}_layers": layers, f"{side}_attention_heads": heads}
        config[f"{side}_ffn_dim"] = 4 * width
    pieces = [token.decode("latin-1").translate(LETTERS) for token in text_tokens(end)]
    files = {
        "config.json": config,
        "generation_config.json": {"suppress_tokens": NON_SPEECH},
        "vocab.json": {piece: i for i, piece in enumerate(pieces)},
        "added_tokens.json": controls,
    }
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "merges.txt").write_text("")
    write_weights(folder / "model.safetensors", tensor_table(width, layers, size))
    return folder


@dataclass
class Ggml:
    sizes: tuple[int, ...]
    filters: list[tuple[float, ...]]
    tokens: list[bytes]
    tensors: dict[str, tuple[str, Shape, bytes]]  # with struct's letter for the type


def read_ggml(path: Path) -> Ggml:
    content = path.read_bytes()
    file = io.BytesIO(content)

    def take(count: int, letter: str = "i") -> tuple[Any, ...]:
        layout = f"<{count}{letter}"
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    assert file.read(4) == b"lmgg"
    sizes = take(11)
    bins, frequencies = take(2)
    filters = [take(frequencies, "f") for _ in range(bins)]
    tokens = [file.read(*take(1)) for _ in range(*take(1))]
    tensors: dict[str, tuple[str, Shape, bytes]] = {}
    while file.tell() < len(content):
        rank, length, kind = take(3)
        shape, letter = take(rank)[::-1], "fe"[kind]
        name = file.read(length).decode()
        assert name not in tensors
        tensors[name] = letter, shape, take(math.prod(shape) * struct.calcsize(letter), "s")[0]
    return Ggml(sizes, filters, tokens, tensors)
