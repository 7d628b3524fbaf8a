"""NeMo's side of work_nemo.py: builds a model, or trains one and writes its times as JSON."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import torch
import torchaudio
from clips import read_rows
from nemo.collections.asr.models import ASRModel
from nemo_configs import FULL
from nemo_models import write_model
from nemo_peer import batch_of, make_trainer
from omegaconf import OmegaConf


def build(options: argparse.Namespace) -> None:
    texts = [row["text"] for row in read_rows(options.texts)]
    write_model(options.out, options.kind, FULL, texts, row=None)


def use_torchaudio_loss(model: Any) -> None:
    """torchaudio's loop over the vocabulary is not vectorised, so it gets only the two arcs out of
    each cell, as if there were one label and the blank."""

    def loss(acts: Any, labels: Any, act_lens: Any, label_lens: Any) -> Any:
        following = torch.nn.functional.pad(labels, (0, 1))
        arcs = torch.stack([following, torch.full_like(following, model.decoder.blank_idx)], -1)
        lattice = acts.gather(-1, arcs[:, None].expand(-1, acts.shape[1], -1, -1))
        numbers = torch.zeros_like(labels).int(), act_lens.int(), label_lens.int()
        return torchaudio.functional.rnnt_loss(
            lattice, *numbers, reduction="none", fused_log_softmax=False
        )

    model.joint.log_softmax = True
    model.loss._loss.forward = loss


def train(options: argparse.Namespace) -> None:
    # The lattice's far corners have denormal gradients. Threads inherit this as they start.
    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    model = ASRModel.restore_from(str(options.base), map_location="cpu").train()
    if hasattr(model, "joint"):
        use_torchaudio_loss(model)
    model.set_trainer(make_trainer())
    model.log_dict = lambda *_, **__: None
    adamw = {"name": "adamw", "lr": options.lr, "weight_decay": options.weight_decay, "fused": True}
    adamw["betas"] = [float(beta) for beta in options.betas.split(",")]
    optimizer, _ = model.setup_optimization(OmegaConf.create(adamw))
    assert optimizer.defaults["fused"]
    rows, size = read_rows(options.train), options.batch_size
    steps = []
    for batch in [batch_of(model, rows[i : i + size]) for i in range(0, len(rows), size)]:
        began = time.perf_counter()
        loss = model.training_step(batch, 0)["loss"]
        loss.backward()
        if options.clip:
            torch.nn.utils.clip_grad_norm_(model.parameters(), options.clip, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        steps.append({"loss": loss.item(), "step_seconds": time.perf_counter() - began})
    options.out.write_text(json.dumps(steps))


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
    flags |= {"lr": float, "betas": str, "weight-decay": float, "clip": float}
    for flag, parse in flags.items():
        trainer.add_argument(f"--{flag}", type=parse, required=True)
    options = parser.parse_args()
    options.work(options)


if __name__ == "__main__":
    main()
