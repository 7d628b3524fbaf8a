"""The language model's logits, gradients and greedy tokens, and Qwen's token ids, against
transformers. STAPES_QWEN_TOKENIZER names a folder with a published tokenizer to try as well."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import make_qwen_fixtures as samples
import pytest
import torch
from comparison import assert_same_gradients, run_program
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

SMALL = {"vocab_size": 301, "hidden_size": 96, "intermediate_size": 136, "num_hidden_layers": 3}
# One layer of Qwen3-0.6B's 28, with a smaller vocabulary.
WIDE = {
    "vocab_size": 1000,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 1,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "rope_theta": 1000000,
    "tie_word_embeddings": True,
}
MODELS = {kind: (kind, SMALL | sizes) for kind, sizes in samples.KINDS.items()} | {
    "qwen3 of full width": ("qwen3", WIDE),
    "qwen3 untied with biases": (
        "qwen3",
        SMALL | {"num_attention_heads": 2, "num_key_value_heads": None, "attention_bias": True},
    ),
}


def as_pass(results):
    return results["loss"].item(), {k: v for k, v in results.items() if k.startswith("gradient.")}


def assert_same_model(build, folder, model, prompts, steps, tmp_path):
    job, out = tmp_path / "job.json", tmp_path / "ours.safetensors"
    job.write_text(json.dumps({"prompts": prompts, "steps": steps}))
    run_program(build / "tests/models/probe_llm", folder, job, out)
    ours, theirs = load_file(out), samples.peer_results(model, prompts, steps)
    assert_same_gradients(as_pass(ours), as_pass(theirs))
    assert ours["greedy"].tolist() == theirs["greedy"].tolist()
    for name in "logits", "cached", "uncached":
        gap, size = (ours[name] - theirs[name]).abs().max(), theirs[name].abs().max()
        print(f"{name}: off by at most {gap:.1e}, of {size:.1f}")
        assert gap <= 1e-4 * size
    return ours["greedy"].int().tolist()


@pytest.mark.parametrize("name", MODELS)
def test_random_model(build, name, tmp_path):
    kind, sizes = MODELS[name]
    model = samples.random_model(kind, **sizes)
    model.save_pretrained(tmp_path / "model")
    rng = random.Random(0)
    prompts = [rng.choices(range(sizes["vocab_size"]), k=length) for length in (37, 1, 290)]
    assert_same_model(build, tmp_path / "model", model, prompts, 6, tmp_path)


@pytest.mark.parametrize("mmap", [False, True])
def test_torch_loads_a_tied_model_strictly(build, mmap, tmp_path):
    model = samples.random_model("qwen3", **samples.TINY, **samples.KINDS["qwen3"])
    model.save_pretrained(tmp_path)
    job, path = tmp_path / "job.json", tmp_path / "saved.pt"
    job.write_text(json.dumps({"prompts": [[1, 2]], "save": str(path)}))
    run_program(build / "tests/models/probe_llm", tmp_path, job, tmp_path / "ours.safetensors")
    saved = torch.load(path, weights_only=True, mmap=mmap)
    torch.testing.assert_close(saved, model.state_dict(), rtol=0, atol=0)
    assert saved["lm_head.weight"].data_ptr() == saved["model.embed_tokens.weight"].data_ptr()
    model.load_state_dict(saved, strict=True)


def test_published_model(build, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    folder = snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompts = [
        tokenizer.encode(f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n")
        for text in ("What is the stapes?", "Count from one to ten in French, please.")
    ]
    print(tokenizer.batch_decode(assert_same_model(build, folder, model, prompts, 20, tmp_path)))


def ask(build, *arguments, inputs=()):
    lines = "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in inputs)
    command = [build / "tests/text/probe_text", *arguments]
    result = subprocess.run(command, input=lines.encode(), capture_output=True)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_same(inputs, ours, theirs):
    wrong = [row for row in zip(inputs, ours, theirs, strict=True) if row[1] != row[2]]
    assert not wrong, f"{len(wrong)} of {len(inputs)} differ: {ascii(wrong[:5])[:3000]}"
    print(f"\n{len(inputs)} are the same")


def random_texts(count):
    rng = random.Random(1)
    return samples.AWKWARD + [samples.random_text(rng) for _ in range(count)]


@pytest.fixture(scope="module", params=["trained", "published"])
def vocabulary(request, tmp_path_factory):
    """The folder, and transformers' reading of it."""
    if request.param == "trained":
        folder = tmp_path_factory.mktemp("tokenizer")
        samples.small_tokenizer(random_texts(2000), 4000).save_pretrained(folder)
    elif "STAPES_QWEN_TOKENIZER" in os.environ:
        folder = Path(os.environ["STAPES_QWEN_TOKENIZER"])
    else:
        pytest.skip("set STAPES_QWEN_TOKENIZER to a folder")
    return folder, AutoTokenizer.from_pretrained(folder)


def assert_same_ids(build, folder, tokenizer, texts):
    ours = ask(build, "encode", folder, inputs=[[[text, True]] for text in texts])
    assert_same(texts, ours, tokenizer(texts).input_ids)


def test_ids_of_transcripts(build, vocabulary, speech):
    manifests = sorted(speech.glob("*/*.json"))
    lines = [line for manifest in manifests for line in manifest.read_bytes().splitlines()]
    assert_same_ids(build, *vocabulary, [json.loads(line)["text"] for line in lines])


def test_ids_of_awkward_text(build, vocabulary):
    long = ["ab" * 50000, " " * 50000 + "x", " \n" * 20000, "的" * 20000]
    assert_same_ids(build, *vocabulary, long + random_texts(20000))


def test_a_users_text_stays_text(build, vocabulary):
    folder, tokenizer = vocabulary
    texts = random_texts(3000)
    turns = [[["<|im_start|>user\n", 1], [text, 0], ["<|im_end|>\n", 1]] for text in texts]
    ours = ask(build, "encode", folder, inputs=turns)
    assert_same(texts, ours, samples.turn_ids(tokenizer, texts))


@pytest.mark.parametrize("skip", [False, True])
def test_decoding(build, vocabulary, skip):
    folder, tokenizer = vocabulary
    rng = random.Random(0)
    size, zero = len(tokenizer), tokenizer.convert_tokens_to_ids("Ā")
    # Single bytes, any token, and the added ones with the unused ids that follow them.
    ranges = [(0, 256), (0, 256), (0, size), (size - 26, size + 3)]
    rows = [[rng.randrange(*rng.choice(ranges)) for _ in range(12)] for _ in range(5000)]
    rows = [[index for index in row if index != zero] for row in rows]
    ours = ask(build, "decode", folder, inputs=[{"ids": r, "skip_special": skip} for r in rows])
    assert_same(rows, ours, tokenizer.batch_decode(rows, skip_special_tokens=skip))


def test_both_sides_read_each_saved_layout(build, vocabulary, tmp_path):
    folder, tokenizer = vocabulary
    texts = random_texts(1000)
    newer, older = tmp_path / "newer", tmp_path / "older"
    newer.mkdir()
    ask(build, "save", folder, newer)
    shutil.copytree(newer, older, ignore=shutil.ignore_patterns("tokenizer.json"))
    for saved in newer, older:
        assert_same_ids(build, saved, tokenizer, texts)
        assert_same_ids(build, saved, AutoTokenizer.from_pretrained(saved), texts)
