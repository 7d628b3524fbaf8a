"""Recordings that are longer than a model's window."""

import json
import random
import re
import wave
from contextlib import suppress
from pathlib import Path

import pytest
from end_to_end.archives import architecture_of, fixture
from end_to_end.program import Stapes, column, complaint, finish, wait_until
from end_to_end.tones import PAUSE, PITCH, RATE, WORD_SECONDS, write_manifest, write_speech


@pytest.fixture(scope="module")
def record():
    """Writes a recording of words, and returns its row."""

    def write(path, words):
        write_speech(path, " ".join(words))
        return {"audio_filepath": str(path), "text": " ".join(w for w in words if w != PAUSE)}

    return write


def babble(seconds, seed=0):
    """Words without a pause, and none twice in a row."""
    draw = random.Random(seed)
    words = [draw.choice(list(PITCH))]
    while len(words) < round(seconds / WORD_SECONDS):
        words.append(draw.choice([word for word in PITCH if word != words[-1]]))
    return words


@pytest.fixture(scope="module")
def hybrid(build, tmp_path_factory, record):
    """A model that has learned the tones with its CTC head, and cannot stream."""
    folder = tmp_path_factory.mktemp("hybrid")
    clips = [babble(0.8, i) + [PAUSE] * (i % 4) + babble(0.5, 1000 + i) for i in range(600)]
    rows = [record(folder / f"{i}.wav", words) for i, words in enumerate(clips)]
    changes = {"normalize: per_feature": "normalize: NA"}
    Stapes(build / "stapes", folder).run(
        "train",
        base=architecture_of(folder / "model.yaml", "hybrid", changes),
        tokenizer="bpe:14",
        train=write_manifest(folder / "rows.json", rows),
        exp="run",
        att_context="[2,2]",
        batch_size=4,
        lr=0.01,
        max_steps=300,
        save_interval=300,
        augment="off",
        threads=1,
    )
    return folder / "run"


@pytest.mark.heavy
def test_no_word_is_lost_or_doubled_at_a_seam(nemo, tmp_path, hybrid, record):
    lengths = [1, 61, 2, 200]
    rows = [record(tmp_path / f"{length}.wav", babble(length, length)) for length in lengths]
    data = write_manifest(tmp_path / "rows.json", rows)
    assert nemo.hypotheses(model=hybrid, data=data, decoder="ctc") == [row["text"] for row in rows]


@pytest.mark.heavy
def test_segments_end_at_pauses_and_are_never_long(nemo, tmp_path, hybrid, record):
    words, sentences = [], []
    for number, seconds in enumerate([8, 4, 12, 8, 12, 4, 12, 8]):
        start = len(words) * WORD_SECONDS
        sentences.append((start, start + seconds, " ".join(babble(seconds, number))))
        words += babble(seconds, number) + [PAUSE] * 8
    row = record(tmp_path / "talk.wav", words + babble(40))
    flags = {"model": hybrid, "decoder": "ctc", "format": "json", "threads": 1}
    result = json.loads(nemo.run("transcribe", row["audio_filepath"], **flags).stdout)
    segments = result["segments"]
    assert " ".join(segment["text"] for segment in segments) == result["text"] == row["text"]
    for segment, (start, end, text) in zip(segments[:-3], sentences, strict=True):
        assert segment["text"] == text
        assert (segment["start"], segment["end"]) == pytest.approx((start, end), abs=0.25)
    assert [round(s["end"] - s["start"]) for s in segments[-3:]] == [15, 15, 10]


@pytest.mark.heavy
def test_validation_scores_a_long_recording_with_each_head(nemo, tmp_path, run, hybrid, record):
    rows = [record(tmp_path / f"{length}.wav", babble(length)) for length in (70, 1)]
    data = write_manifest(tmp_path / "rows.json", rows)
    result = nemo.train(base=hybrid, train=data, val=data, max_steps=1, lr=0, freeze="encoder")
    assert "1 of 2 rows" in result.stderr
    assert column(run, "ctc_wer", "val") == [0, 0]
    wer = nemo.json("eval", model=hybrid, data=data, threads=1)["wer"]
    assert column(run, "rnnt_wer", "val") == [wer, wer] and wer < 1


def test_the_window_holds_the_longest_training_clip(nemo, tmp_path, run, record):
    assert nemo.json("info", fixture("citrinet"))["window_seconds"] == 60
    row = record(tmp_path / "long.wav", babble(64)) | {"text": "a"}
    data = write_manifest(tmp_path / "rows.json", [row])
    nemo.train(base=fixture("citrinet"), train=data, maxdur=64, max_steps=1)
    assert column(run, "audio_seconds") == [64]


def peak_kibibytes(program, *words, **flags):
    """From /proc, since getrusage would count the Python that the process began as."""
    program.environment["ASAN_OPTIONS"] += ":quarantine_size_mb=0"
    with open(program.folder / "out", "w") as out:
        process = program.start(program.command(*words, **flags), stdout=out)
    peaks = []

    def watch():
        with suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks.extend(re.findall(r"VmHWM:\s*(\d+)", status))

    wait_until(process, watch)
    finish(process, 0)
    return int(peaks[-1])


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["whisper", "citrinet", "hybrid", "streaming"])
def test_memory_does_not_grow_with_the_recording(nemo, tmp_path, record, request, kind):
    model = request.getfixturevalue("model") if kind == "whisper" else fixture(kind)
    flags = {"model": model, "threads": 1, "decoder": None if kind == "whisper" else "ctc"}
    peaks = []
    for minutes in (1.5, 4.5):  # the longer one's samples alone would take 11 MiB more
        path = record(tmp_path / "long.wav", babble(60 * minutes))["audio_filepath"]
        peaks.append(peak_kibibytes(nemo, "transcribe", path, **flags))
    assert peaks[1] < peaks[0] + 4096


@pytest.mark.parametrize("stream", [None, True])
def test_transcribe_hears_the_channel_that_it_is_given(nemo, tmp_path, stream):
    sides = [write_speech(tmp_path / f"{t[0]}.wav", t) for t in ("a b c " * 4, "z y x " * 4)]
    samples = []
    for path in sides:
        with wave.open(str(path)) as file:
            samples.append([file.readframes(1) for _ in range(file.getnframes())])
    with wave.open(str(tmp_path / "both.wav"), "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes(b"".join(left + right for left, right in zip(*samples, strict=True)))
    flags = {"model": fixture("streaming"), "stream": stream, "threads": 1}
    alone = nemo.run("transcribe", *sides, **flags).stdout.splitlines(keepends=True)
    assert alone[0] != alone[1]
    for channel, side in [(0, 0), (1, 1), ("right", 1)]:
        assert nemo.run("transcribe", "both.wav", channel=channel, **flags).stdout == alone[side]
    for channel, status in [(2, 1), (-1, 2), ("middle", 2)]:
        result = nemo.run("transcribe", "both.wav", channel=channel, status=status, **flags)
        assert "channel" in complaint(result)
