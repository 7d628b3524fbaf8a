"""whisper-tiny's searches against transformers' on real speech, and what its guards are for."""

import json

import numpy as np
import pytest
import soundfile
import whisper_peer as peer
import whisper_search_peer as search
from clips import RATE, read_rows, samples_of
from transformers import WhisperProcessor

TINY = "openai/whisper-tiny"
ENGLISH = {"language": "en", "task": "transcribe", "return_timestamps": True}


@pytest.fixture(scope="module")
def model():
    return peer.load(TINY)


@pytest.fixture(scope="module")
def processor():
    return WhisperProcessor.from_pretrained(TINY)


def transcribe(stapes, path, options=""):
    words = ["transcribe", path, "--model", TINY, "--format", "json", *options.split()]
    return json.loads(stapes.run(*words))


def assert_same_segments(ours, theirs):
    print(f"\n{sum(s in theirs for s in ours['segments'])} of {len(theirs)} segments are equal")
    assert ours["segments"] == [pytest.approx(segment, abs=1e-3) for segment in theirs]


def test_the_five_best_of_each_clip(stapes, model, processor, librispeech, tmp_path):
    rows = librispeech["test"][::20]
    stapes.evaluate(TINY, rows, tmp_path, "--language", "en", "--beam-size", "5", "--nbest", "5")
    lines = read_rows(tmp_path / "hyps.json")
    for line, window in zip(lines, peer.features_of(processor, rows), strict=True):
        theirs = search.nbest(model, window, "en", False, size=5, limit=444)
        assert [entry["tokens"] for entry in line["nbest"]] == [e["tokens"] for e in theirs]
        scores = [entry["score"] for entry in line["nbest"]]
        assert scores == pytest.approx([entry["score"] for entry in theirs], abs=1e-4)


@pytest.mark.parametrize("beams", [1, 3])
def test_a_clip_with_timestamps(stapes, model, processor, librispeech, beams):
    path = max(librispeech["dev"], key=lambda row: row["duration"])["audio_filepath"]
    ours = transcribe(stapes, path, f"--language en --timestamps on --beam-size {beams}")
    assert len(ours["segments"]) > 1
    theirs = peer.segments_by_window(model, processor, path, num_beams=beams, **ENGLISH)
    assert_same_segments(ours, theirs)


@pytest.fixture(scope="module")
def spoken(librispeech):
    return np.concatenate([samples_of(row) for row in librispeech["test"][:7]])


@pytest.mark.parametrize(("beams", "prompted"), [(3, False), (1, True), (3, True)])
def test_long_form_without_sampling(stapes, model, processor, spoken, tmp_path, beams, prompted):
    path = tmp_path / "long.wav"
    soundfile.write(path, spoken, RATE)
    options = f"--fallback off --beam-size {beams} --previous-text {'on' if prompted else 'off'}"
    theirs = peer.segments_by_window(
        model, processor, path, num_beams=beams, condition_on_prev_tokens=prompted, **ENGLISH
    )
    assert_same_segments(transcribe(stapes, path, f"--language en {options}"), theirs)


def test_silence_gets_no_text_and_does_not_decide_the_language(stapes, spoken, tmp_path):
    path = tmp_path / "late.wav"
    hiss = np.random.default_rng(0).normal(0, 0.002, 30 * RATE)
    soundfile.write(path, np.concatenate([hiss, spoken[: 10 * RATE]]), RATE)
    ours = transcribe(stapes, path)
    assert ours["language"] == "en"
    assert ours["segments"][0]["start"] >= 30
    assert transcribe(stapes, path, "--no-speech 1 --fallback off")["segments"][0]["start"] < 30
