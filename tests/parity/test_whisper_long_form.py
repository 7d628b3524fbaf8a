"""Fine-tuning with --pack on must cost neither timestamps nor words in long recordings.

The clips must be whole sentences. LibriSpeech's end at any pause of an unpunctuated reading, so
nothing tells a model which pauses those are. STAPES_TUNED_WHISPER may name a model that is already
fine-tuned, and STAPES_TUNED_CORPUS then its corpus in STAPES_SPEECH."""

import json
import os
import sys
from pathlib import Path

import pytest
from comparison import run_program

BENCH = Path(__file__).parents[2] / "bench" / "long_form.py"


@pytest.fixture(scope="module")
def stitched(stapes, speech, tmp_path_factory):
    corpus = speech / "commonvoice_fa"
    if model := os.environ.get("STAPES_TUNED_WHISPER"):
        corpus = speech / os.environ.get("STAPES_TUNED_CORPUS", corpus.name)
    elif not corpus.exists():
        pytest.skip(f"STAPES_SPEECH has no {corpus.name}")
    else:
        model = tmp_path_factory.mktemp("packed") / "run"
        paths = ["--base", "openai/whisper-tiny", "--train", corpus / "train.json", "--exp", model]
        stapes.run("train", *paths, "--pack", "on", "--language", "fa")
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
