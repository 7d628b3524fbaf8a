"""scripts/simulate.py, and the recipes that train on what it makes."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from end_to_end.program import column, digests
from end_to_end.tones import write_csv, write_manifest

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "scripts/simulate.py"
RECIPES = ROOT / "recipes/an4/simulated"
VERSIONS = {"beamformer": "array", "two-encoders": "streams", "two-speakers": "meeting"}
pytestmark = pytest.mark.heavy


def simulate(build, out, *words):
    command = [sys.executable, SCRIPT, "--stapes", build / "stapes", "--out", out, *words]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


@pytest.fixture(scope="module")
def lists(store, english, french):
    rows = [row | {"speaker": "ab"[i % 2]} for i, row in enumerate(english[:4])]
    return [
        write_manifest(store / "dry/train.json", rows),
        write_csv(store / "dry/dev.csv", [english[5], french[2]]),
    ]


@pytest.fixture(scope="module")
def made(build, store, lists):
    result = simulate(build, store / "simulated", "--copies", 2, *lists)
    assert result.returncode == 0, result.stderr
    return store / "simulated"


def rows_of(path):
    return list(json.loads(path.read_text())["utts"].values())


def sound_of(entry):
    sound = soundfile.read(entry["feat"], always_2d=True)[0]
    assert list(sound.shape) == entry["shape"]
    return sound


def test_the_microphone_is_the_first_of_four(made):
    pairs = zip(*(rows_of(made / f"train/{n}.json") for n in ("array", "microphone")), strict=True)
    sounds = [(sound_of(a["input"][0]), sound_of(b["input"][0])) for a, b in pairs]
    assert len(sounds) == 8
    for array, alone in sounds:
        likeness = np.corrcoef(alone.T, array.T)[0, 1:]
        assert len(likeness) == 4 and likeness[0] > 0.9999 and max(likeness[1:]) < 0.99


def test_each_stream_is_also_alone(made):
    both, *each = (rows_of(made / f"dev/stream{n}.json") for n in "s12")
    assert len(both) == 2
    for row, first, second in zip(both, *each, strict=True):
        files = [entry["feat"] for entry in row["input"]]
        assert files == [first["input"][0]["feat"], second["input"][0]["feat"]]
        assert len(set(files)) == 2 and row["output"] == first["output"]


def test_a_mixture_has_two_speakers_who_overlap(made, english):
    lengths = {row["text"]: soundfile.info(row["audio_filepath"]).frames for row in english}
    for row in rows_of(made / "train/mixture.json"):
        assert sorted(row["utt2spk"].split("+")) == ["a", "b"]
        voices = [lengths[output["text"]] for output in row["output"]]
        assert 0.5 <= (sum(voices) - len(sound_of(row["input"][0]))) / min(voices) <= 1


def test_the_dictionary_is_the_training_sets(made):
    assert (made / "units.txt").read_text() == "<unk> 1\n<space> 2\na 3\nb 4\nc 5\n"
    assert rows_of(made / "dev/array.json")[1]["output"][0]["tokenid"] == "1 2 1 2 1"


def test_a_version_does_not_depend_on_the_others(build, tmp_path, made, lists):
    simulate(build, tmp_path / "again", "--copies", 2, "--only", "mixture", *lists)
    assert digests(tmp_path / "again/train/mixture") == digests(made / "train/mixture")


def test_a_folder_is_never_written_over(build, made, lists):
    before = digests(made)
    assert "exists already" in simulate(build, made, *lists).stderr
    assert digests(made) == before


def test_a_room_has_the_echoes_of_its_shape_and_outlasts_its_nominal_decay():
    spec = importlib.util.spec_from_file_location("simulate", SCRIPT)
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    room = script.Room(np.random.default_rng(1), [0.3, 0.3])
    response = room.response(np.array([1, 1.7, 1.2]), np.array([2.029, 1.7, 1.2]))
    floor = np.hypot(1.029, 2.4)  # the way of the first echo, which takes 121.8 samples
    assert (np.argmax(response), np.argmin(response[:128])) == (48, 122)
    assert response[122] / response[48] == pytest.approx(-room.reflection * 1.029 / floor, rel=0.15)
    left = 10 * np.log10(np.cumsum(response[::-1] ** 2)[::-1] / np.sum(response**2))
    twenty_decibels = (np.argmax(left < -25) - np.argmax(left < -5)) / 16000
    assert 0.3 < 3 * twenty_decibels < 0.45


def test_a_meeting_has_two_speakers_on_four_microphones(made):
    rows = rows_of(made / "dev/meeting.json")
    shapes = [(sound_of(row["input"][0]).shape[1], len(row["output"])) for row in rows]
    assert shapes == [(4, 2), (4, 2)]


@pytest.mark.parametrize("recipe, version", VERSIONS.items())
def test_a_recipe_starts_from_the_small_model(stapes, made, lists, recipe, version):
    usual = {"dict": made / "units.txt", "epochs": 2, "threads": 1}
    dry = {"train_json": lists[0], "valid_json": lists[0]}
    stapes.run("asr_train", config=RECIPES / "small.yaml", outdir="clean", **dry, **usual)
    result = stapes.run(
        "asr_train",
        config=RECIPES / f"{recipe}.yaml",
        preprocess_conf=None if version == "streams" else RECIPES / "spectra.yaml",
        enc_init="clean/model.acc.best",
        enc_init_mods="enc.,ctc.",
        dec_init="clean/model.acc.best",
        train_json=made / f"train/{version}.json",
        valid_json=made / f"dev/{version}.json",
        outdir="run",
        **usual,
    )
    assert result.stderr.count("tensors come from") == 2
    losses = column(stapes.folder / "run", "loss")
    assert len(losses) == 2 and np.isfinite(losses).all()


def test_a_shape_in_samples_does_not_shrink_the_batches(stapes, run, made):
    steps = stapes.folder / "steps.yaml"
    steps.write_text("process: [{type: fbank, fs: 16000, n_mels: 8, n_fft: 400, n_shift: 160}]")
    data = {"train_json": made / "train/stream1.json", "valid_json": made / "dev/stream1.json"}
    data |= {"dict": made / "units.txt", "preprocess_conf": steps}
    stapes.run("asr_train", config=RECIPES / "small.yaml", outdir=run, epochs=1, threads=1, **data)
    assert column(run, "step") == [1]
