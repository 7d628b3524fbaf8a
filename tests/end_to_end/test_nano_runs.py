"""Fun-ASR-Nano through the commands, on a tiny model."""

import json
import shutil
from pathlib import Path

import pytest
from end_to_end.program import Stapes, column, complaint, json_lines, outcome
from end_to_end.teams import assert_same_steps, on_ranks, write_clips
from end_to_end.tones import write_manifest, write_noise

TESTS = Path(__file__).parents[1]
MODEL = TESTS / "fixtures/funasr/nano"
ROWS = MODEL / "rows.jsonl"
ARCHITECTURE = TESTS.parent / "recipes/small-nano/model.yaml"


@pytest.fixture
def nano(build, tmp_path):
    flags = {"base": MODEL, "train": ROWS, "exp": "run", "max_steps": 2, "max_tokens": 12}
    return Stapes(build / "stapes", tmp_path, flags | {"val_interval": 100, "threads": 1})


def edited(folder, *changes, file="config.yaml"):
    """A copy of the model, with each old text in a file replaced by a new one."""
    model = shutil.copytree(MODEL, folder / "edited")
    text = (model / file).read_text(encoding="utf-8")
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (model / file).write_text(text, encoding="utf-8")
    return model


def chat(before, text="no"):
    clip = f"<|startofspeech|>!{TESTS / 'fixtures/nemo/tones.flac'}<|endofspeech|>"
    turns = {"user": before + clip, "assistant": text}
    return {"messages": [{"role": role, "content": said} for role, said in turns.items()]}


def test_a_saved_model_stands_alone_and_keeps_its_prompt(nano, run, tmp_path):
    base = edited(tmp_path)
    nano.train(base=base, val=ROWS, language="English", itn="off", hotwords="a b,c", lr=1e-6)
    shutil.rmtree(base)
    facts = nano.json("info", run)
    assert facts["prompt"].endswith("热词列表：[a b, c]\n语音转写成英文，不进行文本规整：")
    assert (facts["class"], facts["ctc_tensors"]) == ("FunASRNano", 1)
    assert all(0 < share <= 1 for share in column(run, "acc"))

    plain = {"language": "auto", "itn": "on", "hotwords": "none"}
    expected = json.loads((MODEL / "expected.json").read_text())["texts"]
    assert nano.hypotheses(model=run, data=ROWS, **plain) == expected


def test_the_language_models_folder_is_part_of_a_checkpoint(nano, run):
    nano.train(save_interval=1)
    (run / "last/Qwen3-0.6B/LICENSE").write_text("the user's")
    (run / "checkpoints/step-2/Qwen3-0.6B/config.json").write_text("{}")
    assert "Qwen3-0.6B/config.json does not match its checksum" in nano.train(max_steps=3).stderr
    assert {"LICENSE", "config.json"} <= {path.name for path in run.glob("last/Qwen3-0.6B/*")}


def test_an_architecture_trains_from_scratch(nano, run):
    nano.train(base=ARCHITECTURE, max_steps=8, lr=0.01, augment="off")
    losses = column(run, "loss")
    assert losses[-1] < 0.7 * losses[0]
    assert {"am.mvn", "llm", "model.pt"} <= {path.name for path in (run / "last").iterdir()}


def test_audio_of_any_length_is_transcribed(nano, tmp_path):
    files = [write_noise(tmp_path / f"{count}.wav", count) for count in (1, 8000, 45 * 16000)]
    said = nano.run("transcribe", *files, model=MODEL, format="json", max_tokens=5, threads=1)
    tiny, short, long = (line["segments"] for line in json_lines(said.stdout))
    assert tiny == [] and len(short) == 1
    assert [piece["start"] for piece in long] == [0, *(piece["end"] for piece in long[:-1])]
    assert long[-1]["end"] == 45 and all(piece["end"] - piece["start"] <= 30 for piece in long)


def test_a_model_that_freezes_everything_trains_its_language_model(nano, run, tmp_path):
    base = edited(tmp_path, ("freeze: false", "freeze: true"))
    assert "so the language model is trained" in nano.train(base=base).stderr
    said = nano.train(exp="all", freeze="none").stderr
    assert "audio_encoder is trained, because --freeze replaces" in said
    assert column(tmp_path / "all", "grad_norm")[0] > column(run, "grad_norm")[0]


def test_a_trained_language_model_is_not_left_for_funasr_to_round(nano, run, tmp_path):
    base = edited(tmp_path, ("llm_dtype: fp32", "llm_dtype: bf16"))
    assert "--dropout does nothing" in nano.train(base=base, dropout=0.1, max_steps=1).stderr
    assert "llm_dtype: fp32" in (run / "last/config.yaml").read_text()
    nano.train(base=base, exp="frozen", freeze="audio_encoder,llm", max_steps=1)
    assert "llm_dtype: bf16" in (tmp_path / "frozen/last/config.yaml").read_text()
    exact, rounded = (column(folder, "loss")[0] for folder in (run, tmp_path / "frozen"))
    assert exact != rounded and exact == pytest.approx(rounded, rel=0.05)


def test_what_funasrs_trainer_froze_matters_only_in_training(nano, run, tmp_path):
    base = edited(tmp_path, ("dataset: FunASR", "freeze_param: llm\nlora_only: false"))
    assert nano.json("info", base)["class"] == "FunASRNano"
    assert "give --freeze" in complaint(nano.train(status=1, base=base))
    nano.train(base=base, freeze="llm", max_steps=1)
    assert "freeze_param" not in (run / "last/config.yaml").read_text()


def test_long_chats_are_left_out_and_other_instructions_noticed(nano, run, tmp_path):
    base = edited(tmp_path, ("max_token_length: 3500", "max_token_length: 100"))
    rows = [chat("Write:"), chat("Write:", "the " * 40), chat("字" * 40), chat("Write:", "q" * 90)]
    said = nano.train(base=base, train=write_manifest(tmp_path / "chats.jsonl", rows)).stderr
    assert 'no training row has the instruction "语音转写："' in said
    dropped = json_lines((run / "dropped.jsonl").read_text())
    assert [row["line"] for row in dropped] == [3, 4]
    assert all("takes at most 100" in row["cause"] for row in dropped)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("use_lora: false", "use_lora: true", "llm_conf.use_lora"),
        ("audio_adaptor: Transformer", "audio_adaptor: QFormer", "audio_adaptor is"),
        ("n_layer: 1", "n_layer: 2", "audio_adaptor.blocks.1"),
        ("ratio: 0.0", "ratio: 0.5", "use_dynamic_output_ratio"),
        ("dataset: FunASR", "llm_kwargs: {num_beams: 4}", "llm_kwargs"),
        ("dataset: FunASR", "hotwords: word", "hotwords is not a list"),
        ("${llm_conf.init_param_path}", "Qwen/Qwen3", "must name the folder"),
    ],
)
def test_what_is_lacking_is_refused_by_name(nano, tmp_path, old, new, named):
    assert named in complaint(nano.train(status=1, base=edited(tmp_path, (old, new))))


def test_bad_options_and_tokenizers_are_refused(nano, tmp_path):
    assert "none of Fun-ASR-Nano's" in complaint(nano.train(status=2, language="fr"))
    assert "positions" in complaint(nano.train(status=2, max_tokens=50000))
    assert "matches no tensor" in nano.train(status=2, freeze="encoder").stderr
    base = edited(tmp_path, ('"vocab_size": 3', '"vocab_size": 1'), file="Qwen3-0.6B/config.json")
    assert "config.json" in complaint(nano.run("info", base, status=1))


@pytest.mark.heavy
@pytest.mark.parametrize("freeze", [None, "none"])
def test_sharded_ranks_take_the_steps_of_one_and_resume_within_a_split(nano, tmp_path, freeze):
    """A split of 5 rows ends in a step that leaves one rank without any."""
    flags = {"train": write_clips(tmp_path / "clips.json", 10), "data_splits": 2, "max_steps": 5}
    flags |= {"freeze": freeze, "dropout": 0.1, "lr": 0.003, "sched": "constant", "warmup": 2}
    two = on_ranks(2, shard=True, batch=2)
    nano.train(**flags | on_ranks(1, batch=2))
    nano.train(**flags | two)
    assert_same_steps(tmp_path / "2-sharded", tmp_path / "1")
    assert column(tmp_path / "1", "utterances") == [2, 2, 1, 2, 2]
    if freeze is None:
        nano.train(**flags | two | {"exp": "resumed", "max_steps": 4})
        nano.train(**flags | two | {"exp": "resumed"})
        assert outcome(tmp_path / "resumed") == outcome(tmp_path / "2-sharded")
