"""Launching ranks, stopping them, and losing one."""

import os
import signal
import subprocess
import time
from functools import partial

import pytest
from end_to_end.archives import fixture
from end_to_end.program import (
    checkpoints,
    column,
    complaint,
    events,
    finish,
    outcome,
    wait_until,
)
from end_to_end.teams import assert_same_steps, is_sanitized, on_ranks, rank_processes, write_clips
from end_to_end.tones import write_csv, write_manifest

ENDLESS = {"max_steps": 10**6, "val": None, "save_interval": 10**6, "batch_size": 2}
SECONDS_TO_END = 10


def start_until(program, command, run, step=1):
    process = program.start(command)
    wait_until(process, lambda: len(column(run, "step")) >= step)
    return process


def assert_all_end(folder):
    deadline = time.monotonic() + SECONDS_TO_END
    while rank_processes(folder):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def launched(program, *parts):
    """mpiexec's command, with a rank for each part's flags."""
    words = ["mpiexec.mpich"]
    for flags in parts:
        words += ["-n", "1", *program.training_command(**flags), ":"]
    return words[:-1]


def need_open_mpi(program):
    if not (program.path.parent / "stapes-openmpi.so").exists() or is_sanitized(program):
        pytest.skip("it needs Open MPI, which leaks")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("mpi", "target", "number"),
    [
        ("mpich", 1, signal.SIGTERM),
        ("mpich", "stapes", signal.SIGINT),
        ("openmpi", "stapes", signal.SIGTERM),
    ],
)
def test_a_signal_to_any_rank_saves(stapes, run, tmp_path, mpi, target, number):
    if mpi == "openmpi":
        need_open_mpi(stapes)
    stapes.environment["STAPES_MPI"] = mpi
    process = start_until(stapes, stapes.training_command(devices=2, shard=True, **ENDLESS), run)
    os.kill(process.pid if target == "stapes" else rank_processes(tmp_path)[target], number)
    assert finish(process, 75).stdout.count("Saved and stopped") == 1
    assert checkpoints(run) == column(run, "step")[-1:]


@pytest.mark.heavy
def test_a_signal_to_one_rank_stops_the_others_validation(stapes, run, tmp_path, english):
    many = write_csv(tmp_path / "many.csv", english * 4000)
    process = stapes.start(stapes.training_command(devices=2, val=many, batch_size=1))
    wait_until(process, (run / "metrics.jsonl").exists)
    time.sleep(0.5)
    os.kill(rank_processes(tmp_path)[1], signal.SIGTERM)
    assert_all_end(tmp_path)
    finish(process, 75)
    assert not events(run, "val")


@pytest.mark.heavy
@pytest.mark.parametrize("shard", [None, True])
def test_killing_a_rank_and_starting_again_gives_the_same_bytes(stapes, run, tmp_path, shard):
    flags = {"devices": 2, "shard": shard, "dropout": 0.1, "batch_size": 2}
    flags |= {"max_steps": 120, "save_interval": 7, "val_interval": 60}
    stapes.train(exp="alone", **flags)
    process = start_until(stapes, stapes.training_command(**flags), run, 10)
    os.kill(rank_processes(tmp_path)[1], signal.SIGKILL)
    assert_all_end(tmp_path)
    result = finish(process, 1)
    assert "a rank died" in result.stderr and "BAD TERMINATION" in result.stdout
    assert "resuming" in stapes.train(**flags).stderr
    assert outcome(run) == outcome(tmp_path / "alone")
    assert not list(run.glob("checkpoints/.*"))


@pytest.mark.heavy
def test_ranks_do_not_outlive_the_program(stapes, run, tmp_path):
    process = start_until(stapes, stapes.training_command(devices=2, **ENDLESS), run)
    process.kill()
    assert_all_end(tmp_path)
    finish(process, -signal.SIGKILL)


@pytest.mark.heavy
def test_an_error_of_all_ranks_is_named_once(stapes):
    assert "missing.csv" in complaint(stapes.train(status=1, devices=2, train="missing.csv"))
    assert "--freeze" in complaint(stapes.train(status=2, devices=2, freeze="nothing"))
    wrong = {"epochs": "many"}
    assert "--epochs" in complaint(finish(stapes.start(launched(stapes, wrong, wrong)), 2))


def test_an_error_of_one_rank_ends_all(stapes, run):
    said = complaint(finish(stapes.start(launched(stapes, {}, {"train": "missing.csv"})), 1))
    assert said.startswith("stapes: rank 1: missing.csv") and not run.exists()
    said = complaint(finish(stapes.start(launched(stapes, {}, {"epochs": "many"})), 2))
    assert said.startswith("stapes: rank 1: --epochs")

    rank = stapes.training_command()
    command = ["mpiexec.mpich", "-n", "1", *rank, ":", "-env", "STAPES_MPI", "none", *rank]
    assert "rank 1: STAPES_MPI=none" in finish(stapes.start(command), 1).stderr


@pytest.mark.heavy
def test_a_signal_through_mpiexec_gives_the_status_of_a_stop(stapes, run):
    process = start_until(stapes, launched(stapes, ENDLESS, ENDLESS), run)
    process.send_signal(signal.SIGUSR1)
    assert "Saved and stopped" in finish(process, 75).stdout


@pytest.mark.heavy
def test_a_signal_before_the_first_step_is_not_lost(stapes, run, tmp_path):
    os.mkfifo(tmp_path / "slow.csv")
    process = stapes.start(stapes.training_command(devices=2, train="slow.csv"))
    with open(tmp_path / "slow.csv", "w"):  # which returns once a rank is reading
        process.terminate()
        assert "stopped by a signal" in finish(process, 1).stderr
    assert not run.exists()


@pytest.mark.heavy
def test_ranks_that_differ_are_refused(stapes, tmp_path, english):
    other = write_csv(tmp_path / "other.csv", english[1:11])
    for flags, cause in [({"train": other}, "--train rows"), ({"lr": 0.1}, "options")]:
        said = complaint(finish(stapes.start(launched(stapes, {}, flags)), 1))
        assert f"ranks 0 and 1 differ in their {cause}" in said
    said = finish(stapes.start(launched(stapes, {}, {"exp": "elsewhere"})), 1).stderr
    assert "elsewhere is not on a file system that all ranks share" in said


@pytest.mark.heavy
def test_bad_data_on_one_rank_costs_none_of_the_steps_before(stapes, run, tmp_path, english):
    (tmp_path / "bad.wav").write_text("<html>404</html>")
    rows = [row | {"duration": 0.16} for row in english[:24:3]]
    rows[7]["audio_filepath"] = str(tmp_path / "bad.wav")
    flags = {"train": write_manifest(tmp_path / "rows.json", rows), "val": None, "no_shuffle": True}
    said = stapes.train(status=1, devices=2, shard=True, batch_size=1, **flags).stderr
    assert said.count("rows.json:8") == 1 and checkpoints(run) == [3]


@pytest.mark.heavy
def test_all_skip_a_step_that_is_not_finite_on_one_rank(stapes, poisoned, tmp_path, english):
    rows = [*english[:5], english[5] | {"text": "q" * 12}]
    flags = poisoned | {"train": write_csv(tmp_path / "rows.csv", rows), "max_steps": 7}
    for form in (on_ranks(1, batch=2), on_ranks(2, True, batch=2)):
        stapes.train(**flags | form)
        assert len(events(tmp_path / form["exp"], "skip")) == 2
    assert_same_steps(tmp_path / "2-sharded", tmp_path / "1")


@pytest.mark.heavy
def test_a_full_disk_on_one_rank_leaves_the_last_checkpoint(stapes, build, run):
    if is_sanitized(stapes):
        pytest.skip("the launcher cannot preload before a sanitizer")
    flags = {"val": None, "shard": True, "batch_size": 2}
    stapes.train(devices=2, max_steps=2, **flags)
    command = launched(stapes, flags, flags)
    last = len(command) - command[::-1].index(str(stapes.path)) - 1
    command[last:last] = ["prlimit", "--fsize=20000"]
    stapes.environment["UCX_TLS"] = "sysv,self"  # its shared memory is otherwise a file
    said = finish(stapes.start(command), 1).stderr
    assert "stapes: rank 1: " in said and "too large" in said
    assert checkpoints(run) == [2] and not list(run.glob("checkpoints/.*"))


def test_wrong_launchers(stapes, run):
    command = launched(stapes, {"devices": 3}, {"devices": 3})
    assert "the launcher has started 2 ranks" in complaint(finish(stapes.start(command), 2))
    plain = stapes.environment
    for variables, advice in [
        ({"WORLD_SIZE": "2", "RANK": "0", "LOCAL_RANK": "0"}, "torchrun"),
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0"}, "--mpi=pmi2"),
    ]:
        stapes.environment = plain | variables
        assert advice in complaint(stapes.train(status=2))
    assert not run.exists()


def test_the_launcher_of_another_mpi(stapes, run):
    need_open_mpi(stapes)
    stapes.environment["STAPES_MPI"] = "mpich"
    launcher = ["mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    said = finish(stapes.start(launcher + stapes.training_command()), 2).stderr
    assert "2 ranks were started, but mpich finds 1" in said and not run.exists()


def test_one_process_loads_no_mpi(stapes, run):
    process = start_until(stapes, stapes.training_command(**ENDLESS), run)
    with open(f"/proc/{process.pid}/maps") as maps:
        libraries = [line.split("/")[-1] for line in maps]
    process.terminate()
    finish(process, 75)
    assert any("libc.so" in name for name in libraries)
    assert not any("mpi" in name for name in libraries)


@pytest.mark.heavy
def test_ranks_share_out_the_cores(stapes):
    stapes.environment.pop("OMP_NUM_THREADS", None)

    def threads(devices):
        said = stapes.train(exp=devices, devices=devices, threads=None, max_steps=1).stderr
        return int(said.split(" thread")[0].split()[-1])

    assert threads(2) == max(threads(1) // 2, 1)


@pytest.fixture
def hosts(tmp_path):
    """Two network namespaces with a cable between them, and a command that enters one by its
    address, as ssh would."""
    names = [f"stapes{os.getpid()}-{side}" for side in (1, 2)]
    ip = partial(subprocess.run, check=True, capture_output=True)
    try:
        for name in names:
            ip(["ip", "netns", "add", name])
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("network namespaces need iproute2 and root")
    try:
        ends = [["name", "cable", "netns", name] for name in names]
        ip(["ip", "link", "add", *ends[0], "type", "veth", "peer", *ends[1]])
        for side, name in enumerate(names, 1):
            ip(["ip", "-n", name, "address", "add", f"10.7.0.{side}/24", "dev", "cable"])
            for device in ("cable", "lo"):
                ip(["ip", "-n", name, "link", "set", device, "up"])
        for name in names:  # the kernel takes a moment to find the cable live
            deadline = time.monotonic() + SECONDS_TO_END
            while b"state UP" not in ip(["ip", "-n", name, "link", "show", "cable"]).stdout:
                assert time.monotonic() < deadline
                time.sleep(0.05)
        enter = tmp_path / "enter"
        enter.write_text(
            '#!/bin/sh\n[ "$1" != -x ] || shift\nside=${1##*.}\nshift\n'
            f'exec ip netns exec "stapes{os.getpid()}-$side" sh -c "$*"\n'
        )
        enter.chmod(0o755)
        yield names, enter
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


@pytest.mark.heavy
def test_two_hosts_train_over_tcp(nemo, hosts, tmp_path):
    names, enter = hosts
    nemo.training |= {"base": fixture("hybrid"), "train": write_clips(tmp_path / "clips.json", 13)}
    nemo.training |= {"max_steps": 20, "dropout": 0.1, "lr": 1e-4, "save_interval": 3}
    nemo.train(**on_ranks(1))
    nemo.environment["UCX_TLS"] = "tcp,self"
    launcher = ["ip", "netns", "exec", names[0], "mpiexec.mpich", "-iface", "cable"]
    launcher += ["-launcher", "ssh", "-launcher-exec", str(enter), "-hosts", "10.7.0.1,10.7.0.2"]

    def command(name):
        return launcher + nemo.training_command(exp=name, batch_size=3, shard=True)

    assert "ranks: 2, of which 1 on this" in finish(nemo.start(command("tcp")), 0).stderr
    assert_same_steps(tmp_path / "tcp", tmp_path / "1")
    counter = ["ip", "netns", "exec", names[1], "cat", "/sys/class/net/cable/statistics/rx_bytes"]
    assert int(subprocess.check_output(counter)) >= sum(column(tmp_path / "tcp", "bytes_sent"))

    process = start_until(nemo, command("killed"), tmp_path / "killed", 5)
    os.kill(rank_processes(tmp_path)[1], signal.SIGKILL)
    assert_all_end(tmp_path)
    process.communicate(timeout=SECONDS_TO_END)
    assert process.returncode != 0
    assert "resuming" in finish(nemo.start(command("killed")), 0).stderr
    assert outcome(tmp_path / "killed") == outcome(tmp_path / "tcp")
