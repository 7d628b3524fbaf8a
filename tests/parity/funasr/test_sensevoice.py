"""SenseVoiceSmall's losses, gradients, transcripts and folders against FunASR's."""

import json
from pathlib import Path

import pytest
import torch
from clips import SENTENCES, read_rows, write_rows
from funasr_peer import assert_same_pass, load, write_sensevoice
from sensevoice_peer import (
    dataset_batch,
    heard,
    heard_as_the_row_says,
    pass_withholding,
    tone_rows,
)

RECIPES = Path(__file__).parents[3] / "recipes"


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return tone_rows(tmp_path_factory.mktemp("tones"))


@pytest.fixture(scope="module")
def taught(tmp_path_factory, stapes, rows):
    """Far enough to answer with tags and some text."""
    folder = tmp_path_factory.mktemp("taught")
    options = "--max-steps 100 --save-interval 100 --lr 0.01 --threads 1"
    stapes.train(write_sensevoice(folder / "random", SENTENCES), rows, folder / "run", options)
    return folder / "run/last"


def withheld_by(ours, peer, rows):
    queries = [peer.model.lid_dict.get(row["text_language"].strip("<|>"), 0) for row in rows]
    return [not ours["gradient.embed.weight"][query].any() for query in queries]


def compare_passes(probe, folder, rows, scratch):
    """Returns which rows had their language withheld."""
    peer, ours = load(folder), probe("pass", folder, rows)
    withheld = withheld_by(ours, peer, rows)
    theirs = pass_withholding(peer, dataset_batch(peer, rows, scratch), withheld)
    assert_same_pass(ours, theirs)
    for name in ("loss.ctc", "loss.rich", "loss.acc_rich"):
        assert ours[name].item() == pytest.approx(theirs[name].item(), rel=1e-4)
    return withheld


def transcribed(stapes, folder, rows, *options):
    clips = [row["source"] for row in rows]
    flags = ["--model", folder, "--format", "json", "--threads", 1, *options]
    return [json.loads(line) for line in stapes.run("transcribe", *clips, *flags).splitlines()]


def assert_same_transcripts(ours, theirs, tagged=True):
    assert [{key: a[key] for key in b} for a, b in zip(ours, theirs, strict=True)] == theirs
    assert any(line["text"] for line in theirs)
    assert not tagged or sum("event" in line for line in theirs) > len(theirs) / 2


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model_conf": {"length_normalized_loss": False}},
        {"model_conf": {"lsm_weight": 0.1}},
    ],
    ids=["published", "summed_tags", "smoothed_tags"],
)
def test_losses_and_gradients(probe, tmp_path, rows, changes):
    folder = write_sensevoice(tmp_path / "model", SENTENCES, **changes)
    german = [row | {"text_language": "<|de|>"} for row in rows[:4]]  # a tag without a query
    withheld = compare_passes(probe, folder, german + rows, tmp_path)
    assert any(withheld) and not all(withheld)


def test_losses_and_gradients_of_a_model_that_has_learned(probe, tmp_path, rows, taught):
    compare_passes(probe, taught, rows, tmp_path)


def test_chinese_rows_without_tags(probe, stapes, tmp_path, chinese):
    folder = write_sensevoice(tmp_path / "model", [row["text"] for row in chinese])
    rows = [{"source": row["audio_filepath"], "target": row["text"]} for row in chinese[:8]]
    peer = load(folder)
    for row in rows[:2]:
        ours = probe("pass", folder, [row])
        withheld = withheld_by(ours, peer, [{"text_language": "zh"}])
        theirs = pass_withholding(peer, dataset_batch(peer, [row], tmp_path), withheld)
        assert_same_pass(ours, theirs)
    theirs = [heard(peer, row) for row in rows]
    assert_same_transcripts(transcribed(stapes, folder, rows), theirs, tagged=False)


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        ([], {}),
        (["--language", "Japanese"], {"language": "ja"}),
        (["--language", "en", "--itn", "on"], {"language": "en", "use_itn": True}),
    ],
)
def test_transcripts_and_tags(stapes, taught, rows, options, asked):
    peer = load(taught)
    theirs = [heard(peer, row, **asked) for row in rows]
    assert_same_transcripts(transcribed(stapes, taught, rows, *options), theirs)


def test_eval_asks_as_each_row_says(stapes, taught, rows, tmp_path):
    data, hyps = write_rows(tmp_path / "rows.jsonl", rows), tmp_path / "hyps.json"
    stapes.run("eval", "--model", taught, "--data", data, "--hyps", hyps, "--threads", 1)
    keys = ("text", "language", "emotion", "event")
    ours = [{key: line[f"pred_{key}"] for key in keys} for line in read_rows(hyps)]
    peer = load(taught)
    assert_same_transcripts(ours, [heard_as_the_row_says(peer, row) for row in rows])


def test_funasr_decodes_and_trains_what_we_fine_tuned(stapes, probe, taught, rows, tmp_path):
    """Its vocabulary has grown, and its configuration asks for text with punctuation."""
    options = "--max-steps 3 --lr 1e-3 --itn on --extend-vocab --threads 1"
    stapes.train(taught, [*rows, rows[0] | {"target": "déjà"}], tmp_path / "run", options)
    folder = tmp_path / "run/last"
    before, after = (torch.load(place / "model.pt") for place in (taught, folder))
    assert not any(torch.equal(before[name], after[name]) for name in before)
    peer = load(folder)
    assert peer.kwargs["use_itn"] and peer.model.vocab_size > 25055
    assert json.loads(stapes.run("info", folder, "--json"))["funasr_trains"]
    assert_same_transcripts(transcribed(stapes, folder, rows), [heard(peer, row) for row in rows])
    compare_passes(probe, folder, [{"with_or_wo_itn": "<|woitn|>"} | r for r in rows], tmp_path)


def test_funasr_decodes_but_cannot_train_a_small_vocabulary(stapes, rows, tmp_path):
    options = "--tokenizer bpe:30 --max-steps 80 --save-interval 80 --lr 3e-3 --threads 1"
    stapes.train(RECIPES / "an4/sensevoice-model.yaml", rows, tmp_path / "run", options)
    folder = tmp_path / "run/last"
    peer = load(folder)
    assert_same_transcripts(transcribed(stapes, folder, rows), [heard(peer, row) for row in rows])
    assert not json.loads(stapes.run("info", folder, "--json"))["funasr_trains"]
    with pytest.raises(KeyError):
        peer.model(**dataset_batch(peer, rows, tmp_path))
