"""What the run folder holds, whose it is, and the settings that it records."""

import os
import shutil

import pytest
from end_to_end.program import (
    checkpoints,
    column,
    complaint,
    digests,
    events,
    finish,
    outcome,
    record,
    wait_until,
)
from end_to_end.tones import write_csv


def test_every_saved_model_works_when_moved_and_states_its_step_and_score(
    stapes, bilingual, store, tmp_path
):
    run, _ = bilingual
    scores = {line["step"]: line for line in events(run, "val")}
    for name, step in [("best", 250), ("last", 250), ("checkpoints/step-125", 125)]:
        moved = shutil.copytree(run / name, tmp_path / "moved" / name)
        facts = stapes.json("info", moved)
        assert facts["step"] == facts["scored_at_step"] == step
        measures = ("loss", "wer", "cer", "mer")
        assert facts["scores"]["both"] == {key: scores[step][key] for key in measures}
        again = stapes.json("eval", model=moved, data=store / "both.csv")
        assert (again["wer"], again["cer"]) == (scores[step]["wer"], scores[step]["cer"])


def test_rotation_keeps_the_newest_and_the_best(stapes, run, model, tmp_path, english):
    wrong = write_csv(tmp_path / "wrong.csv", [row | {"text": "z z"} for row in english])
    flags = {"val_interval": 1, "save_interval": 2, "keep_best": 2, "keep_last": 3, "warmup": 0}
    stapes.train(base=model, train=wrong, monitor="loss", max_steps=11, **flags)
    ranked = [line["step"] for line in sorted(events(run, "val"), key=lambda line: line["loss"])]
    assert ranked[:2] == [0, 1]
    assert checkpoints(run) == [0, 1, 8, 10, 11]
    assert digests(run / "best").items() < digests(run / "checkpoints/step-0").items()
    assert digests(run / "last").items() < digests(run / "checkpoints/step-11").items()


def test_each_validation_set_is_scored_apart_and_the_first_picks_the_best(
    stapes, run, model, tmp_path, english
):
    sets = []
    for name, rows in [("new", [row | {"text": "z"} for row in english]), ("old", english)]:
        (tmp_path / name).mkdir()
        sets.append(write_csv(tmp_path / name / "dev.csv", rows[:4]))
    result = stapes.train(base=model, train=sets[0], val=sets, monitor="loss", val_interval=9)
    assert column(run, "set", "val") == ["new-dev", "old-dev"] * 2
    new_before, old_before, new_after, old_after = column(run, "loss", "val")
    assert new_after < new_before and old_after > old_before
    assert record(run / "best")["step"] == 4
    assert "new-dev" in result.stdout and "old-dev" in result.stdout


def test_without_validation_the_best_is_the_last(stapes, run):
    stapes.train(val=None, log_interval=2)
    assert digests(run / "best") == digests(run / "last")
    assert record(run / "best") == {"step": 4}
    assert column(run, "step") == [2, 4] and events(run, "val") == []


def test_named_runs_share_a_folder(stapes, run):
    for name, seed in [("one", 1), ("two", 2)]:
        assert f"run/{name}/best" in stapes.train(name=name, seed=seed, max_steps=1).stdout
    assert sorted(path.name for path in run.iterdir()) == ["one", "two"]
    assert stapes.json("info", run / "two")["path"] == str(run / "two/best")


def test_a_second_run_cannot_enter_the_folder(stapes, run):
    first = stapes.start(stapes.training_command(max_steps=10**6, val=None, save_interval=10**6))
    try:
        wait_until(first, lambda: events(run, "train"))
        assert "another run is using run" in complaint(stapes.train(status=1))
    finally:
        first.terminate()
    finish(first, 75)
    assert column(run, "step") == list(range(1, checkpoints(run)[-1] + 1))


def test_a_run_that_came_and_went_during_the_checks_is_not_overwritten(stapes, run, tmp_path):
    rows = stapes.training["train"].read_text()
    os.mkfifo(tmp_path / "slow.csv")
    slow = stapes.start(stapes.training_command(train="slow.csv"))
    with open(tmp_path / "slow.csv", "w") as pipe:
        stapes.train()
        before = digests(run)
        pipe.write(rows)
    assert "another run is using run" in finish(slow, 1).stderr
    assert digests(run) == before


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("someone's work")
    return digests(folder)


@pytest.mark.parametrize(
    "name", ["best/a", "last", "config.yaml", "metrics.jsonl", "checkpoints/step-5/model.pt"]
)
def test_a_folder_with_files_in_the_way_is_refused_untouched(stapes, run, name):
    before = fill(run, name)
    assert "run " in complaint(stapes.train(status=1))
    assert digests(run) == before


def test_files_that_are_not_in_the_way_stay(stapes, run):
    before = fill(run, "notes.txt", "checkpoints/epoch-1.pt", "tensorboard/events.out.tfevents.1.a")
    stapes.train(save_interval=1, keep_last=1)
    assert before.items() < digests(run).items()


def test_a_run_whose_checkpoints_were_removed_keeps_its_models(stapes, run):
    stapes.train()
    shutil.rmtree(run / "checkpoints")
    before = digests(run)
    assert "no checkpoint to resume from" in complaint(stapes.train(status=1))
    assert digests(run) == before


def test_the_saved_config_repeats_the_run(stapes, run, tmp_path, model, training):
    shutil.copy(training["train"], tmp_path / "relative.csv")
    flags = {"freeze": "encoder.conv1", "dropout": 0.1, "seed": 7, "betas": "0.8,0.9", "lr": 4e-5}
    stapes.train(base=model, train="relative.csv", language=None, **flags)
    stapes.folder = run
    stapes.run("train", config="config.yaml", exp="../other")
    assert outcome(tmp_path / "other") == outcome(run)
    assert "resuming" in stapes.run("train", config="config.yaml").stderr


def test_later_files_win_flags_win_over_files_and_paths_are_relative_to_their_file(
    stapes, tmp_path, training
):
    shutil.copytree(training["base"].parent, tmp_path / "recipe")
    shutil.copy(training["train"], tmp_path / "recipe/rows.csv")
    (tmp_path / "recipe/a.yaml").write_text(
        "base: config.json\ntrain: rows.csv\nval: missing.csv\nlanguage: en\n"
        "sched: constant\nwarmup: 0\nlr: 1\nbatch_size: 1\nepochs: 9\n"
    )
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/b.yaml").write_text(
        "exp: out\nval: null\nlr: 2\nbatch-size: 3\nmax-steps: 2\n"
    )
    stapes.run("train", "--lr=1e-3", config=["recipe/a.yaml", "mine/b.yaml"])
    assert column(tmp_path / "mine/out", "lr") == [1e-3, 1e-3]
    assert column(tmp_path / "mine/out", "utterances") == [3, 3]


def test_a_tilde_means_home_where_no_shell_expands_it(stapes, tmp_path):
    stapes.train(exp="~/run", max_steps=1)
    assert checkpoints(tmp_path / "home/run") == [0, 1]
