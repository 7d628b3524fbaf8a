"""Writes tests/fixtures/funasr/nano: a tiny model, its rows, and what FunASR makes of them. Also
writes the language model's folder of recipes/small-nano."""

import json
import tempfile
from pathlib import Path
from typing import Any

import soundfile
import torch
from clips import RATE, SENTENCES, Row, read_rows, samples_of, write_rows
from funasr.datasets.fun_asr_datasets.multicontext_prompt import MultiContextPrompt
from funasr_peer import load, training_pass
from nano_peer import SMALL_LLM, chat_row, chat_tokens, dataset_batch, write_llm, write_nano
from safetensors.torch import save_file

ROOT = Path(__file__).parents[3]
FOLDER = ROOT / "tests/fixtures/funasr/nano"
CONTEXTS: list[Row] = [
    {},
    {"hotwords": ["no", "on"]},
    {"hist_context": "the cat", "hotwords": "in"},
]
RECIPE_LLM = {"hidden_size": 64, "intermediate_size": 192, "rope_theta": 10000}


def write_model() -> None:
    sizes = {"output_size": 8, "attention_heads": 2, "linear_units": 16, "kernel_size": 5}
    write_nano(
        FOLDER,
        SENTENCES,
        SMALL_LLM | {"hidden_size": 16, "intermediate_size": 24, "head_dim": 8},
        tokens=330,
        audio_encoder_conf=sizes | {"num_blocks": 2, "tp_blocks": 1},
        audio_adaptor_conf={"ffn_dim": 12, "n_layer": 1, "attention_heads": 2},
        frontend_conf={"n_mels": 8, "lfr_m": 3, "lfr_n": 3},
    )


def requests(model: Any) -> list[str]:
    """FunASR's own words for each of the contexts."""
    header = MultiContextPrompt().get_prompt(CONTEXTS[2], "zh")
    plain = model.get_prompt([])
    return [plain, model.get_prompt(CONTEXTS[1]["hotwords"]), header + plain]


def teach(model: Any, batch: dict[str, Any]) -> None:
    """Until its answers end, each at another length. A CTC tensor comes along."""
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(45):
        training_pass(model, batch)
        optimizer.step()
    torch.save(model.state_dict() | {"ctc.ctc_lo.bias": torch.arange(5.0)}, FOLDER / "model.pt")


def main(scratch: Path) -> None:
    write_llm(ROOT / "recipes/small-nano/llm", SMALL_LLM | RECIPE_LLM, [], 400)
    write_model()
    peer = load(FOLDER)
    peer.model.requires_grad_(True)
    ours, chats = [], []
    clips = read_rows(ROOT / "tests/fixtures/nemo/clips.json")
    for i, (clip, request) in enumerate(zip(clips, requests(peer.model), strict=True)):
        soundfile.write(scratch / f"{i}.wav", samples_of(clip), RATE)
        chats.append(chat_row(clip | {"audio_filepath": scratch / f"{i}.wav"}, request))
        ours.append(clip | {"audio_filepath": "../../nemo/tones.flac"} | CONTEXTS[i])
    write_rows(FOLDER / "rows.jsonl", ours)

    batch = dataset_batch(peer, chats, scratch)
    tokens = chat_tokens(batch)
    teach(peer.model, batch)
    save_file(training_pass(peer.model, batch), FOLDER / "pass.safetensors")
    with torch.no_grad():
        heard = [peer.model.inference_llm([c["messages"]], key=["k"], **peer.kwargs) for c in chats]
    expected = {"tokens": tokens, "texts": [results[0]["text"] for results, _ in heard]}
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
