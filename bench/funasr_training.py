"""FunASR's side of work_funasr.py: builds a model, or trains one and writes its figures as JSON."""

import argparse
import ctypes
import gc
import json
import re
import time
from pathlib import Path
from typing import Any

import nano_peer
import sensevoice_peer
import torch
from clips import Row, read_rows
from funasr.auto.auto_model import AutoModel
from funasr_peer import QUIETLY

WRITERS = {"sensevoice": sensevoice_peer.write_full_size, "nano": nano_peer.write_full_nano}


def build(options: argparse.Namespace) -> None:
    WRITERS[options.kind](options.out, [row["text"] for row in read_rows(options.texts)])


def peak_mebibytes() -> float:
    found = re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def forget_peak() -> None:
    """Gives back what loading has left, and starts the kernel's peak afresh."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def batch_of(peer: Any, rows: list[Row], scratch: Path) -> dict[str, Any]:
    if hasattr(peer.model, "llm"):
        return nano_peer.dataset_batch(peer, [nano_peer.chat_row(row) for row in rows], scratch)
    plain = [{"source": row["audio_filepath"], "target": row["text"]} for row in rows]
    return sensevoice_peer.dataset_batch(peer, plain, scratch)


def train(options: argparse.Namespace) -> None:
    torch.set_flush_denormal(True)
    peer = AutoModel(model=str(options.base), **QUIETLY | {"ncpu": options.threads})
    torch.set_num_threads(options.threads)
    model = peer.model.train()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(
        trained, lr=options.lr, weight_decay=options.weight_decay, fused=True
    )
    rows, size = read_rows(options.train), options.batch_size
    batches = [
        batch_of(peer, rows[i : i + size], options.out.parent) for i in range(0, len(rows), size)
    ]
    forget_peak()
    steps = []
    for batch in batches:
        began = time.perf_counter()
        loss = model(**batch)[0]
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, options.clip, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        steps.append({"loss": loss.item(), "step_seconds": time.perf_counter() - began})
    options.out.write_text(json.dumps({"steps": steps, "mebibytes": peak_mebibytes()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    builder = commands.add_parser("build")
    builder.set_defaults(work=build)
    for name, kind in (("kind", str), ("texts", Path), ("out", Path)):
        builder.add_argument(name, type=kind)
    trainer = commands.add_parser("train")
    trainer.set_defaults(work=train)
    flags = {"base": Path, "train": Path, "out": Path, "batch-size": int, "threads": int}
    flags |= {"lr": float, "weight-decay": float, "clip": float}
    for flag, parse in flags.items():
        trainer.add_argument(f"--{flag}", type=parse, required=True)
    options = parser.parse_args()
    options.work(options)


if __name__ == "__main__":
    main()
