"""How well a model times and transcribes long recordings, which are stitched from a corpus's clips.

    python3 bench/long_form.py --model MODEL MANIFEST [-- OPTIONS OF STAPES]

A clip may carry silence of its own, so its true end is a stretch: from its last loud sound to its
last sample. Distances are to that stretch. It needs ffmpeg.
"""

import argparse
import array
import json
import math
import operator
import random
import subprocess
import sys
import tempfile
import wave
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, median
from typing import Any

from pairs import BUILD, read_corpus, write_lines

RATE = 16000
FRAME = RATE // 50
QUIET = 10**-2.5  # of the loudest frame's power
GAP_SECONDS = (0.1, 0.6)
NEAR_SECONDS = 0.5
WINDOW_SECONDS = 30

Stretch = tuple[float, float]


@dataclass
class Recording:
    samples: "array.array[int]" = field(default_factory=lambda: array.array("h"))
    texts: list[str] = field(default_factory=list)
    ends: list[Stretch] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE


def output_of(*words: Any) -> bytes:
    result = subprocess.run(list(map(str, words)), capture_output=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{words[0]} failed:\n{result.stderr.decode(errors='replace')}")
    return result.stdout


def decode(row: Any) -> "array.array[int]":
    part = ["-ss", row["offset"], "-t", row["duration"]] if "offset" in row else []
    form = ["-ac", 1, "-ar", RATE, "-f", "s16le", "-"]
    return array.array(
        "h", output_of("ffmpeg", "-nostdin", "-i", row["audio_filepath"], *part, *form)
    )


def trailing_silence(samples: "array.array[int]") -> float:
    frames = (samples[first : first + FRAME] for first in range(0, len(samples), FRAME))
    powers: list[int] = [sum(map(operator.mul, frame, frame)) for frame in frames]
    floor = QUIET * max(powers)
    last_loud = max(i for i, power in enumerate(powers) if power >= floor)
    return max(0, len(samples) - (last_loud + 1) * FRAME) / RATE


def stitch(rows: list[Any], minutes: float) -> list[Recording]:
    """Recordings of about equal length, with the clips in their order."""
    gaps = random.Random(0)
    count = max(1, round(sum(row["duration"] for row in rows) / 60 / minutes))
    recordings = [Recording() for _ in range(min(count, len(rows)))]
    for index, row in enumerate(rows):
        recording, clip = recordings[index * len(recordings) // len(rows)], decode(row)
        recording.samples.extend(clip)
        recording.texts.append(row["text"])
        recording.ends.append((recording.seconds - trailing_silence(clip), recording.seconds))
        recording.samples.extend([0] * round(gaps.uniform(*GAP_SECONDS) * RATE))
    return recordings


def write_recording(path: Path, recording: Recording) -> Any:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(recording.samples.tobytes())
    # CER counts spaces, so a language that is written without them must not gain any.
    spaced = 2 * sum(" " in text for text in recording.texts) >= len(recording.texts)
    return {"audio_filepath": str(path), "text": (" " if spaced else "").join(recording.texts)}


def distance(time: float, stretch: Stretch) -> float:
    return max(stretch[0] - time, time - stretch[1], 0)


def summary(distances: list[float]) -> dict[str, float]:
    near = sum(seconds <= NEAR_SECONDS for seconds in distances)
    middle = median(distances) if distances else math.inf
    return {"count": len(distances), "median": middle, "near": near / max(len(distances), 1)}


def timing(recordings: list[Recording], transcripts: list[Any]) -> dict[str, Any]:
    """Both ways, since a model may cut a clip in two as well as join two."""
    segments, clips, edges, chance = [], [], [], []
    for recording, transcript in zip(recordings, transcripts, strict=True):
        times, ends = [segment["end"] for segment in transcript["segments"]], recording.ends
        segments += [min(distance(time, end) for end in ends) for time in times]
        clips += [min((distance(time, end) for time in times), default=math.inf) for end in ends]
        edges += [min((abs(time - end[1]) for time in times), default=math.inf) for end in ends]
        tenths = range(int(10 * recording.seconds))
        chance += [min(distance(tenth / 10, end) for end in ends) for tenth in tenths]
    found = {"segments": segments, "clips": clips, "edges": edges, "chance": chance}
    return {name: summary(distances) for name, distances in found.items()}


def measure(options: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    def stapes(*words: Any) -> list[Any]:
        output = output_of(BUILD / "stapes", *words, "--model", options.model, *options.others)
        return [json.loads(line) for line in output.splitlines()]

    def score(name: str, rows: list[Any]) -> Any:
        data = write_lines(scratch / name, rows)
        return stapes("eval", "--data", data, "--normalizer", options.normalizer, "--json")[0]

    clips = read_corpus(options.manifest, WINDOW_SECONDS)[: options.clips]
    if not clips:
        sys.exit(f"{options.manifest} has no clip of up to {WINDOW_SECONDS} s")
    recordings = stitch(clips, options.minutes)
    rows = [write_recording(scratch / f"{i}.wav", one) for i, one in enumerate(recordings)]
    transcripts = stapes("transcribe", *(row["audio_filepath"] for row in rows), "--format", "json")
    return {
        "recordings": len(recordings),
        "minutes": sum(recording.seconds for recording in recordings) / 60,
        "trailing_silence": mean(b - a for recording in recordings for a, b in recording.ends),
        "timing": timing(recordings, transcripts),
        "by_clip": score("clips.json", clips),
        "long_form": score("long.json", rows),
    }


def show(result: dict[str, Any]) -> None:
    clips = result["by_clip"]["utterances"]
    print(f"{clips} clips in {result['recordings']} recordings, {result['minutes']:.1f} minutes;")
    print(f"a clip ends in {result['trailing_silence']:.2f} s of silence on average\n")
    titles = {
        "segments": "A segment's end, to the nearest clip's",
        "clips": "A clip's end, to the nearest segment's",
        "edges": "The same from the clip's last sample",
        "chance": "Any moment, to the nearest clip's end",
    }
    print(f"{'':40}{'count':>7}{'median':>9}  within {NEAR_SECONDS} s")
    for key, title in titles.items():
        row = result["timing"][key]
        print(f"{title:40}{row['count']:7}{row['median']:7.2f} s{row['near']:14.1%}")
    print(f"\n{'':5}{'by clip':>9}{'long-form':>11}{'points':>8}")
    for rate in ("wer", "cer"):
        short, long = result["by_clip"][rate], result["long_form"][rate]
        print(f"{rate.upper():5}{short:9.2%}{long:11.2%}{100 * (long - short):+8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--model", required=True)
    add("manifest", type=Path, help="NeMo's, with durations")
    add("--minutes", type=float, default=3, help="of each recording (%(default)s)")
    add("--clips", type=int, help="take only the first so many")
    add("--normalizer", default="basic", help="as in stapes eval (%(default)s)")
    add("--json", action="store_true", help="print one JSON object")
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:split], argparse.Namespace(others=words[split + 1 :]))
    if options.minutes < 1:
        parser.error("--minutes must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        result = measure(options, Path(scratch))
    if options.json:
        print(json.dumps(result))
    else:
        show(result)


if __name__ == "__main__":
    main()
