"""A bad path, row, model or option gets one line before any work, and leaves nothing behind."""

import json
import shutil

import pytest
from end_to_end.program import complaint, digests
from end_to_end.tones import write_csv, write_manifest


@pytest.fixture
def faults(tmp_path, model, english):
    """Fills the working folder with faulty inputs, and checks that the test changes none."""
    good = english[0]
    shutil.copy(good["audio_filepath"], tmp_path / "good.wav")
    (tmp_path / "empty").write_text("")
    (tmp_path / "folder").mkdir()
    (tmp_path / "junk.wav").write_text("no audio")
    (tmp_path / "broken.yaml").write_text("lr: 1\nseed: [\n")
    (tmp_path / "typo.yaml").write_text("epoch: 1\n")
    write_csv(tmp_path / "good.csv", [good])
    write_csv(tmp_path / "junk.csv", [good, good | {"audio_filepath": "junk.wav"}])
    write_manifest(tmp_path / "german.json", [good | {"lang": "de"}])
    write_manifest(tmp_path / "some.json", [good | {"lang": "en"}, good | {"lang": "fr"}, good])
    (tmp_path / "cut.json").write_text(json.dumps(good) + "\n" + json.dumps(good)[:-5])
    config = json.loads((model / "config.json").read_text())
    for name, change in [("wider", {"d_model": 64}), ("bert", {"model_type": "bert"})]:
        shutil.copytree(model, tmp_path / name)
        (tmp_path / name / "config.json").write_text(json.dumps(config | change))
    shutil.copytree(model, tmp_path / "mute", ignore=shutil.ignore_patterns("tok*", "vocab*"))
    with open(shutil.copytree(model, tmp_path / "cut") / "model.safetensors", "r+b") as weights:
        weights.truncate(50000)
    before = sorted(tmp_path.iterdir()), digests(tmp_path)
    yield
    assert (sorted(tmp_path.iterdir()), digests(tmp_path)) == before


@pytest.mark.usefixtures("faults")
@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ({"base": "./gone"}, 1, "./gone: no such file"),
        ({"base": "nobody/nothing"}, 1, "HF_HUB_OFFLINE"),
        ({"base": "folder"}, 1, "no config.json"),
        ({"base": "good.wav"}, 1, "good.wav is not a model"),
        ({"base": "bert"}, 1, "model_type is bert"),
        ({"base": "wider"}, 1, "model.encoder.conv1"),
        ({"base": "mute"}, 1, "no tokenizer"),
        ({"base": "cut"}, 1, "cut/model.safetensors"),
        ({"train": "gone.csv"}, 1, "gone.csv: No such file"),
        ({"train": "empty"}, 1, "empty: the list is empty"),
        ({"train": "folder"}, 1, "folder"),
        ({"train": "good.wav"}, 1, "good.wav"),
        ({"train": "junk.csv"}, 1, "junk.csv:3: junk.wav"),
        ({"train": "cut.json"}, 1, "cut.json:2: invalid JSON"),
        ({"train": "german.json", "language": None}, 1, "german.json:1"),
        ({"train": "some.json", "language": None}, 1, "some.json:3: the row names no language"),
        ({"val": "gone.csv"}, 1, "gone.csv"),
        ({"val": "junk.csv", "max_bad_share": 1}, 1, "junk.csv:3: junk.wav"),
        ({"maxdur": 0.1}, 1, "no training row is usable"),
        ({"exp": "empty"}, 1, "empty is not a folder"),
        ({"exp": "empty/below/run"}, 1, "empty is not a folder"),
        ({"config": "gone.yaml"}, 1, "gone.yaml"),
        ({"config": "broken.yaml"}, 1, "broken.yaml:3"),
        ({"config": "typo.yaml"}, 2, "typo.yaml: unknown option --epoch; did you mean --epochs?"),
        ({"base": None}, 2, "--base MODEL is required"),
        ({"batchsize": 2}, 2, "did you mean --batch-size?"),
        ({"seed": True}, 2, "--seed needs a value"),
        ({"lr": "fast"}, 2, "--lr takes a number"),
        ({"batch_size": 0}, 2, "--batch-size must be at least 1"),
        ({"language": "klingon"}, 2, "klingon"),
        ({"normalizer": "fancy"}, 2, "fancy"),
        ({"freeze": "encodr"}, 2, "--freeze encodr matches no tensor"),
        ({"freeze": "encoder,decoder"}, 2, "nothing to train"),
        ({"maxdur": 5}, 2, "the model's window"),
        ({"mindur": 5}, 2, "--mindur 5 is above"),
        ({"min_lr": 1}, 2, "--min-lr 1 is above"),
        ({"sched": "noam", "lr": 1, "warmup": 2, "min_lr": 0.2}, 2, "above 0.125, the peak"),
        ({"bd": 1, "batch_size": 2}, 2, "--bd and --batch-size both"),
        ({"max_tokens": 99}, 2, "16 positions"),
        ({"patience": 2, "val": None}, 2, "--patience needs --val"),
    ],
    ids=str,
)
def test_train(stapes, flags, status, cause):
    assert cause in complaint(stapes.train(status=status, **flags))


@pytest.mark.usefixtures("faults")
@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("trian", 2, "did you mean train?"),
        ("train extra", 2, 'unexpected argument "extra"'),
        ("train -lr 1", 2, "did you mean --lr?"),
        ("eval --model MODEL", 2, "--data DATA is required"),
        ("eval --model MODEL --data good.csv --lr 1", 2, "not an option of this command"),
        ("eval --model MODEL --data junk.csv --hyps out", 1, "junk.csv:3: junk.wav"),
        ("eval --model MODEL --data good.csv --hyps gone/out", 1, "cannot write gone/out"),
        ("eval --model MODEL --data good.csv --hyps ./good.csv", 2, "would overwrite"),
        ("eval --model wider/config.json --data good.csv", 1, "without weights"),
        ("transcribe --model MODEL", 2, "needs AUDIO"),
        ("transcribe --model MODEL good.wav gone.wav", 1, "gone.wav: cannot open"),
        ("transcribe --model MODEL good.wav junk.wav", 1, "junk.wav"),
        ("transcribe --model MODEL good.wav --format doc", 2, "--format takes"),
        ("info", 2, "needs MODEL"),
        ("info cut", 1, "cut/model.safetensors"),
    ],
)
def test_other_commands(stapes, model, line, status, cause):
    words = [model if word == "MODEL" else word for word in line.split()]
    assert cause in complaint(stapes.run(*words, status=status))
