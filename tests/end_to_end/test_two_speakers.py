"""Mixtures of two voices: training, scoring under the best permutation, and transcribing both."""

import array
import itertools
import json
import math
import re
import shutil
from pathlib import Path

import pytest
from end_to_end.archives import read_torch_file
from end_to_end.program import Stapes, column, complaint, history, json_lines
from end_to_end.tones import sound_of, write_samples

NETWORKS = Path(__file__).parents[1] / "fixtures/espnet/networks"
MODULE = "espnet.nets.pytorch_backend.e2e_asr{}:E2E"
TOKENS = ["<blank>", "<unk>", "<space>", *"abcxy", "<eos>"]
TINY = {"elayers": 1, "elayers_sd": 1, "eunits": 8, "dlayers": 1, "dunits": 8, "adim": 8}
USUAL = TINY | {"num_spkrs": 2, "ngpu": 0, "threads": 1, "dict": "units.txt", "outdir": "run"}
USUAL |= {"num_save_attention": 0, "num_save_ctc": 0, "patience": 0, "opt": "adam", "epochs": 1}
RNN = {"etype": "vggblstmp", "eprojs": 8, "atype": "location", "aconv_chans": 2, "spa": True}
TRANSFORMER = {"model_module": MODULE.format("_mix_transformer"), "aheads": 2}
STORED = {"batch_size": 3, "train_json": "mixed_unequal.json", "valid_json": "mixed_unequal.json"}


def write_dictionary(folder):
    lines = (f"{token} {i}\n" for i, token in enumerate(TOKENS[1:-1], 1))
    (folder / "units.txt").write_text("".join(lines))


@pytest.fixture
def asr_train(build, tmp_path):
    """On three rows of stored features."""
    shutil.copytree(NETWORKS, tmp_path, dirs_exist_ok=True)
    write_dictionary(tmp_path)
    program = Stapes(build / "stapes", tmp_path)
    return lambda status=0, **flags: program.run(
        "asr_train", status=status, **(USUAL | STORED | flags)
    )


def output_of(text, number):
    ids = [TOKENS.index("<space>" if letter == " " else letter) for letter in text]
    said = {"text": text, "tokenid": " ".join(map(str, ids)), "shape": [len(ids), len(TOKENS)]}
    return {"name": f"target{number}", **said}


def write_rows(path, rows):
    """Each row is a sound file and its texts."""
    utterances = {
        f"row{i}": {
            "input": [
                {"name": "input1", "feat": str(sound), "filetype": "sound", "shape": [32, 80]}
            ],
            "output": [output_of(text, number) for number, text in enumerate(texts, 1)],
        }
        for i, (sound, *texts) in enumerate(rows)
    }
    path.write_text(json.dumps({"utts": utterances}))
    return path


@pytest.fixture(scope="module")
def parted(build, tmp_path_factory):
    """A model that has learned a low voice and a high one, whose texts come in either order."""
    folder = tmp_path_factory.mktemp("parted")
    write_dictionary(folder)
    rows = []
    for low, high in itertools.product(["ab", "ba"], ["xy", "yx"]):
        voices = [[x for word in text for x in sound_of(word)] for text in (low, high)]
        sound = write_samples(folder / f"{low}{high}.wav", map(sum, zip(*voices, strict=True)))
        rows += [(sound, low, high), (sound, high, low)]
    data = write_rows(folder / "mixed.json", rows)
    program = Stapes(build / "stapes", folder)
    flags = USUAL | TRANSFORMER | {"train_json": data, "valid_json": data, "adim": 16}
    flags |= {"opt": "noam", "transformer_lr": 0.3, "transformer_warmup_steps": 10}
    flags |= {"batch_size": 1, "epochs": 7, "mtlalpha": 1, "eunits": 32}
    program.run("asr_train", **flags)
    return program


@pytest.mark.heavy
def test_either_order_of_the_texts_is_learned_and_scored(parted):
    assert column(parted.folder / "run", "cer", "val")[-1] == 0
    scores = parted.json("eval", model="run/last", data="mixed.json", hyps="hyps.json", threads=1)
    assert (scores["cer"], scores["characters"], scores["utterances"]) == (0, 32, 8)
    assert scores["voices"] == {"mixtures": 8, "scoring": "best_permutation"}
    rows = json_lines((parted.folder / "hyps.json").read_text())
    pairs = [[(x["text"], x["pred_text"]) for x in row["voices"]] for row in rows[:2]]
    assert pairs == [[("ab", "ab"), ("xy", "xy")], [("xy", "xy"), ("ab", "ab")]]
    assert all(row["text"] == row["pred_text"] and row["characters"] == 4 for row in rows)


@pytest.mark.heavy
def test_every_format_has_both_voices(parted):
    def written(form, sound="abyx.wav"):
        return parted.run("transcribe", sound, model="run/last", format=form, threads=1).stdout

    texts = written("txt").splitlines()
    assert sorted(texts) == ["ab", "yx"]
    result = json.loads(written("json"))
    assert [voice["words"][0]["word"] for voice in result["voices"]] == texts
    assert {key: result[key] for key in result["voices"][0]} == result["voices"][0]
    for form, label in [("srt", r"\[Speaker (\d)\] "), ("vtt", r"<v Speaker (\d)>")]:
        assert dict(re.findall(label + "(.*)", written(form))) == {"1": texts[0], "2": texts[1]}
    assert written("txt", write_samples(parted.folder / "blip.wav", [0] * 300)) == "\n\n"


@pytest.mark.heavy
def test_a_model_of_one_voice_is_scored_against_each_reference(stapes, model, english, tmp_path):
    sound, text = english[1]["audio_filepath"], english[1]["text"]  # of two words
    flags = {"model": model, "language": "en", "threads": 1}
    flags["data"] = write_rows(tmp_path / "two.json", [(sound, "x y x", text), (sound, text)])
    result = stapes.run("eval", json=True, hyps="hyps.json", report="page.html", **flags)
    assert "scored against each of a row's two references" in result.stderr
    scores = json.loads(result.stdout)
    assert (scores["words"], scores["utterances"]) == (7, 2)
    assert scores["wer"] == pytest.approx(3 / 7)
    assert scores["voices"]["scoring"] == "each_reference"
    assert scores["voices"]["closer"]["cer"] == 0
    assert scores["voices"]["other_deleted"]["cer"] == pytest.approx(5 / 11)
    mixed, plain = json_lines((tmp_path / "hyps.json").read_text())
    assert [x["pred_text"] for x in mixed["voices"]] == [text, text]
    assert "voices" not in plain
    assert (tmp_path / "page.html").read_text().count("<h4>Speaker") == 2


@pytest.mark.heavy
def test_a_baseline_of_one_voice_has_the_same_references(parted, model):
    flags = {"data": "mixed.json", "threads": 1}
    alone = parted.json("eval", model=model, **flags)
    both = parted.json("eval", model="run/last", baseline=model, report="page.html", **flags)
    assert both["baseline"]["cer"] == alone["cer"] == -both["baseline"]["cer_change"]["value"] > 0
    page = (parted.folder / "page.html").read_text()
    assert "The baseline writes one transcript" in page
    assert "The model writes two transcripts" in page


@pytest.mark.heavy
def test_a_run_resumes_exactly_and_draws_each_voice(asr_train, run, tmp_path):
    flags = RNN | {"epochs": 2, "batch_size": 3, "dropout_rate": 0.1, "dropout_rate_decoder": 0.1}
    asr_train(outdir="whole", num_save_attention=1, num_save_ctc=1, **flags)
    asr_train(status=75, time_limit=0.001, **flags)
    asr_train(**flags)
    assert history(run) == history(tmp_path / "whole")
    assert (run / "last/model.pt").read_bytes() == (tmp_path / "whole/last/model.pt").read_bytes()
    drawn = {path.name.split(".ep.2.")[1] for path in tmp_path.glob("whole/*/*.ep.2.*.png")}
    assert drawn == {"att1.png", "att2.png", "ctc1.png", "ctc2.png"}


@pytest.mark.heavy
@pytest.mark.parametrize(("design", "shard"), [(RNN, True), (TRANSFORMER, None)])
def test_two_ranks_take_the_steps_of_one(asr_train, run, tmp_path, design, shard):
    flags = design | {"epochs": 2, "dropout_rate": 0.1, "num_save_attention": 1}
    asr_train(outdir="one", **flags)
    asr_train(devices=2, shard=shard, **flags)
    for key, event in [("loss", "train"), ("grad_norm", "train"), ("loss", "val")]:
        wanted = column(tmp_path / "one", key, event)
        assert column(run, key, event) == pytest.approx(wanted, rel=1e-4)


def test_the_ctc_loss_is_that_of_a_batch_and_not_of_an_update(asr_train, run, tmp_path):
    """ESPnet divides it by the batch's size twice."""
    asr_train(outdir="whole", batch_size=3, **TRANSFORMER)
    asr_train(batch_size=1, accum_grad=3, **TRANSFORMER)
    assert column(run, "ctc_loss") == pytest.approx([3 * column(tmp_path / "whole", "ctc_loss")[0]])


def test_fine_tuning_keeps_the_scale_of_the_ctc_loss(asr_train, stapes, run, tmp_path):
    """Whatever the sizes of its batches and of its validation set."""
    asr_train(**TRANSFORMER)
    (trained,) = column(run, "ctc_loss", "val")
    data = STORED["valid_json"]
    rows = json.loads((tmp_path / data).read_text())["utts"]
    twice = rows | {f"{name}-again": row for name, row in rows.items()}
    (tmp_path / "twice.json").write_text(json.dumps({"utts": twice}))
    flags = {"base": run, "train": "twice.json", "val": "twice.json", "exp": "tuned", "threads": 1}
    stapes.run("train", batch_size=6, max_steps=1, augment="off", **flags)
    assert column(tmp_path / "tuned", "ctc_loss", "val")[0] == pytest.approx(trained, rel=1e-5)
    assert column(tmp_path / "tuned", "ctc_loss") == pytest.approx([trained], rel=1e-5)


@pytest.mark.parametrize(
    ("design", "plain", "modules", "names"),
    [
        (RNN, "", None, ["enc.enc.1.bt{}", "enc.enc_sd.{}.0.bt0", "enc.enc_rec.0.bt0"]),
        (
            TRANSFORMER,
            "_transformer",
            "encoder.",
            [f"encoder.encoders{x}.feed_forward.w_1" for x in (".{}", "_sd.{}.0", ".0")],
        ),
    ],
)
def test_a_model_of_one_voice_lends_its_layers(asr_train, tmp_path, design, plain, modules, names):
    def weights(folder, name):
        content = (tmp_path / folder / "model.loss.best").read_bytes()
        return array.array("f", read_torch_file(content)[f"{name}.weight"][2])

    one = {"model_module": MODULE.format(plain), "num_spkrs": 1, "elayers_sd": None, "spa": None}
    one |= {"train_json": "unequal.json", "valid_json": "unequal.json", "elayers": 2}
    asr_train(outdir="one", **(design | one))
    still = {"opt": "adadelta", "eps": 1e-30}
    asr_train(enc_init="one/model.loss.best", enc_init_mods=modules, **design, **still)
    layer, own, shared = names
    first = weights("one", layer.format(0))
    assert weights("run", shared) == weights("one", layer.format(1))
    assert weights("run", own.format(0)) == first
    assert 0.05 < math.dist(weights("run", own.format(1)), first) / math.hypot(*first) < 0.2


@pytest.mark.parametrize("voice", [0, 1])
def test_a_row_with_a_silent_voice_is_left_out_as_that(asr_train, run, tmp_path, voice):
    content = json.loads((tmp_path / STORED["train_json"]).read_text())
    next(iter(content["utts"].values()))["output"][voice] = output_of("", voice + 1)
    (tmp_path / "silent.json").write_text(json.dumps(content))
    asr_train(train_json="silent.json", **TRANSFORMER)
    (dropped,) = json_lines((run / "dropped.jsonl").read_text())
    assert dropped["reason"] == "no_tokens"


REFUSED = [
    (RNN | {"mtlalpha": 0}, "CTC must choose"),
    (RNN | {"etype": "blstmp"}, "need VGG and projections"),
]


@pytest.mark.parametrize(("flags", "cause"), REFUSED)
def test_what_cannot_part_voices_is_refused(asr_train, flags, cause):
    assert cause in complaint(asr_train(status=1, **flags))
