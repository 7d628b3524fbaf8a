"""For work_espnet.py: writes a corpus as the first stages of ESPnet's recipes do."""

import json
import sys
from pathlib import Path
from typing import Any

import kaldiio
import numpy
import soundfile
from espnet.transform.spectrogram import logmelspectrogram
from pairs import read_corpus


def filter_banks(row: Any) -> Any:
    samples, rate = soundfile.read(row["audio_filepath"], dtype="float32")
    return logmelspectrogram(samples, rate, n_mels=80, n_fft=512, n_shift=160, win_length=400)


def dump(corpus: Path, folder: Path) -> None:
    """Normalised and compressed filter banks, a dictionary, and a data.json for each set."""
    sets = {name: read_corpus(corpus / f"{name}.json", 30) for name in ("train", "dev")}
    features = {name: [filter_banks(row) for row in rows] for name, rows in sets.items()}
    frames = numpy.concatenate(features["train"])
    mean, deviation = frames.mean(0), frames.std(0)
    letters = sorted({letter for rows in sets.values() for row in rows for letter in row["text"]})
    units = ["<unk>", *(letter.replace(" ", "<space>") for letter in letters)]
    (folder / "units.txt").write_text("".join(f"{u} {i}\n" for i, u in enumerate(units, 1)))
    for name, rows in sets.items():
        matrices = {f"{name}{i:05}": (x - mean) / deviation for i, x in enumerate(features[name])}
        index = folder / f"{name}.scp"
        kaldiio.save_ark(str(folder / f"{name}.ark"), matrices, str(index), compression_method=2)
        utterances = {}
        for line, row in zip(index.read_text().splitlines(), rows, strict=True):
            key, place = line.split(maxsplit=1)
            tokens = [str(letters.index(letter) + 2) for letter in row["text"]]
            output = {"tokenid": " ".join(tokens), "shape": [len(tokens), len(units) + 2]}
            utterances[key] = {
                "input": [{"name": "input1", "feat": place, "shape": matrices[key].shape}],
                "output": [{"name": "target1", "text": row["text"], **output}],
            }
        (folder / f"{name}.json").write_text(json.dumps({"utts": utterances}))


if __name__ == "__main__":
    dump(Path(sys.argv[1]), Path(sys.argv[2]))
