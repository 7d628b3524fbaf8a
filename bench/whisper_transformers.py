"""transformers' side of work_whisper.py: trains or decodes, and writes its times as JSON."""

import argparse
import json
import os
import time
from pathlib import Path
from typing import Any

import soundfile
import soxr
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

RATE = 16000
RANK = int(os.environ.get("RANK", "0"))
RANKS = int(os.environ.get("WORLD_SIZE", "1"))


def load(options: argparse.Namespace) -> tuple[Any, Any]:
    model = WhisperForConditionalGeneration.from_pretrained(
        options.model, dtype=torch.float32, attn_implementation="sdpa", dropout=0.0
    )
    processor = WhisperProcessor.from_pretrained(
        options.model, language=options.language, task="transcribe"
    )
    return model, processor


def features_of(processor: Any, rows: list[Any]) -> Any:
    clips = []
    for row in rows:
        samples, rate = soundfile.read(row["audio_filepath"], dtype="float32", always_2d=True)
        mono = samples.mean(axis=1)
        clips.append(mono if rate == RATE else soxr.resample(mono, rate, RATE))
    return processor(audio=clips, sampling_rate=RATE, return_tensors="pt").input_features


def collate(processor: Any, rows: list[Any]) -> dict[str, Any]:
    # The model supplies the start token.
    labels = [torch.tensor(processor.tokenizer(row["text"]).input_ids[1:]) for row in rows]
    padded = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)
    return {"input_features": features_of(processor, rows), "labels": padded}


def train(options: argparse.Namespace, batches: list[list[Any]]) -> dict[str, Any]:
    """A Trainer's step, without its bookkeeping. Under torchrun, it is DDP's."""
    model, processor = load(options)
    model.train()
    model.model.encoder.embed_positions.requires_grad_(False)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=options.lr, weight_decay=0, fused=True)
    if RANKS > 1:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    steps = []
    for batch in [collate(processor, rows) for rows in batches[RANK::RANKS]]:
        began = time.perf_counter()
        loss = model(**batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        steps.append({"loss": loss.item(), "step_seconds": time.perf_counter() - began})
    return {"steps": steps}


@torch.inference_mode()
def decode(options: argparse.Namespace, batches: list[list[Any]]) -> dict[str, Any]:
    began = time.perf_counter()
    model, processor = load(options)
    texts = []
    for rows in batches:
        features = features_of(processor, rows)
        tokens = model.generate(features, language=options.language, task="transcribe")
        texts += [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]
    return {"seconds": time.perf_counter() - began, "texts": texts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["train", "decode"])
    parser.add_argument("--model", required=True)
    parser.add_argument("--language", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--lr", type=float)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    rows = [json.loads(line) for line in options.data.read_text().splitlines()]
    size = options.batch_size
    batches = [rows[first : first + size] for first in range(0, len(rows), size)]
    result = train(options, batches) if options.work == "train" else decode(options, batches)
    if RANK == 0:
        options.out.write_text(json.dumps(result))


if __name__ == "__main__":
    main()
