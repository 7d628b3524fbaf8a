"""No row is cut, dropped or given the wrong language without a word."""

import json
import shutil

import pytest
from end_to_end.program import column, complaint, json_lines
from end_to_end.tones import (
    never_silent,
    write_architecture,
    write_csv,
    write_manifest,
    write_noise,
    write_speech,
)


@pytest.fixture(scope="module")
def full_window(store):
    """With the limits of the published models: 30 s and 448 labels."""
    changes = {"max_target_positions": 448, "d_model": 16}
    return write_architecture(store / "full-window", window=30, **changes)


def dropped(run):
    return json_lines((run / "dropped.jsonl").read_text())


def test_448_labels_pass_and_449_are_named_before_the_first_step(
    stapes, run, tmp_path, full_window, english
):
    # The language, the task, no-timestamps and the end are labels too.
    rows = [english[0] | {"text": "q" * (labels - 4)} for labels in (448, 449)]
    write_csv(tmp_path / "rows.csv", rows)
    notices = stapes.train(base=full_window, train="rows.csv", val=None, max_steps=1).stderr
    assert notices.index("rows.csv:3") < notices.index("449 tokens") < notices.index("run: 1 step")
    assert [row["line"] for row in dropped(run)] == [3]
    assert column(run, "utterances") == [1]


def test_a_31_second_clip_is_left_out_by_name_and_decoded_whole(stapes, run, tmp_path, full_window):
    rows = [
        {"audio_filepath": write_speech(tmp_path / f"{seconds}s.wav", "a", seconds), "text": "a a"}
        for seconds in (30, 31)
    ]
    write_csv(tmp_path / "rows.csv", rows)
    notices = stapes.train(base=full_window, train="rows.csv", val=None, max_steps=1).stderr
    assert "rows.csv:3" in notices and "31s.wav: 31.00 s is longer" in notices
    assert column(run, "audio_seconds") == [30]

    flags = {"model": never_silent(run / "best", tmp_path / "model"), "max_tokens": 2}
    whole = json.loads(stapes.run("transcribe", "31s.wav", format="json", **flags).stdout)
    assert [(part["start"], part["end"]) for part in whole["segments"]] == [(0, 30), (30, 31)]
    assert stapes.json("eval", data="rows.csv", hyps="hyps", **flags)["utterances"] == 2
    assert json_lines((tmp_path / "hyps").read_text())[1]["pred_text"] == whole["text"] == "a a"


def test_duration_limits_filter_training_and_never_validation(
    stapes, run, tmp_path, model, english
):
    rows = write_csv(tmp_path / "rows.csv", english[:21])
    flags = {"base": model, "train": rows, "val": rows, "max_steps": None, "epochs": 1}
    notices = stapes.train(mindur=0.2, maxdur=0.4, **flags).stderr
    assert "7 of 21 rows" in notices and "4 more rows" in notices
    assert [row["line"] for row in dropped(run)] == [i + 2 for i in range(21) if i % 3 != 1]
    assert sum(column(run, "utterances")) == 7
    assert "14 of the 21 rows: 7 too short (1.1 s), 7 too long (3.4 s)\n" in notices
    reasons = {(row["reason"], row["seconds"]) for row in dropped(run)}
    assert reasons == {("too_short", 0.16), ("too_long", 0.48)}
    stapes.train(exp="unfiltered", **flags)
    assert column(run, "loss", "val")[0] == column(tmp_path / "unfiltered", "loss", "val")[0]


def test_a_few_bad_rows_are_named_and_too_many_stop_the_run(stapes, run, tmp_path, english):
    write_csv(tmp_path / "rows.csv", [*english[:9], {"audio_filepath": "gone.wav", "text": "a"}])
    line = complaint(stapes.train(status=1, train="rows.csv"))
    assert "rows.csv:11" in line and "gone.wav" in line and "--max-bad-share" in line
    assert not run.exists()
    assert "rows.csv:11" in stapes.train(train="rows.csv", max_bad_share=0.1).stderr
    assert [(row["line"], row["kind"]) for row in dropped(run)] == [(11, "bad")]


def test_a_row_that_belies_its_declared_duration_is_named_once(stapes, run, tmp_path, english):
    write_speech(tmp_path / "long.wav", "a", seconds=1)
    (tmp_path / "junk.wav").write_text("no audio")
    liars = [{"audio_filepath": name, "text": "a"} for name in ("long.wav", "junk.wav")]
    write_manifest(tmp_path / "rows.json", [row | {"duration": 0.3} for row in liars + english[:2]])
    flags = {"train": "rows.json", "val": None, "max_bad_share": 0.25}
    notices = stapes.train(max_steps=2, **flags).stderr + stapes.train(**flags).stderr
    assert notices.count("rows.json:1:") == notices.count("rows.json:2:") == 1
    assert column(run, "utterances") == [2] * 4
    assert {row["line"]: row["kind"] for row in dropped(run)} == {1: "filtered", 2: "bad"}
    assert {row["reason"] for row in dropped(run)} == {"too_long", "unreadable_audio"}
    # Once as the first epoch ends, and once as the run resumes.
    assert notices.count("2 of the 4 rows: 1 unreadable audio (0.3 s), 1 too long (0.3 s)") == 2
    assert "junk.wav" in stapes.train(status=1, exp="strict", train="rows.json").stderr


def test_a_wrong_duration_is_reported_once_and_loses_no_audio(stapes, run, tmp_path, english):
    declared = [0.05, 90, 0.48]
    write_manifest(tmp_path / "rows.json", [english[2] | {"duration": d} for d in declared])
    notices = stapes.train(train="rows.json", val=None, max_steps=2).stderr
    for line, seconds in enumerate(declared[:2], 1):
        gap = f"rows.json:{line}: the row declares {seconds:.2f} s, and its audio lasts 0.48 s"
        assert notices.count(gap) == 1
    assert "rows.json:3" not in notices and column(run, "audio_seconds") == [1.44] * 2


def test_too_few_declared_frames_do_not_rule_a_row_out(nemo, run, tmp_path):
    row = {"audio_filepath": str(write_noise(tmp_path / "0.wav", 16000)), "duration": 0.01}
    rows = write_manifest(tmp_path / "rows.json", [row | {"text": "the cat sat"}])
    assert "declares 0.01 s" in nemo.train(train=rows, max_steps=1).stderr
    assert column(run, "audio_seconds") == [1] and not (run / "dropped.jsonl").exists()


@pytest.mark.heavy
def test_a_long_list_is_searched_whole_once_a_sample_lacks_a_file(stapes, run, tmp_path, english):
    good = json.dumps(english[0] | {"duration": 0.16}) + "\n"
    gone = json.dumps({"audio_filepath": "gone.wav", "duration": 0.16, "text": "a"}) + "\n"
    (tmp_path / "rows.json").write_text(good + gone + good * 50_000 + gone)
    stapes.train(train="rows.json", val=None, max_steps=1)
    assert [(row["line"], row["reason"]) for row in dropped(run)] == [
        (2, "missing_audio"),
        (50_003, "missing_audio"),
    ]


def test_a_suppressed_token_is_allowed_once_a_row_in_use_has_it(
    stapes, run, tmp_path, model, english
):
    path = shutil.copytree(model, tmp_path / "base") / "generation_config.json"
    quote, hash_sign, bracket = (ord(sign) - ord("!") for sign in '"#(')
    suppressed = {"suppress_tokens": [quote, hash_sign, bracket]}
    path.write_text(json.dumps(json.loads(path.read_text()) | suppressed))
    texts = ["a", 'a "b"', "#" * 20, '"a"']
    rows = write_manifest(tmp_path / "rows.json", [english[0] | {"text": text} for text in texts])
    stapes.train(base=path.parent, train=rows, val=None, max_steps=1)
    saved = json.loads((run / "last" / path.name).read_text())
    assert saved["suppress_tokens"] == [hash_sign, bracket]


def test_many_bad_rows_point_to_the_command_that_names_them_all(stapes, tmp_path):
    write_csv(tmp_path / "rows.csv", [{"audio_filepath": f"{i}.wav", "text": "a"} for i in (1, 2)])
    assert "stapes check names them all" in complaint(stapes.train(status=1, train="rows.csv"))


def test_several_training_lists_join(stapes, run, tmp_path, english):
    shutil.copy(english[0]["audio_filepath"], tmp_path / "é ü.wav")
    manifest = write_manifest(tmp_path / "a/b.json", [{"audio_filepath": "../é ü.wav", "text": ""}])
    notices = stapes.train(train=[stapes.training["train"], manifest], max_steps=3).stderr
    assert column(run, "utterances") == [4, 4, 3]
    assert "1 of them has no text" in notices


def test_the_language_is_detected_for_each_file(stapes, model, english, french):
    files = [rows[2]["audio_filepath"] for rows in (english, french)]
    lines = json_lines(stapes.run("transcribe", *files, model=model, format="json").stdout)
    assert [line["language"] for line in lines] == ["en", "fr"]
    forced = stapes.run("transcribe", *files, model=model, format="json", language="French")
    assert [line["language"] for line in json_lines(forced.stdout)] == ["fr", "fr"]


def test_training_detects_the_language_says_so_and_saves_it(stapes, run, tmp_path, model, french):
    flags = {"base": model, "train": write_csv(tmp_path / "fr.csv", french), "language": None}
    assert "language: french, detected in 8 of 8" in stapes.train(**flags).stderr.lower()
    stapes.train(max_steps=5, **flags)
    assert stapes.json("info", run / "last")["language"] == "fr"


def test_each_rows_language_counts_in_training_and_validation_unless_a_flag_overrules_it(
    stapes, tmp_path, model, english, french
):
    def losses(name, languages, flag=None):
        pairs = zip((english[2], french[2]), languages, strict=True)
        rows = write_manifest(tmp_path / f"{name}.json", [r | {"lang": code} for r, code in pairs])
        flags = {"train": rows, "val": rows, "language": flag, "augment": "off", "max_steps": 1}
        stapes.train(base=model, exp=name, **flags)
        return [column(tmp_path / name, "loss", event)[0] for event in ("train", "val")]

    assert max(losses("right", ["en", "fr"])) < 0.2
    assert min(losses("swapped", ["fr", "en"])) > 0.5
    assert losses("overruled", ["en", "fr"], flag="en") == losses("english", ["en", "en"])
    assert stapes.json("info", "right/last")["language"] is None


def test_a_language_without_spaces_is_monitored_by_its_characters(stapes, run):
    stapes.train(language="ja", max_steps=1)
    assert "monitor: cer\n" in (run / "config.yaml").read_text()


def test_a_row_that_was_mended_is_no_longer_called_dropped(stapes, english, tmp_path, run):
    clip = tmp_path / "mended.wav"
    clip.write_text("not yet audio")
    rows = [*english[:3], {"audio_filepath": str(clip), "duration": 0.16, "text": "a"}]
    flags = {"train": write_manifest(tmp_path / "rows.json", rows), "max_bad_share": 0.5}
    stapes.train(max_steps=1, **flags)
    assert "mended.wav" in (run / "dropped.jsonl").read_text()

    write_speech(clip, "a")
    assert "Left out" not in stapes.train(max_steps=2, **flags).stdout
    assert column(run, "utterances") == [3, 4]
    assert not (run / "dropped.jsonl").exists()


def test_one_recording_with_several_texts_is_warned_of(stapes, english, tmp_path):
    rows = [english[0] | {"text": text, "from": i, "to": i + 1} for i, text in enumerate("ab")]
    said = stapes.train(train=write_manifest(tmp_path / "rows.json", rows), max_steps=1).stderr
    assert "rows.json:2 gives the audio of the row before it another text" in said
