"""ESPnet's models of several encoders, from asr_train to their transcripts."""

import array
import json
import random
import shutil
import wave
from pathlib import Path

import pytest
from end_to_end.archives import read_torch_file
from end_to_end.program import Stapes, column, complaint, events, history, json_lines
from end_to_end.tones import RATE, write_manifest, write_samples

FIXTURES = Path(__file__).parents[1] / "fixtures/espnet"
EXPECTED = json.loads((FIXTURES / "multi_encoder/expected.json").read_text())
DATA = "inputs3.json"  # of 7, 5 and 9 features
PLAIN = {"ngpu": 0, "threads": 1, "batch_size": 2, "epochs": 1, "patience": 0, "outdir": "run"}
PLAIN |= {"num_save_attention": 0, "num_save_ctc": 0, "dict": "units.txt", "opt": "adam"}
PLAIN |= {"elayers": 1, "eunits": 6, "eprojs": 5, "dunits": 6, "adim": 4, "subsample": "1_2"}
PLAIN |= {"train_json": DATA, "valid_json": DATA}
USUAL = PLAIN | {"num_encs": 3, "subsample": ["1_2", "1", "2_2"], "han_type": "add", "han_dim": 3}
DRAWING = {"dropout_rate": [0.1, 0.2, 0.3], "dropout_rate_decoder": 0.1}
DRAWING |= {"atype": ["location", "dot", "coverage"], "aconv_chans": 2, "aconv_filts": 2}


@pytest.fixture
def espnet(build, tmp_path):
    folder = shutil.copytree(FIXTURES / "multi_encoder", tmp_path / "work")
    (tmp_path / "recog").symlink_to(FIXTURES / "recog")
    tokens = json.loads((folder / "model.json").read_text())[2]["char_list"][1:-1]
    (folder / "units.txt").write_text("".join(f"{t} {i}\n" for i, t in enumerate(tokens, 1)))
    return Stapes(build / "stapes", folder)


def evaluate(espnet, status=0, **flags):
    usual = {"model": "model.loss.best", "data": DATA, "hyps": "hyps.json", "threads": 1}
    return espnet.run("eval", status=status, **(usual | flags))


def weights(path):
    return {name: tensor[2] for name, tensor in read_torch_file(path.read_bytes()).items()}


def rewrite(espnet, name, change):
    """Writes the rows with what `change` makes of each one's inputs."""
    rows = json.loads((espnet.folder / DATA).read_text())["utts"]
    for row in rows.values():
        inputs = change(row["input"])
        row["input"] = [one | {"name": f"input{n}"} for n, one in enumerate(inputs, 1)]
    (espnet.folder / name).write_text(json.dumps({"utts": rows}))
    return {"train_json": name, "valid_json": name}


def test_eight_encoders_have_room_for_their_figures(espnet):
    data = rewrite(espnet, "eight.json", lambda inputs: (inputs * 3)[:8])
    smoothing = {"lsm_type": "unigram", "lsm_weight": 0.1}
    espnet.run("asr_train", **(PLAIN | data | smoothing), num_encs=8)
    entry = json.loads((espnet.folder / "run/log").read_text())[-1]
    heads = [entry[f"main/loss_ctc{n}"] for n in range(1, 9)]
    assert entry["main/loss_ctc"] == pytest.approx(sum(heads) / 8, rel=1e-5)
    facts = espnet.json("info", "run")
    assert (facts["encoders"], facts["input_size"]) == (8, [7, 5, 9, 7, 5, 9, 7, 5])


def test_the_lists_are_those_of_asr_recog(espnet):
    assert len(EXPECTED) == 14
    for case in EXPECTED:
        evaluate(espnet, **case["search"])
        rows = json_lines((espnet.folder / "hyps.json").read_text())
        if "texts" in case:
            assert [row["pred_text"] for row in rows] == case["texts"], case
            continue
        for row, expected in zip(rows, case["lists"].values(), strict=True):
            scores, tokens = zip(*expected, strict=True)
            assert tuple("".join(map(str, one["tokens"])) for one in row["nbest"]) == tokens, case
            assert [one["score"] for one in row["nbest"]] == pytest.approx(scores, abs=1e-3), case


UNFIT = [
    ({"weights_ctc_dec": "1,1"}, "a weight for each of the 3 encoders"),
    ({"weights_ctc_dec": "0,0,0"}, "needs a weight above 0"),
    ({"weights_ctc_dec": "1,nan,1"}, "and not nan"),
    ({"weights_ctc_dec": "1,-1,1"}, "and not -1"),
    ({"weights_ctc_dec": "1,1,1", "decoder": "attention"}, "no effect on a search without CTC"),
    ({"weights_ctc_dec": "1", "model": "../recog/location"}, "for models of several encoders"),
]


@pytest.mark.parametrize(("flags", "cause"), UNFIT)
def test_unfit_weights_are_refused(espnet, flags, cause):
    assert cause in complaint(evaluate(espnet, 2, **flags))


def test_a_run_logs_each_head_and_resumes_exactly(espnet):
    flags = USUAL | DRAWING | {"epochs": 3, "weights_ctc_train": [1, 3, 0]}
    flags |= {"num_save_attention": 1, "num_save_ctc": 1, "report_cer": True}
    told = espnet.run("asr_train", **flags).stderr
    assert "encoder 3 has no weight in --weights-ctc-train" in told
    assert "encoder 3's --subsample starts with a factor above 1" in told
    run, again = espnet.folder / "run", espnet.folder / "again"
    for entry in json.loads((run / "log").read_text()):
        for key in ["main/loss_ctc", "main/cer_ctc", "validation/main/loss_ctc"]:
            first, second, third = (entry[f"{key}{n}"] for n in (1, 2, 3))
            assert entry[key] == pytest.approx((first + 3 * second) / 4, rel=1e-5) and third > 0
    pictures = {path.name for path in run.glob("*/row0.ep.3.*.png")}
    names = ["att1", "att2", "att3", "han", "ctc1", "ctc2", "ctc3"]
    assert pictures == {f"row0.ep.3.{name}.png" for name in names}

    espnet.run("asr_train", **flags | {"outdir": "again"}, resume="run/snapshot.ep.1")
    assert weights(again / "last/model.pt") == weights(run / "last/model.pt")
    assert history(again)[-1] == history(run)[-1]
    espnet.run("train", base="run", train=DATA, val=DATA, exp="tuned", max_steps=2, threads=1)
    assert len(espnet.hypotheses(model="tuned", data=DATA, beam_size=2)) == 3


@pytest.mark.heavy
@pytest.mark.parametrize("shard", [None, True])
def test_two_ranks_take_the_steps_of_one(espnet, shard):
    flags = USUAL | DRAWING | {"epochs": 2, "batch_size": 3, "share_ctc": "true"}
    espnet.run("asr_train", **flags | {"outdir": "one"})
    espnet.run("asr_train", **flags, devices=2, shard=shard, recompute="on")
    for key, event in [("loss", "train"), ("grad_norm", "train"), ("ctc2_loss", "val")]:
        wanted = column(espnet.folder / "one", key, event)
        assert column(espnet.folder / "run", key, event) == pytest.approx(wanted, rel=1e-4)


def test_a_plain_model_starts_every_stream_of_its_shape(espnet):
    espnet.run("asr_train", **PLAIN | rewrite(espnet, "one.json", lambda inputs: inputs[:1]))
    lender = "run/model.loss.best"
    flags = USUAL | rewrite(espnet, "like.json", lambda inputs: [*inputs[:2], inputs[0]])
    flags |= {"enc_init": lender, "dec_init": lender, "enc_init_mods": "enc.,ctc."}
    flags |= {"freeze_mods": "enc.,ctc.,att.0.,att.1.,att.2.,dec.", "outdir": "warm"}
    assert "enc.1 has another shape" in espnet.run("asr_train", **flags).stderr
    lent, warm = weights(espnet.folder / lender), weights(espnet.folder / "warm/model.loss.best")
    for name, values in lent.items():
        module, rest = name.replace("att.0.", "att.").split(".", 1)
        numbers = {"enc": [".0", ".2"], "dec": [""]}.get(module, [".0", ".1", ".2"])
        if not name.startswith("dec.att."):
            assert all(warm[f"{module}{number}.{rest}"] == values for number in numbers), name
    assert warm["enc.1.enc.0.bt0.weight"] != lent["enc.enc.0.bt0.weight"]

    flags |= {"enc_init_mods": "enc.1.", "outdir": "refused"}
    assert "has the shape" in espnet.run("asr_train", **flags, status=1).stderr


def test_a_model_of_the_same_kind_lends_only_what_is_named(espnet):
    flags = USUAL | {"atype": "add"}
    told = espnet.run("asr_train", **flags).stderr
    assert "ctc1_cer" in told and "ctc1_loss" not in told  # which is no percentage
    flags |= {"dec_init": "run/model.loss.best", "dec_init_mods": "att.0.", "freeze_mods": "att."}
    espnet.run("asr_train", **flags | {"outdir": "warm", "seed": 2})
    lent, warm = (weights(espnet.folder / name / "model.loss.best") for name in ("run", "warm"))
    names = [f"att.{number}.mlp_enc.weight" for number in range(4)]
    assert [warm[name] == lent[name] for name in names] == [True, False, False, False]


def test_a_row_needs_frames_from_every_encoder(espnet):
    flags = USUAL | {"elayers": [1, 2, 1], "subsample": ["1", "1_4_5", "1"]}  # 1, 1 and 0 frames
    assert "too few frames for CTC" in espnet.run("asr_train", **flags).stderr
    (dropped,) = json_lines((espnet.folder / "run/dropped.jsonl").read_text())
    assert dropped["cause"].endswith("its 3 tokens need 1 frame, and its audio gives 0")
    assert events(espnet.folder / "run", "val")
    assert espnet.hypotheses(model="run", data=DATA)[2] == ""


def write_pair(path, left, right, repeats=1):
    both = array.array("h", [sample for pair in zip(left, right, strict=True) for sample in pair])
    with wave.open(str(path), "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes(both.tobytes() * repeats)
    return path


def test_the_channels_of_a_file_are_the_inputs(espnet):
    channels = [random.Random(i).choices(range(-3000, 3000), k=RATE) for i in range(2)]
    pair = write_pair(espnet.folder / "pair.wav", *channels)
    rows = write_manifest(
        espnet.folder / "pair.json", [{"audio_filepath": "pair.wav", "text": "ab"}]
    )
    flags = USUAL | {"num_encs": 2, "subsample": ["1_2", "1_4"]}
    espnet.run("asr_train", **flags | {"train_json": rows, "valid_json": rows})
    apart = [write_samples(espnet.folder / f"{i}.wav", one) for i, one in enumerate(channels)]
    sounds = [{"feat": str(path), "filetype": "sound", "shape": [RATE]} for path in apart]
    rewrite(espnet, "apart.json", lambda _: sounds)
    lists = []
    for data in (rows, "apart.json"):
        evaluate(espnet, model="run", data=data, beam_size=2, nbest=2)
        lists.append(json_lines((espnet.folder / "hyps.json").read_text())[0]["nbest"])
    assert lists[0] == lists[1] and len(lists[0]) == 2

    usual = {"model": "run", "threads": 1, "format": "json"}
    # A second has 101 frames of features. The heaviest head times the words.
    for heads, frames in [("2,1", 51), ("1,2", 25)]:
        search = usual | {"beam_size": 3, "weights_ctc_dec": heads}
        heard = json.loads(espnet.run("transcribe", pair, **search).stdout)
        times = [word[edge] * frames for word in heard["words"] for edge in ("start", "end")]
        assert times == pytest.approx(list(map(round, times)), abs=0.03)
        assert any(0 < time < frames for time in times)
    long = write_pair(espnet.folder / "long.wav", *channels, repeats=41)
    assert "in pieces" in espnet.run("transcribe", long, decoder="ctc", **usual).stderr
    refusal = espnet.run("transcribe", apart[0], status=1, **usual).stderr
    assert "it gives 1 channel, and the model has --num-encs 2" in refusal
