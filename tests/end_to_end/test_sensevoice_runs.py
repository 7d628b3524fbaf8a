"""SenseVoice from an architecture to transcripts, on the language of tones."""

import json
import re
import shutil

import pytest
from end_to_end.program import Stapes, column, complaint, events, json_lines, outcome
from end_to_end.teams import assert_same_steps, on_ranks
from end_to_end.tones import write_csv, write_manifest, write_samples, write_speech

ARCHITECTURE = """
model: SenseVoiceSmall
model_conf: {length_normalized_loss: true}
frontend: WavFrontend
frontend_conf: {n_mels: 12, lfr_m: 3, lfr_n: 3}
specaug: SpecAugLFR
specaug_conf:
  {apply_time_warp: false, lfr_rate: 2, freq_mask_width_range: 3, time_mask_width_range: 2}
encoder: SenseVoiceEncoderSmall
encoder_conf: {output_size: 24, attention_heads: 2, linear_units: 32, num_blocks: 2, kernel_size: 5}
"""
LOW = {"text_language": "<|en|>", "emo_target": "<|SAD|>"}
HIGH = {"text_language": "<|ko|>", "emo_target": "<|HAPPY|>", "event_target": "<|BGM|>"}


def tagged(rows, tags):
    return [{"source": row["audio_filepath"], "target": row["text"]} | tags for row in rows]


@pytest.fixture(scope="module")
def flags(store, english, french):
    base = store / "sensevoice.yaml"
    base.write_text(ARCHITECTURE)
    rows = tagged(english[:9], LOW) + tagged(french[:9], HIGH)
    train = write_manifest(store / "tagged.jsonl", rows)
    return {"base": base, "tokenizer": "bpe:14", "train": train, "exp": "run", "threads": 1}


@pytest.fixture
def voice(build, tmp_path, flags):
    return Stapes(build / "stapes", tmp_path, flags | {"max_steps": 1})


@pytest.fixture(scope="module")
def learned(build, store, flags):
    schedule = {"lr": 0.02, "max_steps": 150, "val_interval": 150, "batch_size": 9, "dropout": 0}
    program = Stapes(build / "stapes", store, flags)
    program.train(exp="sensevoice", val=flags["train"], augment="off", workers=0, **schedule)
    return store / "sensevoice"


def tags_of(line, prefix=""):
    return [line[prefix + key] for key in ("language", "emotion", "event")]


def test_it_learns_the_text_and_the_tags(voice, learned, english, french, tmp_path):
    before, after = events(learned, "val")
    assert before["wer"] > 0.5 and after["wer"] == 0 and after["acc_rich"] == 1
    assert after["loss"] == pytest.approx(after["ctc_loss"] + after["rich_loss"])

    rows = english[:3] + french[:3]
    data = write_csv(tmp_path / "untagged.csv", rows)
    assert voice.hypotheses(model=learned, data=data) == [row["text"] for row in rows]
    lines = json_lines((tmp_path / "hyps.json").read_text())
    expected = 3 * [["en", "SAD", "Speech"]] + 3 * [["ko", "HAPPY", "BGM"]]
    assert [tags_of(line, "pred_") for line in lines] == expected

    clip = french[2]["audio_filepath"]
    assert voice.run("transcribe", clip, model=learned).stdout == french[2]["text"] + "\n"
    line = json.loads(voice.run("transcribe", clip, model=learned, format="json").stdout)
    assert tags_of(line) == tags_of(line["segments"][0]) == expected[-1]

    facts = {"family": "funasr", "class": "SenseVoiceSmall", "vocab_size": 14 + 28, "tags": 28}
    assert voice.json("info", learned).items() >= (facts | {"funasr_trains": False}).items()


def test_a_long_recording_is_heard_in_pieces_and_a_scrap_as_nothing(voice, learned, tmp_path):
    long = write_speech(tmp_path / "long.wav", " ".join(["a b c"] * 70))
    scrap = write_samples(tmp_path / "scrap.wav", [5])
    result = voice.run("transcribe", long, scrap, model=learned, format="json", threads=1)
    whole, nothing = json_lines(result.stdout)
    first, second = whole["segments"]
    assert first["start"] < 1 and 10 <= first["end"] <= second["start"] <= 21 < second["end"] < 33.7
    assert whole["text"] == f"{first['text']} {second['text']}"
    assert tags_of(whole) == tags_of(first)
    assert nothing["text"] == "" and tags_of(nothing) == [None] * 3


@pytest.mark.heavy
def test_a_run_resumes_exactly(voice, tmp_path, english):
    """The rows' form becomes the model's, which the second start must not take for a change."""
    rows = tagged(english[:6], {"with_or_wo_itn": "<|withitn|>"})
    train = write_manifest(tmp_path / "itn.jsonl", rows)
    flags = {"train": train, "val": train, "tokenizer": "char", "batch_size": 4, "sched_steps": 5}
    flags |= {"val_interval": 3}
    assert "itn: on, as all the rows" in voice.train(exp="whole", max_steps=5, **flags).stderr
    voice.train(max_steps=3, **flags)
    voice.train(max_steps=5, **flags)
    whole, resumed = outcome(tmp_path / "whole"), outcome(tmp_path / "run")
    assert column(tmp_path / "run", "loss") == column(tmp_path / "whole", "loss")
    for name in ("model.pt", "am.mvn", "config.yaml"):
        assert resumed["last"][name] == whole["last"][name]
    assert voice.json("info", "run")["itn"] is True


@pytest.mark.heavy
def test_sharded_ranks_take_the_same_steps(voice, tmp_path, english):
    """The second step has one row, so a rank is idle."""
    train = write_csv(tmp_path / "seven.csv", english[:7])
    for form in (on_ranks(1), on_ranks(2, shard=True)):
        voice.train(train=train, tokenizer="char", max_steps=3, **form)
    assert_same_steps(tmp_path / "2-sharded", tmp_path / "1")


def test_rows_without_a_language_take_the_flags_or_their_scripts(voice, tmp_path, english):
    def first_loss(name, text, tags, **flags):
        train = write_manifest(tmp_path / f"{name}.json", [english[2] | {"text": text} | tags])
        said = voice.train(train=train, exp=name, tokenizer="char", **flags).stderr
        return column(tmp_path / name, "loss")[0], re.findall(r"language: (\w+), by the", said)

    chinese = first_loss("tag", "你好", {"lang": "zh-CN"}, language="ja")[0]
    assert first_loss("script", "你好", {}) == (chinese, ["zh"])
    assert "monitor: cer" in (tmp_path / "script/config.yaml").read_text()
    japanese = first_loss("flag", "你好", {}, language="Japanese")
    assert japanese == first_loss("name", "你好", {"lang": "ja"}) and japanese[0] != chinese
    assert first_loss("latin", "a b", {})[1] == ["en"]


def test_each_row_that_cannot_be_learned_has_its_cause(voice, learned, tmp_path, english):
    causes = [
        ({"text_language": "<|de|>"}, 'no tag for its language "<|de|>"'),
        ({"emo_target": "<|BORED|>"}, 'its emo_target is "<|BORED|>"'),
        ({"event_target": "rain"}, 'its event_target is "rain"'),
        ({"emo_target": "<|BGM|>"}, "a tag of another kind"),
        ({"text_language": "<|SAD|>"}, 'no tag for its language "<|SAD|>"'),
        ({"with_or_wo_itn": "<|SAD|>"}, "and not <|withitn|> or <|woitn|>"),
        ({"target": "a a a a a"}, "its 5 tokens need 9 frames"),
    ]
    (good,) = tagged(english[:1], LOW)
    rows = [good | change for change, _ in causes] + [good | {"target": "a b é"}]
    flags = {"base": learned, "tokenizer": None, "max_bad_share": 1}
    result = voice.train(train=write_manifest(tmp_path / "odd.jsonl", rows), **flags)
    assert re.search("lacks 1 of the 3 characters.* é.*left out", result.stderr)
    dropped = json_lines((tmp_path / "run/dropped.jsonl").read_text())
    assert len(dropped) == len(causes)
    for row, (_, cause) in zip(dropped, causes, strict=True):
        assert cause in row["cause"]


def test_a_vocabulary_grows_or_is_replaced(voice, learned, tmp_path, english, flags):
    rows = tagged(english[:3], {"text_language": "German", "target": "ä"})
    train = write_manifest(tmp_path / "german.jsonl", rows)
    result = voice.train(base=learned, tokenizer=None, extend_vocab=True, train=train, lr=0)
    assert "42 tokens are kept with all that was learned, and 2 are new" in result.stderr
    assert voice.json("eval", model="run", data=flags["train"])["wer"] == 0
    told = voice.run("transcribe", english[0]["audio_filepath"], model="run", language="de")
    assert "detects any other language" in told.stderr
    result = voice.train(base=learned, tokenizer="char", train=train, exp="new")
    fresh = re.findall(r"^  (\w+\.\S+)$", result.stderr, re.M)
    assert fresh == ["ctc.ctc_lo.weight", "ctc.ctc_lo.bias"]


def test_tags_in_a_reference_are_not_scored(voice, learned, tmp_path, english):
    row = english[1] | {"text": f"<|Laughter|>{english[1]['text']}"}
    data = write_manifest(tmp_path / "laugh.json", [row])
    assert voice.json("eval", model=learned, data=data, normalizer="none")["cer"] == 0


def test_what_it_cannot_do_is_refused_by_name(voice, learned, tmp_path, english):
    assert "--tokenizer bpe:N" in complaint(voice.train(1, tokenizer=None))
    clip = english[0]["audio_filepath"]
    for flag, value in [("language", "de"), ("hotwords", "a"), ("max_tokens", 5)]:
        result = voice.run("transcribe", clip, model=learned, status=2, **{flag: value})
        assert "--" + flag.replace("_", "-") in complaint(result)
    folder = shutil.copytree(learned / "best", tmp_path / "copy")
    config = (folder / "config.yaml").read_text()
    for key, line in [
        ("ban_emo_unk", "ban_emo_unk: true"),
        ("ctc_conf.extra_linear", "ctc_conf: {extra_linear: false}"),
        ("lsm_weight", "lsm_weight: 0.1"),
    ]:
        (folder / "config.yaml").write_text(f"{config}{line}\n")
        assert key in complaint(voice.run("transcribe", clip, model=folder, status=1))
