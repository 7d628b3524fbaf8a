"""whisper.cpp's and faster-whisper's side of work_whisper.py: greedy decoding, timed, as JSON."""

import argparse
import importlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import soundfile
from pairs import read_lines

# Takes samples at 16 kHz, and gives segments.
Transcriber = Callable[[Any], Any]


def open_whisper_cpp(module: Any, options: argparse.Namespace) -> Transcriber:
    runtime = module.Model(
        options.model,
        context_params={"flash_attn": True},
        n_threads=options.threads,
        print_progress=False,
        language=options.language,
        no_timestamps=True,
        temperature_inc=0.0,
        greedy={"best_of": 1},
    )
    return lambda samples: runtime.transcribe(samples)


def open_faster_whisper(module: Any, options: argparse.Namespace) -> Transcriber:
    runtime = module.WhisperModel(
        options.model, "cpu", compute_type="float32", cpu_threads=options.threads
    )
    greedy = {"beam_size": 1, "best_of": 1, "temperature": 0, "without_timestamps": True}
    return lambda samples: runtime.transcribe(samples, language=options.language, **greedy)[0]


# Each is imported alone, so that the memory is its own.
RUNTIMES = {
    "whisper.cpp": ("pywhispercpp.model", open_whisper_cpp),
    "faster-whisper": ("faster_whisper", open_faster_whisper),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=list(RUNTIMES))
    parser.add_argument("model")
    for flag, parse in {"data": Path, "out": Path, "language": str, "threads": int}.items():
        parser.add_argument(f"--{flag}", type=parse, required=True)
    options = parser.parse_args()
    name, opener = RUNTIMES[options.runtime]
    module = importlib.import_module(name)
    began = time.perf_counter()
    transcribe = opener(module, options)
    texts = []
    for row in read_lines(options.data):
        samples, rate = soundfile.read(row["audio_filepath"], dtype="float32")
        assert rate == 16000
        texts.append("".join(segment.text for segment in transcribe(samples)).strip())
    options.out.write_text(json.dumps({"seconds": time.perf_counter() - began, "texts": texts}))


if __name__ == "__main__":
    main()
