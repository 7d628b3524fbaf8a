"""Feature files and every step of --preprocess-conf against ESPnet, on real speech."""

import json
import subprocess

import features_peer as peer
import numpy as np
import pytest
import soundfile
import yaml
from espnet.transform.spectrogram import logmelspectrogram

# The results of these have the scale of the samples, so their error is a share of their peak.
SCALED = ("stft", "istft", "spectrogram", "perturbation", "injection", "convolve", "wpe")


@pytest.fixture
def clip(speech, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    row = json.loads((speech / "librispeech/dev.json").read_text().splitlines()[0])
    samples, _ = soundfile.read(speech / "librispeech" / row["audio_filepath"], dtype="int16")
    return samples[: 3 * peer.RATE]


@pytest.fixture
def matrix(clip):
    return logmelspectrogram(clip, peer.RATE, 80, 512, 160, 400)


@pytest.fixture
def array(clip):
    """Four microphones in a room."""
    random = np.random.default_rng(0)
    responses = random.normal(0, 0.03, (4, 4000)) * np.exp(-np.linspace(0, 7, 4000))
    responses[range(4), range(0, 8, 2)] = 0.5
    heard = np.stack([np.convolve(clip, each)[: len(clip)] for each in responses], axis=1)
    return (heard + random.normal(0, 10, heard.shape)).astype(np.int16)


def ours(build, case):
    command = [build / "tests/audio/probe_features", case.filetype, case.feat]
    if case.process:
        with open("preprocess.yaml", "w") as file:
            yaml.safe_dump({"process": case.process}, file)
        command += ["preprocess.yaml", peer.ID, "eval" if case.key is None else str(case.key)]
    result = subprocess.run(command, capture_output=True)
    assert result.returncode == 0, result.stderr
    line, floats = result.stdout.split(b"\n", 1)
    rows, width, _, fewest, most = map(int, line.split())
    assert fewest <= rows <= most
    return np.frombuffer(floats, np.float32).reshape(rows, width)


def compare(build, cases):
    worst = {}
    for case in cases:
        actual, expected = ours(build, case), peer.expected(case)
        assert actual.shape == expected.shape, case
        last = case.process[-1]["type"]
        error = np.abs(actual - expected).max()
        spectral = "stft" in str(case.process) and "fbank" not in str(case.process)
        error /= np.abs(expected).max() if spectral or last.endswith(SCALED) else 1
        assert error < 1e-3, case
        worst[last] = max(worst.get(last, 0), error)
    print(f"\n{len(cases)} cases:", ", ".join(f"{name} {e:.1e}" for name, e in worst.items()))


def test_files_are_read_to_the_bit(build, clip, matrix, array):
    cases = peer.write_matrices(matrix) + peer.write_sounds(clip) + peer.write_arrays(array)
    for case in cases:
        np.testing.assert_array_equal(ours(build, case), peer.expected(case), str(case))
    print(f"\n{len(cases)} forms are identical")


def test_steps_on_features(build, matrix):
    peer.write_matrices(matrix)
    peer.write_statistics(matrix)
    compare(build, peer.matrix_cases(*matrix.shape, range(20)))


def test_steps_on_sound(build, clip, matrix):
    peer.write_sounds(clip)
    peer.write_statistics(matrix)
    compare(build, peer.sound_cases(512, 80, range(2)))


def test_steps_on_several_channels(build, array, matrix):
    peer.write_arrays(array)
    peer.write_statistics(matrix)
    compare(build, peer.array_cases(512, 80, 5, range(2)))


@pytest.mark.parametrize("context", [0, float("inf")])
def test_wpe_with_its_defaults(build, array, context):
    peer.write_arrays(array)
    steps = [peer.step("stft", n_fft=512, n_shift=128), peer.step("wpe", psd_context=context)]
    case = peer.Case("sound", "array.flac", steps)
    exact = peer.expected(case)
    own, theirs = (
        np.linalg.norm(result - exact) / np.linalg.norm(exact)
        for result in (ours(build, case), peer.expected(case, np.complex64))
    )
    print(f"\nfrom nara_wpe in double precision: ours {own:.1e}, ESPnet's {theirs:.1e}")
    assert own < 1e-3


def test_speed_differs_from_resampy_only_near_half_the_rate(build, clip):
    peer.write_sounds(clip)
    for speed in [0.9, 1.1]:
        step = peer.step("speed_perturbation", lower=speed, upper=speed, keep_length=False)
        case = peer.Case("sound", "speech.flac", [step], 0)
        actual, expected = ours(build, case)[:, 0], peer.expected(case)[:, 0]
        taper = np.hanning(len(expected))
        errors, whole = np.fft.rfft((actual - expected) * taper), np.fft.rfft(expected * taper)
        below = np.linalg.norm(errors[: len(errors) * 3 // 4]) / np.linalg.norm(whole)
        overall = np.linalg.norm(errors) / np.linalg.norm(whole)
        print(f"\nspeed {speed}: {below:.1e} below 6 kHz, {overall:.1e} in all")
        assert below < 1e-3
