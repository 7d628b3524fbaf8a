"""Whisper's windows, filled with several clips."""

import array
import json
import random
import wave
import zlib
from collections import Counter
from itertools import accumulate

import pytest
from end_to_end.archives import FIXTURES
from end_to_end.program import (
    column,
    complaint,
    events,
    json_lines,
    outcome,
)
from end_to_end.teams import assert_same_steps, on_ranks
from end_to_end.tones import (
    PITCH,
    WORD_SECONDS,
    write_architecture,
    write_manifest,
    write_samples,
    write_speech,
)

WINDOW = 1.28


@pytest.fixture(scope="module")
def roomy(store):
    return write_architecture(store / "roomy", window=WINDOW, max_target_positions=32)


@pytest.fixture
def packer(stapes, tmp_path, roomy, english):
    rows = write_manifest(tmp_path / "train.json", english)
    stapes.training = stapes.training | {"base": roomy, "train": rows, "pack": "on", "val": None}
    return stapes


def per_epoch(run, key):
    sums = Counter()
    for line in events(run, "train"):
        sums[line["epoch"]] += line[key]
    return list(sums.values())


def test_every_epoch_hears_each_clip_once_in_far_fewer_windows(packer, run):
    result = packer.train(max_steps=None, epochs=3, batch_size=1)
    assert "1 packed window," in result.stderr
    assert "pack: true" in (run / "config.yaml").read_text()
    assert per_epoch(run, "utterances") == [24] * 3
    assert per_epoch(run, "audio_seconds") == pytest.approx([48 * WORD_SECONDS] * 3)
    steps = Counter(column(run, "epoch"))
    assert steps[0] == steps[1] == steps[2] <= 12
    counts = column(run, "utterances")
    assert 1 in counts and counts[: steps[0]] != counts[steps[0] : 2 * steps[0]]


@pytest.mark.parametrize("splits", [1, 3])
def test_a_run_that_resumes_within_an_epoch_ends_with_the_same_bytes(packer, tmp_path, splits):
    flags = {"sched": "constant", "warmup": 2, "dropout": 0.1, "data_splits": splits}
    flags |= {"save_interval": 3, "batch_size": 2}
    packer.train(exp="whole", max_steps=20, **flags)
    packer.train(exp="parts", max_steps=3, workers=0, **flags)
    packer.train(exp="parts", max_steps=20, threads=2, **flags)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
    assert per_epoch(tmp_path / "whole", "utterances")[:2] == [24, 24]


def test_ranks_share_the_same_windows(packer, tmp_path):
    for count in (1, 3):
        packer.train(max_steps=6, dropout=0.1, **on_ranks(count))
    assert_same_steps(tmp_path / "3", tmp_path / "1")


def test_clips_that_outlast_their_rows_get_more_windows_and_none_is_lost(packer, run, english):
    lies = [row | {"duration": 0.1} for row in english]
    result = packer.train(
        train=write_manifest(packer.folder / "lies.json", lies), max_steps=None, epochs=2
    )
    assert "declares 0.10 s" in result.stderr
    assert per_epoch(run, "audio_seconds") == pytest.approx([48 * WORD_SECONDS] * 2)


def test_a_clip_that_fails_late_costs_its_window_nothing_else(packer, run, english):
    (packer.folder / "broken.wav").write_text("no sound")
    write_speech(packer.folder / "long.wav", "a", seconds=2)
    bad = [
        {"audio_filepath": name, "text": "a", "duration": 0.2}
        for name in ("broken.wav", "long.wav")
    ]
    rows = write_manifest(packer.folder / "rows.json", english + bad)
    packer.train(train=rows, max_steps=None, epochs=2, max_bad_share=0.2)
    assert per_epoch(run, "utterances") == [24, 24]
    dropped = json_lines((run / "dropped.jsonl").read_text())
    assert sorted(row["line"] for row in dropped) == [25, 26]


def forget_packing(checkpoint):
    path = checkpoint / "state.json"
    state = json.loads(path.read_text())
    del state["settings"]["pack"]
    path.write_text(json.dumps(state))
    manifest = json.loads(path.with_name("checkpoint.json").read_text())
    manifest["crc32"]["state.json"] = zlib.crc32(path.read_bytes())
    path.with_name("checkpoint.json").write_text(json.dumps(manifest))


def test_a_run_from_before_packing_resumes_without_it(packer, run):
    packer.train(pack="off", max_steps=2)
    forget_packing(run / "checkpoints/step-2")
    assert "--pack was false" in complaint(packer.train(max_steps=4, status=1))
    packer.train(pack=None, max_steps=4)
    assert column(run, "utterances") == [4] * 4


def test_such_a_run_of_another_family_keeps_a_config_that_repeats_it(stapes, run):
    flags = {"base": FIXTURES / "hybrid.nemo", "train": FIXTURES / "clips.json"}
    stapes.run("train", exp=run, max_steps=1, threads=1, **flags)
    forget_packing(run / "checkpoints/step-1")
    for steps in (2, 3):
        stapes.run("train", config=run / "config.yaml", max_steps=steps)
    assert column(run, "step") == [1, 2, 3]


def test_words_at_the_ids_of_timestamps_are_not_taught_as_times(packer, tmp_path):
    base = write_architecture(tmp_path / "worded")
    path = base.with_name("added_tokens.json")
    added = json.loads(path.read_text())
    path.write_text(json.dumps(added | {"stapes": added["<|notimestamps|>"] + 1}))
    assert "timestamp" in complaint(packer.train(base=base, status=2))


def test_no_row_is_blamed_for_the_memory_of_a_window(packer, tmp_path):
    base = write_architecture(tmp_path / "wide", d_model=1024)
    said = complaint(packer.train(base=base, memory=0.01, workers=0, status=1))
    assert "All packed windows are alike; --lora" in said


def test_what_cannot_be_packed_is_refused(packer, tmp_path):
    untimed = write_architecture(tmp_path / "untimed", vocab_size=270)
    assert "timestamp" in complaint(packer.train(base=untimed, status=2))
    assert "--pack off" in complaint(packer.train(bd=2, status=2))


@pytest.mark.heavy
def test_single_clips_teach_the_times_and_the_words_of_a_long_recording(packer, run):
    """A clip is a word and a pause. The recording is 100 of them, and over 20 windows long."""
    draw = random.Random(1)
    words = [draw.choice(list(PITCH)) for _ in range(400)]
    seconds = [WORD_SECONDS + draw.choice([0.1, 0.14, 0.18]) for _ in words]
    rows, samples = [], array.array("h")
    for i, word in enumerate(words):
        clip = write_speech(packer.folder / f"{i}.wav", word, seconds[i])
        rows.append({"audio_filepath": str(clip), "text": word})
        with wave.open(str(clip)) as file:
            samples.frombytes(file.readframes(file.getnframes() if i < 100 else 0))
    train = write_manifest(packer.folder / "clips.json", rows[100:])
    flags = {"lr": 0.005, "batch_size": 4, "max_steps": 1500, "augment": "off", "max_tokens": 28}
    packer.train(train=train, workers=0, **flags)

    long = write_samples(packer.folder / "long.wav", samples)
    whole = [{"audio_filepath": str(long), "text": " ".join(words[:100])}]
    for data, most in [(rows[:100], 0), (whole, 0.02)]:
        manifest = write_manifest(packer.folder / "test.json", data)
        assert packer.json("eval", model=run, data=manifest, threads=1)["wer"] <= most
    result = packer.run("transcribe", long, model=run, format="json", threads=1)
    ends = [segment["end"] for segment in json.loads(result.stdout)["segments"]]
    gaps = [min(abs(end - true) for end in ends) for true in accumulate(seconds[:100])]
    assert sum(gap <= WORD_SECONDS / 2 for gap in gaps) >= 98
