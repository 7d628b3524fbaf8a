"""Fine-tuning with --pack on must cost neither timestamps nor words in long recordings.

STAPES_TUNED_WHISPER may name a model that is already fine-tuned, and STAPES_TUNED_CORPUS the corpus
of STAPES_SPEECH to use in place of librispeech."""

import json
import os
import sys
from pathlib import Path

import pytest
from comparison import run_program

BENCH = Path(__file__).parents[2] / "bench" / "long_form.py"


@pytest.fixture(scope="module")
def stitched(stapes, speech, tmp_path_factory):
    corpus = speech / os.environ.get("STAPES_TUNED_CORPUS", "librispeech")
    model = os.environ.get("STAPES_TUNED_WHISPER")
    if not model:
        model = tmp_path_factory.mktemp("packed") / "run"
        paths = ["--base", "openai/whisper-tiny", "--train", corpus / "train.json", "--exp", model]
        stapes.run("train", *paths, "--pack", "on", "--epochs", 3)
    output = run_program(sys.executable, BENCH, "--model", model, corpus / "dev.json", "--json")
    print(f"\n{output}")
    return json.loads(output)


@pytest.mark.parametrize("ends", ["segments", "clips"])
def test_segments_end_within_half_a_second_of_the_clips(stitched, ends):
    assert stitched["timing"][ends]["median"] <= 0.5
    assert stitched["timing"][ends]["near"] >= 0.9


def test_long_form_is_within_two_points_of_the_clips(stitched):
    """Text without spaces, which has fewer than two words a clip, is held to its CER."""
    by_clip = stitched["by_clip"]
    rate = "wer" if by_clip["words"] >= 2 * by_clip["utterances"] else "cer"
    assert stitched["long_form"][rate] <= by_clip[rate] + 0.02
