"""The model that docs/extending.md adds, in the program that tests/new_family builds with it.
test_gpu.py trains it on the emulator."""

import json
from pathlib import Path

import pytest
from end_to_end.program import Stapes, column, complaint, outcome
from end_to_end.teams import assert_same_steps, on_ranks, worst_difference
from end_to_end.tones import write_csv, write_samples, write_speech

EXAMPLE = Path(__file__).parents[2] / "examples/small_ctc/config.json"


def write_config(path, **changes):
    path.write_text(json.dumps(json.loads(EXAMPLE.read_text()) | {"width": 32} | changes))
    return path


@pytest.fixture(scope="module")
def flags(store, english):
    """Thirteen rows, so that an epoch ends with a batch that only one rank has a part of."""
    rows = write_csv(store / "small-ctc.csv", english[:13])
    return {"base": write_config(store / "small-ctc.json"), "train": rows, "threads": 1}


@pytest.fixture
def small(build, tmp_path, flags):
    return Stapes(build / "stapes-small-ctc", tmp_path, flags | {"exp": "run", "max_steps": 6})


@pytest.fixture(scope="module")
def learned(build, store, flags, english):
    program = Stapes(build / "stapes-small-ctc", store, flags | {"exp": "small-ctc"})
    rows = write_csv(store / "small-ctc-all.csv", english)
    program.train(train=rows, lr=0.005, batch_size=8, max_steps=150, augment="off")
    return store / "small-ctc"


def test_only_the_extended_program_knows_it(small, stapes, architecture):
    assert small.json("info", EXAMPLE)["family"] == "small_ctc"
    assert small.json("info", architecture)["family"] == "whisper"
    assert "small_ctc" in complaint(stapes.run("info", EXAMPLE, status=1))


def test_it_learns_its_tones_from_scratch(small, learned, tmp_path, english):
    losses = column(learned, "loss")
    assert losses[-1] < losses[0] / 100
    data = write_csv(tmp_path / "test.csv", english)
    assert small.hypotheses(model=learned, data=data) == [row["text"] for row in english]
    facts = small.json("info", learned)
    assert (facts["width"], facts["vocab_size"], facts["step"]) == (32, 28, 150)


def test_it_times_words_in_recordings_of_any_length(small, learned, tmp_path):
    clip = write_speech(tmp_path / "clip.wav", "b c a")
    heard = json.loads(small.run("transcribe", clip, model=learned, format="json").stdout)
    assert [word["word"] for word in heard["words"]] == ["b", "c", "a"]
    assert [word["start"] for word in heard["words"]] == pytest.approx([0, 0.16, 0.32], abs=0.16)
    empty = write_samples(tmp_path / "empty.wav", [0] * 10)
    assert small.run("transcribe", empty, model=learned).stdout.strip() == ""
    long = write_speech(tmp_path / "long.wav", "a b c " * 70)
    heard = json.loads(small.run("transcribe", long, model=learned, format="json").stdout)
    assert heard["segments"][-1]["end"] > 30


def test_rows_are_judged_by_it(small, learned, tmp_path, english):
    rows = [english[0] | {"text": "far too long"}, english[2] | {"text": "a b é"}, *english[3:9]]
    data = write_csv(tmp_path / "rows.csv", rows)
    said = small.run("check", data, model=learned, status=1).stderr
    assert "its 12 tokens need 13 frames, and its audio gives 4" in said
    assert "such as é" in said and "--extend-vocab" not in said
    assert small.json("eval", model=learned, data=data)["utterances"] == len(rows)
    small.train(base=learned, val=[data, write_csv(tmp_path / "fit.csv", rows[1:])], max_steps=1)
    with_misfit, without = column(tmp_path / "run", "loss", "val")[:2]
    assert with_misfit == pytest.approx(without) and without > 0


def test_it_resumes_to_the_same_bytes(small, tmp_path, run):
    small.training |= {"val": small.training["train"], "batch_size": 4, "sched_steps": 6}
    small.train(exp="whole", val_interval=3)
    small.train(max_steps=3, val_interval=3)
    assert "resuming" in small.train(val_interval=3).stderr
    assert outcome(run) == outcome(tmp_path / "whole")


def test_it_trains_with_lora(small, learned, run):
    assert "on 14 linear layers" in small.train(base=learned, lora=2, max_steps=1).stderr
    data = small.training["train"]
    assert small.hypotheses(model=run, data=data) == small.hypotheses(model=learned, data=data)


def test_what_it_cannot_honour_is_refused(small, learned, tmp_path):
    said = complaint(small.train(status=2, tokenizer="char"))
    assert "--tokenizer is for funasr or nemo models, and this is a small_ctc model" in said
    misspelt = write_config(tmp_path / "config.json", layer=3)
    assert "layer is 3" in complaint(small.train(status=1, base=misspelt))
    said = complaint(small.run("export", status=2, model=learned, to="hf", out="exported"))
    assert "small_ctc" in said and "null" not in said


def test_two_sharded_ranks_take_the_same_steps(small, build, tmp_path):
    if not any(build.glob("stapes-*mpi*.so")):
        pytest.skip("it needs MPI")
    small.train(**on_ranks(1))
    small.train(**on_ranks(2, shard=True))
    print(f"off by {worst_difference(tmp_path / '2-sharded', tmp_path / '1'):.1e}")
    assert_same_steps(tmp_path / "2-sharded", tmp_path / "1")
