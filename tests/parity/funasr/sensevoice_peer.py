"""SenseVoiceSmall as FunASR trains and decodes it, and a folder of the published size."""

import re
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from clips import RATE, SENTENCES, Row, write_rows, write_tones
from funasr.datasets.sense_voice_datasets.datasets import SenseVoiceCTCDataset
from funasr_peer import Tensors, training_pass, write_sensevoice

# No two rows have the same language, so the queries' gradient tells which were withheld.
TAGS = [
    {"text_language": "<|zh|>"},
    {"text_language": "<|en|>", "emo_target": "<|HAPPY|>", "with_or_wo_itn": "<|withitn|>"},
    {"text_language": "<|yue|>", "event_target": "<|BGM|>"},
    {"text_language": "<|ja|>", "emo_target": "<|SAD|>", "with_or_wo_itn": "<|woitn|>"},
    {"text_language": "<|ko|>", "emo_target": "<|EMO_UNKNOWN|>", "with_or_wo_itn": "<|withitn|>"},
    {"text_language": "<|nospeech|>", "event_target": "<|Event_UNK|>", "target": ""},
]


def write_full_size(folder: Path, texts: list[str]) -> Path:
    """The published architecture, of 234M parameters and with its dropout, but random weights and
    a vocabulary that spells the texts."""
    sizes = {"output_size": 512, "linear_units": 2048, "num_blocks": 50, "tp_blocks": 20}
    dropout = {"dropout_rate": 0.1, "attention_dropout_rate": 0.1}
    return write_sensevoice(folder, texts, encoder_conf=sizes | dropout)


def tone_rows(folder: Path) -> list[Row]:
    """In FunASR's plain form, each of another length."""
    rows = []
    for i, (text, tags) in enumerate(zip(SENTENCES, TAGS, strict=True)):
        path = folder / f"tones{i}.wav"
        write_tones(path, round(0.5 + 0.06 * len(text) + 0.1 * i, 1))
        rows.append({"key": str(i), "source": str(path), "target": text} | tags)
    return rows


def dataset_batch(peer: Any, rows: list[Row], scratch: Path) -> dict[str, Any]:
    """What FunASR's own data set makes of the rows."""
    parts = {key: peer.kwargs[key] for key in ("frontend", "tokenizer")}
    listed = str(write_rows(scratch / "batch.jsonl", rows))
    dataset = SenseVoiceCTCDataset(
        listed, "IndexDSJsonl", batch_size=10000, batch_type="example", **parts
    )
    batch: dict[str, Any] = dataset.collator([dataset[i] for i in range(len(rows))])
    return batch


def fresh(batch: dict[str, Any]) -> dict[str, Any]:
    """FunASR's forward pass adds to the lengths in place."""
    return {name: tensor.clone() for name, tensor in batch.items()}


def pass_withholding(peer: Any, batch: dict[str, Any], withheld: list[bool]) -> Tensors:
    """A training pass in which FunASR draws the query "auto" for just those rows."""
    draws = [torch.tensor([0.19 if auto else 0.21]) for auto in withheld]
    with mock.patch("torch.rand", side_effect=2 * draws):
        results = training_pass(peer.model, fresh(batch))
        with torch.no_grad():
            figures = peer.model(**fresh(batch))[1]
    names = {"loss.ctc": "loss_ctc", "loss.rich": "loss_rich", "loss.acc_rich": "acc_rich"}
    return results | {ours: figures[theirs][0] for ours, theirs in names.items()}


def heard(peer: Any, row: Row, **options: Any) -> Row:
    """FunASR's transcript, with the tags that begin it apart from the text. If it has skipped
    one, nothing tells which is which, and none are given."""
    written = peer.generate(input=row["source"], cache={}, fs=RATE, **options)[0]["text"]
    tags = re.match(r"<\|(\w+)\|><\|(\w+)\|><\|(\w+)\|><\|w\w+itn\|>", written)
    named = dict(zip(("language", "emotion", "event"), tags.groups(), strict=True)) if tags else {}
    return named | {"text": re.sub(r"<\|\w+\|>", "", written).strip()}


def heard_as_the_row_says(peer: Any, row: Row) -> Row:
    itn = row.get("with_or_wo_itn") == "<|withitn|>"
    return heard(peer, row, language=row["text_language"].strip("<|>"), use_itn=itn)
