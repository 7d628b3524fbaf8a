"""The program with a GPU, which is the emulator's, and without one."""

import json
import shutil
from pathlib import Path

import pytest
from end_to_end.archives import FIXTURES, fixture
from end_to_end.profiles import assert_profile_adds_up
from end_to_end.program import Stapes, checkpoints, column, complaint, finish
from end_to_end.teams import assert_same_steps, on_ranks, write_clips

TESTING = "testing the kernels"


def with_emulator(program, build, home):
    plugin = build / "tests/emulator/emulated.so"
    if not plugin.exists():
        pytest.skip("the emulator needs the CUDA toolkit's headers")
    if b"__asan_init" in (build / "stapes").read_bytes():
        pytest.skip("CTest has run the kernel cases under the sanitizers, which takes long")
    program.environment |= {
        "STAPES_CUDA_PLUGIN": str(plugin),
        "CUDA_VISIBLE_DEVICES": "0",
        "XDG_CACHE_HOME": str(home),
    }
    return program


@pytest.fixture(scope="module")
def tested(build, store, training):
    """A cache in which the emulated card has passed in bf16."""
    program = with_emulator(Stapes(build / "stapes", store, training), build, store / "cache")
    assert TESTING in program.train(exp="first-on-the-card", max_steps=1).stderr
    return store / "cache"


@pytest.fixture
def gpu(stapes, build, tested, tmp_path):
    return with_emulator(stapes, build, shutil.copytree(tested, tmp_path / "cache"))


def test_without_a_gpu(stapes):
    assert "--device cuda: " in complaint(stapes.train(status=1, device="cuda"))
    assert "choose fp32 or bf16" in complaint(stapes.train(status=2, precision="fp8"))
    said = stapes.train(precision="bf16-mixed").stderr
    assert "on cpu (" in said and "the CPU computes in fp32" in said


def test_a_run_takes_the_gpu_and_moves_between_devices(gpu, tmp_path, run):
    flags = {"sched_steps": 4, "lr": 0.0003}
    gpu.train(exp="cpu", device="cpu", **flags)
    said = gpu.train(max_steps=2, precision="16-mixed", **flags).stderr
    assert "on cuda (emulator, bf16)" in said and "is taken as bf16" in said
    assert TESTING not in said
    assert "resuming" in gpu.train(max_steps=3, device="cpu", **flags).stderr
    assert "resuming" in gpu.train(**flags).stderr
    for key in ("loss", "grad_norm"):
        assert column(run, key) == pytest.approx(column(tmp_path / "cpu", key), rel=0.02)
    assert "using cuda" in gpu.run("eval", model=run, data=gpu.training["val"]).stderr


def test_it_transcribes_as_the_cpu_does(gpu, model, store):
    flags = {"model": model, "data": store / "both.csv"}
    assert gpu.hypotheses(device="cuda", **flags) == gpu.hypotheses(device="cpu", **flags)


def test_a_step_allocates_nothing_and_waits_once(gpu, tmp_path):
    def events(steps):
        log = tmp_path / f"{steps}.log"
        gpu.environment["EMULATOR_LOG"] = str(log)
        gpu.train(exp=f"run{steps}", max_steps=steps, val=None, save_interval=100)
        lines = log.read_text().split()
        return lines.count("allocate"), lines.count("wait")

    allocations, waits = events(3)
    assert events(8) == (allocations, waits + 5)


def test_the_plan_covers_the_gpu(gpu):
    assert "scratch 9" in gpu.train().stderr
    assert "needs at least" in complaint(gpu.train(status=1, exp="small", memory=0.008))


def test_a_failure_of_the_card_ends_the_run_and_saves_nothing(gpu, run):
    gpu.environment["EMULATOR_FAIL_AT"] = "500"
    said = gpu.train(status=1, val=None, max_steps=8, save_interval=1, keep_last=1).stderr
    assert "cuda (emulator, bf16) failed while" in said and "illegal memory access" in said
    last = checkpoints(run)[-1]
    assert json.loads((run / f"checkpoints/step-{last}/state.json").read_text())["step"] == last

    del gpu.environment["EMULATOR_FAIL_AT"]
    gpu.train(val=None, max_steps=8, save_interval=1, keep_last=1)
    gpu.train(exp="whole", val=None, max_steps=8)
    assert column(run, "loss") == column(run.parent / "whole", "loss")


def test_wrong_fused_kernels_give_way_to_the_plain_ones(stapes, build, tmp_path):
    gpu = with_emulator(stapes, build, tmp_path / "cache")
    gpu.environment["EMULATOR_FAULT"] = "mma"
    said = gpu.train(max_steps=1).stderr
    assert "fused attention failed its test (attention, case" in said
    assert "on cuda (emulator, bf16, plain attention)" in said

    said = gpu.train(max_steps=2).stderr
    assert "fused attention failed" in said and TESTING not in said


def test_a_wrong_plain_kernel_refuses_the_run(stapes, build, tmp_path, run):
    gpu = with_emulator(stapes, build, tmp_path / "cache")
    gpu.environment["EMULATOR_FAULT"] = "blas"
    assert "failed its self-test" in gpu.train(status=1).stderr
    assert not run.exists()


def test_a_card_that_cannot_be_used_is_named(stapes, build, tmp_path):
    gpu = with_emulator(stapes, build, tmp_path / "cache")
    gpu.environment["EMULATOR_FAULT"] = "old"
    assert "compute capability is 7.0" in complaint(gpu.train(status=1, device="cuda"))
    said = gpu.train().stderr
    assert "warning: using the CPU" in said and "on cpu (" in said

    gpu.environment["CUDA_VISIBLE_DEVICES"] = ""
    assert "warning: using" not in gpu.train(exp="hidden").stderr


@pytest.fixture
def gpus(gpu, build):
    """Three emulated cards, and a stand-in for NCCL."""
    plugin = gpu.environment["STAPES_CUDA_PLUGIN"]
    if b"Duplicate GPU" not in (build / "tests/emulator/emulated.so").read_bytes():
        pytest.skip("the stand-in needs NCCL's header")
    gpu.environment |= {"STAPES_NCCL": plugin, "CUDA_VISIBLE_DEVICES": "0,1,2"}
    return gpu


def test_several_gpus_take_the_steps_of_one_cpu(gpus, tested, tmp_path):
    gpus.environment["XDG_CACHE_HOME"] = str(tested)  # the next test needs its self-test in fp32
    clips = write_clips(tmp_path / "clips.json", 13)
    gpus.training = {"base": fixture("hybrid"), "train": clips, "dropout": 0.1, "lr": 1e-4}
    gpus.training |= {"max_steps": 20, "precision": "fp32", "val": FIXTURES / "clips.json"}
    gpus.training |= {"val_interval": 20}
    gpus.train(device="cpu", threads=1, **on_ranks(1))
    gpus.train(**on_ranks(1) | {"exp": "self-test", "max_steps": 1, "val": None})
    for form in (on_ranks(2), on_ranks(3, True)):
        assert "on cuda (emulator, fp32)" in gpus.train(**form).stderr
        assert_same_steps(tmp_path / form["exp"], tmp_path / "1")
    flags = {"max_steps": 2, "batch_size": 2, "devices": 2, "shard": True}
    assert "on cuda" in gpus.train(exp="bf16", **flags | {"precision": None}).stderr


def test_a_new_family_takes_the_steps_of_the_cpu(build, store, training, tmp_path):
    example = Path(__file__).parents[2] / "examples/small_ctc/config.json"
    base = tmp_path / "config.json"
    base.write_text(json.dumps(json.loads(example.read_text()) | {"width": 32}))
    flags = {"base": base, "train": training["train"], "batch_size": 6, "max_steps": 6}
    small = Stapes(build / "stapes-small-ctc", tmp_path, flags | {"threads": 1})
    with_emulator(small, build, store / "cache")
    small.train(exp="cpu", device="cpu")
    assert "on cuda (emulator, fp32)" in small.train(exp="gpu", precision="fp32").stderr
    assert_same_steps(tmp_path / "gpu", tmp_path / "cpu")


def test_too_few_gpus_or_no_nccl(gpus, run):
    assert "4 ranks, and only 3 GPUs" in complaint(gpus.train(status=1, devices=4))
    gpus.environment["EMULATOR_FAULT"] = "link"
    assert "waiting for the other GPUs" in complaint(gpus.train(status=1, devices=2))
    gpus.environment["CUDA_VISIBLE_DEVICES"] = "0"
    assert "Duplicate GPU" in complaint(gpus.train(status=1, devices=2))
    gpus.environment["STAPES_NCCL"] = "missing.so"
    assert "loading NCCL" in complaint(gpus.train(status=1, devices=2))
    assert not run.exists()


def test_a_failure_of_one_card_ends_all_ranks(gpus, run):
    rank = gpus.training_command(val=None, max_steps=8, save_interval=1, shard=True)
    command = ["mpiexec.mpich", "-n", "1", *rank, ":", "-env", "EMULATOR_FAIL_AT", "500", *rank]
    said = finish(gpus.start(command), 1).stderr
    assert "stapes: rank 1: cuda (emulator, bf16) failed while" in said
    assert "resuming" in gpus.train(val=None, max_steps=8, save_interval=1).stderr


def test_a_profile_of_the_card(gpu, run):
    gpu.train(profile=True, val=None)
    assert_profile_adds_up(run / "profile", "cuda (emulator")
