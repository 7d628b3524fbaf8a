"""Peak memory of LoRA on a model of whisper-large-v3's size, with random f16 weights.

    python3 bench/lora_memory.py [--memory GIB] [--threads N]

It takes two steps on a whole window, saves and merges, and needs 13 GB in the temporary folder.
"""

import argparse
import json
import math
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from pairs import BUILD, launch, read_steps, write_lines

CLIP = Path(__file__).parents[1] / "tests/fixtures/audio/voice.wav"
WIDTH, HIDDEN, LAYERS, HEADS, BINS, TOKENS = 1280, 5120, 32, 20, 128, 51866


def shapes() -> dict[str, list[int]]:
    linears = {"encoder.conv1": [WIDTH, BINS, 3], "encoder.conv2": [WIDTH, WIDTH, 3]}
    for side in ("encoder", "decoder"):
        linears[f"{side}.layer_norm"] = [WIDTH]
        for layer in (f"{side}.layers.{number}" for number in range(LAYERS)):
            linears |= {f"{layer}.fc1": [HIDDEN, WIDTH], f"{layer}.fc2": [WIDTH, HIDDEN]}
            linears[f"{layer}.final_layer_norm"] = [WIDTH]
            for attention in ["self_attn"] + ["encoder_attn"] * (side == "decoder"):
                linears[f"{layer}.{attention}_layer_norm"] = [WIDTH]
                for part in ("q", "k", "v", "out"):
                    linears[f"{layer}.{attention}.{part}_proj"] = [WIDTH, WIDTH]
    tensors = {f"{name}.weight": shape for name, shape in linears.items()}
    tensors |= {f"{name}.bias": s[:1] for name, s in linears.items() if "k_proj" not in name}
    tensors["encoder.embed_positions.weight"] = [1500, WIDTH]
    tensors["decoder.embed_positions.weight"] = [448, WIDTH]
    tensors["decoder.embed_tokens.weight"] = [TOKENS, WIDTH]
    return {f"model.{name}": shape for name, shape in tensors.items()}


def write_weights(path: Path) -> None:
    """Every matrix is made of stretches of the same random numbers."""
    draw = random.Random(0)
    count = 1 << 20
    noise = struct.pack(f"<{count}e", *(draw.gauss(0, 0.02) for _ in range(count)))
    header, end = {}, 0
    for name, shape in shapes().items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "F16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes().items():
            left = 2 * math.prod(shape)
            if name.endswith("norm.weight"):
                left -= file.write(struct.pack("<e", 1) * WIDTH)
            while left > 0:
                start = 2 * draw.randrange(count // 2)
                left -= file.write(noise[start : start + left])


def write_model(folder: Path, donor: str) -> Path:
    facts = subprocess.check_output([BUILD / "stapes", "info", donor, "--json"])
    folder.mkdir()
    for path in Path(json.loads(facts)["path"]).iterdir():
        if path.suffix in (".json", ".txt"):
            shutil.copyfile(path, folder / path.name)
    sizes = {"d_model": WIDTH, "num_mel_bins": BINS, "vocab_size": TOKENS}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": LAYERS, f"{side}_ffn_dim": HIDDEN}
        sizes[f"{side}_attention_heads"] = HEADS
    changes = {"config.json": sizes, "preprocessor_config.json": {"feature_size": BINS}}
    for name, members in changes.items():
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | members))
    write_weights(folder / "model.safetensors")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--memory", type=float, default=8, help="in GiB (%(default)s)")
    add("--rank", type=int, default=16)
    add("--tokenizer", default="openai/whisper-tiny", help="the model that lends it (%(default)s)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        row = {"audio_filepath": str(CLIP), "text": "the cat sat on the mat " * 20}
        command = [BUILD / "stapes", "train", "--exp", scratch / "run", "--language", "en"]
        command += ["--base", write_model(scratch / "base", options.tokenizer)]
        command += ["--train", write_lines(scratch / "train.json", [row]), "--pack", "off"]
        command += ["--lora", options.rank, "--memory", options.memory, "--warmup", 0]
        command += ["--batch-size", 1, "--max-steps", 2, "--save-interval", 2]
        run = launch([*command, "--threads", options.threads], scratch)
        print((scratch / "log").read_text())
        for line in read_steps(scratch / "run"):
            print(f"step {line['step']}: loss {line['loss']:.3f}, {line['step_seconds']:.0f} s")
        for path in sorted((scratch / "run").rglob("*.safetensors")):
            print(f"{path.relative_to(scratch)}: {path.stat().st_size / 2**20:.0f} MiB")
    print(f"peak: {run.mebibytes / 1024:.2f} GiB resident; {run.seconds:.0f} s in all")
    if run.mebibytes > options.memory * 1024:
        sys.exit("that is more than --memory")


if __name__ == "__main__":
    main()
