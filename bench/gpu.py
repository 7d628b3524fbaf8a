"""The parts of scripts/gpu-check that train. They need no network and no corpus.

losses  trains the tests' tiny Whisper and four of their NeMo models on the GPU and on the CPU, and
        compares the losses. With --devices, it does so on that many GPUs, sharded.
times   times a step of Whisper, with random weights, beside transformers' under bf16 autocast.
"""

import argparse
import importlib.util
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests/fixtures"
sys.path.insert(0, str(ROOT / "tests"))
from end_to_end.tones import RATE, write_architecture, write_manifest, write_noise  # noqa: E402

LIMITS = {"fp32": 1e-4, "bf16": 0.02}
SIZES = {"base": (512, 6), "small": (768, 12)}  # width and layers
VOCABULARY = 51865
TOKENS = 100
WARMUP = 3


def train(stapes: list[str], folder: Path, **flags: object) -> list[Any]:
    """The steps of a new run."""
    run = Path(tempfile.mkdtemp(dir=folder)) / "run"
    words = [f"--{key.replace('_', '-')}={value}" for key, value in flags.items()]
    words += ["--shard"] if flags.get("devices", 1) != 1 else []
    done = subprocess.run(
        [*stapes, "train", f"--exp={run}", "--no-save-optim", *words], capture_output=True
    )
    if done.returncode != 0:
        sys.exit(done.stderr.decode(errors="replace"))
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    shutil.rmtree(run)
    return [line for line in lines if line["event"] == "train"]


def compare_losses(options: argparse.Namespace, folder: Path) -> bool:
    whisper = {"base": FIXTURES / "whisper/model", "train": FIXTURES / "whisper/clips.json"}
    runs: dict[str, dict[str, object]] = {"whisper": {**whisper, "language": "de"}}
    for kind in ("hybrid", "citrinet", "tdt", "streaming"):
        runs[kind] = {"base": FIXTURES / f"nemo/{kind}.nemo", "train": FIXTURES / "nemo/clips.json"}
    passed = True
    for name, flags in runs.items():
        flags |= {"max_steps": options.steps, "lr": 1e-5, "dropout": 0.1, "val": flags["train"]}
        flags["batch_size"] = 8  # all of the clips, on any number of ranks
        expected = train(options.stapes, folder, device="cpu", **flags)
        flags["devices"] = options.devices
        for precision, limit in LIMITS.items():
            # Its enlarged weights meet features that are not normalised, and magnify any rounding.
            if (name, precision) == ("streaming", "bf16"):
                continue
            steps = train(options.stapes, folder, device="cuda", precision=precision, **flags)
            worst = max(
                abs(a["loss"] / b["loss"] - 1) for a, b in zip(steps, expected, strict=True)
            )
            passed &= worst <= limit
            print(f"{name:10} {precision}: off by {worst:.1e}, of {limit:g} allowed", flush=True)
    return passed


def time_peer(config: str, batch: int, steps: int) -> None:
    """Prints the median seconds of a step. Its features and labels are on the device beforehand."""
    import torch
    import transformers

    device = "cuda" if torch.cuda.is_available() else "cpu"
    settings = transformers.WhisperConfig.from_json_file(config)
    model: Any = transformers.WhisperForConditionalGeneration(settings)
    model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    frames = 2 * settings.max_source_positions
    features = torch.randn(batch, settings.num_mel_bins, frames, device=device)
    labels = torch.randint(256, (batch, TOKENS), device=device)
    seconds = []
    for _ in range(WARMUP + steps):
        began = time.perf_counter()
        with torch.autocast(device, torch.bfloat16):
            loss = model(input_features=features, labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        seconds.append(time.perf_counter() - began)
    print(statistics.median(seconds[WARMUP:]))


def agrees_at_full_size(options: argparse.Namespace, folder: Path, **flags: object) -> bool:
    flags |= {"language": "en", "batch_size": 2, "max_steps": 1}
    ours, cpu = (
        train(options.stapes, folder, device=d, **flags)[0] for d in (options.device, "cpu")
    )
    loss, norm = (abs(ours[key] / cpu[key] - 1) for key in ("loss", "grad_norm"))
    print(f"at full size, the loss is off by {loss:.1e} and the gradient's norm by {norm:.1e}")
    return bool(loss <= LIMITS["bf16"] and norm <= 0.05)


def compare_times(options: argparse.Namespace, folder: Path) -> bool:
    clip = write_noise(folder / "clip.wav", 10 * RATE)
    row = {"audio_filepath": str(clip), "duration": 10, "text": " ".join("a" * (TOKENS - 4))}
    steps = WARMUP + options.steps
    rows = write_manifest(folder / "rows.json", [row] * options.batch_size * steps)
    for name, (width, layers) in SIZES.items():
        sizes = {"d_model": width, "num_mel_bins": 80, "max_target_positions": 448}
        for side in ("encoder", "decoder"):
            sizes |= {f"{side}_layers": layers, f"{side}_attention_heads": width // 64}
            sizes |= {f"{side}_ffn_dim": 4 * width}
        config = write_architecture(
            folder / name, 30, vocab_size=VOCABULARY, init_std=0.02, **sizes
        )
        flags = {"language": "en", "batch_size": options.batch_size, "augment": "off", "workers": 8}
        if name == "base" and not agrees_at_full_size(options, folder, base=config, train=rows):
            return False
        lines = train(
            options.stapes,
            folder,
            base=config,
            train=rows,
            epochs=1,
            device=options.device,
            **flags,
        )
        ours = statistics.median(line["step_seconds"] for line in lines[WARMUP:])
        print(f"whisper-{name}, batch {options.batch_size}: Stapes {ours:.4f} s", flush=True)
        if not importlib.util.find_spec("transformers"):
            print("  transformers is not installed")
            return False
        peer = [sys.executable, __file__, "peer", f"--batch-size={options.batch_size}"]
        theirs = float(subprocess.check_output([*peer, f"--steps={options.steps}", str(config)]))
        print(f"  transformers {theirs:.4f} s, a ratio of {theirs / ours:.2f}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["losses", "times", "peer"])
    parser.add_argument("stapes", nargs="+", help="the command that runs the program")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--devices", type=int, default=1, help="for losses")
    parser.add_argument("--device", default="cuda", help="for times")
    options = parser.parse_intermixed_args()
    if options.part == "peer":
        time_peer(options.stapes[0], options.batch_size, options.steps)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        compare = compare_losses if options.part == "losses" else compare_times
        return 0 if compare(options, Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
