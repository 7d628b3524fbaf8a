"""ESPnet's data.json and our own corpora, through `asr_train` and the commands that follow it."""

import json
import shutil
import struct
from pathlib import Path

import pytest
from end_to_end.archives import fixture
from end_to_end.program import complaint, digests, json_lines
from end_to_end.tones import write_manifest

FEATURES = Path(__file__).parents[1] / "fixtures/espnet/features"
UNITS = ["<unk>", "<space>", "a", "b", "c"]
TINY = {"etype": "blstmp", "elayers": 1, "eunits": 8, "eprojs": 8, "subsample": "1_1"}
TINY |= {"dunits": 8, "adim": 8}
TINY |= {"backend": "pytorch", "ngpu": 0, "epochs": 1, "batch_size": 4, "num_save_attention": 0}
MASKS = "{type: time_mask, T: 5, n_mask: 1}"

# Each holds the same 20 frames of 6 features, the last two of them compressed.
EXACT = [("mat", "feats.ark:6"), ("scp", "feats.scp:float"), ("npy", "feats.npy")]
EXACT += [("hdf5", "feats.h5:plain"), ("npz", "feats.npz:a")]
COMPRESSED = [("mat", "feats.ark:4492"), ("mat", "feats.ark:4691")]


def row(filetype, feat, shape, text="a b"):
    ids = [UNITS.index("<space>" if letter == " " else letter) + 1 for letter in text]
    output = {"tokenid": " ".join(map(str, ids)), "shape": [len(ids), len(UNITS) + 2], "text": text}
    return {"input": [{"feat": feat, "filetype": filetype, "shape": shape}], "output": [output]}


def spelled(token, **changes):
    """A row of "a b" that names its tokens. A key that is None is left out."""
    made = row("npy", "feats.npy", [20, 6])
    output = made["output"][0] | {"token": token} | changes
    return made | {"output": [{key: value for key, value in output.items() if value is not None}]}


def write_data(path, rows):
    path.write_text(json.dumps({"utts": {f"u{i}": row for i, row in enumerate(rows)}}, indent=4))
    return path


def sound_rows(rows):
    return [row("sound", each["audio_filepath"], [1], each["text"]) for each in rows]


@pytest.fixture
def train(stapes, tmp_path):
    """Runs in a folder with the feature files and a dictionary."""
    shutil.copytree(FEATURES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "units").write_text("".join(f"{unit} {i + 1}\n" for i, unit in enumerate(UNITS)))

    def run(data, steps=None, **flags):
        if steps:
            (tmp_path / "steps.yaml").write_text(f"process: [{steps}]\n")
        flags = {
            "outdir": "run",
            "dict": "units",
            "preprocess_conf": steps and "steps.yaml",
        } | flags
        return stapes.run("asr_train", **(TINY | {"train_json": data, "valid_json": data} | flags))

    return run


def test_every_kind_of_feature_file_trains_and_decodes(stapes, train, tmp_path):
    data = write_data(tmp_path / "data.json", [row(*kind, [20, 6]) for kind in EXACT + COMPRESSED])
    train(data, "{type: cmvn, stats: cmvn.mat}, {type: delta}, " + MASKS)
    assert json.loads((tmp_path / "run/model.json").read_text())[:2] == [18, 7]
    texts = stapes.hypotheses(model="run", data=data)
    assert len(texts) == 7 and len(set(texts[: len(EXACT)])) == 1
    first = json_lines((tmp_path / "hyps.json").read_text())[0]
    assert first["audio_filepath"] == str(tmp_path / "feats.ark:6") and first["id"] == "u0"

    (tmp_path / "run").rename(tmp_path / "moved")
    (tmp_path / "steps.yaml").unlink()
    (tmp_path / "cmvn.mat").unlink()
    assert stapes.hypotheses(model="moved", data=data) == texts
    refusal = stapes.run("transcribe", "speech.flac", model="moved", status=1).stderr
    assert "speech.flac: this is sound, and the model was trained on stored features" in refusal


def test_the_file_wins_over_a_wrong_shape(stapes, train, tmp_path):
    values = [i % 17 / 8 for i in range(300 * 6)]
    header = b"\0BFM " + struct.pack("<bibi", 4, 300, 4, 6)
    (tmp_path / "long.mat").write_bytes(header + struct.pack(f"<{len(values)}f", *values))
    for name, shape in [("right", [300, 6]), ("wrong", [30, 5])]:
        data = write_data(tmp_path / f"{name}.json", [row("mat", "long.mat", shape)])
        train(data, outdir=name)
    weights = [(tmp_path / name / "model.loss.best").read_bytes() for name in ("right", "wrong")]
    assert weights[0] == weights[1]
    report = stapes.run("check", data).stdout
    assert "the row declares 30 frames of 5 features, and long.mat holds 300 of 6" in report


def test_tokens_of_another_dictionary_are_refused(train, tmp_path):
    right, swapped = spelled("a <space> b"), spelled("a <space> c")
    unknown = spelled("q r a", tokenid="1 1 3")
    trimmed = spelled("<space> b")
    good = write_data(tmp_path / "good.json", [right, unknown, trimmed])
    train(good)
    for rows in ([swapped], [right, swapped]):
        bad = write_data(tmp_path / "bad.json", rows)
        for role in ("train_json", "valid_json"):
            refusal = complaint(train(good, outdir="other", status=1, **{role: bad}))
            assert "bad.json:3" in refusal
            assert 'token 4 is "c" in this file, and "b" in the dictionary' in refusal


def test_a_reference_is_what_the_tokens_spell(stapes, train, tmp_path):
    def scored(*rows, **flags):
        data = write_data(tmp_path / "test.json", rows)
        scores = stapes.json("eval", model="run", data=data, hyps="hyps.json", threads=1, **flags)
        return scores, [line["text"] for line in json_lines((tmp_path / "hyps.json").read_text())]

    rows = [spelled("a <space> b", text=text) for text in ("sil a b sil", None)]
    log = train(write_data(tmp_path / "data.json", rows), report_cer=True).stderr
    assert log.count("ref: a b\n") == 2
    plain = spelled("a <space> b")
    assert scored(*rows) == scored(plain, plain)
    assert scored(*rows)[1] == ["a b", "a b"]
    assert scored(spelled("x <space> y", text="x y"))[1] == ["x y"]
    assert scored(spelled("x <space> y", text=""))[1] == [""]

    for textless in (spelled("x <space> y", text=None), {"input": plain["input"]}):
        flags = {"model": "run", "data": write_data(tmp_path / "test.json", [textless])}
        assert 'u0 has neither a "text"' in complaint(stapes.run("eval", status=1, **flags))
        result = stapes.run("eval", hyps="hyps.json", threads=1, **flags)
        assert "only --hyps is written" in result.stderr and not result.stdout
        assert json_lines((tmp_path / "hyps.json").read_text())[0]["text"] is None


@pytest.mark.heavy
def test_train_says_what_augmentation_it_has(stapes, train, tmp_path):
    data = write_data(tmp_path / "data.json", [row("npy", "feats.npy", [20, 6])])
    assert "augmentation" not in train(data, outdir="plain").stderr
    assert "augmentation" not in train(data, MASKS, outdir="masked").stderr
    usual = {"base": "plain", "train": data, "exp": "run", "max_steps": 1, "threads": 1}
    for flag, value, status in [
        ("augment", "on", 2),
        ("speed-perturb", "on", 2),
        ("trim-silence", True, 1),
    ]:
        assert f"--{flag}" in complaint(
            stapes.run("train", status=status, **usual, **{flag: value})
        )
    refusal = stapes.run("eval", model="plain", data=data, trim_silence=True, status=1)
    assert "--trim-silence cannot cut" in complaint(refusal)
    assert "augmentation: none; the model has no SpecAugment" in stapes.run("train", **usual).stderr
    stapes.run("train", config="run/config.yaml", exp="again")
    result = stapes.run("train", **(usual | {"base": "masked", "exp": "more"}), augment="on")
    assert "augmentation: time_mask; a data.json's rows keep their speed" in result.stderr


def test_a_manifest_and_a_data_json_of_its_sound_give_one_model(stapes, train, tmp_path, english):
    manifest = write_manifest(tmp_path / "manifest.json", english[:6])
    data = write_data(tmp_path / "data.json", sound_rows(english[:6]))
    train(manifest, dict=None, outdir="made", n_iter_processes=0)
    train(data, outdir="stored", n_iter_processes=2)
    assert (tmp_path / "made/units.txt").read_text() == (tmp_path / "units").read_text()
    made, stored = digests(tmp_path / "made"), digests(tmp_path / "stored")
    assert made["model.cmvn.ark"] == stored["model.cmvn.ark"]
    texts = stapes.hypotheses(model="made", data=manifest)
    assert stapes.hypotheses(model="made", data=data) == texts
    heard = stapes.run("transcribe", english[0]["audio_filepath"], model="made", threads=1)
    assert heard.stdout.strip() == texts[0]


def test_train_goes_on_from_a_model_and_keeps_its_features(stapes, train, tmp_path, english):
    train(write_manifest(tmp_path / "manifest.json", english[:4]), MASKS, outdir="base")
    rows = [english[4] | {"text": "a q"}, english[5]]
    more = write_manifest(tmp_path / "more.json", rows)
    result = stapes.run("train", base="base", train=more, exp="run", max_steps=2, threads=1)
    assert 'lacks 1 character of the training text, in 1 row, such as "q"' in result.stderr
    assert "augmentation: time_mask, --speed-perturb\n" in result.stderr
    saved = digests(tmp_path / "run/last")
    assert saved["model.cmvn.ark"] == digests(tmp_path / "base")["model.cmvn.ark"]
    assert "time_mask" in (tmp_path / "run/last/model.preprocess.yaml").read_text()


def test_another_family_takes_only_sound_files(stapes, tmp_path, english):
    model = fixture("hybrid")
    manifest = write_manifest(tmp_path / "manifest.json", english[:2])
    data = write_data(tmp_path / "data.json", sound_rows(english[:2]))
    assert stapes.hypotheses(model=model, data=data) == stapes.hypotheses(
        model=model, data=manifest
    )
    write_data(data, [row("npy", str(FEATURES / "feats.npy"), [20, 6])])
    refusal = complaint(stapes.run("eval", model=model, data=data, status=1))
    assert "a nemo model takes audio files, and not ESPnet's filetype npy" in refusal


@pytest.mark.heavy
def test_a_resumed_run_hears_what_an_unbroken_one_does(train, tmp_path, english):
    manifest = write_manifest(tmp_path / "manifest.json", english[:4])
    steps = "{type: speed_perturbation, keep_length: false}, " + MASKS
    train(manifest, steps, dict=None, outdir="whole", epochs=2)
    train(manifest, steps, dict=None, outdir="parts")
    train(manifest, steps, dict=None, outdir="parts", epochs=2)
    whole, parts = digests(tmp_path / "whole/last"), digests(tmp_path / "parts/last")
    for name in ["model.pt", "model.preprocess.yaml", "model.cmvn.ark", "units.txt"]:
        assert whole[name] == parts[name]
