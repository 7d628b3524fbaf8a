"""Data splits, batches, the schedule and the scores, against FunASR's own."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest
import torch
from clips import read_rows, write_rows, write_tones
from funasr.datasets.audio_datasets.samplers import CustomDistributedBufferDynamicBatchSampler
from funasr.metrics.wer import compute_wer_by_line
from funasr.models.fun_asr_nano.tools.format5res import scoreformat
from funasr.register import tables
from funasr.schedulers import scheduler_classes

# The trainer treats all models alike, and this one is quick.
MODEL = Path(__file__).parents[2] / "fixtures/nemo/ctc_conformer.nemo"


def steps_of(stapes, data, run, options):
    paths = ["--base", MODEL, "--train", data, "--exp", run]
    stapes.run("train", *paths, "--augment", "off", "--threads", 1, *options.split())
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"] == "train"]


def row_of(folder, form, tenths):
    """A clip that is known by its length."""
    path = folder / f"{tenths}.wav"
    write_tones(path, tenths / 10)
    if form == "IndexDSJsonl":
        return {"source": str(path), "source_len": 10 * tenths, "target": "a", "target_len": 1}
    request = f"语音转写：<|startofspeech|>!{path}<|endofspeech|>"
    turn = [{"role": "user", "content": request}, {"role": "assistant", "content": "a"}]
    return {"messages": turn, "speech_length": 10 * tenths - 1, "text_length": 1}


@pytest.mark.parametrize("form", ["IndexDSJsonl", "FunASR"])
@pytest.mark.parametrize(("files", "splits"), [(7, 3), (5, 4), (4, 2), (2, 3)])
def test_splits_hold_the_same_rows(stapes, tmp_path, form, files, splits):
    tenths = iter(range(3, 100))
    names = []
    for number in range(files):
        rows = [row_of(tmp_path, form, next(tenths)) for _ in range(1 + number % 3)]
        names.append(write_rows(tmp_path / f"{number}.jsonl", rows))
    listed = tmp_path / "train.list"
    listed.write_text("".join(f"{name}\n" for name in names))

    index = tables.index_ds_classes[form]
    parts = [index(str(listed), data_split_num=splits, data_split_i=i) for i in range(splits)]
    theirs = [(len(p), sum(row["source_len"] for row in p.contents)) for p in parts if len(p)]
    options = f"--data-splits {splits} --no-shuffle --batch-size 100 --epochs 1"
    steps = steps_of(stapes, listed, tmp_path / "run", options)
    assert [(step["utterances"], round(100 * step["audio_seconds"])) for step in steps] == theirs


def test_batches_by_length_have_the_same_sizes(stapes, tmp_path):
    """The rows are in the order into which FunASR sorts them. Its very first batch has room for one
    row less, and is left out."""
    rows = [row_of(tmp_path, "IndexDSJsonl", tenths) for tenths in range(3, 30) for _ in range(2)]
    listed = write_rows(tmp_path / "train.jsonl", rows)
    index = tables.index_ds_classes["IndexDSJsonl"](str(listed))

    class Lengths(list):
        def get_source_len(self, row):
            return self[row]["source_len"]

    sampler = CustomDistributedBufferDynamicBatchSampler(
        Lengths(index.contents), 605, shuffle=False, batch_size_sample_max=5
    )
    first, *rest = map(len, sampler)
    assert first == 4 and max(rest) == 5 and min(rest) < 3
    options = "--bd 6.05 --max-batch-size 5 --no-shuffle --epochs 1"
    steps = steps_of(stapes, write_rows(listed, rows[first:]), tmp_path / "run", options)
    assert [step["utterances"] for step in steps] == rest


@pytest.mark.parametrize("warmup", [1, 10, 25000])
def test_warmuplr_has_the_same_rates(stapes, tmp_path, warmup):
    optimizer = torch.optim.AdamW([torch.zeros(1, requires_grad=True)], lr=2e-4)
    scheduler = scheduler_classes["warmuplr"](optimizer, warmup_steps=warmup)
    theirs = []
    for _ in range(40):
        theirs.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    listed = write_rows(tmp_path / "train.jsonl", [row_of(tmp_path, "IndexDSJsonl", 5)])
    options = f"--sched warmuplr --warmup {warmup} --lr 2e-4 --min-lr 0 --max-steps 40"
    steps = steps_of(stapes, listed, tmp_path / "run", f"{options} --save-interval 40")
    assert [step["lr"] for step in steps] == pytest.approx(theirs, rel=1e-12, abs=0)


@pytest.fixture
def ask(build):
    def run(inputs, *command):
        lines = "".join(json.dumps(value) + "\n" for value in inputs)
        program = [build / "tests/text/probe_text", *command]
        result = subprocess.run(program, input=lines, capture_output=True, text=True, check=True)
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run


def garbled(text, pieces, rng):
    """With characters lost, changed and added, and spaces where a model might leave them."""
    edits = [["", rng.choice(pieces), c + rng.choice(pieces), c + " ", c] for c in text]
    return "".join(rng.choices(choices, [1, 1, 1, 2, 15])[0] for choices in edits)


@pytest.fixture(scope="module")
def sentences(speech):
    """Those that have only Han characters, ASCII letters and common punctuation."""
    rows = read_rows(speech / "commonvoice_zh" / "train.json")
    plain = re.compile("[\u4e00-\u9fa5A-Za-z ，。、？！：；《》“”]+")  # noqa: RUF001
    return [row["text"] for row in rows if plain.fullmatch(row["text"])]


def assert_same_counts(title, ours, pairs):
    theirs = [compute_wer_by_line(hypothesis, reference) for reference, hypothesis in pairs]
    assert [(c[0], sum(c[1:4])) for c in ours] == [(c["nwords"], c["wrong"]) for c in theirs]
    print(f"\n{title}: {sum(c['wrong'] for c in theirs)} errors in {len(pairs)} sentences")


def unpunctuated(text):
    return re.sub(r"[^\w ]", " ", text)


def test_chinese_cer_has_the_same_counts(ask, sentences):
    """FunASR's cn_postprocess drops the spaces and takes each character for a word."""
    rng = random.Random(0)
    texts = [text for text in sentences if not re.search("[A-Za-z]", text)]
    pairs = [(text, garbled(text, "的一是了我不。", rng)) for text in texts]
    sides = [ask(side, "normalize", "chinese") for side in zip(*pairs, strict=True)]
    ours = [counts[1] for counts in ask(zip(*sides, strict=True), "score")]
    letters = [[list(unpunctuated(text).replace(" ", "")) for text in pair] for pair in pairs]
    assert_same_counts("CER", ours, letters)


@pytest.mark.parametrize("normalizer", ["basic", "chinese"])
def test_the_mixed_rate_has_the_same_counts(ask, sentences, normalizer):
    """Fun-ASR-Nano's scoreformat parts the Han characters, and leaves English words whole."""
    rng = random.Random(0)
    words = ["OK", " iPhone ", "new york", " the"]
    texts = [garbled(text, words, rng) for text in sentences]
    pairs = [(text, garbled(text, [*words, *"的一是。"], rng)) for text in texts]
    sides = [ask(side, "normalize", normalizer) for side in zip(*pairs, strict=True)]
    ours = ask(zip(*sides, strict=True), "score-mixed")
    tokens = [[scoreformat("", unpunctuated(text)).split() for text in pair] for pair in pairs]
    assert_same_counts("MER", ours, tokens)
