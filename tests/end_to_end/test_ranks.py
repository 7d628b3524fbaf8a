"""Several ranks do the mathematics of one."""

import json
import shutil
import tarfile
from collections import Counter

import pytest
from end_to_end.archives import edited, edited_config
from end_to_end.program import checkpoints, column, digests, events, outcome, tensors
from end_to_end.teams import (
    assert_same_steps,
    is_sanitized,
    on_ranks,
    state_of,
    worst_difference,
    write_clips,
)
from end_to_end.tones import write_architecture, write_csv, write_manifest, write_noise


@pytest.fixture
def whisper(stapes, tmp_path, english):
    """Thirteen rows, so that an epoch ends with a batch that only one rank has a part of."""
    sizes = {"encoder_layers": 3, "decoder_layers": 2, "encoder_layerdrop": 0.2}
    stapes.training = stapes.training | {
        "base": write_architecture(tmp_path / "deep", attention_dropout=0.1, **sizes),
        "train": write_csv(tmp_path / "train.csv", english[:13]),
        "dropout": 0.1,
        "lr": 0.001,
        "val_interval": 10,
    }
    return stapes


@pytest.fixture
def hybrid(nemo, tmp_path):
    clips = write_clips(tmp_path / "clips.json", 13)
    nemo.training |= {"train": clips, "val": clips, "val_interval": 10, "dropout": 0.1, "lr": 1e-4}
    nemo.training |= {"max_steps": 4}
    return nemo


@pytest.fixture
def citrinet(hybrid, tmp_path):
    """With swish: where rounding moves one input of a ReLU across zero, the gradient jumps."""
    swish = {"activation: relu": "activation: swish"}
    hybrid.training["base"] = edited(tmp_path / "swish.nemo", "citrinet", swish)
    return hybrid


@pytest.mark.heavy
@pytest.mark.parametrize("family", ["whisper", "hybrid", "citrinet"])
def test_any_number_of_ranks_takes_the_same_steps(family, request, tmp_path):
    program = request.getfixturevalue(family)
    program.train(max_steps=20, **on_ranks(1))
    forms = [(2, False), (3, True)] + ([] if is_sanitized(program) else [(2, True), (3, False)])
    for count, shard in forms:
        flags = on_ranks(count, shard)
        result = program.train(max_steps=20, **flags)
        run = tmp_path / flags["exp"]
        print(f"{family}, {run.name}: off by {worst_difference(run, tmp_path / '1'):.1e}")
        assert_same_steps(run, tmp_path / "1")
        for ours, expected in zip(events(run, "val"), events(tmp_path / "1", "val"), strict=True):
            assert ours | {"elapsed": 0} == pytest.approx(expected | {"elapsed": 0}, rel=1e-4)
        assert result.stdout.count("Finished") == result.stderr.count("training set") == 1
        assert result.stderr.count("ref:") == 9
        assert digests(run / "last").keys() == digests(tmp_path / "1/last").keys()


@pytest.mark.heavy
@pytest.mark.parametrize(
    "flags",
    [
        {"accum": 2, "recompute": True},
        {"opt": "novograd", "clip_norm": "inf", "clip": 0.01},
        {"freeze": "encoder.layers.0,encoder.layers.1.self_attn", "clip_norm": 1},
    ],
    ids=lambda flags: next(iter(flags)),
)
def test_shards_suit_every_way_of_training(hybrid, tmp_path, flags):
    for form in (on_ranks(1), on_ranks(3, True)):
        hybrid.train(val=None, **form, **flags)
    assert_same_steps(tmp_path / "3-sharded", tmp_path / "1")


@pytest.mark.heavy
def test_a_budget_of_seconds_is_for_each_rank(hybrid, tmp_path):
    hybrid.train(exp="one", val=None, bd=5, buckets=2)
    hybrid.train(exp="two", val=None, bd=2.5, buckets=2, devices=2)
    assert_same_steps(tmp_path / "two", tmp_path / "one")


def test_the_saved_model_is_that_of_one_rank(whisper, tmp_path):
    for form in (on_ranks(1), on_ranks(3, True)):
        whisper.train(val=None, eps=1e-4, **form)
    ours, expected = (tensors(tmp_path / f"{n}/last/model.safetensors") for n in ("3-sharded", "1"))
    assert ours.keys() == expected.keys()
    for name in expected:
        assert list(ours[name]) == pytest.approx(list(expected[name]), abs=1e-5), name


@pytest.mark.heavy
def test_gradients_are_sent_once_a_step_unless_they_are_sharded(stapes, tmp_path):
    sent = {}
    for shard in (None, True):
        for accum in (1, 2):
            name = f"{shard}{accum}"
            stapes.train(exp=name, val=None, devices=2, batch_size=1, accum=accum, shard=shard)
            sent[shard, accum] = column(tmp_path / name, "bytes_sent")[0]
    weights = tensors(tmp_path / "None1/last/model.safetensors")
    trained = 4 * sum(len(v) for name, v in weights.items() if "encoder.embed_pos" not in name)
    assert sent[None, 2] == sent[None, 1] == pytest.approx(trained, rel=0.05)
    assert sent[True, 2] > 1.9 * sent[True, 1] > 1.9 * trained


@pytest.mark.parametrize("family", ["whisper", pytest.param("citrinet", marks=pytest.mark.heavy)])
def test_a_checkpoint_resumes_on_any_number_of_ranks(family, request, tmp_path):
    program = request.getfixturevalue(family)
    program.training |= {"val": None, "max_steps": 8, "sched_steps": 8}
    program.training |= {"opt": "novograd" if family == "citrinet" else "adamw"}
    program.train(**on_ranks(1))
    program.train(max_steps=4, **on_ranks(2, True))
    saved = tmp_path / "2-sharded/checkpoints/step-4"
    assert len(list(saved.glob("optimizer-0000[12]-of-00002.safetensors"))) == 2
    assert not list(saved.parent.parent.glob("last/optimizer*"))
    # The batch that was given for each of two ranks, and the same one for each of three.
    for name, flags in {
        "alone": {"batch_size": 3},
        "three": {"batch_size": 3, "devices": 3, "shard": True},
        "said": {"batch_size": 2, "devices": 3},
    }.items():
        shutil.copytree(tmp_path / "2-sharded", tmp_path / name)
        said = program.train(exp=name, **flags).stderr
        assert ("the global batch stays as it was on 2 ranks" in said) == (name != "said")
        assert_same_steps(tmp_path / name, tmp_path / "1")


@pytest.mark.heavy
def test_unequal_shards_give_each_utterance_once_an_epoch(stapes, run, tmp_path):
    """Each clip has a length of its own, so the seconds of an epoch tell which it had."""
    rows = []
    for shard, size in enumerate([1, 4, 2, 1, 3, 1, 1]):
        with tarfile.open(tmp_path / f"audio_{shard}.tar", "w") as tar:
            for _ in range(size):
                samples = 1600 + 16 * len(rows) ** 2 + 16 * 2 ** (len(rows) % 8)
                clip = write_noise(tmp_path / "clip.wav", samples)
                tar.add(clip, f"{len(rows)}.wav")
                row = {"audio_filepath": f"{len(rows)}.wav", "duration": samples / 16000}
                rows.append(row | {"text": "a", "shard_id": shard})
    flags = {"train": write_manifest(tmp_path / "tarred.json", rows), "tars": "audio_{0..6}.tar"}
    stapes.train(val=None, devices=3, batch_size=1, max_steps=None, epochs=2, **flags)
    counts, seconds = Counter(), Counter()
    for step in events(run, "train"):
        counts[step["epoch"]] += step["utterances"]
        seconds[step["epoch"]] += step["audio_seconds"]
    assert counts == {0: 13, 1: 13}
    assert list(seconds.values()) == pytest.approx([sum(row["duration"] for row in rows)] * 2)


def test_a_row_that_one_rank_cannot_read_is_dropped_by_all(stapes, tmp_path, english):
    (tmp_path / "bad.wav").write_text("<html>404</html>")
    rows = [row | {"duration": 0.16 * len(row["text"].split())} for row in english[:6]]
    rows[3]["audio_filepath"] = str(tmp_path / "bad.wav")
    flags = {"train": write_manifest(tmp_path / "rows.json", rows), "val": None}
    for form in (on_ranks(1, batch=2), on_ranks(2, True, batch=2)):
        said = stapes.train(max_bad_share=0.5, **flags, **form).stderr
        assert said.count("rows.json:4") == 1
        assert json.loads((tmp_path / form["exp"] / "dropped.jsonl").read_text())["line"] == 4
    assert_same_steps(tmp_path / "2-sharded", tmp_path / "1")


@pytest.mark.heavy
def test_an_idle_rank_does_not_depend_on_the_first_row(citrinet, tmp_path):
    rows = [json.loads(line) for line in citrinet.training["train"].read_text().splitlines()]
    rows[0] |= {"duration": 0.004, "text": ""}
    flags = {"train": write_manifest(tmp_path / "rows.json", rows), "val": None, "max_steps": 7}
    for form in (on_ranks(1, batch=2), on_ranks(2, batch=2)):
        citrinet.train(**flags, **form)
    assert_same_steps(tmp_path / "2", tmp_path / "1")


@pytest.mark.heavy
def test_position_biases_that_layers_share(hybrid, tmp_path):
    config = edited_config("hybrid", {"untie_biases: true": "untie_biases: false"})
    (tmp_path / "tied.yaml").write_text(config)
    for form in (on_ranks(1), on_ranks(2, True)):
        hybrid.train(base="tied.yaml", tokenizer="char", val=None, **form)
    assert_same_steps(tmp_path / "2-sharded", tmp_path / "1")


def test_validation_with_fewer_rows_than_ranks(stapes, tmp_path, english):
    one = write_csv(tmp_path / "one.csv", english[:1])
    for form in (on_ranks(1), on_ranks(3)):
        stapes.train(val=one, max_steps=1, **form)
    losses = (column(tmp_path / name, "loss", "val") for name in "31")
    assert next(losses) == pytest.approx(next(losses), rel=1e-4)


@pytest.mark.heavy
def test_the_language_is_detected_with_or_without_shards(stapes, model, french, tmp_path):
    flags = {"base": model, "train": write_csv(tmp_path / "fr.csv", french[:6]), "language": None}
    for form in (on_ranks(1), on_ranks(2, True)):
        said = stapes.train(val=None, **flags, **form).stderr
        assert "language: french, detected in 6 of 6" in said.lower()


def test_passes_that_are_split_to_fit_stay_in_step(stapes, tmp_path, english):
    flags = {"base": write_architecture(tmp_path / "wide", 20, encoder_ffn_dim=2048), "val": None}
    flags |= {"max_steps": 1, "train": write_csv(tmp_path / "five.csv", english[:5])}
    if is_sanitized(stapes):
        pytest.skip("a sanitizer's own memory would count")
    refusal = stapes.train(status=1, memory=0.001, **flags, **on_ranks(2, True)).stderr
    least = float(refusal.split("at least ")[1].split()[0])
    said = stapes.train(memory=least + 0.005, **flags, **on_ranks(2, True)).stderr
    assert "large passes are split" in said
    stapes.train(**flags, **on_ranks(1))
    assert_same_steps(tmp_path / "2-sharded", tmp_path / "1")


def test_open_mpi(whisper, build, tmp_path):
    if not (build / "stapes-openmpi.so").exists() or is_sanitized(whisper):
        pytest.skip("it needs Open MPI, which leaks")
    whisper.environment["STAPES_MPI"] = "openmpi"
    for form in (on_ranks(1), on_ranks(2), on_ranks(3, True)):
        whisper.train(**form)
        assert_same_steps(tmp_path / form["exp"], tmp_path / "1")


@pytest.mark.heavy
def test_moments_can_be_left_out_of_a_save_or_a_load(stapes, tmp_path):
    stapes.training = stapes.training | {"val": None, "sched_steps": 8, "warmup": 0}
    stapes.train(exp="whole", max_steps=6)
    stapes.train(exp="unsaved", max_steps=3, no_save_optim=True)
    assert not list((tmp_path / "unsaved").glob("checkpoints/*/optimizer*"))
    assert "the checkpoint has none" in stapes.train(exp="unsaved", max_steps=6).stderr
    stapes.train(exp="unloaded", max_steps=3)
    assert "afresh" in stapes.train(exp="unloaded", max_steps=4, no_load_optim=True).stderr

    # Adam's first update moves each weight by the rate, if its bias correction starts afresh too.
    steps = (tmp_path / f"unloaded/checkpoints/step-{n}/model.safetensors" for n in (3, 4))
    before, after = (tensors(path)["model.decoder.layer_norm.weight"] for path in steps)
    rate = column(tmp_path / "unloaded", "lr")[-1]
    moves = [abs(a - b) for a, b in zip(after, before, strict=True)]
    assert moves == pytest.approx([rate] * 32, rel=0.01)

    again = stapes.run("train", config="unloaded/config.yaml", max_steps=6)
    assert "afresh" not in again.stderr
    assert outcome(tmp_path / "unloaded") == outcome(tmp_path / "unsaved")
    assert column(tmp_path / "unsaved", "loss")[:4] == column(tmp_path / "whole", "loss")[:4]
    assert column(tmp_path / "unsaved", "loss")[4] != column(tmp_path / "whole", "loss")[4]


@pytest.mark.heavy
def test_the_random_state_can_be_too(stapes, tmp_path):
    stapes.training = stapes.training | {"val": None, "sched_steps": 8, "dropout": 0.2}
    stapes.train(exp="whole")
    stapes.train(exp="unsaved", max_steps=2, no_save_rng=True)
    assert "has no random state" in stapes.train(exp="unsaved").stderr
    stapes.train(exp="unloaded", max_steps=2)
    stapes.train(exp="unloaded", max_steps=3, no_load_rng=True)
    stapes.train(exp="unloaded")
    run, whole = tmp_path / "unloaded", tmp_path / "whole"
    assert outcome(run) == outcome(tmp_path / "unsaved")
    assert column(run, "audio_seconds") == column(whole, "audio_seconds")
    assert column(run, "loss")[2] != column(whole, "loss")[2]
    assert state_of(run / f"checkpoints/step-{checkpoints(run)[-1]}")["redraw"] == 3
