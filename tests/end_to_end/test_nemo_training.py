"""Training NeMo's models: their rows, losses, statistics and resuming."""

import math
import re
from pathlib import Path

import pytest
from end_to_end.archives import (
    EXPECTED,
    FIXTURES,
    architecture_of,
    config_of,
    edited,
    fixture,
    pack,
    weights_of,
)
from end_to_end.program import checkpoints, column, events, json_lines, outcome
from end_to_end.tones import write_manifest, write_noise

CLIPS = FIXTURES / "clips.json"
EQUAL = FIXTURES / "equal.json"
HOP = 160
# Every step is the same pass, through weights that stay.
STILL = {"train": EQUAL, "lr": 0, "augment": "off", "no_shuffle": True, "batch_size": 3}
NOISE = {"dither: 0.0": "dither: 0.001", "freq_masks: 0": "freq_masks: 1"}
NOISE |= {"time_masks: 0": "time_masks: 2"}


def noise_rows(folder, *clips):
    """Each clip is its text, and its samples of noise and of silence."""
    paths = [write_noise(folder / f"{i}.wav", *clip[1:]) for i, clip in enumerate(clips)]
    rows = [{"audio_filepath": p.name, "text": c[0]} for p, c in zip(paths, clips, strict=True)]
    return write_manifest(folder / "rows.json", rows)


def dropped(run):
    path = run / "dropped.jsonl"
    lines = json_lines(path.read_text()) if path.exists() else []
    return {line["line"]: line["cause"].split(": ")[-1] for line in lines}


def changed_tensors(before, after):
    old, new = weights_of(before), weights_of(after)
    return {name for name in old if old[name] != new[name]}


def test_a_clip_that_is_one_frame_short_is_named_and_counted(nemo, tmp_path, run):
    """This model makes a frame of four hops, and a repeated letter needs a blank between."""
    clips = [("aab", 13 * HOP), ("aab", 13 * HOP - 1), ("abc", 13 * HOP - 1), ("aab", HOP)]
    rows = noise_rows(tmp_path, *clips)
    result = nemo.train(base=fixture("quartznet"), train=rows, val=rows, augment="off")
    cause = "its 3 tokens need 4 frames, and its audio gives 3"
    assert dropped(run).keys() == {2, 4} and dropped(run)[2] == cause
    assert re.search(f"rows.json:2: .*{cause}", result.stderr) and "rows.json:4: " in result.stderr
    # One is plainly too short, and the other only once it is decoded.
    assert "3 of 4 rows" in result.stderr and "Left out 1 of the rows" in result.stdout
    assert column(run, "utterances") == [2, 2]
    assert all(map(math.isfinite, column(run, "loss") + column(run, "loss", "val")))


def test_frames_are_counted_after_trimming(nemo, tmp_path, run):
    rows = noise_rows(tmp_path, ("abcdefghijkl", 3000, 16000), ("abc", 3000, 16000))
    flags = {"base": fixture("quartznet"), "train": rows, "augment": "off"}
    nemo.train(exp="whole", **flags)
    assert column(tmp_path / "whole", "utterances") == [2, 2]
    assert "0.wav: its 12 tokens need 12" in nemo.train(trim_silence=True, **flags).stderr
    assert dropped(run).keys() == {1} and column(run, "utterances") == [1, 1]


@pytest.mark.heavy
def test_a_change_of_speed_loses_no_row(nemo, tmp_path, run):
    rows = noise_rows(tmp_path, *[("abcdefghijkl", 45 * HOP)] * 2)
    flags = {"base": fixture("quartznet"), "train": rows, "max_steps": 12, "lr": 0}
    nemo.train(save_interval=12, **flags)
    assert column(run, "utterances") == [2] * 12 and not dropped(run)
    assert len({round(loss, 3) for loss in column(run, "loss")}) > 1, "slower ones are still used"


@pytest.mark.parametrize("kind", EXPECTED)
def test_clips_of_next_to_no_frames_and_empty_texts(nemo, tmp_path, run, kind):
    counts = [HOP - 1, HOP, 2 * HOP, 3 * HOP, 16 * HOP, 24 * HOP]
    rows = noise_rows(tmp_path, *[(text, count) for count in counts for text in ("", "t")])
    flags = {
        "train": rows,
        "val": rows,
        "batch_size": 1,
        "epochs": 1,
        "max_steps": None,
        "no_shuffle": True,
    }
    nemo.train(base=fixture(kind), augment="off", **flags)
    assert not any(column(run, "rows", "skip")), "a step was not finite"
    assert dropped(run).keys() & {1, 2, 3, 5, 7, 9, 11, 12} == {1, 2}
    assert all(map(math.isfinite, column(run, "grad_norm") + column(run, "loss", "val")))


def test_durations_that_cannot_cover_a_clip_drop_it_under_either_loss(nemo, tmp_path, run):
    usual, without_zero = ("".join(f"    - {d + shift}\n" for d in range(5)) for shift in (0, 1))
    changes = {"omega: 0": "omega: 0.5", usual: without_zero}
    rows = noise_rows(tmp_path, ("the the", 24 * HOP), ("the the", 16 * HOP), ("", 8 * HOP))
    flags = STILL | {"train": rows, "ctc_weight": 0, "max_steps": 12, "save_interval": 12}
    nemo.train(base=edited(tmp_path / "model.nemo", "tdt", changes), **flags)
    assert dropped(run) == {2: "the model's durations cannot spread its 2 tokens over its 2 frames"}
    assert len(column(run, "loss")) == 12 and len(set(column(run, "loss"))) == 2


@pytest.mark.heavy
def test_each_step_draws_one_of_the_contexts_that_have_a_chance(nemo, tmp_path, run):
    for right in (6, 0):
        nemo.train(
            base=fixture("streaming"), att_context=f"[70,{right}]", exp=right or "0", **STILL
        )
    chances = {"att_context_probs: null": "att_context_probs: [0, 0.5, 0, 0.5]"}
    base = edited(tmp_path / "model.nemo", "streaming", chances)
    nemo.train(base=base, max_steps=16, save_interval=16, **STILL)
    alone = {*column(tmp_path / "6", "loss"), *column(tmp_path / "0", "loss")}
    assert len(alone) == 2 and set(column(run, "loss")) == alone
    assert nemo.json("info", tmp_path / "6")["att_context"] == [70, 6]
    assert len(nemo.json("info", run)["att_context"]) == 4


@pytest.mark.parametrize(
    ("weight", "head", "idle"), [(0, "rnnt", ("ctc_decoder",)), (1, "ctc", ("decoder", "joint"))]
)
def test_a_ctc_weight_of_0_or_1_trains_and_judges_by_one_head(nemo, run, weight, head, idle):
    result = nemo.train(ctc_weight=weight, val=CLIPS, weight_decay=0, **STILL | {"lr": 1e-3})
    assert f"warning: with a --ctc-weight of {weight} the" in result.stderr
    assert column(run, "loss")[0] == pytest.approx(EXPECTED["hybrid"][f"loss.{head}"], rel=1e-4)
    assert column(run, "wer", "val") == column(run, f"{head}_wer", "val")
    assert column(run, "loss", "val") == column(run, f"{head}_loss", "val")
    moved = {name.split(".")[0] for name in changed_tensors(fixture("hybrid"), run / "last")}
    assert moved == {"encoder", "decoder", "joint", "ctc_decoder"} - set(idle)
    assert f"ctc_loss_weight: {weight}" in config_of(run / "last")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("kind", "prefix"), [("hybrid", "encoder.layers.1"), ("citrinet", "encoder.encoder.1")]
)
def test_a_frozen_batch_norm_keeps_its_statistics(nemo, run, kind, prefix):
    nemo.train(base=fixture(kind), freeze=prefix, lr=0.01, weight_decay=0.1)
    names = [name for name in weights_of(fixture(kind)) if not name.startswith("preprocessor")]
    frozen = {name for name in names if name.startswith(prefix + ".")}
    assert any(name.endswith("running_mean") for name in frozen)
    assert changed_tensors(fixture(kind), run / "last") == set(names) - frozen


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("kind", "write", "flags"),
    [
        ("hybrid", edited, {"tokenizer": "bpe:20"}),
        ("tdt", edited, {"tokenizer": "bpe:20", "extend_vocab": True}),
        ("streaming", architecture_of, {"tokenizer": "unigram:14", "sched": "noam", "lr": 0.1}),
        ("quartznet", architecture_of, {"opt": "novograd"}),
    ],
)
def test_a_run_resumes_exactly_on_other_threads(nemo, tmp_path, run, kind, write, flags):
    base = write(tmp_path / ("base.nemo" if write is edited else "base.yaml"), kind, NOISE)
    flags = flags | {"base": base, "train": [CLIPS, EQUAL], "val": CLIPS, "bd": 3.5, "buckets": 2}
    flags |= {"max_steps": 5, "val_interval": 4, "warmup": 2, "monitor": "loss", "dropout": 0.1}
    nemo.train(exp="alone", **flags)
    for threads in (1, 3, 2):
        nemo.train(status=75, time_limit=0.001, threads=threads, **flags)
    assert 0 < checkpoints(run)[-1] < 5
    nemo.train(recompute=True, **flags)
    assert outcome(run) == outcome(tmp_path / "alone")


@pytest.mark.heavy
def test_novograd_has_its_own_betas(nemo, tmp_path):
    for opt, first in [("adamw", 0.9), ("novograd", 0.95)]:
        nemo.train(opt=opt, exp=opt)
        assert f"betas:\n- {first}\n- 0.98\n" in (tmp_path / opt / "config.yaml").read_text()


def test_each_validation_set_is_scored_apart_for_each_head(nemo, run):
    nemo.train(val=[EQUAL, CLIPS])
    lines = events(run, "val")
    assert [line["set"] for line in lines] == ["equal", "clips"] * 3
    for line, data in zip(lines[-2:], [EQUAL, CLIPS], strict=True):
        for head in ("rnnt", "ctc"):
            scores = nemo.json("eval", model=run / "last", data=data, decoder=head)
            assert (line[f"{head}_wer"], line[f"{head}_cer"]) == (scores["wer"], scores["cer"])


def test_a_tarred_set_trains_as_its_files_do(nemo, tmp_path, english):
    rows = [row | {"text": "t", "duration": 0.16 * len(row["text"].split())} for row in english[:6]]
    paths = [Path(row["audio_filepath"]) for row in rows]
    for shard in range(2):
        files = {path.name: path.read_bytes() for path in paths[3 * shard : 3 * shard + 3]}
        pack(tmp_path / f"tars/audio_{shard}.tar", files)
    tarred = [
        row | {"audio_filepath": path.name, "shard_id": i // 3}
        for i, (row, path) in enumerate(zip(rows, paths, strict=True))
    ]
    beside = write_manifest(tmp_path / "tars/tarred_audio_manifest.json", tarred)
    apart = write_manifest(tmp_path / "lists/apart.json", tarred)
    forms = {
        "plain": {"train": write_manifest(tmp_path / "plain.json", rows)},
        "beside": {"train": beside},
        "pattern": {"train": "tars/audio_{0..1}.tar"},
        "given": {"train": apart, "tars": "tars/audio__OP_0..1_CL_.tar"},
    }
    for name, flags in forms.items():
        nemo.train(exp=name, batch_size=3, **flags)
        assert weights_of(tmp_path / name / "last") == weights_of(tmp_path / "plain/last"), name
    texts = nemo.hypotheses(model=fixture("tdt"), data=apart, tars="tars/audio_{0..1}.tar")
    assert texts == nemo.hypotheses(model=fixture("tdt"), data="plain.json")
    assert "audio_2.tar" in nemo.train(1, train=apart, tars="tars/audio_{0..2}.tar").stderr


@pytest.mark.heavy
def test_every_flag_of_the_fastconformer_script(nemo, run):
    flags = {"base": fixture("streaming"), "val": EQUAL, "name": "a", "lr": 1e-3, "min_lr": 1e-5}
    flags |= {"warmup": 1, "max_steps": 3, "bd": 1600, "devices": 1, "workers": 12, "fuse": 16}
    flags |= {"maxdur": 1.5, "val_interval": 2, "patience": 8, "ddp_find_unused": True}
    flags |= {"att_context": "[[70,13],[70,6],[70,1],[70,0]]"}
    result = nemo.train(**flags)
    assert "--fuse is not needed" in result.stderr and "--ddp-find-unused is not" in result.stderr
    assert column(run / "a", "lr") == pytest.approx([5e-4, 1e-3, 5.05e-4])
    assert column(run / "a", "step", "val") == [0, 2, 3] and dropped(run / "a").keys() == {1}
    assert "ranks: 2" in nemo.train(**flags | {"devices": 2}).stderr
