"""A toy language in which each word is a tone, and a Whisper small enough to learn it."""

import array
import json
import math
import random
import shutil
import wave
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

RATE = 16000
WORD_SECONDS = 0.16
WINDOW_SECONDS = 0.64
PITCH = {"a": 300, "b": 700, "c": 1200, "x": 2500, "y": 4000, "z": 6000}
PAUSE = "_"  # as long as a word
WORDS = {"en": "abc", "fr": "xyz"}
LANGUAGES = ["en", "fr", "ja"]
CONTROLS = ["endoftext", "startoftranscript", *LANGUAGES, "translate", "transcribe", "notimestamps"]

Row = dict[str, Any]


@cache
def sound_of(word: str) -> tuple[int, ...]:
    length = round(WORD_SECONDS * RATE)
    turn = 0 if word == PAUSE else 2 * math.pi * PITCH[word] / RATE
    return tuple(
        round(9000 * math.sin(math.pi * i / length) * math.sin(turn * i)) for i in range(length)
    )


def write_speech(path: Path, text: str, seconds: float = 0) -> Path:
    """Speaks the text, and then keeps silent until `seconds`."""
    samples = array.array("h")
    for word in text.split():
        samples.extend(sound_of(word))
    samples.extend([0] * (round(seconds * RATE) - len(samples)))
    return write_samples(path, samples)


def write_noise(path: Path, count: int, silence: int = 0) -> Path:
    """So many samples of noise, and then so many of silence."""
    draw = random.Random(count)
    return write_samples(path, [draw.randint(-3000, 3000) for _ in range(count)] + [0] * silence)


def write_samples(path: Path, samples: Iterable[int]) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(array.array("h", samples).tobytes())
    return path


def speak(folder: Path, language: str, count: int) -> list[Row]:
    """Utterances of one to three words, as the rows of a manifest."""
    draw = random.Random(language)
    rows = []
    for i in range(count):
        text = " ".join(draw.sample(WORDS[language], 1 + i % 3))
        path = write_speech(folder / f"{language}{i}.wav", text)
        rows.append({"audio_filepath": str(path), "text": text})
    return rows


def write_manifest(path: Path, rows: Iterable[Row]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_csv(path: Path, rows: Sequence[Row]) -> Path:
    lines = [f"{row['audio_filepath']},{row['text']}\n" for row in rows]
    path.write_text("audio,text\n" + "".join(lines), encoding="utf-8")
    return path


def write_architecture(folder: Path, window: float = WINDOW_SECONDS, **changes: Any) -> Path:
    """Writes a config.json and its tokenizer: a token for each byte, and one for each word."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    pieces = [chr(code) for code in [*visible, *range(0x100, 0x200 - len(visible))]]
    pieces += [f"Ġ{word}" for word in PITCH]
    controls = {f"<|{name}|>": len(pieces) + i for i, name in enumerate(CONTROLS)}
    positions = round(window * 50)
    config = {
        "model_type": "whisper",
        "vocab_size": len(pieces) + len(controls) + positions + 1,
        "d_model": 32,
        "num_mel_bins": 16,
        "max_source_positions": positions,
        "max_target_positions": 16,
        "init_std": 0.1,
    }
    for side in ("encoder", "decoder"):
        config |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 64}
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "vocab.json").write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))
    (folder / "added_tokens.json").write_text(json.dumps(controls))
    (folder / "merges.txt").write_text("".join(f"Ġ {word}\n" for word in PITCH), encoding="utf-8")
    return folder / "config.json"


def never_silent(model: Path, copy: Path) -> Path:
    """A copy that can write only a first timestamp and " a", so that every window that it hears
    gives a segment, although it was never taught timestamps."""
    path = shutil.copytree(model, copy) / "generation_config.json"
    config = json.loads(path.read_text())
    allowed = {256, config["no_timestamps_token_id"] + 1}
    size = json.loads((copy / "config.json").read_text())["vocab_size"]
    path.write_text(json.dumps(config | {"suppress_tokens": sorted(set(range(size)) - allowed)}))
    return copy
