"""What all the comparisons with FunASR share."""

import pytest
import soundfile
import soxr
from clips import RATE, read_rows, write_rows
from comparison import run_program
from safetensors.torch import load_file


@pytest.fixture(scope="session")
def chinese(speech, tmp_path_factory):
    """Rows of Common Voice's Chinese, as WAV files at 16 kHz, so that both programs hear the same
    samples."""
    folder, rows = tmp_path_factory.mktemp("chinese"), []
    for row in read_rows(speech / "commonvoice_zh" / "train.json")[:20]:
        samples, rate = soundfile.read(row["audio_filepath"], dtype="float32")
        path = folder / f"{len(rows)}.wav"
        soundfile.write(path, soxr.resample(samples, rate, RATE), RATE)
        rows.append({"audio_filepath": str(path), "duration": row["duration"], "text": row["text"]})
    return rows


@pytest.fixture
def probe(build, tmp_path):
    """Runs tests/models/probe_funasr.c on rows of either jsonl form, or of a NeMo manifest."""

    def run(mode, model, rows, *options):
        listed, out = write_rows(tmp_path / "probe.jsonl", rows), tmp_path / "probe.safetensors"
        run_program(build / "tests" / "models" / "probe_funasr", mode, model, listed, out, *options)
        return load_file(out)

    return run
