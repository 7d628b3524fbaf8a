"""Transcribing with ESPnet's models: its searches, its language models, and their options."""

import json
import random
import shutil
import struct
from pathlib import Path

import pytest
from end_to_end.archives import fixture, read_torch_file, write_torch_file
from end_to_end.program import Stapes, column, complaint, events, json_lines
from end_to_end.tones import RATE, write_manifest, write_noise, write_samples

FIXTURES = Path(__file__).parents[1] / "fixtures/espnet/recog"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
LM = "lm-old/rnnlm.model.best"
TINY = {"elayers": 1, "eunits": 8, "dlayers": 1, "dunits": 8, "adim": 8}
TINY |= {"model_module": "espnet.nets.pytorch_backend.e2e_asr_transformer:E2E"}
QUIET = {"ngpu": 0, "threads": 1, "num_save_attention": 0, "num_save_ctc": 0}
RUN = TINY | QUIET | {"outdir": "run", "batch_size": 4, "epochs": 1}


@pytest.fixture
def espnet(build, tmp_path):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    return Stapes(build / "stapes", tmp_path)


def evaluate(espnet, status=0, **flags):
    usual = {"model": "location", "data": "unequal.json", "hyps": "hyps.json", "threads": 1}
    return espnet.run("eval", status=status, **(usual | flags))


def decode(espnet, **flags):
    evaluate(espnet, **flags)
    return json_lines((espnet.folder / "hyps.json").read_text())


def edit(path, **changes):
    content = json.loads(path.read_text())
    (content[2] if isinstance(content, list) else content).update(changes)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("model", ["location", "transformer", "conformer"])
def test_the_lists_are_those_of_asr_recog(espnet, model):
    cases = [case for case in EXPECTED if case["model"] == model]
    assert cases
    for case in cases:
        rows = decode(espnet, model=model, **case["search"])
        assert [row["id"] for row in rows] == list(case["lists"])
        for row in rows:
            scores, tokens = zip(*case["lists"][row["id"]], strict=True)
            assert tuple("".join(map(str, one["tokens"])) for one in row["nbest"]) == tokens, case
            assert [one["score"] for one in row["nbest"]] == pytest.approx(scores, abs=1e-3), case
            assert row["pred_text"] == row["nbest"][0]["text"]


@pytest.mark.heavy
@pytest.mark.parametrize("model", ["location", "conformer"])
def test_a_list_does_not_depend_on_the_batch(espnet, model):
    search = {"model": model, "beam_size": 3, "nbest": 5, "lm": LM}
    assert decode(espnet, batch_size=1, **search) == decode(espnet, batch_size=3, **search)


@pytest.mark.heavy
def test_the_default_head_is_what_the_loss_trained(espnet):
    heads = {head: decode(espnet, decoder=head) for head in ("ctc", "attention", "joint")}
    assert heads["ctc"] != heads["attention"] != heads["joint"] != heads["ctc"]
    assert "nbest" not in heads["joint"][0]
    assert decode(espnet) == heads["joint"]
    for mtlalpha, own, other in [(1, "ctc", "attention"), (0, "attention", "ctc")]:
        edit(espnet.folder / "location/model.json", mtlalpha=mtlalpha)
        assert decode(espnet) == heads[own]
        for flags in ({"decoder": other}, {"decoder": "joint"}, {"decode_ctc_weight": 0.5}):
            assert f"has trained only {own}" in complaint(evaluate(espnet, 2, **flags))


IDLE = [
    ({"decoder": "ctc", "lm": LM}, "--lm has no effect on greedy CTC"),
    ({"decoder": "ctc", "penalty": 1}, "--penalty has no effect on greedy CTC"),
    ({"model": "transformer", "lm": LM}, "--lm has no effect on a greedy joint search"),
    ({"decoder": "attention", "decode_ctc_weight": 0.5}, "needs --decoder joint"),
    ({"decoder": "rnnt"}, "only ctc, attention and joint"),
    ({"lm_weight": 0.5}, "--lm-weight needs --lm"),
    ({"lm_conf": "lm-old/model.json"}, "--lm-conf needs --lm"),
    ({"nbest": 2}, "--nbest needs --beam-size"),
    ({"nbest": 2, "beam_size": 2, "hyps": None}, "--nbest needs --hyps"),
    ({"model": fixture("hybrid"), "beam_size": 2}, "is for espnet or whisper models"),
]


@pytest.mark.parametrize(("flags", "cause"), IDLE)
def test_an_option_without_effect_is_refused(espnet, flags, cause):
    assert cause in complaint(evaluate(espnet, 2, **flags))


SWAPPED = ["<blank>", "<unk>", "<space>", *"bacde", "<eos>"]
UNFIT = [
    ({"model_module": "transformer"}, "no Transformer one"),
    ({"n_vocab": 65003}, "word-level language model"),
    ({"char_list_dict": {token: i for i, token in enumerate(SWAPPED)}}, "have a as token 3"),
    ({"backend": "chainer"}, "chainer"),
    ({"type": "gru"}, "predictor.rnn.0.weight_ih has the shape"),
    ({"layer": 1}, "predictor.rnn.1.bias_hh has no place"),
]


@pytest.mark.parametrize(("changes", "cause"), UNFIT)
def test_a_language_model_that_does_not_fit_is_refused(espnet, changes, cause):
    edit(espnet.folder / "lm-old/model.json", **changes)
    assert cause in complaint(evaluate(espnet, 1, lm=LM, beam_size=2))


def test_a_language_models_description_may_lie_elsewhere(espnet):
    search = {"beam_size": 2, "nbest": 2, "lm": LM}
    before = decode(espnet, **search)
    (espnet.folder / "lm-old/model.json").rename(espnet.folder / "lm.json")
    assert "--lm-conf" in complaint(evaluate(espnet, 1, **search))
    assert decode(espnet, lm_conf="lm.json", **search) == before


def test_a_transcript_that_reaches_its_limit_is_reported(espnet):
    flags = {"decoder": "attention", "max_length_ratio": -2, "min_length_ratio": -2}
    assert "3 of 3 transcripts ran to the token limit" in evaluate(espnet, **flags).stderr


def stored_run(espnet):
    """The flags of a training on the fixtures' rows."""
    tokens = json.loads((espnet.folder / "transformer/model.json").read_text())[2]["char_list"]
    units = "".join(f"{token} {i}\n" for i, token in enumerate(tokens[1:-1], 1))
    (espnet.folder / "units.txt").write_text(units)
    return RUN | {"train_json": "unequal.json", "valid_json": "unequal.json", "dict": "units.txt"}


def test_an_early_transformers_names_are_understood(espnet):
    flags = stored_run(espnet)
    espnet.run("asr_train", **flags)
    new, old = "run/model.loss.best", "run/model.old"
    tensors = {
        name: ([1, 1], bytes(4)) for name in ("encoder.embed.out.1.pe", "decoder.embed.1.pe")
    }
    for name, (_, shape, content) in read_torch_file((espnet.folder / new).read_bytes()).items():
        early = name.replace("encoder.embed.", "encoder.input_layer.")
        early = early.replace("encoder.after_norm.", "encoder.norm.")
        tensors[early.replace("decoder.after_norm.", "decoder.output_norm.")] = list(shape), content
    write_torch_file(espnet.folder / old, tensors)
    search = {"beam_size": 2, "nbest": 2}
    assert decode(espnet, model=old, **search) == decode(espnet, model=new, **search)
    flags |= {"enc_init_mods": "encoder.", "dec_init_mods": "decoder."}
    for name, lender in [("old", old), ("new", new)]:
        espnet.run("asr_train", **(flags | {"outdir": name}), enc_init=lender, dec_init=lender)
    weights = [(espnet.folder / name / "model.loss.best").read_bytes() for name in ("old", "new")]
    assert weights[0] == weights[1]


def always_speaking(run):
    """Makes words of the five tokens, and keeps CTC from anything else."""
    edit(run / "model.json", char_list=["<blank>", "oh", "one", "two", "three", "four", "<eos>"])
    stored = read_torch_file((run / "model.acc.best").read_bytes())
    tensors = {name: (list(shape), content) for name, (_, shape, content) in stored.items()}
    tensors["ctc.ctc_lo.bias"] = [7], struct.pack("<7f", -50, 0, 0, 0, 0, 0, -50)
    write_torch_file(run / "model.acc.best", tensors)
    return run / "model.acc.best"


@pytest.mark.heavy
def test_a_long_recording_is_decoded_in_pieces_cut_at_its_pauses(espnet, english):
    rows = write_manifest(espnet.folder / "rows.json", english[:4])
    espnet.run("asr_train", **RUN, train_json=rows, valid_json=rows)
    model = always_speaking(espnet.folder / "run")
    loud = random.Random(0).choices(range(1000, 3000), k=RATE)
    pause = [1, -1] * (RATE // 8)
    parts = [loud * 12 + pause, pause + loud * 17 + pause, pause + loud * 13]
    clips = [write_samples(espnet.folder / f"{i}.wav", part) for i, part in enumerate(parts)]
    long = write_samples(espnet.folder / "long.wav", [x for part in parts for x in part])
    search = {"model": model, "threads": 1, "batch_size": 1}
    search |= {
        "decoder": "attention",
        "beam_size": 3,
        "max_length_ratio": -4,
        "min_length_ratio": -4,
    }
    for decoder in (search, {"model": model, "decoder": "ctc", "threads": 1}):
        result = espnet.run("transcribe", long, *clips, format="json", **decoder)
        assert "long.wav lasts 43 s, so it is decoded in pieces" in result.stderr
        whole, *pieces = json_lines(result.stdout)
        assert whole["text"] == " ".join(piece["text"] for piece in pieces)
        for segment, piece, start in zip(whole["segments"], pieces, [0, 12.25, 29.75], strict=True):
            for edge in ("start", "end"):
                assert segment[edge] == pytest.approx(start + piece["segments"][0][edge], abs=2e-3)

    source = {"feat": str(long), "filetype": "sound", "shape": [1]}
    (espnet.folder / "long.json").write_text(json.dumps({"utts": {"u": {"input": [source]}}}))
    assert espnet.hypotheses(model=model, decoder="ctc", data="long.json") == [whole["text"]]
    refusal = espnet.run("transcribe", long, format="json", nbest=2, status=1, **search)
    assert "long.wav lasts 43.0 s, and --nbest takes at most 40 s" in complaint(refusal)


def test_validation_searches_as_eval_does(espnet):
    flags = stored_run(espnet)
    both = {"beam_size": 3, "penalty": 2, "lm_weight": 0.5}
    espnet.run("asr_train", **flags, **both, report_cer=True, rnnlm=LM, ctc_weight=0.4)
    model = {"model": "run/model.loss.best", "data": "unequal.json", "threads": 1}
    model |= {"normalizer": "none"}
    searched = espnet.json("eval", **model, **both, lm=LM, decode_ctc_weight=0.4)["cer"]
    assert column(espnet.folder / "run", "cer", "val") == pytest.approx([searched])
    assert searched != espnet.json("eval", **model, decoder="ctc")["cer"]


def test_transcribe_lists_hypotheses_and_hears_nothing_in_too_few_frames(espnet, english):
    rows = write_manifest(espnet.folder / "rows.json", english[:4])
    espnet.run("asr_train", **RUN, train_json=rows, valid_json=rows)
    assert len(events(espnet.folder / "run", "val")) == 1
    clips = [english[0]["audio_filepath"], write_noise(espnet.folder / "click.wav", 100)]
    search = {"model": "run", "beam_size": 3, "nbest": 2, "threads": 1}
    heard, click = json_lines(espnet.run("transcribe", *clips, format="json", **search).stdout)
    first, second = heard["nbest"]
    assert first["text"] == heard["text"] and first["score"] >= second["score"]
    assert first["tokens"] != second["tokens"]
    assert (click["text"], click["nbest"]) == ("", [])
    refusal = espnet.run("transcribe", *clips, status=2, **search)
    assert "--nbest needs --format json" in complaint(refusal)
