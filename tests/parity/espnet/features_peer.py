"""Feature files as ESPnet's tools write them, and what ESPnet makes of them given our draws.

Every path is relative to the working directory."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import kaldiio
import numpy as np
import soundfile
from espnet.transform.transformation import Transformation
from espnet.utils.io_utils import LoadInputsAndTargets, SoundHDF5File

RATE = 16000
ID = "utterance"
# RANDOM_PREPROCESS in base/random.h, read from there so that the two cannot part.
RANDOM_H = (Path(__file__).parents[3] / "src/base/random.h").read_text()
USE = RANDOM_H[RANDOM_H.index("RANDOM_EPOCH") : RANDOM_H.index("RANDOM_PREPROCESS")].count(",") + 1
WORD = 0xFFFFFFFF

Step = dict[str, Any]


@dataclass
class Case:
    filetype: str
    feat: str
    process: list[Step] = field(default_factory=list)
    key: int | None = None  # None is evaluation


def draw(key: int, position: int, use: int) -> int:
    a, b, c, d = position & WORD, position >> 32, use, WORD
    low, high = key & WORD, key >> 32
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = second >> 32 ^ b ^ low, second & WORD, first >> 32 ^ d ^ high, first & WORD
        low, high = (low + 0x9E3779B9) & WORD, (high + 0xBB67AE85) & WORD
    return b << 32 | a


class Draws:
    """One step's counted draws, behind the calls that ESPnet makes of NumPy and of random."""

    def __init__(self, key: int, index: int) -> None:
        self.key = draw(key, index, USE)
        self.position = 0

    def bits(self) -> int:
        self.position += 1
        return draw(self.key, self.position - 1, 0)

    def randint(self, low: int, high: int, size: tuple[int, ...] | None = None) -> Any:
        if size is None:
            return int(low) + (self.bits() * int(high - low) >> 64)
        return np.reshape([self.randint(low, high) for _ in range(math.prod(size))], size)

    def uniform(self, low: float = 0, high: float = 1) -> float:
        return low + (high - low) * (self.bits() >> 11) / 2**53

    def randn(self, *shape: int) -> Any:
        pairs = np.array([(self.uniform(), self.uniform()) for _ in range(math.prod(shape))])
        radii = np.sqrt(-2 * np.log(1 - pairs[:, 0]))
        return (radii * np.cos(2 * np.pi * pairs[:, 1])).reshape(shape)

    def normal(self, mean: float, deviation: float, shape: tuple[int, ...]) -> Any:
        return mean + deviation * self.randn(*shape)


def pad(array: Any, pad_width: Any, mode: str, old: Any = np.pad, **rest: Any) -> Any:
    """The pinned NumPy loses its place when it wraps more than once, and later ones do not."""
    if mode != "wrap":
        return old(array, pad_width, mode, **rest)
    return array[np.arange(-pad_width[0], len(array) + pad_width[1]) % len(array)]


def mended(step: Step, draws: Draws, axes: int) -> Any:
    """ESPnet's step, but for the faults that stop it from running as it is meant to."""
    kind = step["type"]
    # It would read the noise's ratios from the list of noises.
    ratios = step.get("utt2ratio") if kind == "noise_injection" else None
    transformation = Transformation({"process": [step | {"utt2ratio": None} if ratios else step]})
    function = transformation.functions[0]
    function.state = draws
    function.accept_uttid = "utt2ratio" in step  # which it reads without having set it
    if ratios:
        pairs = (line.split() for line in Path(ratios).read_text().splitlines())
        function.utt2ratio = {key: float(value) for key, value in pairs}
    if "utt2noise" in step:  # which it would divide in place as integers
        noise, rate = function.utt2noise[ID]
        function.utt2noise = {ID: (noise.astype(np.float64), rate)}
    if kind == "bandpass_perturbation":  # where a negative axis would match none
        function.axes = [axis % axes for axis in function.axes]
    if kind == "cmvn" and None in function.bias:  # whose one matrix it would seek by utterance
        function.bias[ID], function.scale[ID] = function.bias[None], function.scale[None]
    return transformation


def expected(case: Case, wpe_type: Any = np.complex128) -> Any:
    """As rows of floats, with a complex number's parts side by side. ESPnet hands nara_wpe single
    precision, in which its equations lose most of their digits."""
    values = np.array(LoadInputsAndTargets()._get_from_loader(case.feat, case.filetype))
    for index, step in enumerate(case.process):
        draws = Draws(case.key or 0, index)
        values = values.astype(wpe_type) if step["type"] == "wpe" else values
        with (
            mock.patch("random.randrange", draws.randint),
            mock.patch("numpy.random.randint", draws.randint),
            mock.patch("numpy.pad", pad),
            mock.patch("scipy.convolve", np.convolve, create=True),
        ):
            values = mended(step, draws, values.ndim)(values, ID, train=case.key is not None)
    if np.iscomplexobj(values):
        values = np.ascontiguousarray(values, np.complex64).view(np.float32)
    return values.astype(np.float32).reshape(len(values), -1)


def write_matrices(matrix: Any) -> list[Case]:
    wide = matrix.astype(np.float64) / 3
    entries: dict[str, tuple[Any, dict[str, Any]]] = {
        "float": (matrix, {}),
        "double": (wide, {}),
        "float_vector": (matrix[:, 0].copy(), {}),
        "double_vector": (wide[:, 0].copy(), {}),
        "text": (matrix, {"text": True}),
        "text_vector": (matrix[:, 0].copy(), {"text": True}),
        "columns": (matrix, {"compression_method": 2}),
        "two_bytes": (matrix, {"compression_method": 3}),
        "one_byte": (matrix, {"compression_method": 5}),
        "numpy": (matrix, {"write_function": "numpy"}),
    }
    for index, (key, (array, how)) in enumerate(entries.items()):
        kaldiio.save_ark("feats.ark", {key: array}, "feats.scp", append=index > 0, **how)
    places = dict(line.split() for line in Path("feats.scp").read_text().splitlines())
    cases = [Case("vec" if "vector" in key else "mat", place) for key, place in places.items()]
    ranges = ["[2:5]", "[2:5,1:3]", "[,0:1]", "[:,2:2]", "[1:9:3]", f"[4:{len(matrix) + 1}]"]
    cases += [Case("mat", places["columns"] + part) for part in ranges]
    kaldiio.save_mat("one.mat", matrix)
    cases += [Case("mat", "one.mat"), Case("scp", "feats.scp:columns")]

    arrays = {name: (matrix * 4).astype(name) for name in ["f2", "f8", "i1", "i2", "i4", "i8"]}
    arrays |= {"u1": np.abs(matrix * 9).astype("u1"), "vector": matrix[:, 0]}
    arrays |= {"big": matrix.astype(">f4"), "big_i2": (matrix * 99).astype(">i2")}
    arrays = {key: array[:8] for key, array in arrays.items()}
    arrays["fortran"] = np.asfortranarray(matrix)
    np.save("feats.npy", matrix)
    np.savez("feats.npz", a=matrix)
    np.savez_compressed("packed.npz", **arrays)
    cases += [Case("npy", "feats.npy"), Case("npz", "feats.npz:a")]
    cases += [Case("npz", f"packed.npz:{key}") for key in arrays]
    with h5py.File("feats.h5", "w") as file:
        file["plain"], file["whole"], file["vector"] = matrix, arrays["i2"], wide[:, 0]
        file.create_dataset("group/packed", data=matrix, compression="gzip")
        file["cube"] = np.ones((2, 2, 2))
        file.create_dataset("unwritten", (4, 4), "f4")
        file.create_dataset("huge", (1 << 30, 80), "f4")
    keys = ["plain", "whole", "vector", "group/packed"]
    return cases + [Case("hdf5", f"feats.h5:{key}") for key in keys]


def write_sounds(speech: Any) -> list[Case]:
    random = np.random.default_rng(1)
    count = len(speech)
    # Resamplers differ near half the rate, and at an abrupt end.
    tones = sum(np.sin(np.arange(count) * step) for step in (0.05, 0.31, 1.2))
    sounds = {
        "speech": speech,
        "tones": tones * np.hanning(count) * 8000,
        "short": random.normal(0, 900, count // 3),
        "long": random.normal(0, 900, count + 100),
        "room": random.normal(0, 3000, count // 8) * np.exp(-np.linspace(0, 6, count // 8)),
    }
    for name, samples in sounds.items():
        soundfile.write(f"{name}.flac", samples.astype(np.int16), RATE)
    for name in ["short", "long", "room"]:
        Path(f"{name}.scp").write_text(f"{ID} {name}.flac\n")
    soundfile.write("stereo.wav", np.ones((40, 2), np.int16), RATE)
    archive = SoundHDF5File("sounds.flac.h5", "w")
    archive["speech"] = (speech, RATE)
    archive[ID] = (sounds["room"].astype(np.int16), RATE)
    archive.close()
    return [Case("sound", "speech.flac"), Case("sound.hdf5", "sounds.flac.h5:speech")]


def write_arrays(sound: Any) -> list[Case]:
    """Sound of several channels, and spectra and features that have such an axis."""
    soundfile.write("array.flac", sound, RATE)
    soundfile.write("hum.flac", np.tile(sound[::-1], (2, 1))[7:], RATE)
    Path("array.scp").write_text(f"{ID} hum.flac\n")
    archive = SoundHDF5File("array.flac.h5", "w")
    archive["array"] = (sound, RATE)
    archive.close()
    spectra = np.fft.rfft(sound[:40].reshape(4, 10, -1), axis=1).transpose(0, 2, 1)
    forms: dict[str, Any] = {
        "single": spectra.astype("c8"),
        "double": spectra,
        "big": spectra.astype(">c8"),
        "fortran": np.asfortranarray(spectra),
        "mono": spectra[:, 0],
        "real": np.log1p(np.abs(spectra)).astype("f4"),
    }
    np.save("spectra.npy", forms["single"])
    np.savez("spectra.npz", **forms)
    with h5py.File("spectra.h5", "w") as file:
        file.update(forms)
    cases = [Case("sound", "array.flac"), Case("sound.hdf5", "array.flac.h5:array")]
    cases += [Case("npy", "spectra.npy")] + [Case("npz", f"spectra.npz:{key}") for key in forms]
    return cases + [Case("hdf5", f"spectra.h5:{key}") for key in forms]


def write_statistics(matrix: Any) -> None:
    def sums(rows: Any) -> Any:
        rows = rows.astype(np.float64)
        return np.array([[*rows.sum(0), len(rows)], [*(rows**2).sum(0), 0]])

    each = {"other": sums(matrix + 1), "speaker": sums(matrix[::2]), ID: sums(matrix[1::2])}
    kaldiio.save_mat("cmvn.mat", sums(matrix))
    np.save("cmvn.npy", sums(matrix))
    kaldiio.save_ark("cmvn.ark", each)
    kaldiio.save_ark("cmvn.txt", each, text=True)
    with h5py.File("cmvn.h5", "w") as file:
        file.update(each)
    Path("utt2spk").write_text(f"a other\n{ID} speaker\n")
    Path("spk2utt").write_text(f"other a b\nspeaker c {ID}\n")
    Path("utt2ratio").write_text(f"a 1\n{ID} 0.93\n")


def step(kind: str, **settings: Any) -> Step:
    return {"type": kind, **settings}


def matrix_cases(rows: int, columns: int, keys: range) -> list[Case]:
    cmvn = step("cmvn", norm_vars=True)
    fixed = [
        step("identity"),
        step("delta"),
        step("delta", window=min(rows + 1, 100), order=1),
        step("utterance_cmvn"),
        step("utterance_cmvn", norm_means=False, norm_vars=True),
        step("cmvn", stats="cmvn.mat"),
        cmvn | {"stats": "cmvn.npy", "filetype": "npy", "reverse": True},
        cmvn | {"stats": "cmvn.ark", "filetype": "ark", "std_floor": 2.0},
        cmvn | {"stats": "cmvn.txt", "filetype": "ark", "spk2utt": "spk2utt"},
        cmvn | {"stats": "cmvn.h5", "filetype": "hdf5", "utt2spk": "utt2spk"},
    ]
    warp, width = max(rows // 6, 1), columns // 2
    recipe = [
        step("time_warp", max_time_warp=5, inplace=True, mode="PIL"),
        step("freq_mask", F=width, n_mask=2, inplace=True, replace_with_zero=False),
        step("time_mask", T=40, n_mask=2, inplace=True, replace_with_zero=False),
    ]
    drawn = [
        recipe,
        [step("time_warp", max_time_warp=rows // 2 - 1)],
        [step("spec_augment", max_time_warp=warp, max_freq_width=width, max_time_width=warp * 2)],
    ]
    cases = [Case("npy", "feats.npy", steps) for steps in [*([one] for one in fixed), recipe]]
    return cases + [Case("npy", "feats.npy", steps, key) for steps in drawn for key in keys]


def sound_cases(size: int, bins: int, keys: range) -> list[Case]:
    frames = {"n_shift": size * 5 // 16, "win_length": size * 25 // 32}
    stft = step("stft", n_fft=size, **frames)
    mel = {"fs": RATE, "n_mels": bins, "n_fft": size}
    limits = {"fmin": 80, "fmax": 7600, "eps": 100.0}
    loose = {"n_shift": size // 2, "window": "hamming", "center": False}
    fixed = [
        [step("fbank", **mel, **frames)],
        [step("fbank", **mel, n_shift=size, window="blackman", **limits)],
        [step("spectrogram", n_fft=size, n_shift=size - 3, win_length=size - 9, window="bartlett")],
        [stft | {"pad_mode": "constant", "n_shift": size}],
        [stft, step("istft", **frames)],
        [step("stft", n_fft=size, **loose), step("istft", **loose)],
        [stft, step("stft2fbank", **mel, fmax=None)],
        [step("spectrogram", n_fft=size, **frames), step("stft2fbank", **mel, **limits)],
        [step("noise_injection"), step("volume_perturbation"), step("fbank", **mel, **frames)],
    ]
    drawn = [
        [step("volume_perturbation")],
        [step("noise_injection")],
        [step("noise_injection", utt2noise="short.scp")],
        [step("noise_injection", utt2noise="long.scp", lower=0.1, upper=0.5, dbunit=False)],
        [stft, step("bandpass_perturbation"), step("istft", **frames)],
        [stft | {"n_shift": size}, step("bandpass_perturbation", axes=[0])],
    ]
    listed = [
        step("volume_perturbation", utt2ratio="utt2ratio", dbunit=False),
        step("noise_injection", utt2noise="sounds.flac.h5", filetype="sound.hdf5"),
        step("noise_injection", utt2ratio="utt2ratio"),
        step("rir_convolve", utt2rir="room.scp"),
        step("rir_convolve", utt2rir="sounds.flac.h5", filetype="sound.hdf5"),
    ]
    speeds = [
        step("speed_perturbation", lower=0.85, upper=0.95),
        step("speed_perturbation", lower=1.05, upper=1.15),
        step("speed_perturbation", keep_length=False),
        step("speed_perturbation", keep_length=False, utt2ratio="utt2ratio"),
    ]
    cases = [Case("sound", "speech.flac", steps) for steps in fixed]
    cases += [Case("sound", "speech.flac", steps, key) for steps in drawn for key in keys]
    cases += [Case("sound", "speech.flac", [one], 7) for one in listed]
    return cases + [Case("sound", "tones.flac", [one], key) for one in speeds for key in keys]


def array_cases(size: int, bins: int, taps: int, keys: range) -> list[Case]:
    frames = {"n_shift": size // 4, "win_length": size * 3 // 4}
    stft = step("stft", n_fft=size, **frames)
    mel = {"fs": RATE, "n_mels": bins, "n_fft": size}
    fbank = step("fbank", **mel, n_shift=size)
    sparse = stft | {"n_shift": size * 2}
    last = step("channel_selector", eval_channel=-1)
    wpe = step("wpe", taps=taps)
    back = [last, step("istft", **frames)]
    fixed = [
        [sparse],
        [stft, step("istft", **frames)],
        [sparse, step("stft2fbank", **mel)],
        [step("spectrogram", n_fft=size, n_shift=size * 2)],
        [fbank, step("cmvn", stats="cmvn.mat", norm_vars=True)],
        [fbank, step("utterance_cmvn", norm_vars=True)],
        [step("channel_selector"), fbank],
        [sparse, step("channel_selector", train_channel=0, eval_channel=1)],
        [stft, wpe, step("istft", **frames)],
        [stft, wpe | {"delay": 1, "iterations": 1, "statistics_mode": "valid"}, *back],
        [stft, wpe | {"delay": 2, "psd_context": 2}, *back],
    ]
    drawn = [
        [step("channel_selector"), fbank],
        [fbank, step("channel_selector", train_channel=2)],
        [step("volume_perturbation"), fbank],
        [step("noise_injection"), fbank],
        [step("noise_injection", utt2noise="array.scp"), fbank],
        [sparse, step("bandpass_perturbation", axes=[0, -1])],
        [sparse, step("time_mask", T=6)],
        [fbank, step("time_mask", T=6, replace_with_zero=False)],
    ]
    cases = [Case("sound", "array.flac", steps) for steps in fixed]
    return cases + [Case("sound", "array.flac", steps, key) for steps in drawn for key in keys]
