"""Replacing and extending a NeMo model's vocabulary."""

import re

import pytest
from end_to_end.archives import EXPECTED, FIXTURES, config_of, fixture, weights_of
from end_to_end.program import events
from end_to_end.tones import write_csv, write_manifest

CLIPS = FIXTURES / "clips.json"


def heads_of(kind):
    return [head for head in ("rnnt", "ctc") if head in EXPECTED[kind]]


def clips_with(path, *texts):
    row = {"audio_filepath": str(FIXTURES / "tones.flac"), "duration": 3}
    return write_manifest(path, [row | {"text": text} for text in texts])


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["hybrid", "tdt", "citrinet"])
def test_every_head_learns_a_new_vocabulary(nemo, tmp_path, run, english, kind):
    rows = english[:20]
    data = write_csv(tmp_path / "tones.csv", rows)
    flags = {"lr": 0.02, "max_steps": 200, "val_interval": 200, "batch_size": 20, "augment": "off"}
    nemo.train(base=fixture(kind), tokenizer="bpe:8", train=data, val=data, **flags)
    before, after = events(run, "val")
    for head in heads_of(kind):
        own = f"{head}_" if len(heads_of(kind)) > 1 else ""
        assert before[own + "wer"] > 0.5 and after[own + "wer"] == 0
        assert after[own + "loss"] < before[own + "loss"] / 4
        assert nemo.hypotheses(model=run, data=data, decoder=head) == [row["text"] for row in rows]


@pytest.mark.parametrize("kind", ["tdt", "rnnt_characters", "citrinet", "quartznet"])
def test_just_the_tensors_that_are_listed_start_afresh(nemo, run, kind):
    result = nemo.train(base=fixture(kind), tokenizer="bpe:20", val=CLIPS, max_steps=1)
    listed = set(re.findall(r"^  (\w+\.\S+)$", result.stderr, re.M))
    old, new = weights_of(fixture(kind)), weights_of(run / "checkpoints/step-0")
    assert listed == {name for name in old if old[name] != new[name]}
    assert listed == {name for name in old if not name.startswith(("encoder", "preprocessor"))}
    assert nemo.json("info", run).items() >= {"tokenizer": "bpe", "vocab_size": 20}.items()


@pytest.mark.parametrize(
    ("flags", "size"), [({"tokenizer": "bpe:20"}, 20), ({"extend_vocab": True}, 25)]
)
def test_a_tdt_model_stays_one_with_its_blank_after_the_tokens(nemo, tmp_path, run, flags, size):
    train = clips_with(tmp_path / "new.json", "the cat sat on the mat", "it is in thé tin")
    nemo.train(base=fixture("tdt"), train=train, val=train, **flags)
    config, weights = config_of(run / "last"), weights_of(run / "last")
    for line in ("loss_name: tdt", "model_type: tdt", "num_extra_outputs: 5", "sigma: 0.05"):
        assert line in config
    assert re.findall(r"(?:num_classes|vocab_size): (\d+)", config) == [str(size)] * 3
    assert weights["joint.joint_net.1.bias"][1] == (size + 1 + 5,)
    assert weights["ctc_decoder.decoder_layers.0.bias"][1] == (size + 1,)
    _, (rows, width), table = weights["decoder.prediction.embed.weight"]
    assert rows == size + 1 and not any(table[-4 * width :]), "the blank's row is padding"
    for line in events(run, "train") + events(run, "val"):
        assert line["loss"] == pytest.approx(0.7 * line["rnnt_loss"] + 0.3 * line["ctc_loss"])


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("kind", "pieces"),
    [
        ("hybrid", None),
        ("tdt", "bpe:16"),
        ("citrinet", "bpe:16"),
        ("rnnt_characters", None),
        ("quartznet", None),
    ],
)
def test_an_extended_model_starts_by_transcribing_as_before(nemo, tmp_path, run, kind, pieces):
    train = clips_with(tmp_path / "new.json", "یک دو", "دو the سه")
    flags = {"base": fixture(kind), "train": train, "tokenizer": pieces, "extend_vocab": True}
    known = nemo.json("info", fixture(kind))
    result = nemo.train(val=train, keep_last=3, **flags)
    assert "lacks" not in result.stderr and "afresh" not in result.stderr
    start = run / "checkpoints/step-0"
    added = nemo.json("info", start)["vocab_size"] - known["vocab_size"]
    assert added > 6 if pieces else added == 6
    for head in heads_of(kind):
        theirs = [text.strip() for text in EXPECTED[kind][head]]
        assert nemo.hypotheses(model=start, data=CLIPS, decoder=head) == theirs


def test_characters_that_the_vocabulary_lacks_are_named(nemo, tmp_path):
    foreign = clips_with(tmp_path / "foreign.json", "یک دو")
    assert re.search("lacks 4 of the 4 .* ی .*--extend-vocab", nemo.train(1, train=foreign).stderr)
    result = nemo.train(train=clips_with(tmp_path / "accent.json", "thé cat", "no"), exp="few")
    assert re.search("warning: .*lacks 1 of the 8 characters.* in 1 row,.* é", result.stderr)


def test_a_tokenizer_may_be_a_folder(nemo, tmp_path, run):
    nemo.run("tokenizer", data=CLIPS, vocab_size=20, out="pieces")
    nemo.train(tokenizer="pieces")
    nemo.train(tokenizer="bpe:20", exp="trained")
    assert weights_of(run / "last") == weights_of(tmp_path / "trained/last")
    assert "no folder, nor bpe:N" in nemo.train(2, tokenizer="bpe", exp="wrong").stderr


def test_a_normaliser_that_drops_joiners_is_named_and_can_be_mended(nemo, tmp_path):
    usual = FIXTURES.parent / "text/pieces/unigram.model"
    train = clips_with(tmp_path / "joined.json", "the cat\u200csat on the mat")
    warning = "(U+200C); --extend-vocab keeps the joiners"
    assert warning in nemo.train(tokenizer=usual, train=train, exp="replaced").stderr
    mended = nemo.train(base=tmp_path / "replaced", extend_vocab=True, train=train).stderr
    assert "it now keeps it" in mended and warning not in mended
