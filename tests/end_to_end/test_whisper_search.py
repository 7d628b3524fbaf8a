"""Whisper's beams, timestamps, prompts and guards through the command line, on a random model whose
text is mostly unlikely."""

import json
import shutil
from pathlib import Path

import pytest
from end_to_end.program import Stapes, complaint, json_lines
from end_to_end.tones import write_noise, write_speech

FIXTURES = Path(__file__).parents[1] / "fixtures" / "whisper"
MODEL, RECORDING = FIXTURES / "model", FIXTURES / "tones.flac"
EXPECTED = json.loads((FIXTURES / "searches.json").read_text())


@pytest.fixture
def stapes(build, tmp_path):
    return Stapes(build / "stapes", tmp_path)


def transcribe(stapes, *paths, **flags):
    flags = {"model": MODEL, "language": "de", "format": "json", "threads": 1} | flags
    return json_lines(stapes.run("transcribe", *paths, **flags).stdout)


@pytest.mark.parametrize(
    ("key", "flags"),
    [
        ("beam_segments", {"beam_size": 4}),
        ("prompted_segments", {"previous_text": "on", "max_tokens": 16}),
        ("prompted_beam_segments", {"previous_text": "on", "max_tokens": 16, "beam_size": 4}),
    ],
)
def test_a_long_recording_has_transformers_segments(stapes, key, flags):
    [ours] = transcribe(stapes, RECORDING, fallback="off", **flags)
    # transformers keeps empty segments, and lets one start after the recording's end.
    theirs = [s | {"start": min(s["start"], s["end"])} for s in EXPECTED[key] if s["text"]]
    assert [{key: segment[key] for key in theirs[0]} for segment in ours["segments"]] == theirs


def test_eval_lists_transformers_best_hypotheses(stapes, tmp_path):
    flags = {"language": "de", "beam_size": 4, "nbest": 3}
    texts = stapes.hypotheses(model=MODEL, data=FIXTURES / "clips.json", **flags)
    lines = json_lines((tmp_path / "hyps.json").read_text())
    assert [line["nbest"][0]["text"] for line in lines] == texts
    for line, theirs in zip(lines, EXPECTED["nbest"], strict=True):
        assert [entry["tokens"] for entry in line["nbest"]] == [e["tokens"] for e in theirs[:3]]


def test_a_long_recordings_list_begins_with_its_transcript(stapes):
    [ours] = transcribe(stapes, RECORDING, fallback="off", beam_size=16, nbest=4)
    entries = ours["nbest"]
    assert entries[0]["text"] == ours["text"]
    assert len({tuple(entry["tokens"]) for entry in entries}) == 4
    assert [e["score"] for e in entries] == sorted((e["score"] for e in entries), reverse=True)


@pytest.mark.heavy
@pytest.mark.parametrize("flags", [{"language": "ru"}, {"previous_text": "on", "beam_size": 2}])
def test_sampling_depends_on_neither_batch_nor_name(stapes, tmp_path, flags):
    [alone] = transcribe(stapes, RECORDING, **flags)
    assert alone != transcribe(stapes, RECORDING, fallback="off", **flags)[0]
    others = [write_noise(tmp_path / f"{count}.wav", count) for count in (40000, 8000)]
    copy = shutil.copy(RECORDING, tmp_path / "copy.flac")
    assert transcribe(stapes, *others, copy, threads=2, **flags)[2]["segments"] == alone["segments"]


def test_guards_are_off_for_a_clip_until_they_are_asked_for(stapes):
    def texts(**flags):
        return stapes.hypotheses(model=MODEL, data=FIXTURES / "clips.json", language="de", **flags)

    plain = texts()
    assert plain == texts(fallback="off", no_speech=1, beam_size=1)
    assert plain != texts(fallback="on")
    assert "" in texts(no_speech=0) and "" not in plain


def test_skipped_sound_is_named(stapes):
    result = stapes.run("transcribe", RECORDING, model=MODEL, no_speech=0, language="de")
    assert result.stdout == "\n"
    assert f"{RECORDING}: skipped 3.5 s in which the model hears no speech" in result.stderr


def test_timestamps_cut_a_clip_into_segments(stapes, tmp_path):
    clip = write_speech(tmp_path / "clip.wav", "a b c x y z")
    [plain], [timed] = transcribe(stapes, clip), transcribe(stapes, clip, timestamps="on")
    assert [(s["start"], s["end"]) for s in plain["segments"]] == [(0, 0.96)]
    times = [segment[key] for segment in timed["segments"] for key in ("start", "end")]
    assert len(times) > 2 and times == sorted(times) and times[-1] <= 0.96

    def subtitles(**flags):
        flags |= {"model": MODEL, "language": "de", "format": "srt", "threads": 1}
        return stapes.run("transcribe", clip, **flags).stdout

    assert subtitles() == subtitles(timestamps="on") != subtitles(timestamps="off")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"nbest": 2, "format": "json"}, "--nbest needs --beam-size"),
        ({"nbest": 2, "beam_size": 2}, "--nbest needs --format json"),
        ({"nbest": 3, "beam_size": 2, "format": "json"}, "--nbest 3 is more than the 2 that"),
        ({"no_speech": 60}, "--no-speech"),
        ({"penalty": 1, "beam_size": 2}, "--penalty"),
    ],
)
def test_nonsense_is_refused(stapes, flags, cause):
    assert cause in complaint(stapes.run("transcribe", RECORDING, model=MODEL, status=2, **flags))


@pytest.mark.parametrize(
    ("flags", "token"),
    [({"previous_text": "on"}, "<|startofprev|>"), ({"no_speech": 0.5}, "<|nospeech|>")],
)
def test_an_option_needs_its_token(stapes, tmp_path, flags, token):
    model = shutil.copytree(MODEL, tmp_path / "model")
    for path in model.glob("tokenizer*.json"):
        path.write_text(path.read_text().replace(token, "<|other|>"))
    result = stapes.run("transcribe", RECORDING, model=model, status=2, **flags)
    assert f"the model has no {token} token" in complaint(result)
