"""transformers' side of time_to_accuracy.py: the usual fine-tuning script, its labels mended."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import torch
from pairs import read_corpus
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments
from whisper_transformers import features_of, load

BATCH = 4
WARMUP_SHARE = 0.1  # the script's 1,000 steps would outlast the run


def prepare(processor: Any, row: Any) -> dict[str, Any]:
    # The model supplies the start token, which the script leaves in the labels as well.
    labels = processor.tokenizer(row["text"]).input_ids[1:]
    return {"input_features": features_of(processor, [row])[0], "labels": torch.tensor(labels)}


def collate(examples: list[Any]) -> dict[str, Any]:
    labels = [example["labels"] for example in examples]
    return {
        "input_features": torch.stack([example["input_features"] for example in examples]),
        "labels": torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--language", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="takes the model and time.json")
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    began = time.perf_counter()
    model, processor = load(options)
    model.model.encoder.embed_positions.requires_grad_(False)
    examples = [prepare(processor, row) for row in read_corpus(options.data, 30)]
    arguments = Seq2SeqTrainingArguments(
        output_dir=str(options.out),
        per_device_train_batch_size=BATCH,
        learning_rate=options.lr,
        warmup_steps=WARMUP_SHARE,
        num_train_epochs=options.epochs,
        optim="adamw_torch_fused",
        seed=options.seed,
        save_strategy="no",
        logging_steps=10,
        report_to=[],
        use_cpu=True,
    )
    trainer = Seq2SeqTrainer(model, arguments, collate, train_dataset=examples)
    steps = trainer.train().global_step
    seconds = time.perf_counter() - began

    trainer.save_model()
    processor.save_pretrained(options.out)
    (options.out / "time.json").write_text(json.dumps({"seconds": seconds, "steps": steps}))


if __name__ == "__main__":
    main()
