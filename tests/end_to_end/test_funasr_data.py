"""FunASR's lists, and scores of Chinese, whatever the model."""

from end_to_end.archives import FIXTURES
from end_to_end.program import column, events, json_lines, outcome
from end_to_end.tones import write_manifest


def as_chat(row, request="语音转写：", **more):
    clip = f"{request}<|startofspeech|>!{row['audio_filepath']}<|endofspeech|>"
    turn = [{"role": "user", "content": clip}, {"role": "assistant", "content": row["text"]}]
    return {"messages": [{"role": "system", "content": "Help."}, *turn]} | more


def test_a_list_of_manifests_is_split_by_files_and_resumes_within_one(
    stapes, tmp_path, run, english
):
    for part, rows in enumerate([english[:2], english[2:5], english[5:6]]):
        write_manifest(tmp_path / f"{part}.jsonl", [as_chat(row) for row in rows])
    (tmp_path / "all.list").write_text("0.jsonl\n1.jsonl\n2.jsonl\n")
    flags = {"train": "all.list", "val": None, "data_splits": 2, "batch_size": 2}
    flags |= {"no_shuffle": True, "sched": "warmuplr", "warmup": 2}
    stapes.train(max_steps=5, exp="whole", **flags)
    stapes.train(max_steps=2, **flags)
    stapes.train(max_steps=5, **flags)
    assert column(run, "utterances") == [2, 2, 1, 1, 2]
    assert outcome(run) == outcome(tmp_path / "whole")


def test_hints_that_a_model_does_not_heed_neither_stop_it_nor_its_resuming(
    stapes, tmp_path, run, english
):
    rows = tmp_path / "rows.jsonl"
    stapes.train(train=write_manifest(rows, english[:2]), val=None, max_steps=1)
    write_manifest(rows, [english[0] | {"hotwords": 7}, as_chat(english[1])])
    stapes.train(train=rows, val=None, max_steps=2)
    assert column(run, "utterances") == [2, 2]


def test_listing_the_rows_keeps_their_hints(stapes, tmp_path, english):
    tags = {"emo_target": "<|SAD|>", "event_target": "<|BGM|>", "with_or_wo_itn": "<|woitn|>"}
    chat = as_chat(english[1], hotwords="a, b", hist_context="c", one_pass_result="d")
    rows = write_manifest(tmp_path / "rows.jsonl", [english[0] | tags, chat])
    listed = stapes.run("check", rows, list=True).stdout
    first, second = json_lines(listed)
    assert tags.items() <= first.items() and chat.items() <= second.items()
    (tmp_path / "again.json").write_text(listed)
    assert stapes.run("check", "again.json", list=True).stdout == listed


def test_chinese_is_also_scored_by_the_mixed_rate(nemo, tmp_path, run, english):
    val = write_manifest(tmp_path / "zh.json", [english[0] | {"text": "你好，我用 iPhone 打字。"}])
    result = nemo.train(val=val, max_steps=1)
    assert "monitor: wer" in (run / "config.yaml").read_text() and "--monitor mer" in result.stderr
    assert ", MER " in result.stderr
    scores = nemo.json("eval", model="run/last", data=val, threads=1)
    assert (scores["words"], scores["characters"], scores["mixed_tokens"]) == (4, 15, 7)
    assert scores["mer"] == events(run, "val")[-1]["mer"]
    closed_up = nemo.json("eval", model="run/last", data=val, threads=1, normalizer="chinese")
    assert (closed_up["characters"], closed_up["mixed_tokens"]) == (12, 7)
    assert "\nMER " in nemo.run("eval", model="run/last", data=val, threads=1).stdout

    nano = FIXTURES.parent / "funasr/nano"
    assert "MER" in nemo.train(base=nano, val=val, max_steps=1, max_tokens=2, exp="nano").stdout
    assert "monitor: mer" in (tmp_path / "nano/config.yaml").read_text()
