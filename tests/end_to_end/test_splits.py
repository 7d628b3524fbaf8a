"""With --data-splits, a run holds a part of its rows at a time and still treats them as one set."""

import json
import os
import signal
import tarfile

import pytest
from end_to_end.program import (
    column,
    complaint,
    events,
    finish,
    json_lines,
    outcome,
    wait_until,
)
from end_to_end.teams import assert_same_steps, is_sanitized, on_ranks, state_of, write_clips
from end_to_end.tones import write_csv, write_manifest, write_noise

ROWS = 11
BY_EPOCHS = {"val": None, "max_steps": None, "epochs": 1, "data_splits": 3}
OPEN_ENDED = {"augment": "on", "dropout": 0.1, "sched": "constant", "warmup": 2, "val": None}


@pytest.fixture
def rows(tmp_path):
    """Each is known by its length."""
    names = [write_noise(tmp_path / f"{i}.wav", 1600 + 160 * i).name for i in range(ROWS)]
    return [{"audio_filepath": name, "text": "a"} for name in names]


def rows_by_epoch(run):
    """Of a run with one row in a step."""
    epochs = {}
    for step in events(run, "train"):
        epochs.setdefault(step["epoch"], []).append(round(step["audio_seconds"] * 100) - 10)
    return list(epochs.values())


def dropped(run):
    return json_lines((run / "dropped.jsonl").read_text())


def as_two_lists(folder, rows):
    return [write_manifest(folder / "a.json", rows[:4]), write_csv(folder / "b.csv", rows[4:])]


def as_ljspeech(folder, rows):
    (folder / "lj.txt").write_text("".join(f"{i}|a|a\n" for i in range(len(rows))))
    return "lj.txt"


def as_kaldi(folder, rows):
    lines = [f"u{i} {row['audio_filepath']}\n" for i, row in enumerate(rows)]
    (folder / "wav.scp").write_text("".join(lines))
    (folder / "text").write_text("".join(f"u{i} a\n" for i in reversed(range(len(rows)))))
    return "wav.scp"


def as_side_files(folder, rows):
    (folder / "side").mkdir()
    for i, row in enumerate(rows):
        (folder / row["audio_filepath"]).rename(folder / f"side/{i:02}.wav")
        (folder / f"side/{i:02}.txt").write_text("a")
    return "side"


def as_subtitles(folder, rows):
    write_noise(folder / "talk.wav", 16000)
    cues = [f"{i}\n00:00:00,000 --> 00:00:00,{100 + 10 * i}\na\n\n" for i in range(len(rows))]
    (folder / "talk.srt").write_text("".join(cues))
    return "talk.srt"


def as_tarred(folder, rows):
    with tarfile.open(folder / "audio_0.tar", "w") as tar:
        for name in (row["audio_filepath"] for row in rows):
            tar.add(folder / name, name)
            (folder / name).unlink()
    return write_manifest(folder / "tarred.json", [row | {"shard_id": 0} for row in rows])


@pytest.mark.parametrize(
    "write", [as_two_lists, as_ljspeech, as_kaldi, as_side_files, as_subtitles, as_tarred]
)
def test_a_split_is_every_nth_row_in_any_format(stapes, run, tmp_path, rows, write):
    train = write(tmp_path, rows)
    said = stapes.train(train=train, batch_size=1, no_shuffle=True, **BY_EPOCHS).stderr
    assert rows_by_epoch(run) == [[0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8]]
    assert "11 of 11 rows" in said and "no row uses" not in said


@pytest.mark.heavy
@pytest.mark.parametrize("splits", [3, 16])
def test_each_row_comes_once_an_epoch(stapes, run, tmp_path, rows, splits):
    flags = BY_EPOCHS | {"epochs": 3, "data_splits": splits, "batch_size": 1}
    stapes.train(train=write_csv(tmp_path / "rows.csv", rows), **flags)
    epochs = rows_by_epoch(run)
    assert [sorted(epoch) for epoch in epochs] == [list(range(ROWS))] * 3
    assert len({tuple(row % splits for row in epoch) for epoch in epochs}) > 1


def test_steps_end_with_their_split_and_epochs_with_the_last(stapes, run):
    flags = {"max_steps": None, "epochs": 2, "batch_size": 1, "accum": 3, "no_shuffle": True}
    assert "run: 8 steps" in stapes.train(data_splits=3, **flags).stderr
    assert column(run, "utterances") == [3, 1, 3, 3] * 2
    assert column(run, "step", "val") == [0, 4, 8]
    assert state_of(run / "checkpoints/step-8")["schedule_length"] == 8


@pytest.mark.heavy
@pytest.mark.parametrize("size", [{"batch_size": 2}, {"bd": 0.7, "buckets": 2}], ids=str)
def test_a_resumed_run_has_the_same_bytes_wherever_it_stopped(stapes, run, tmp_path, size):
    flags = OPEN_ENDED | size | {"data_splits": 3}
    by_epochs = {"max_steps": None, "epochs": 2}
    stapes.train(exp="alone", **flags, **by_epochs)
    for step in (1, 2, 3, column(tmp_path / "alone", "epoch").index(1)):
        stapes.train(max_steps=step, **flags)
    stapes.train(**flags, **by_epochs)
    assert outcome(run) == outcome(tmp_path / "alone")


@pytest.mark.heavy
def test_ranks_take_the_steps_of_one_and_resume_on_another_number(stapes, run, tmp_path):
    flags = OPEN_ENDED | {"data_splits": 3}
    stapes.train(max_steps=8, **flags, **on_ranks(1, batch=2))
    stapes.train(max_steps=3, devices=2, shard=True, batch_size=1, **flags)
    stapes.train(max_steps=8, devices=3, batch_size=1, **flags)
    assert_same_steps(run, tmp_path / "1")


def test_rows_are_left_out_as_without_splits(stapes, run, tmp_path, rows):
    (tmp_path / "bad.wav").write_text("<html>404</html>")
    rows[1] = {"audio_filepath": "bad.wav", "duration": 0.15, "text": "a"}  # it shows on loading
    rows[3] = {"audio_filepath": "gone.wav", "text": "a"}
    rows[4] |= {"_skipme": True}
    rows[6] = {"text": "a"}
    flags = BY_EPOCHS | {"train": write_manifest(tmp_path / "rows.json", rows), "maxdur": 0.195}
    flags |= {"no_shuffle": True, "batch_size": 1, "max_bad_share": 0.3}
    whole = stapes.train(exp="whole", **flags | {"data_splits": None}).stderr
    said = stapes.train(**flags).stderr
    assert rows_by_epoch(run) == [[0, 9, 7, 2, 5, 8]]
    assert [row["line"] for row in dropped(run)] == [4, 7, 11, 2]
    assert dropped(run) == dropped(tmp_path / "whole")
    tallies = [[line for line in text.split("\n") if "so far" in line] for text in (said, whole)]
    assert tallies[0] == tallies[1] != []

    stapes.train(**flags | {"epochs": None, "max_steps": 8})  # in another split than the late drop
    assert dropped(run) == dropped(tmp_path / "whole")
    for share, bad in [(0.1, 2), (0.2, 3)]:
        said = stapes.train(status=1, exp=share, **flags | {"max_bad_share": share}).stderr
        assert f"{bad} of 10 rows are bad" in said


def test_the_readers_notices_come_once(stapes, tmp_path, rows):
    train = as_kaldi(tmp_path, rows)
    said = stapes.train(train=train, columns="text=2", **BY_EPOCHS | {"epochs": 2}).stderr
    assert said.count("--columns does not apply") == 1


@pytest.mark.heavy
def test_a_list_that_changes_ends_the_run_with_a_checkpoint(stapes, run, tmp_path, rows):
    train = write_manifest(tmp_path / "rows.json", rows)
    changed = write_manifest(tmp_path / "new.json", [*rows[:-1], rows[-1] | {"text": "q"}])
    flags = OPEN_ENDED | {"train": train, "data_splits": 3, "max_steps": 10**6}
    process = stapes.start(stapes.training_command(**flags))
    wait_until(process, lambda: column(run, "step"))
    changed.rename(train)
    said = finish(process, 1).stderr
    assert "rows.json has changed since the run began" in said and "is saved" in said
    assert "other --train data" in stapes.train(status=1, **flags).stderr

    write_manifest(train, rows)
    steps = len(column(run, "step"))
    process = stapes.start(stapes.training_command(**flags))
    wait_until(process, lambda: len(column(run, "step")) > steps)
    process.send_signal(signal.SIGTERM)
    finish(process, 75)


def test_a_pipe_is_refused(stapes, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    refusal = complaint(stapes.train(status=1, train="pipe", data_splits=2))
    assert "pipe: a pipe or a device can be read only once" in refusal


def test_a_list_of_only_skipped_rows_is_refused(stapes, tmp_path, rows):
    train = write_manifest(tmp_path / "rows.json", [row | {"_skipme": True} for row in rows])
    assert "_skipme" in complaint(stapes.train(status=1, train=train, data_splits=2))


def test_the_number_of_splits_cannot_change(stapes):
    stapes.train(data_splits=2, max_steps=1, val=None)
    assert "--data-splits was 2 and is now 1" in complaint(stapes.train(status=1, val=None))


def test_whisper_judges_the_languages_of_all_splits_together(stapes, tmp_path, rows):
    flags = {"language": None, "data_splits": 2, "val": None, "max_steps": 1}
    train = write_manifest(tmp_path / "rows.json", [rows[0], rows[1] | {"lang": "en"}])
    refusal = complaint(stapes.train(status=1, train=train, **flags))
    assert "rows.json:1: the row names no language" in refusal
    write_manifest(train, [rows[0] | {"lang": "fr"}, rows[1] | {"lang": "en"}])
    assert "language: several" in stapes.train(train=train, **flags).stderr


@pytest.mark.heavy
@pytest.mark.parametrize("tokenizer", ["bpe:24", "unigram:16"])
def test_a_tokenizer_learns_from_all_splits(nemo, run, tmp_path, tokenizer):
    flags = {"train": write_clips(tmp_path / "clips.json", 13), "tokenizer": tokenizer}
    nemo.train(exp="whole", max_steps=1, **flags)
    nemo.train(data_splits=5, max_steps=1, **flags)
    pieces = []
    for folder in (run, tmp_path / "whole"):
        with tarfile.open(next((folder / "last").glob("*.nemo"))) as tar:
            pieces += [tar.extractfile(m).read() for m in tar if m.name.endswith("vocab.txt")]
    assert pieces[0] == pieces[1]


def test_the_memory_plan_finds_the_heaviest_row_in_any_split(nemo, tmp_path):
    write_noise(tmp_path / "clip.wav", 60 * 16000)
    row = {"audio_filepath": "clip.wav", "offset": 0, "duration": 0.5, "text": "a"}
    train = write_manifest(tmp_path / "rows.json", [row, row | {"duration": 60}, row])
    flags = {"train": train, "batch_size": 1, "no_shuffle": True, "max_steps": 3, "maxdur": 60}
    said = [nemo.train(exp=n, data_splits=n, **flags).stderr for n in (1, 3)]
    whole, split = (text.split("gradients and activations ")[1].split(",")[0] for text in said)
    assert int(split) == int(whole) > 1


def test_the_rows_of_other_splits_take_no_memory(stapes, tmp_path, rows):
    if is_sanitized(stapes):
        pytest.skip("a sanitizer's own memory would count")
    line = json.dumps(rows[0] | {"duration": 0.1, "text": "a", "speaker": "SPEAKER"}) + "\n"
    with open(tmp_path / "rows.json", "w") as file:
        file.writelines(line.replace("SPEAKER", f"{i:01000}") for i in range(40_000))
    sizes = {}
    for splits in (1, 8):
        flags = {"train": "rows.json", "val": None, "max_steps": 10**6, "exp": splits}
        process = stapes.start(stapes.training_command(data_splits=splits, **flags))
        wait_until(process, lambda splits=splits: column(tmp_path / str(splits), "step"))
        with open(f"/proc/{process.pid}/status") as status:
            sizes[splits] = int(status.read().split("VmHWM:")[1].split()[0]) / 1024
        process.send_signal(signal.SIGTERM)
        finish(process, 75)
    assert sizes[1] - sizes[8] > 32  # of the rows' 44 MiB
