#!/usr/bin/env python3
"""Makes far-field and two-speaker versions of a corpus, as ESPnet's data.json files.

    scripts/simulate.py --out sim --copies 4 train.csv dev.csv test.csv

The first list is the training set: it gives the dictionary, sim/units.txt, and only it is
copied. Each list gets a folder of its name, with rooms and noises of its own:

  array       array.json has four microphones in a reverberant room with a source of noise;
              microphone.json is the first of them alone.
  streams     streams.json has two microphones far apart, each beside a noise that comes and goes;
              stream1.json and stream2.json are each alone.
  mixture     mixture.json has two speakers at once, without a room.
  meeting     meeting.json has two speakers at once, as the array hears them.

It needs NumPy and soundfile, and reads whatever lists `stapes check` does.
"""

import argparse
import json
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

Sound = NDArray[Any]  # [samples], or [channels, samples]
Random = np.random.Generator
Span = tuple[float, float]

RATE = 16000
SPEED_OF_SOUND = 343.0
ARRAY_RADIUS = 0.1  # metres
DISTANCES = (0.75, 1.5)  # of a speaker from the microphones
FINE = 8  # an echo arrives on a grid so many times finer than the samples
ROOMS = 200  # the most for each list
HISS = 25  # a microphone's own noise, in dB below the speech
PEAK = 0.5


@dataclass(frozen=True)
class Clip:
    sound: Sound
    text: str
    speaker: str


@dataclass(frozen=True)
class Row:
    inputs: list[Sound]
    voices: list[Clip]


def resample(sound: Sound, length: int) -> Sound:
    return np.fft.irfft(np.fft.rfft(sound) * (length / len(sound)), length)


def read_clips(path: Path, stapes: str) -> list[Clip]:
    listing = subprocess.run([stapes, "check", "--list", path], capture_output=True, text=True)
    if listing.returncode or not listing.stdout:
        sys.exit(listing.stderr)
    clips = []
    for number, row in enumerate(map(json.loads, listing.stdout.splitlines())):
        with soundfile.SoundFile(row["audio_filepath"]) as file:
            file.seek(round(row.get("offset", 0) * file.samplerate))
            length = round(row["duration"] * file.samplerate) if "offset" in row else -1
            channels = file.read(length, always_2d=True)
        sound = channels[:, row["channel"]] if "channel" in row else channels.mean(axis=1)
        if file.samplerate != RATE:
            sound = resample(sound, round(len(sound) * RATE / file.samplerate))
        text = " ".join(row["text"].split())
        clips.append(Clip(sound.astype(np.float32), text, row.get("speaker", f"row {number}")))
    return clips


def at_level(sound: Sound, decibels: float) -> Sound:
    """Relative to a power of 1."""
    gain: float = 10 ** (decibels / 20) / max(float(np.sqrt(np.mean(sound**2))), 1e-9)
    return sound * gain


class Room:
    """A box, heard by the image method of Allen and Berkley (1979). Its walls absorb as Eyring's
    formula asks for the decay. Sound in a box is not diffuse, and so rings somewhat longer."""

    def __init__(self, random: Random, decays: Span) -> None:
        self.random = random
        self.size = random.uniform([4, 4, 2.5], [7, 6, 3.2])
        self.decay = random.uniform(*decays)
        walls = 2 * np.dot(self.size, np.roll(self.size, 1))
        self.reflection = np.exp(-0.0805 * self.size.prod() / (walls * self.decay))

    def place(self, near: Sound | None = None, least: float = 0, most: float = 0) -> Sound:
        while True:
            place = self.random.uniform([0.5, 0.5, 1], [*(self.size[:2] - 0.5), 1.8])
            if near is None or least <= np.linalg.norm(place - near) <= most:
                return place

    def response(self, source: Sound, microphone: Sound) -> Sound:
        reach = self.decay * SPEED_OF_SOUND
        squares, bounces = np.zeros(1), np.zeros(1)
        for side, start, end in zip(self.size, source, microphone, strict=True):
            crossed = np.arange(-int(reach / side), int(reach / side) + 1)
            images = crossed * side + np.where(crossed % 2, side - start, start)
            squares = np.add.outer(squares, (images - end) ** 2).ravel()
            bounces = np.add.outer(bounces, abs(crossed)).ravel()
        length = int(self.decay * RATE)
        distances = np.sqrt(squares)
        arrivals = np.rint(distances * FINE * RATE / SPEED_OF_SOUND).astype(int)
        # With reflections of one sign, the echoes would pile up at 0 Hz.
        fine = np.bincount(arrivals, (-self.reflection) ** bounces / distances, FINE * length)
        return resample(fine[: FINE * length], length)


def quick_size(least: int) -> int:
    """One that has only small factors."""
    return min(factor << (least // factor).bit_length() for factor in (1, 3, 5, 9, 15))


def convolve(sound: Sound, responses: Sound) -> Sound:
    size = quick_size(len(sound) + responses.shape[-1])
    return np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(responses, size), size)[
        ..., : len(sound)
    ]


def noise(random: Random, length: int, swing: float) -> Sound:
    """Of a random colour. Its level wanders by `swing` dB, a few times a second."""
    size = quick_size(length)
    hertz = np.fft.rfftfreq(size, 1 / RATE)
    ripple = np.interp(np.sqrt(hertz / hertz[-1]), np.linspace(0, 1, 10), random.normal(0, 4, 10))
    colour = 10 ** (ripple / 20) / np.hypot(1, hertz / 500) ** random.uniform(0.5, 1)
    steady = np.fft.irfft(random.standard_normal(2 * len(hertz)).view(complex) * colour, size)
    knots = np.arange(0, length + RATE, RATE // 3)
    levels = np.interp(np.arange(length), knots, random.normal(0, swing, len(knots)))
    wandering: Sound = steady[:length] * 10 ** (levels / 20)
    return wandering


def hear(random: Random, voices: list[Sound], paths: Sound, snr: Span, swing: float) -> Sound:
    """`paths` are the responses of each voice and then of the noise: [sources, microphones, n]."""
    speech = at_level(np.sum([*map(convolve, voices, paths)], axis=0), 0)
    disturbance = convolve(noise(random, speech.shape[1], swing), paths[-1])
    hiss = at_level(random.standard_normal(speech.shape), -HISS)
    heard: Sound = speech + at_level(disturbance, -random.uniform(*snr)) + hiss
    return heard


def around_array(room: Room, sources: int) -> Sound:
    centre = room.place()
    angles = room.random.uniform(0, np.pi) + np.pi / 2 * np.arange(4)
    ring = centre + ARRAY_RADIUS * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    places = [room.place(centre, *DISTANCES) for _ in range(sources)]
    return np.array([[room.response(place, microphone) for microphone in ring] for place in places])


def far_apart(room: Room) -> Sound:
    speaker = room.place()
    return np.array(
        [
            [[room.response(speaker, at)], [room.response(room.place(at, 0.5, 1.5), at)]]
            for at in [room.place(speaker, *DISTANCES) for _ in range(2)]
        ]
    )


def pairs(clips: list[Clip], random: Random, overlap: Span) -> Iterator[Row]:
    """Each clip with one of another speaker, as two inputs of the same length."""
    if len({clip.speaker for clip in clips}) < 2:
        sys.exit("a mixture needs two speakers, and a list has only one")
    for clip in clips:
        other = clip
        while other.speaker == clip.speaker:
            other = clips[random.integers(len(clips))]
        first, second = (clip, other) if random.random() < 0.5 else (other, clip)
        shorter = min(len(first.sound), len(second.sound))
        start = len(first.sound) - int(shorter * random.uniform(*overlap))
        early = np.pad(at_level(first.sound, 0), (0, start + len(second.sound) - len(first.sound)))
        late = np.pad(at_level(second.sound, random.uniform(-5, 5)), (start, 0))
        yield Row([early, late], [clip, other])


def array_rows(clips: list[Clip], random: Random, options: Any) -> Iterator[Row]:
    rooms = [around_array(Room(random, options.rt60), 2) for _ in clips[:ROOMS]]
    for clip in clips:
        room = rooms[random.integers(len(rooms))]
        yield Row([hear(random, [clip.sound], room, options.snr, 3)], [clip])


def stream_rows(clips: list[Clip], random: Random, options: Any) -> Iterator[Row]:
    rooms = [far_apart(Room(random, options.rt60)) for _ in clips[:ROOMS]]
    for clip in clips:
        room = rooms[random.integers(len(rooms))]
        yield Row([hear(random, [clip.sound], paths, options.snr, 10) for paths in room], [clip])


def mixture_rows(clips: list[Clip], random: Random, options: Any) -> Iterator[Row]:
    for pair in pairs(clips, random, options.overlap):
        yield Row([np.add(*pair.inputs)], pair.voices)


def meeting_rows(clips: list[Clip], random: Random, options: Any) -> Iterator[Row]:
    rooms = [around_array(Room(random, options.rt60), 3) for _ in clips[:ROOMS]]
    for pair in pairs(clips, random, options.overlap):
        room = rooms[random.integers(len(rooms))]
        yield Row([hear(random, pair.inputs, room, options.snr, 3)], pair.voices)


class Writer:
    """One list's folder."""

    def __init__(self, folder: Path, units: dict[str, int]) -> None:
        self.folder = folder
        self.units = units
        self.lists: dict[str, dict[str, Any]] = {}

    def output(self, number: int, text: str) -> dict[str, Any]:
        tokens = [token if token in self.units else "<unk>" for token in spell(text)]
        return {
            "name": f"target{number}",
            "shape": [len(tokens), len(self.units) + 2],
            "text": text,
            "token": " ".join(tokens),
            "tokenid": " ".join(str(self.units[token]) for token in tokens),
        }

    def save(self, name: str, key: str, sound: Sound) -> dict[str, Any]:
        path = self.folder / name / f"{key}.flac"
        path.parent.mkdir(parents=True, exist_ok=True)
        frames = np.atleast_2d(sound).T
        soundfile.write(path, frames * (PEAK / max(abs(frames).max(), 1e-9)), RATE, "PCM_16")
        return {"feat": str(path), "filetype": "sound", "shape": list(frames.shape)}

    def enter(self, name: str, key: str, inputs: list[dict[str, Any]], row: Row) -> None:
        self.lists.setdefault(name, {})[key] = {
            "input": [{"name": f"input{i}", **entry} for i, entry in enumerate(inputs, 1)],
            "output": [self.output(i, voice.text) for i, voice in enumerate(row.voices, 1)],
            "utt2spk": "+".join(voice.speaker for voice in row.voices),
        }

    def add(self, kind: str, key: str, row: Row) -> None:
        names = [f"stream{i}" for i in (1, 2)] if kind == "streams" else [kind]
        inputs = [self.save(n, key, sound) for n, sound in zip(names, row.inputs, strict=True)]
        self.enter(kind, key, inputs, row)
        if kind == "array":
            self.enter("microphone", key, [self.save("microphone", key, row.inputs[0][0])], row)
        elif kind == "streams":
            for name, entry in zip(names, inputs, strict=True):
                self.enter(name, key, [entry], row)

    def finish(self) -> None:
        for name, rows in self.lists.items():
            text = json.dumps({"utts": rows}, ensure_ascii=False, indent=1)
            (self.folder / f"{name}.json").write_text(text + "\n", encoding="utf-8")
            print(f"{self.folder / name}.json: {len(rows)} rows")


def spell(text: str) -> list[str]:
    return ["<space>" if letter == " " else letter for letter in text]


KINDS: dict[str, Callable[[list[Clip], Random, Any], Iterator[Row]]] = {
    "array": array_rows,
    "streams": stream_rows,
    "mixture": mixture_rows,
    "meeting": meeting_rows,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    span: dict[str, Any] = {"type": float, "nargs": 2, "metavar": ("LEAST", "MOST")}
    add = parser.add_argument
    add("lists", type=Path, nargs="+", metavar="LIST")
    add("--out", type=Path, required=True, help="a folder that does not exist yet")
    add("--only", choices=KINDS, action="append", help="make this version; it may repeat")
    add("--copies", type=int, default=1, help="of each training clip, all different")
    add("--snr", **span, default=[0, 10], help="dB of speech over noise (default: 0 10)")
    add("--rt60", **span, default=[0.15, 0.3], help="nominal, in seconds (default: 0.15 0.3)")
    add("--overlap", **span, default=[0.5, 1], help="of the shorter clip (default: 0.5 1)")
    add("--seed", type=int, default=1)
    add("--stapes", default=Path(__file__).parents[1] / "build/stapes", help="the program")
    options = parser.parse_args()
    for name, least, most in [("snr", -50, 100), ("rt60", 0.05, 1), ("overlap", 0, 1)]:
        low, high = getattr(options, name)
        if not least <= low <= high <= most:
            parser.error(f"--{name} takes two rising numbers from {least} to {most}")
    if options.copies < 1 or options.seed < 0:
        parser.error("--copies is at least 1, and --seed at least 0")
    if len({path.stem for path in options.lists}) < len(options.lists):
        parser.error("the lists give their names to folders, and so need different ones")
    if options.out.exists():
        parser.error(f"{options.out} exists already")
    return options


def main() -> None:
    options = parse_options()
    corpus = {path.stem: read_clips(path, options.stapes) for path in options.lists}
    training = options.lists[0].stem
    letters = sorted({token for clip in corpus[training] for token in spell(clip.text)})
    units = {token: number for number, token in enumerate(["<unk>", *letters], 1)}
    options.out.mkdir(parents=True)
    lines = "".join(f"{token} {number}\n" for token, number in units.items())
    (options.out / "units.txt").write_text(lines, encoding="utf-8")
    for name, clips in corpus.items():
        writer = Writer(options.out.resolve() / name, units)
        copies = options.copies if name == training else 1
        for kind in options.only or KINDS:
            random = np.random.default_rng([options.seed, zlib.crc32(f"{name}/{kind}".encode())])
            for number, row in enumerate(KINDS[kind](clips * copies, random, options)):
                writer.add(kind, f"{name}-{number:06}", row)
        writer.finish()


if __name__ == "__main__":
    try:
        main()
    except (OSError, soundfile.SoundFileError) as error:
        sys.exit(str(error))
