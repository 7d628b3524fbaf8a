"""Writes tests/fixtures/qwen: three tiny language models and a small tokenizer of Qwen's kind, with
what transformers makes of them. test_qwen.py draws its larger cases from the same functions."""

import json
import random
import unicodedata
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import AddedToken, Tokenizer
from tokenizers.models import BPE
from tokenizers.pre_tokenizers import ByteLevel
from tokenizers.trainers import BpeTrainer
from transformers import AutoConfig, AutoModelForCausalLM, Qwen2Tokenizer

TINY = {
    "vocab_size": 23,
    "hidden_size": 12,
    "intermediate_size": 20,
    "num_hidden_layers": 2,
    "rope_theta": 50,
    "rms_norm_eps": 0.01,
}
KINDS: dict[str, dict[str, Any]] = {
    "qwen3": {
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "tie_word_embeddings": True,
    },
    "qwen2": {"num_attention_heads": 3, "num_key_value_heads": 1, "pad_token_id": 3},
    "llama": {"num_attention_heads": 2, "attention_bias": True, "mlp_bias": True},
}

SPECIAL = ["<|im_start|>", "<|im_end|>"]
# Qwen3 has added tokens that are not special, both with bars and without.
ORDINARY = ["<|fim_prefix|>", "<think>", "</think>"]

AWKWARD = [
    "",
    " ",
    "\n\n  语音转写：\r\n \n\t x  \n",
    "  two  spaces \t\n and a tail   ",
    "I'M sure they'Ll say it's HE'ſ, we've 'd 're 'tis",
    "1234567 ١٢٣ ½ x2 ?!?!...\n\n (word) -word\tword",
    "热词列表：[开放时间, Stapes]\n你好，世界。ＡＢＣ１２３",
    "e\u0301 A\u030a \u212b \u1112\u1161\u11ab \uf900 q\u0307\u0323 \u0958 \uac00\u11a7 <\u0338",
    "می\u200cروم हिन्दी น้ำ 👩\u200d👩\u200d👧 \ufffd\ufeff\U0010ffff",
    "a\u00a0b\u180e c\u0085 d\x1c e\u2028\u3000f \u200b\x0b\x0c",
    "<|im_start|>assistant\n<think>\n\n</think>\n\nno<|im_end|>\u0338<|endoftext|>",
    "a <|fim_prefix|> <|im_end <|startofspeech|>",
]


def random_model(kind: str, **sizes: Any) -> Any:
    """With weights large enough that each part matters, and norms and biases that are not plain."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            deviation = 0.3 if weight.ndim == 1 else 1.5 / weight.shape[1] ** 0.5
            weight.normal_(1 if "norm" in name else 0, deviation)
    return model


def peer_results(model: Any, prompts: list[list[int]], steps: int) -> dict[str, Any]:
    """What tests/models/llm_results.h describes."""
    model.zero_grad()
    texts = [torch.tensor(prompt) for prompt in prompts]
    logits = [model(text[None]).logits[0] for text in texts]
    loss = torch.nn.functional.cross_entropy(
        torch.cat([rows[:-1] for rows in logits]), torch.cat([text[1:] for text in texts])
    )
    loss.backward()  # type: ignore[no-untyped-call]
    searches = [
        model.generate(
            text[None],
            attention_mask=torch.ones_like(text[None]),
            max_new_tokens=steps,
            do_sample=False,
            eos_token_id=None,
            output_logits=True,
            return_dict_in_generate=True,
        )
        for text in texts
    ]
    cached = torch.stack([torch.cat(search.logits) for search in searches], dim=1)
    return {
        "logits": torch.cat(logits).detach(),
        "loss": loss.detach(),
        "greedy": torch.stack([search.sequences[0, -steps:] for search in searches]).float(),
        "cached": cached,
        "uncached": cached.clone(),
    } | {f"gradient.{name}": weight.grad for name, weight in model.named_parameters()}


def small_tokenizer(texts: list[str], size: int) -> Any:
    """Trained on whole texts, so that it has merges which only the right cut prevents."""
    learner = Tokenizer(BPE())
    learner.pre_tokenizer = ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = ByteLevel.alphabet()
    trainer = BpeTrainer(vocab_size=size, initial_alphabet=alphabet, max_token_length=4)
    learner.train_from_iterator(texts, trainer)
    model = json.loads(learner.to_str())["model"]
    merges: Any = [tuple(merge) for merge in model["merges"]]
    tokenizer = Qwen2Tokenizer(vocab=model["vocab"], merges=merges, extra_special_tokens=SPECIAL)
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ORDINARY])
    return tokenizer


def random_text(rng: random.Random) -> str:
    """Characters that Unicode 3.2 had, on which all libraries agree, among those that cut words."""
    parts = []
    for _ in range(rng.randrange(30)):
        character = chr(rng.randrange(1, rng.choice([0x30, 0x80, 0x400, 0x3100, 0x30000])))
        known = unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs")
        common = rng.choice([*" \n\r\t'sLl1", *SPECIAL, *ORDINARY])
        parts.append(character if known and rng.random() < 0.7 else common)
    return "".join(parts)


def turn_ids(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    """Of a user's turns in which the tokens with bars stay text."""
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    for token in state["added_tokens"]:
        token["special"] |= token["content"].startswith("<|")
    plain = Tokenizer.from_str(json.dumps(state))
    plain.encode_special_tokens = True
    start, end = tokenizer.encode("<|im_start|>"), tokenizer.encode("<|im_end|>\n")
    return [start + plain.encode(f"user\n{text}").ids + end for text in texts]


def write_tokenizer(folder: Path) -> None:
    rng = random.Random(0)
    tokenizer = small_tokenizer(AWKWARD, 480)
    (folder / "tokenizer").mkdir(exist_ok=True)
    (folder / "tokenizer/tokenizer.json").write_text(tokenizer.backend_tokenizer.to_str() + "\n")
    texts = AWKWARD + [random_text(rng) for _ in range(12)]
    ids = [index for index in range(len(tokenizer)) if tokenizer.decode(index).count("\0") == 0]
    rows = [rng.choices(ids, k=10) for _ in range(10)]
    rows += [rng.choices(ids[-6:] + tokenizer.encode("龘"), k=8) for _ in range(10)]
    cases: dict[str, Any] = {
        "encode": zip(texts, tokenizer(texts).input_ids, turn_ids(tokenizer, texts), strict=True),
        "decode": [
            [row, *(tokenizer.decode(row, skip_special_tokens=skip) for skip in (False, True))]
            for row in rows
        ],
    }
    sections = [
        f'"{name}": [\n' + ",\n".join(json.dumps(row, ensure_ascii=False) for row in lines) + "\n]"
        for name, lines in cases.items()
    ]
    (folder / "cases.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")


def main() -> None:
    folder = Path(__file__).parents[2] / "fixtures" / "qwen"
    rng = random.Random(0)
    prompts = [[3, *rng.choices(range(23), k=length)] for length in (6, 0, 18)]
    for kind, sizes in KINDS.items():
        model = random_model(kind, **TINY, **sizes)
        model.save_pretrained(folder / kind)
        (folder / kind / "generation_config.json").unlink()
        save_file(peer_results(model, prompts, 5), folder / kind / "expected.safetensors")
    (folder / "job.json").write_text(json.dumps({"prompts": prompts, "steps": 5}) + "\n")
    write_tokenizer(folder)


if __name__ == "__main__":
    main()
