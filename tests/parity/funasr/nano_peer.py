"""Makes random Fun-ASR-Nano folders, small or of the published size, and FunASR's own batches."""

import json
from pathlib import Path
from typing import Any

from clips import Row, write_rows
from funasr.register import tables
from funasr_peer import ENCODER, FRONTEND, Config, merged, write_folder
from tokenizers import AddedToken, Tokenizer
from tokenizers.models import BPE
from tokenizers.pre_tokenizers import ByteLevel
from tokenizers.trainers import BpeTrainer
from transformers import Qwen2Tokenizer

LLM_FOLDER = "Qwen3-0.6B"
SYSTEM = "You are a helpful assistant."
# Qwen's tokenizer has a token for each of these, or two.
COMMON_WORDS = ["system", "user", "assistant", SYSTEM, "语音", "转", "写", "：", "\n\n"]

SMALL_LLM: Config = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 40960,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1000000,
    "tie_word_embeddings": True,
}
FULL_LLM = SMALL_LLM | {
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151936,
}

# The keys of MindSpeed-MM's example, with its choice of frozen parts, small sizes and fp32.
CONFIG: Config = {
    "model": "FunASRNano",
    "model_conf": {"lsm_weight": 0.1, "length_normalized_loss": True},
    "audio_encoder": "SenseVoiceEncoderSmall",
    "audio_encoder_conf": ENCODER | {"freeze": True, "freeze_layer_num": -1, "feat_permute": True},
    "llm": "Qwen3-0.6b",
    "llm_conf": {
        "hub": "hf",
        "freeze": False,
        "llm_dtype": "fp32",
        "init_param_path": LLM_FOLDER,
        "use_lora": False,
        "lora_conf": {"r": 16, "lora_alpha": 32, "target_modules": ["q_proj", "v_proj"]},
    },
    "audio_adaptor": "Transformer",
    "audio_adaptor_conf": {
        "downsample_rate": 1,
        "use_low_frame_rate": True,
        "ffn_dim": 40,
        "llm_dim": 1024,
        "encoder_dim": 512,
        "n_layer": 2,
        "freeze": True,
    },
    "frontend": "WavFrontend",
    "frontend_conf": FRONTEND,
    "dataset": "FunASR",
    "dataset_conf": {
        "index_ds": "FunASR",
        "batch_type": "example",
        "max_source_length": 12000,
        "max_target_length": 2048,
        "max_token_length": 3500,
        "use_dynamic_output_ratio": 0.0,
    },
    "tokenizer": "HuggingfaceTokenizer",
    "tokenizer_conf": {"init_param_path": "${llm_conf.init_param_path}"},
}
FULL_SIZES: Config = {
    "audio_encoder_conf": {
        "output_size": 512,
        "linear_units": 2048,
        "num_blocks": 50,
        "tp_blocks": 20,
    },
    "audio_adaptor_conf": {"ffn_dim": 2048},
}


def write_llm(folder: Path, sizes: Config, texts: list[str], tokens: int) -> None:
    """A language model's folder without weights. Its tokenizer has the bytes, and merges from the
    chat's words and the texts up to that many tokens."""
    learner = Tokenizer(BPE())
    learner.pre_tokenizer = ByteLevel(add_prefix_space=False)
    trainer = BpeTrainer(vocab_size=tokens, initial_alphabet=ByteLevel.alphabet())
    learner.train_from_iterator(COMMON_WORDS * (1 + len(texts)) + texts, trainer)
    learned = json.loads(learner.to_str())["model"]
    merges: Any = [tuple(merge) for merge in learned["merges"]]
    marks = ["<|im_start|>", "<|im_end|>"]
    tokenizer = Qwen2Tokenizer(vocab=learned["vocab"], merges=merges, extra_special_tokens=marks)
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<think>", "</think>")])
    tokenizer.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tokenizer.backend_tokenizer.to_str() + "\n")
    end = tokenizer.convert_tokens_to_ids("<|im_end|>")
    config = {"vocab_size": len(tokenizer), "eos_token_id": end} | sizes
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def write_nano(
    folder: Path, texts: list[str], llm: Config = SMALL_LLM, tokens: int = 500, **changes: Any
) -> Path:
    """A change replaces a key at the top, or is merged into it if both are mappings."""
    write_llm(folder / LLM_FOLDER, llm, texts, tokens)
    files: Config = {"llm_conf": {"init_param_path": LLM_FOLDER}}
    if "ctc_decoder" in changes:
        files["dataset_conf"] = {"ctc_tokenizer_conf": {"bpemodel": "ctc.model"}}
    return write_folder(folder, merged(CONFIG, changes), files)


def write_full_nano(folder: Path, texts: list[str]) -> Path:
    """Of the published sizes, with 830M random weights. Given all of commonvoice_zh's texts, its
    tokenizer takes about 0.6 tokens for each of their characters."""
    return write_nano(folder, texts, FULL_LLM, 2600, **FULL_SIZES)


def chat_row(
    row: Row,
    before: str = "语音转写：",
    after: str = "",
    system: str | None = SYSTEM,
    **context: Any,
) -> Row:
    """From a NeMo manifest's row, which must be a whole file."""
    clip = f"<|startofspeech|>!{row['audio_filepath']}<|endofspeech|>"
    turns = [("system", system), ("user", before + clip + after), ("assistant", row["text"])]
    messages = [{"role": role, "content": text} for role, text in turns if text is not None]
    lengths = {"speech_length": round(100 * row["duration"]), "text_length": len(row["text"])}
    return {"messages": messages} | lengths | context


def dataset_batch(peer: Any, chats: list[Row], folder: Path, **changes: Any) -> dict[str, Any]:
    """What FunASR's dataset and collator give its model for the rows."""
    parts = {name: peer.kwargs[name] for name in ("frontend", "tokenizer")}
    listed = str(write_rows(folder / "chats.jsonl", chats))
    dataset = tables.dataset_classes["FunASR"](
        listed, **parts, **merged(peer.kwargs["dataset_conf"], changes)
    )
    assert len(dataset) == len(chats)
    batch: dict[str, Any] = dataset.collator([dataset[i] for i in range(len(chats))])
    return batch


def inference_batch(peer: Any, row: Row, hotwords: Any = (), **options: Any) -> dict[str, Any]:
    """The same for one row of a NeMo manifest, with the chat that FunASR's inference writes."""
    model = peer.model
    chat = model.generate_chatml(model.get_prompt(hotwords, **options), row["audio_filepath"])
    chat[-1]["content"] = row["text"]
    batch: dict[str, Any] = model.data_load_speech(
        model.data_template(chat),
        peer.kwargs["tokenizer"],
        peer.kwargs["frontend"],
        dataset_conf=peer.kwargs["dataset_conf"],
    )
    return batch | {"labels_ids": batch["labels_ids"][None]}


def chat_tokens(batch: dict[str, Any]) -> list[list[int]]:
    """Each row's, with -1 in the places of its speech."""
    chats = []
    for ids, mask, first, count in zip(
        *(batch[key] for key in ("input_ids", "attention_mask", "fbank_beg", "fake_token_len")),
        strict=True,
    ):
        tokens = ids[mask > 0].clone()
        tokens[first[0] : first[0] + count[0]] = -1
        chats.append(tokens.tolist())
    return chats
