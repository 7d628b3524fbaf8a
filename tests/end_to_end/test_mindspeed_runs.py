"""MindSpeed-MM's checkpoints as models, and the recipe with its example's settings."""

import math
import shutil
import tarfile
from pathlib import Path

import pytest
from end_to_end.archives import fixture
from end_to_end.program import Stapes, column, complaint, outcome
from end_to_end.tones import write_manifest

TESTS = Path(__file__).parents[1]
MODEL = TESTS / "fixtures/funasr/nano"
ROWS = MODEL / "rows.jsonl"
CLIP = TESTS / "fixtures/nemo/tones.flac"


@pytest.fixture
def nano(build, tmp_path):
    """With the tiny model's weights in `saved`, as two ranks wrote them, and the rest in `bare`."""
    with tarfile.open(TESTS / "fixtures/funasr/nano-mindspeed.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    shutil.copytree(MODEL, tmp_path / "bare", ignore=shutil.ignore_patterns("model.pt"))
    flags = {"train": ROWS, "exp": "run", "max_tokens": 4, "threads": 1}
    return Stapes(build / "stapes", tmp_path, flags)


def test_a_checkpoint_trains_and_resumes_as_its_model_does(nano, run, tmp_path):
    flags = {"sched": "warmuplr", "warmup": 2, "lr": 0.01}
    nano.train(base=MODEL, exp="plain", max_steps=2, **flags)
    for steps in (1, 2):
        nano.train(base="saved", architecture="bare", max_steps=steps, **flags)
    assert column(run, "loss") == column(tmp_path / "plain", "loss")
    assert outcome(run)["last"] == outcome(tmp_path / "plain")["last"]


def test_a_checkpoint_transcribes_with_its_model_named_or_copied_in(nano, tmp_path):
    flags = {"max_tokens": 8, "threads": 1}
    expected = nano.run("transcribe", CLIP, model=MODEL, **flags).stdout
    result = nano.run("transcribe", CLIP, model="saved", architecture="bare", **flags)
    assert result.stdout == expected and "those of saved/iter_0005000" in result.stderr
    shutil.copytree(tmp_path / "bare", tmp_path / "saved", dirs_exist_ok=True)
    for model in ("saved", "saved/iter_0005000"):
        assert nano.run("transcribe", CLIP, model=model, **flags).stdout == expected


def test_what_does_not_go_together_is_refused(nano, tmp_path):
    def refusal(model, status=1, **flags):
        return complaint(nano.run("info", model, status=status, **flags))

    assert "with --architecture MODEL" in refusal("saved", 2)
    assert "is not a model of FunASR's" in refusal("saved", architecture=fixture("hybrid"))
    assert "is not one" in refusal(MODEL, 2, architecture="bare")
    config = tmp_path / "bare/config.yaml"
    text = config.read_text(encoding="utf-8")
    for old, new, part in [
        ("tp_blocks: ", "tp_blocks: 1", "is missing"),
        ("linear_units: ", "linear_units: 1", "has the shape"),
    ]:
        config.write_text(text.replace(old, new), encoding="utf-8")
        line = refusal("saved", architecture="bare")
        assert "saved/iter_0005000: the tensor audio_encoder." in line and part in line


@pytest.mark.heavy
def test_the_recipe_trains_the_language_model_on_short_passes(nano, run, tmp_path):
    clip = {"audio_filepath": str(CLIP), "offset": 0, "duration": 0.3, "text": "no"}
    rows = write_manifest(tmp_path / "rows.jsonl", [clip] * 12)
    recipe = TESTS.parent / "recipes/funasr/nano.yaml"
    nano.train(config=recipe, base=MODEL, train=rows, val=ROWS, max_steps=2, workers=1)
    assert sorted(column(run, "utterances")) == [2, 10]
    assert column(run, "lr") == pytest.approx([2e-7, 4e-7])
    assert all(math.isfinite(rate) for rate in column(run, "mer", "val"))
    assert column(run, "step", "val") == [0, 2]


def test_a_row_whose_hints_change_or_cannot_be_followed_is_refused(nano, tmp_path):
    clip = {"audio_filepath": str(CLIP), "offset": 0, "duration": 0.3, "text": "no"}
    rows = write_manifest(tmp_path / "rows.jsonl", [clip | {"hotwords": "on"}])
    nano.train(base=MODEL, train=rows, max_steps=1)
    for words, part in [("no", "it had other --train data"), (7, 'rows.jsonl:1: "hotwords"')]:
        write_manifest(rows, [clip | {"hotwords": words}])
        assert part in complaint(nano.train(base=MODEL, train=rows, max_steps=2, status=1))
