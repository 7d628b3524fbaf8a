"""What a run learns, and what the optimiser's options do to it."""

import math

import pytest
from end_to_end.program import column, digests, events, record, tensors
from end_to_end.tones import write_csv

WEIGHTS = "model.safetensors"


def first_moments(run, step):
    moments = tensors(run / f"checkpoints/step-{step}/optimizer.safetensors")
    return [x for name in sorted(moments) if name.endswith(".exp_avg") for x in moments[name]]


def test_it_learns_from_scratch_and_shows_before_and_after(bilingual):
    run, result = bilingual
    before, *_, after = events(run, "val")
    assert before["step"] == 0 and before["wer"] > 0.8
    assert after["step"] == 250 and after["wer"] == 0 and after["loss"] < 0.1
    assert f"before 0 {before['loss']:.4f} {before['wer']:.2%}" in " ".join(result.stdout.split())
    assert f"best 250 {after['loss']:.4f} 0.00%" in " ".join(result.stdout.split())
    assert "ref: " in result.stderr and "hyp: " in result.stderr


def test_the_metrics_have_the_promised_keys_and_count_whole_epochs(stapes, run, english):
    stapes.train(max_steps=None, epochs=2)
    keys = "event step epoch loss lr grad_norm utterances audio_seconds step_seconds"
    keys += " wait_seconds flops elapsed"
    assert list(events(run, "train")[0]) == keys.split()
    keys = ["event", "step", "set", "loss", "wer", "cer", "mer", "empty", "elapsed"]
    assert list(events(run, "val")[0]) == keys
    assert column(run, "step") == [1, 2, 3, 4, 5, 6]
    assert column(run, "epoch") == [0, 0, 0, 1, 1, 1]
    assert column(run, "utterances") == [4, 4, 2, 4, 4, 2]
    words = sum(len(row["text"].split()) for row in english[:10])
    assert sum(column(run, "audio_seconds")) == pytest.approx(2 * words * 0.16)
    assert column(run, "step", "val") == [0, 3, 6]
    assert b"val/dev/wer" in next(run.glob("tensorboard/events.out.tfevents.*")).read_bytes()


@pytest.mark.heavy
def test_accumulation_does_not_change_the_gradient(stapes, tmp_path):
    runs = [tmp_path / f"accum-{accum}" for accum in (1, 2, 8)]
    for run, size in zip(runs, (8, 4, 1), strict=True):
        stapes.train(exp=run, batch_size=size, accum=8 // size, max_steps=1, dropout=0.1, clip=0)
    whole = first_moments(runs[0], 1)
    for run in runs[1:]:
        assert column(run, "utterances") == [8]
        assert column(run, "loss") == pytest.approx(column(runs[0], "loss"), rel=1e-5)
        assert math.dist(first_moments(run, 1), whole) < 1e-5 * math.hypot(*whole)


@pytest.mark.heavy
@pytest.mark.parametrize("clip", [0, 0.01, 1000])
def test_clipping_scales_the_gradient_and_not_its_logged_norm(stapes, run, clip):
    stapes.train(max_steps=1, val=None, clip=clip, betas="0.5,0.9")
    (norm,) = column(run, "grad_norm")
    assert 0.1 < norm < 1000
    applied = math.hypot(*first_moments(run, 1)) / 0.5
    assert applied == pytest.approx(min(clip or norm, norm), rel=1e-4)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        ({"sched": "linear", "warmup": 2}, [0, 2, 4, 3, 2, 1]),
        ({"sched": "constant", "warmup_ratio": 0.6}, [0, 1, 2, 3, 4, 4]),
        (
            {"sched": "cosine", "warmup": 0, "sched_steps": 3, "min_lr": 2e-3},
            [4, 3.5, 2.5, 2, 2, 2],
        ),
    ],
)
def test_schedules(stapes, run, flags, rates):
    stapes.train(lr=4e-3, max_steps=6, val=None, **flags)
    assert column(run, "lr") == pytest.approx([rate / 1000 for rate in rates])


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("flags", "notice"),
    [
        ({"warmup": 9}, "ends within its warm-up"),
        ({"sched_steps": 2}, "the rate is 0 after step 2"),
        ({"sched": "constant", "min_lr": 1e-4}, "--min-lr has no effect"),
        ({"min_delta": 0.1}, "--min-delta has no effect"),
        ({"buckets": 30}, "--buckets has no effect without --bd"),
        ({"quadratic_duration": 15}, "--quadratic-duration has no effect without --bd"),
        ({"fuse": 4}, "--fuse is not needed"),
        ({"ddp_find_unused": True}, "--ddp-find-unused is not needed"),
        ({"sched": "noam"}, "--lr is a factor"),
        ({"epochs": 9}, "--max-steps overrides --epochs"),
    ],
)
def test_a_setting_that_comes_to_nothing_is_pointed_out(stapes, flags, notice):
    assert notice in stapes.train(val=None, save_interval=9, **flags).stderr


@pytest.mark.heavy
def test_novograd_learns_under_noams_schedule(stapes, run):
    flags = {"opt": "novograd", "betas": "0.8,0.25", "sched": "noam", "lr": 0.5, "warmup": 4}
    stapes.train(max_steps=30, val_interval=30, **flags)
    steps = [1, *range(1, 30)]
    rates = [0.5 * 32**-0.5 * min(step**-0.5, step * 4**-1.5) for step in steps]
    assert column(run, "lr") == pytest.approx(rates)
    before, after = column(run, "loss", "val")
    assert after < before / 4
    moments = tensors(run / "checkpoints/step-30/optimizer.safetensors")
    assert {len(values) for name, values in moments.items() if name.endswith("_sq")} == {1}


@pytest.mark.heavy
def test_seed_augmentation_dropout_and_shuffling_each_take_effect(stapes, tmp_path, model):
    plain = {"base": model, "augment": "off", "max_steps": 1, "val": None}
    changes = [{}, {"seed": 1}, {"augment": "on"}, {"dropout": 0.1}, {"no_shuffle": True}]
    losses = set()
    for i, change in enumerate(changes):
        stapes.train(exp=i, **(plain | change))
        losses.update(column(tmp_path / str(i), "loss"))
    assert len(losses) == len(changes)


def test_frozen_tensors_keep_their_bytes_under_weight_decay(stapes, run, model):
    stapes.train(base=model, freeze="encoder,model.decoder.embed_tokens", weight_decay=0.5)
    before, after = tensors(model / WEIGHTS), tensors(run / "last" / WEIGHTS)
    kept = {name for name in before if before[name].tobytes() == after[name].tobytes()}
    assert kept == {name for name in before if ".encoder." in name or "embed_tokens" in name}


def test_the_base_stays_best_when_fine_tuning_makes_it_worse(stapes, run, model, tmp_path, english):
    wrong = write_csv(tmp_path / "wrong.csv", [row | {"text": "z z"} for row in english])
    result = stapes.train(base=model, train=wrong, lr=0.03)
    assert column(run, "wer", "val")[-1] > column(run, "wer", "val")[0]
    assert "Nothing beat the base" in result.stdout
    assert record(run / "best")["step"] == 0
    assert digests(run / "best")[WEIGHTS] == digests(model)[WEIGHTS]


@pytest.mark.heavy
def test_early_stopping_waits_for_a_gain_of_min_delta(stapes, run):
    flags = {"max_steps": 12, "val_interval": 1, "monitor": "loss", "patience": 3}
    assert "Stopped early after step 3" in stapes.train(min_delta=5, **flags).stdout
    assert record(run / "last")["step"] == 3
    assert "Finished after step 12" in stapes.train(exp="gaining", **flags).stdout


def test_a_step_that_is_not_finite_is_skipped_and_named(stapes, run, poisoned, tmp_path, english):
    rows = [*english[:2], english[2] | {"text": "q" * 12}, english[3]]
    write_csv(tmp_path / "rows.csv", rows)
    result = stapes.train(train="rows.csv", save_interval=1, keep_last=4, **poisoned)
    assert "step 3 changes nothing" in result.stderr and "rows.csv:4" in result.stderr
    assert "Skipped 1" in result.stdout
    assert column(run, "step") == [1, 2, 4]
    assert column(run, "rows", "skip") == [["rows.csv:4"]]
    saved = [digests(run / f"checkpoints/step-{step}") for step in (2, 3, 4)]
    for name in (WEIGHTS, "optimizer.safetensors"):
        assert saved[0][name] == saved[1][name] != saved[2][name]


@pytest.mark.parametrize(("steps", "cause"), [(2, "every step was skipped"), (9, "diverged")])
def test_a_run_that_only_skips_fails(stapes, poisoned, tmp_path, english, steps, cause):
    rows = write_csv(tmp_path / "rows.csv", [row | {"text": "q" * 12} for row in english])
    assert cause in stapes.train(status=1, train=rows, max_steps=steps, **poisoned).stderr
