"""A kill or a full disk, at any moment, leaves whole checkpoints and changes no byte of the result.

STAPES_KILLS=100 asks for so many random kills, and STAPES_FAULT_STRIDE=1 for a fault at every
change to the file system. `pytest -s` shows the counts.
"""

import copy
import json
import os
import random
import shutil
import signal
import time
import zlib
from contextlib import suppress
from functools import partial
from itertools import count

import pytest
from end_to_end.archives import FIXTURES
from end_to_end.program import (
    TIMEOUT_SECONDS,
    checkpoints,
    column,
    digests,
    finish,
    history,
    outcome,
    wait_until,
)

KILLS = int(os.environ.get("STAPES_KILLS", 6))
STRIDE = int(os.environ.get("STAPES_FAULT_STRIDE", 59))
NOISY = {"augment": "on", "dropout": 0.1, "monitor": "loss"}
NEVER = 10**9
NO_SPACE = "No space left on device"
REPORT_WARNING = "warning: the report may be out of date: cannot "


@pytest.fixture(params=["whisper", "nemo"])
def program(request, stapes, nemo):
    nemo.training |= {"val": FIXTURES / "clips.json", "batch_size": 2}
    return stapes if request.param == "whisper" else nemo


def assert_whole(run):
    """Each checkpoint matches its checksums, and best/ and last/ each match a checkpoint."""
    models = []
    for step in checkpoints(run):
        folder = run / f"checkpoints/step-{step}"
        sums = json.loads((folder / "checkpoint.json").read_text())["crc32"]
        assert sums == {name: zlib.crc32((folder / name).read_bytes()) for name in sums}
        names = sums.keys() - {"state.json", "optimizer.safetensors"}
        models.append({name: digests(folder)[name] for name in names})
    for folder in filter(os.path.exists, [run / "best", run / "last"]):
        assert any(digests(folder).items() >= model.items() for model in models)


def litter(run):
    return [path for pattern in ("*.partial", ".replaced-*") for path in run.rglob(pattern)]


def half_made(run):
    """The folders that a save is filling or emptying, told apart from earlier ones by time."""
    found = set()
    for path in (run / ".partial", run / "checkpoints/.partial"):
        with suppress(FileNotFoundError):
            found.add((path, path.stat().st_ctime_ns))
    return found


@pytest.mark.heavy
def test_kills_at_random_moments_change_nothing(program, tmp_path, run):
    flags = NOISY | {"max_steps": 24, "val_interval": 4, "save_interval": 2}
    began = time.monotonic()
    program.train(exp="alone", **flags)
    seconds = time.monotonic() - began
    draw = random.Random(0)

    def kill(aimed):
        """Whether that was within a save; None if the run ended first."""
        stale = half_made(run)
        process = program.start(program.training_command(**flags))
        if aimed:
            wait_until(process, lambda: half_made(run) - stale)
        time.sleep(draw.uniform(0, 0.002 if aimed else seconds / 3))
        process.kill()
        assert process.wait() in (0, -signal.SIGKILL), process.communicate()
        assert "damaged" not in finish(process, process.returncode).stderr
        assert_whole(run)
        return bool(half_made(run) - stale) if process.returncode else None

    kills = []
    runs = 0
    while len(kills) < KILLS or not any(kills):
        runs += 1
        assert runs < 10 * KILLS
        while len(kills) < KILLS or not any(kills):
            if (within_save := kill(aimed=len(kills) % 3 == 2)) is None:
                break
            kills.append(within_save)
        program.train(**flags)
        assert outcome(run) == outcome(tmp_path / "alone") and not litter(run)
        assert digests(run / "checkpoints") == digests(tmp_path / "alone/checkpoints")
        assert column(run, "step") == list(range(1, 25))
        shutil.rmtree(run)
    print(f"\n{len(kills)} kills over {runs} runs, {sum(kills)} of them within a save")


def with_fault(program, build, fault, at, plain=False):
    """The program under tests/train/faults.c, which also spares it the wait for the disk."""
    faulty = copy.copy(program)
    faulty.environment = program.environment | ({"FAULT_PLAIN": "1"} if plain else {})
    faulty.environment |= {"FAULT": fault, "FAULT_AT": str(at)}
    faulty.environment["LD_PRELOAD"] = str(build / "tests/train/libfaults.so")
    faulty.environment["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
    return faulty


def struck(faulty, command):
    """Runs the command. False if it was done before the fault's turn came."""
    process = faulty.start(command)
    _, notices = process.communicate(timeout=TIMEOUT_SECONDS)
    if "the fault strikes" not in notices:
        assert process.returncode == 0, notices
        return False
    if faulty.environment["FAULT"] == "kill":
        assert process.returncode == -signal.SIGKILL, notices
    elif process.returncode == 0:  # only the report was struck, which a run can do without
        assert any(REPORT_WARNING in line and NO_SPACE in line for line in notices.splitlines())
    else:
        last_line = notices.splitlines()[-1]
        assert process.returncode == 1 and last_line.startswith("stapes: "), notices
        assert "cannot " in last_line and last_line.endswith(NO_SPACE), notices
    return True


@pytest.mark.heavy
@pytest.mark.parametrize(("fault", "first"), [("full", 1), ("hiccup", 20), ("kill", 40)])
def test_a_fault_at_any_write_changes_nothing(program, build, tmp_path, run, fault, first):
    flags = NOISY | {"max_steps": 2, "save_interval": 1, "keep_last": 1, "keep_best": 1}
    program.train(exp="alone", **flags)
    expected = outcome(tmp_path / "alone")
    faults = 0
    for at in count(1 + (first - 1) % STRIDE, STRIDE):
        faulty = with_fault(program, build, fault, at)
        if not struck(faulty, program.training_command(**flags)):
            break
        assert_whole(run)
        if fault != "kill":
            assert not litter(run)
            assert all(path.read_text()[-1:] in "\n" for path in run.glob("*.jsonl"))
        assert "damaged" not in with_fault(program, build, "none", NEVER).train(**flags).stderr
        assert outcome(run) == expected and not litter(run), at
        faults += 1
        shutil.rmtree(run)
    print(f"\n{faults} faults")
    assert faults * STRIDE > 100


@pytest.mark.heavy
def test_no_checkpoint_follows_a_line_of_metrics_that_was_lost(nemo, build, tmp_path, run):
    nemo.train(exp="alone")
    for at in count(1):
        faulty = with_fault(nemo, build, "hiccup", at)
        process = faulty.start(nemo.training_command())
        _, notices = process.communicate(timeout=TIMEOUT_SECONDS)
        assert process.returncode == (0 if REPORT_WARNING in notices else 1), notices
        if "cannot write run/metrics.jsonl" in notices and column(run, "step") == [1]:
            break
        shutil.rmtree(run, ignore_errors=True)
    assert not checkpoints(run)
    nemo.train()
    assert history(run) == history(tmp_path / "alone")


@pytest.mark.heavy
def test_no_kill_costs_a_users_files_beside_the_model(nemo, build, tmp_path, run):
    """The run is one that was killed between its last checkpoint and the copy of that to last/.
    Its file system is the hard case: it has no links, and cannot exchange two names."""
    nemo.train(exp="before", max_steps=1)
    ready = tmp_path / "ready"
    nemo.train(exp=ready)
    shutil.rmtree(ready / "last")
    shutil.copytree(tmp_path / "before/last", ready / "last")
    (ready / "last/notes").mkdir()
    (ready / "last/notes/card.md").write_text("my model card")
    expected = digests(ready / "last") | digests(ready / "best")
    for at in count(1):
        shutil.copytree(ready, run)
        killed = struck(with_fault(nemo, build, "kill", at, plain=True), nemo.training_command())
        with_fault(nemo, build, "none", NEVER, plain=True).train()
        assert digests(run / "last") == expected and not litter(run), at
        shutil.rmtree(run)
        if not killed:
            break
    assert at > 20


def test_hypotheses_that_cannot_be_written_leave_the_old_ones(nemo, build, tmp_path):
    flags = {"model": nemo.training["base"], "data": FIXTURES / "clips.json", "threads": 1}
    hyps = tmp_path / "hyps.json"
    hyps.write_text("old")
    for at in range(1, 5):  # opening, writing, syncing and renaming
        assert struck(with_fault(nemo, build, "full", at), nemo.command("eval", hyps=hyps, **flags))
        assert hyps.read_text() == "old" and not litter(tmp_path)
    assert NO_SPACE in nemo.run("eval", hyps="/dev/full", status=1, **flags).stderr


@pytest.mark.heavy
def test_results_that_cannot_be_printed_are_an_error(nemo):
    model, audio = FIXTURES / "streaming.nemo", FIXTURES / "tones.flac"
    for command in [
        nemo.command("transcribe", audio, model=model, threads=1),
        nemo.command("transcribe", audio, model=model, threads=1, format="json"),
        nemo.command("transcribe", audio, model=model, threads=1, stream=True),
        nemo.command("eval", model=model, data=FIXTURES / "clips.json", threads=1),
        nemo.command("info", model),
        nemo.training_command(),
    ]:
        with open("/dev/full", "w") as full:
            result = finish(nemo.start(command, stdout=full), 1)
        assert result.stderr.endswith(f"standard output: {NO_SPACE}\n")
        result = finish(nemo.start(command, preexec_fn=partial(os.close, 1)), 1)
        assert result.stderr.endswith("standard output: Bad file descriptor\n")


def test_notices_for_a_closed_stream_land_in_no_file(nemo, tmp_path, run):
    nemo.train(exp="alone")
    finish(nemo.start(nemo.training_command(), preexec_fn=partial(os.close, 2)), 0)
    assert outcome(run) == outcome(tmp_path / "alone")
    assert (run / ".stapes-lock").read_bytes() == b""
