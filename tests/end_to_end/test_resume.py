"""However a run is stopped, and on whatever threads, it ends with the same bytes."""

import json
import os
import resource
import shutil
import signal
import zlib
from functools import partial
from pathlib import Path

import pytest
from end_to_end.program import (
    Stapes,
    checkpoints,
    column,
    complaint,
    digests,
    finish,
    outcome,
    wait_until,
)
from end_to_end.tones import write_architecture, write_csv, write_manifest

NOISY = {"augment": "on", "dropout": 0.1, "monitor": "loss", "val_interval": 4, "max_steps": 20}
# The rate does not depend on the length, so a later command may choose where the run ends.
OPEN_ENDED = NOISY | {"sched": "constant", "warmup": 2}


@pytest.fixture(scope="module")
def left_alone(build, training, tmp_path_factory):
    folder = tmp_path_factory.mktemp("left-alone")
    Stapes(build / "stapes", folder, training).train(**NOISY)
    return folder / "run"


def has_taken(run, step):
    return step in column(run, "step")


def test_what_a_kill_left_half_made_is_finished_or_removed(stapes, run, left_alone):
    shutil.copytree(left_alone, run)
    (run / "best").rename(run / "checkpoints/.partial")
    shutil.copytree(run / "last", run / ".partial")
    with open(run / "metrics.jsonl", "a") as metrics:
        metrics.write('{"event": "train", "st')
    assert "no step left" in stapes.train(**NOISY).stderr
    assert outcome(run) == outcome(left_alone)
    assert not list(run.rglob(".partial"))


@pytest.mark.heavy
@pytest.mark.parametrize(
    "flags", [{"threads": 3, "workers": 0}, {"threads": 2, "workers": 5}, {"recompute": True}]
)
def test_threads_workers_and_recomputation_change_nothing(stapes, run, left_alone, flags):
    stapes.train(**NOISY, **flags)
    assert outcome(run) == outcome(left_alone)


@pytest.mark.heavy
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_step_in_hand(stapes, run, tmp_path, number):
    process = stapes.start(stapes.training_command(**OPEN_ENDED | {"max_steps": 10**6}))
    wait_until(process, partial(has_taken, run, 2))
    process.send_signal(number)
    result = finish(process, 75)
    step = column(run, "step")[-1]
    assert checkpoints(run)[-1] == step and f"after step {step}." in result.stdout
    for exp in ("run", "alone"):
        stapes.train(exp=exp, **OPEN_ENDED | {"max_steps": step + 3})
    assert outcome(run) == outcome(tmp_path / "alone")


def test_ctrl_c_saves_although_it_also_ends_the_reader_of_the_log(stapes, run):
    reader, writer = os.pipe()
    command = stapes.training_command(max_steps=10**6, val=None, save_interval=10**6)
    process = stapes.start(command, stdout=writer, stderr=writer)
    os.close(writer)
    wait_until(process, partial(has_taken, run, 2))
    os.close(reader)
    process.send_signal(signal.SIGINT)
    finish(process, 75)
    assert checkpoints(run) == column(run, "step")[-1:]


@pytest.mark.heavy
def test_the_shortest_time_limit_still_makes_its_way_to_the_same_end(stapes, run, tmp_path):
    flags = NOISY | {"max_steps": 5, "batch_size": 1, "accum": 4}
    stapes.train(exp="alone", **flags)
    reached = []
    for _ in range(7):
        stapes.train(status=75, time_limit=0.001, **flags)
        reached.append(checkpoints(run)[-1])
    stapes.train(time_limit=0.001, **flags)
    assert reached == [0, 1, 2, 3, 4, 4, 5]  # a validation that was cut short is made up for
    assert outcome(run) == outcome(tmp_path / "alone")


@pytest.mark.heavy
@pytest.mark.parametrize(
    "recipe",
    [
        {"bd": 0.8, "quadratic_duration": 5, "buckets": 2, "accum": 2},
        {"opt": "novograd", "betas": "0.8,0.25", "weight_decay": 0.001},
        {"sched": "noam", "lr": 0.05, "warmup": 2, "min_lr": 0.005},
    ],
    ids=str,
)
def test_each_recipe_resumes_from_every_step(stapes, run, tmp_path, recipe):
    flags = NOISY | recipe | {"val": None, "max_steps": 7}
    stapes.train(exp="alone", **flags | {"threads": 2})
    for _ in range(6):
        stapes.train(status=75, time_limit=0.001, **flags)
    stapes.train(**flags)
    assert outcome(run) == outcome(tmp_path / "alone")


@pytest.mark.heavy
def test_a_resumed_run_decodes_none_of_the_audio_behind_it(stapes, run, tmp_path, english):
    paths = [Path(shutil.copy(row["audio_filepath"], tmp_path)) for row in english[:12:3]]
    rows = [{"audio_filepath": path.name, "text": "a", "duration": 0.16} for path in paths]
    flags = {"train": write_manifest(tmp_path / "rows.json", rows), "val": None}
    flags |= {"no_shuffle": True, "batch_size": 1}
    stapes.train(exp="alone", **flags)
    for path in paths[:2]:
        stapes.train(status=75, time_limit=0.001, **flags)
        path.unlink()
        os.mkfifo(path)  # opening it would never return
    stapes.train(**flags)
    assert outcome(run) == outcome(tmp_path / "alone")


@pytest.mark.heavy
def test_best_scores_and_patience_carry_over(stapes, run, model):
    flags = {"base": model, "max_steps": 50, "val_interval": 1, "patience": 3, "lr": 1e-5}
    for _ in range(3):
        stapes.train(status=75, time_limit=0.001, **flags)
    assert checkpoints(run)[-1] == 2
    for _ in range(2):
        result = stapes.train(**flags)
        assert "Stopped early after step 3" in result.stdout and "Nothing beat" in result.stdout
    assert column(run, "step", "val") == [0, 1, 2, 3]


def test_more_steps_extend_the_run_and_it_tells_what_becomes_of_the_rate(stapes, run):
    stapes.train(lr=0.004, warmup=0)
    notices = stapes.train(lr=0.004, warmup=0, max_steps=8).stderr
    assert "--max-steps was 4 and is 8" in notices
    assert "step 5 has a rate of 0.002 where it would have had 0;" in notices
    assert column(run, "lr") == pytest.approx([x / 2000 for x in (8, 6, 4, 2, 4, 3, 2, 1)])


def test_a_changed_setting_is_announced_and_takes_effect(stapes, run):
    stapes.train(max_steps=2, sched="constant")
    notices = stapes.train(
        max_steps=None, epochs=1, sched="constant", lr=0.001, batch_size=1
    ).stderr
    assert "--lr was 0.003 and is 0.001" in notices and "--batch-size was 4 and is 1" in notices
    assert column(run, "utterances") == [4, 4, 1, 1]
    assert column(run, "lr")[2:] == [0.001, 0.001]


def test_another_base_other_data_or_other_rules_are_refused_with_the_way_out(
    stapes, run, left_alone, tmp_path, model, english
):
    shutil.copytree(left_alone, run)
    retyped = write_csv(tmp_path / "retyped.csv", [*english[:9], english[9] | {"text": "z"}])
    for change, cause in [
        ({"base": model}, "--base"),
        ({"base": write_architecture(tmp_path / "wider", d_model=64)}, "--base"),
        ({"train": retyped}, "--train"),
        ({"val": retyped}, "--val"),
        ({"val": None}, "--val"),
        ({"seed": 1}, "--seed was 42"),
        ({"language": "fr"}, "--language was en"),
        ({"freeze": "encoder"}, "--freeze"),
    ]:
        line = complaint(stapes.train(status=1, **NOISY | change))
        assert cause in line and "another --exp" in line and "--config run/config.yaml" in line
    assert digests(run) == digests(left_alone)


def test_a_run_resumes_after_it_and_its_inputs_have_moved(stapes, run, tmp_path, training):
    stapes.train(exp="before")
    (tmp_path / "before").rename(run)
    base = shutil.copytree(training["base"].parent, tmp_path / "base") / "config.json"
    moved = {"base": base, "train": shutil.copy(training["train"], tmp_path)}
    assert "after step 4" in stapes.train(max_steps=5, language="English", **moved).stderr
    assert column(run, "step") == [1, 2, 3, 4, 5]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-5] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.safetensors", flip_a_bit),
        ("optimizer.safetensors", Path.unlink),
        ("checkpoint.json", lambda path: path.write_text("")),
    ],
)
def test_a_damaged_newest_checkpoint_gives_way_to_the_one_before(
    stapes, run, left_alone, name, damage
):
    shutil.copytree(left_alone, run)
    damage(run / "checkpoints/step-20" / name)
    notices = stapes.train(**NOISY).stderr
    assert "damaged" in notices and f"step-20/{name}" in notices and "after step 16" in notices
    assert outcome(run) == outcome(left_alone)


@pytest.mark.parametrize("change", [{"position": 10**6}, {"late_drops": [{"row": 10**9}]}])
def test_a_state_that_points_beyond_the_rows_is_refused(stapes, run, change):
    stapes.train(max_steps=1, val=None)
    state, manifest = (run / f"checkpoints/step-1/{name}.json" for name in ("state", "checkpoint"))
    state.write_text(json.dumps(json.loads(state.read_text()) | change))
    sums = json.loads(manifest.read_text())
    sums["crc32"]["state.json"] = zlib.crc32(state.read_bytes())
    manifest.write_text(json.dumps(sums))
    assert "more rows than the data has" in stapes.train(max_steps=2, val=None, status=1).stderr


def test_a_run_is_never_started_afresh_over_checkpoints_it_cannot_read(stapes, run, left_alone):
    shutil.copytree(left_alone, run)
    for path in run.glob("checkpoints/*/state.json"):
        flip_a_bit(path)
    before = digests(run)
    assert "no sound checkpoint" in stapes.train(status=1, **NOISY).stderr
    assert digests(run) == before
    (run / "checkpoints/step-20/checkpoint.json").write_text(json.dumps({"format": 99}))
    assert "use a newer one" in complaint(stapes.train(status=1, **NOISY))


def test_a_save_that_cannot_be_written_fails_and_costs_no_checkpoint(stapes, run, left_alone):
    stapes.train(status=75, time_limit=0.001, **NOISY)
    # The weights fit within this limit, and the moments do not.
    limit = (run / "last/model.safetensors").stat().st_size * 3 // 2
    set_limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    result = finish(stapes.start(stapes.training_command(**NOISY), preexec_fn=set_limit), 1)
    assert "cannot write" in result.stderr and "optimizer.safetensors" in result.stderr
    assert checkpoints(run) == [0]
    stapes.train(**NOISY)
    assert outcome(run) == outcome(left_alone)
