"""eval, transcribe, info, selftest and the help."""

import json
import re
import shutil
from itertools import pairwise

import pytest
from end_to_end.archives import write_torch_file
from end_to_end.program import finish, json_lines, tensor_places, tensors
from end_to_end.tones import never_silent, write_csv, write_manifest, write_speech

COMMANDS = ["train", "eval", "transcribe", "check", "tokenizer", "export", "info", "selftest"]
COMMANDS += ["asr_train"]


def test_eval_counts_each_kind_of_error_and_writes_raw_hypotheses(stapes, tmp_path, model, english):
    spoken = english[2]
    first, second, third = spoken["text"].split()
    texts = [spoken["text"].upper() + "!", f"{first} q {third}", f"{first} {second}"]
    texts += [spoken["text"] + " q \U0001d901"]
    data = write_manifest(tmp_path / "data.json", [spoken | {"text": text} for text in texts])
    expected = {"words": 13, "substitutions": 1, "deletions": 2, "insertions": 1, "wer": 4 / 13}
    raw = stapes.json("eval", model=model, data=data, normalizer="none", hyps="hyps.json")
    assert raw.items() >= (expected | {"substitutions": 4, "wer": 7 / 13}).items()
    lines = json_lines((tmp_path / "hyps.json").read_text(encoding="utf-8"))
    for key, total in dict(words=13, word_errors=7, characters=23, character_errors=11).items():
        assert sum(line.pop(key) for line in lines) == total
    assert lines == [spoken | {"text": text, "pred_text": spoken["text"]} for text in texts]

    write_manifest(data, [spoken | {"text": text.replace("\U0001d901", "q")} for text in texts])
    scores = stapes.json("eval", model=model, data=data)
    assert scores.items() >= (expected | {"utterances": 4, "normalizer": "basic"}).items()
    assert scores["cer"] == 7 / 22
    assert stapes.run("eval", model=model, data=data).stdout.startswith("WER 30.77%")


def test_an_empty_reference_counts_insertions(stapes, tmp_path, model, english):
    empty = write_csv(tmp_path / "empty.csv", [english[2] | {"text": ""}])
    alone = stapes.json("eval", model=model, data=empty)
    assert (alone["words"], alone["insertions"], alone["wer"]) == (0, 3, 3)
    joined = stapes.json("eval", model=model, data=[empty, write_csv(tmp_path / "a", english[1:2])])
    assert (joined["words"], joined["insertions"], joined["wer"]) == (2, 3, 1.5)
    assert "WER 300.00%" in stapes.train(base=model, val=empty, max_steps=1).stderr


@pytest.mark.heavy
def test_hypotheses_do_not_depend_on_batch_size_order_or_threads(
    stapes, tmp_path, bilingual, english, french
):
    # Half-trained and on mixed speech, the model is unsure enough for small differences to show.
    unsure = bilingual[0] / "checkpoints/step-125"
    texts = ["a x", "z b y", "c c z a", "a b c x y z a b", "y a b c z x"]
    mixed = [write_speech(tmp_path / f"{i}.wav", text) for i, text in enumerate(texts)]
    rows = english[:4] + [{"audio_filepath": path, "text": "a"} for path in mixed] + french[:4]
    results = []
    for order, batch_size, threads in [(1, 1, 1), (1, 8, 2), (-1, 3, 3), (-1, 64, 1)]:
        data = write_csv(tmp_path / "data.csv", rows[::order])
        flags = {"batch_size": batch_size, "threads": threads, "workers": threads - 1}
        stapes.run("eval", model=unsure, data=data, hyps="hyps", **flags)
        results.append(json_lines((tmp_path / "hyps").read_text(encoding="utf-8"))[::order])
    assert all(result == results[0] for result in results)
    assert len({line["pred_text"] for line in results[0]}) > 5


def test_transcribe_prints_a_line_or_an_object_for_each_file(
    stapes, tmp_path, bilingual, english, french
):
    rows = [english[2], french[1]]
    shutil.copy(rows[0]["audio_filepath"], tmp_path / "-odd.mp3")
    files = ["-odd.mp3", rows[1]["audio_filepath"]]
    result = stapes.run("transcribe", "--model", bilingual[0], "--", *files)
    assert (result.stdout.splitlines(), result.stderr) == ([row["text"] for row in rows], "")
    line = json.loads(stapes.run("transcribe", files[1], model=bilingual[0], format="json").stdout)
    assert line["text"] == rows[1]["text"]
    assert line["segments"] == [{"start": 0, "end": 0.32, "text": rows[1]["text"]}]


def test_long_audio_is_transcribed_to_its_end(stapes, tmp_path, model):
    write_speech(tmp_path / "long.wav", "a b c " * 7)
    flags = {"model": never_silent(model, tmp_path / "model"), "max_tokens": 2}
    line = json.loads(stapes.run("transcribe", "long.wav", format="json", **flags).stdout)
    edges = [0, 0.64, 1.28, 1.92, 2.56, 3.2, 3.36]
    assert [(part["start"], part["end"]) for part in line["segments"]] == list(pairwise(edges))
    assert line["text"] == "a a a a a a"
    assert stapes.run("transcribe", "long.wav", **flags).stdout == "a a a a a a\n"


def test_a_transcript_that_the_token_limit_cuts_is_reported(stapes, model, english):
    result = stapes.run("transcribe", english[2]["audio_filepath"], model=model, max_tokens=2)
    assert result.stdout.split() == english[2]["text"].split()[:2]
    assert "1 of 1 transcripts ran to the token limit" in result.stderr


def test_info_describes_a_model_and_an_architecture(stapes, model, architecture):
    count = sum(map(len, tensors(model / "model.safetensors").values()))
    expected = {"family": "whisper", "parameters": count, "width": 32, "window_seconds": 0.64}
    assert stapes.json("info", architecture).items() >= expected.items()
    assert stapes.json("info", model).items() >= (expected | {"dtype": "f32"}).items()
    text = stapes.run("info", model).stdout
    assert re.search(r"^step +250$", text, re.M) and "WER 0.00%" in text


def test_whispers_weights_may_be_in_torchs_format(stapes, tmp_path, model):
    copy = shutil.copytree(model, tmp_path / "copy")
    content = (copy / "model.safetensors").read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    places = tensor_places(content).items()
    weights = {name: (header[name]["shape"], content[place]) for name, place in places}
    write_torch_file(copy / "pytorch_model.bin", weights)
    (copy / "model.safetensors").unlink()
    stapes.train(base=copy, lr=0, max_steps=1, val=None)
    assert tensors(tmp_path / "run/last/model.safetensors") == tensors(model / "model.safetensors")


def test_selftest_passes(stapes):
    lines = stapes.run("selftest").stdout.splitlines()
    assert lines[-1] == "All kernels passed."
    assert len(lines) > 10 and all(" ok, " in line for line in lines[1:-1])


def test_version_and_overview(stapes):
    assert re.fullmatch(r"stapes \d+\.\d+\.\d+\n", stapes.run("--version").stdout)
    overview = stapes.run("--help").stdout
    assert all(f"\n  {name} " in overview for name in COMMANDS)
    assert stapes.run(status=2).stderr == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_its_help(stapes, command):
    text = stapes.run(command, "--no-such-option", "--help").stdout
    assert text.startswith(f"Usage: stapes {command}")
    assert max(map(len, text.splitlines())) <= 100
    assert stapes.run("help", command).stdout == text


def test_the_help_and_the_saved_config_list_the_same_options(stapes, bilingual):
    flags = re.findall(r"^  --([a-z-]+)", stapes.run("train", "--help").stdout, re.M)
    keys = re.findall(r"^([a-z-]+):", (bilingual[0] / "config.yaml").read_text(), re.M)
    assert flags == [*keys, "config"]


def test_results_that_cannot_be_written_are_a_failure(stapes, model):
    with open("/dev/full", "w") as full:
        result = finish(stapes.start(stapes.command("info", model), stdout=full), 1)
    assert "cannot write the results" in result.stderr
