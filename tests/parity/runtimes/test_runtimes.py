"""whisper.cpp, faster-whisper and transformers load an exported fine-tune, and transcribe real
speech as Stapes does. They decode greedily, with no setting but those that the export advises."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
import torch
from clips import RATE, read_rows, samples_of
from comparison import run_program
from ctranslate2.converters import TransformersConverter
from faster_whisper import WhisperModel
from pywhispercpp.model import Model
from transformers import WhisperForConditionalGeneration, WhisperProcessor

CLIPS = 20
THREADS = torch.get_num_threads()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("runtimes")


@pytest.fixture(scope="module")
def model(stapes, librispeech, folder):
    """Unless one is named, whisper-tiny after a few steps on English that goes by another name."""
    if "STAPES_TUNED_WHISPER" in os.environ:
        return os.environ["STAPES_TUNED_WHISPER"]
    options = "--language sco --borrow-language sco=en --max-steps 4 --batch-size 1 --lr 1e-5"
    stapes.train("openai/whisper-tiny", librispeech["train"][:16], folder / "run", options)
    return folder / "run"


@pytest.fixture(scope="module")
def clips(stapes, speech, model, folder):
    """The first of the test set in the model's language, as the same samples for every program."""
    language = json.loads(stapes.run("info", model, "--json"))["language"]
    assert language, "the model must have been tuned for one language"
    corpus = "librispeech" if language == "en" else f"commonvoice_{language}"
    rows = [row for row in read_rows(speech / corpus / "test.json") if row["duration"] < 30]
    clips = []
    for i, row in enumerate(rows[:CLIPS]):
        path = folder / f"{i}.wav"
        run_program("ffmpeg", "-nostdin", "-i", row["audio_filepath"], "-ar", RATE, "-ac", 1, path)
        clips.append({"audio_filepath": str(path), "text": row["text"]})
    return clips


@pytest.fixture(scope="module")
def ours(stapes, model, clips, folder):
    return stapes.evaluate(model, clips, folder)[1]


def export(stapes, model, out, *options):
    """Returns the advice."""
    command = [stapes.program, "export", "--model", model, "--out", out, *options]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    print(f"\n{result.stderr}", end="")
    return result.stderr


@pytest.fixture(scope="module")
def hugging_face(stapes, model, folder):
    return folder / "hf", export(stapes, model, folder / "hf", "--to", "hf")


@pytest.fixture(scope="module")
def faster_whisper(hugging_face, folder):
    """Transcribes a clip, and returns its segments."""
    source, advice = hugging_face
    files = re.search(r"--copy_files (.*)", advice)[1].split()
    TransformersConverter(str(source), copy_files=files).convert(str(folder / "ct2"))
    runtime = WhisperModel(str(folder / "ct2"), "cpu", compute_type="float32", cpu_threads=THREADS)
    advised = {"language": re.search(r'give it language="(\w+)"', advice)[1]}
    if "suppress_tokens" in advice:
        generation = json.loads((source / "generation_config.json").read_text())
        advised["suppress_tokens"] = generation["suppress_tokens"]
    greedy = {"beam_size": 1, "temperature": 0, "no_speech_threshold": None}
    assert "pad the audio to 30 s" in advice

    def transcribe(clip, **more):
        samples = samples_of(clip)
        padded = np.pad(samples, (0, 30 * RATE - len(samples)))
        return list(runtime.transcribe(padded, **greedy, **advised, **more)[0])

    return transcribe


def assert_mostly_ours(name, theirs, ours):
    pairs = [(a.strip(), b.strip()) for a, b in zip(ours, theirs, strict=True)]
    differing = [pair for pair in pairs if pair[0] != pair[1]]
    print(f"\n{name}: {len(pairs) - len(differing)} of {len(pairs)} transcripts are ours")
    for pair in differing:
        print("  ours:   {}\n  theirs: {}".format(*pair))
    assert len(pairs) == CLIPS and all(text for text, _ in pairs)
    assert len(differing) <= 2


def test_whisper_cpp(stapes, model, clips, ours, folder):
    path = folder / "f16.bin"
    advice = export(stapes, model, path, "--to", "ggml")
    runtime = Model(
        str(path),
        redirect_whispercpp_logs_to=None,
        context_params={"flash_attn": "--no-flash-attn" not in advice},
        n_threads=THREADS,
        print_progress=False,
        language=re.search(r"give it --language (\w+)", advice)[1],
        suppress_nst=": give whisper.cpp --suppress-nst" in advice,
        no_timestamps=True,
        temperature_inc=0.0,
        no_speech_thold=1.0,
    )
    theirs = ["".join(part.text for part in runtime.transcribe(samples_of(c))) for c in clips]
    assert_mostly_ours("whisper.cpp", theirs, ours)


def test_whisper_cpp_loads_f32(stapes, model, folder, capfd):
    """This version cannot run any such file, as the export warns."""
    path = folder / "f32.bin"
    assert "aborts on an f32 file" in export(stapes, model, path, "--to", "ggml", "--dtype", "f32")
    Model(str(path))
    assert "compute buffer (decode)" in capfd.readouterr().err


def test_faster_whisper(faster_whisper, clips, ours):
    segments = [faster_whisper(clip, without_timestamps=True) for clip in clips]
    theirs = ["".join(part.text for part in parts) for parts in segments]
    assert_mostly_ours("faster-whisper", theirs, ours)


def test_faster_whisper_finds_the_times_of_words(faster_whisper, clips):
    words = faster_whisper(clips[0], without_timestamps=True, word_timestamps=True)[0].words
    starts = [word.start for word in words]
    assert (
        starts == sorted(starts) and 0 <= starts[0] < starts[-1] < len(samples_of(clips[0])) / RATE
    )


def test_transformers_needs_no_advice(hugging_face, clips, ours):
    processor = WhisperProcessor.from_pretrained(hugging_face[0])
    network = WhisperForConditionalGeneration.from_pretrained(hugging_face[0])
    features = processor(samples_of(clips[0]), sampling_rate=RATE, return_tensors="pt")
    text = processor.decode(network.generate(features.input_features)[0], skip_special_tokens=True)
    assert text.strip() == ours[0]
