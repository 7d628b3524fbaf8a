"""What a release has stored opens and resumes: the promise of docs/compatibility.md.

A failure here is a fault of the program. The fixtures are never made again."""

import hashlib
import json
import re
import shutil
import zipfile
import zlib

import pytest
from end_to_end import make_frozen_runs
from end_to_end.frozen_runs import (
    CHECKSUMS,
    SETS,
    FrozenRun,
    checksum_list,
    distance,
    frozen_runs,
    read_weights,
)
from end_to_end.program import (
    Stapes,
    checkpoints,
    complaint,
    digests,
    history,
    record,
    tensor_places,
)

# The SHA-256 of each set's list of checksums.
SEALS = {"1": "9da2f6f3d605b26f92811a991559c0f4d548c92f9dcc0acf62573ce2c26438db"}

TOLERANCE = 1e-4  # of a loss or a gradient's norm
WEIGHT_TOLERANCE = 1e-3  # as a share of the way that the weights have still to go
EXACT = ["event", "step", "epoch", "set", "utterances", "audio_seconds"]
PATHS = ["base", "train", "val", "tokenizer"]
EXPORTS = {"whisper": "hf", "nemo": "nemo", "espnet": "espnet", "funasr": "funasr"}

each_run = pytest.mark.parametrize("frozen", frozen_runs(), ids=str)
WHISPER, ESPNET = FrozenRun(SETS / "1", "whisper"), FrozenRun(SETS / "1", "espnet")


@pytest.fixture
def program(build, tmp_path):
    return Stapes(build / "stapes", tmp_path)


def newest(run):
    return run / "checkpoints" / f"step-{checkpoints(run)[-1]}"


def read_json(path):
    return json.loads(path.read_text())


def steps_and_validations(lines):
    return [line for line in lines if line["event"] != "diagnosis"]


def assert_same_metrics(run, frozen, after=-1):
    expected = [line for line in frozen.facts["metrics"] if line["step"] > after]
    lines = zip(steps_and_validations(history(run)), steps_and_validations(expected), strict=True)
    for ours, theirs in lines:
        for key, value in theirs.items():
            if key in EXACT:
                assert ours[key] == value, (key, theirs)
            elif key in ("lr", "eps"):
                assert ours[key] == pytest.approx(value, rel=1e-9), (key, theirs)
            elif key.endswith(("loss", "grad_norm")):
                assert ours[key] == pytest.approx(value, rel=TOLERANCE), (key, theirs)


def assert_same_weights(run, frozen):
    expected = read_weights(frozen.end)
    way = distance(read_weights(frozen.set / frozen.name / "last"), expected)
    assert distance(read_weights(run / "last"), expected) < WEIGHT_TOLERANCE * way


def assert_same_end(run, frozen):
    assert_same_metrics(run, frozen)
    assert_same_weights(run, frozen)


@pytest.mark.parametrize("name", sorted(path.name for path in SETS.glob("[0-9]*")))
def test_a_set_is_as_it_was_released(name):
    listed = (SETS / name / CHECKSUMS).read_bytes()
    assert hashlib.sha256(listed).hexdigest() == SEALS[name]
    assert checksum_list(SETS / name).splitlines() == listed.decode().splitlines()


def test_a_set_is_not_made_again():
    with pytest.raises(SystemExit, match="never made again"):
        make_frozen_runs.main("no-such-program", "1")


@each_run
def test_a_run_resumes_elsewhere_to_the_end_that_it_would_have_had(program, tmp_path, frozen):
    run = frozen.thaw(tmp_path)
    lines = (run / "metrics.jsonl").read_text()
    settings = read_json(newest(run) / "state.json")["settings"]
    notices = program.run(*frozen.facts["command"]).stderr
    assert f"after step {frozen.facts['step']}" in notices
    assert (run / "metrics.jsonl").read_text().startswith(lines)
    assert_same_end(run, frozen)

    # A default that has changed must not reach a run that began under the old one.
    now = read_json(newest(run) / "state.json")["settings"]
    assert [key for key in settings if key not in PATHS and now[key] != settings[key]] == []
    scored = [line for line in frozen.facts["metrics"] if line["event"] == "val" and line["step"]]
    assert record(run / "best")["step"] == min(scored, key=lambda line: line["loss"])["step"]


@each_run
def test_its_models_open_whole(program, tmp_path, frozen):
    run = frozen.thaw(tmp_path)
    before = digests(run)
    for model, merged in [("best", "best"), ("last", "last"), (newest(run), "last")]:
        stored, facts = record(run / model), program.json("info", run / model)
        assert {key: facts[key] for key in stored} == stored

        out = tmp_path / f"exported-{(run / model).name}"
        out = out.with_suffix(".nemo") if facts["family"] == "nemo" else out
        program.run("export", model=run / model, to=EXPORTS[facts["family"]], out=out)
        # Only LoRA's merging rounds.
        allowed = 1e-6 if (run / model / "lora.json").exists() else 0
        assert distance(read_weights(out), read_weights(run / merged)) <= allowed

        flags = {"max_tokens": 4} if "--max-tokens" in frozen.facts["command"] else {}
        flags |= {"decoder": "ctc"} if facts["family"] == "espnet" else {}  # as it was validated
        scores = program.json("eval", model=run / model, data="inputs/dev.json", threads=1, **flags)
        assert scores["utterances"] == 2
        if stored["scored_at_step"] == stored["step"]:
            assert scores["cer"] == pytest.approx(stored["scores"]["dev"]["cer"])
    assert digests(run) == before


def test_shards_resume_in_one_process(program, tmp_path):
    frozen = FrozenRun(SETS / "1", "whisper-sharded")
    run = frozen.thaw(tmp_path)
    program.run(*(word for word in frozen.facts["command"] if word != "--shard"), devices=1)
    assert_same_end(run, frozen)


def test_a_snapshot_resumes_without_its_folder(program, tmp_path):
    run = ESPNET.thaw(tmp_path)
    shutil.move(run / "snapshot.ep.1", tmp_path)
    shutil.rmtree(run)
    program.run(*ESPNET.facts["command"], resume="snapshot.ep.1")
    assert_same_metrics(run, ESPNET, after=4)
    assert_same_weights(run, ESPNET)


def test_its_config_file_and_its_newest_checkpoint_are_enough(program, tmp_path):
    run = WHISPER.thaw(tmp_path)
    shutil.rmtree(tmp_path / "inputs/whisper")
    for name in ["best", "last", "tensorboard", ".report"]:
        shutil.rmtree(run / name)
    (run / ".stapes-lock").unlink()
    places = {"train": "inputs/train.json", "val": "inputs/dev.json", "exp": run}
    program.run("train", config=run / "config.yaml", time_limit=1000, **places)
    assert_same_end(run, WHISPER)


def test_the_config_file_of_asr_train_resumes_its_run(program, tmp_path):
    run = ESPNET.thaw(tmp_path)
    places = {"train_json": "inputs/train.json", "valid_json": "inputs/dev.json", "outdir": run}
    places["preprocess_conf"] = "inputs/preprocessing.yaml"
    program.run("asr_train", config=run / "config.yaml", time_limit=1000, **places)
    assert_same_end(run, ESPNET)


def test_a_tokenizer_may_move_but_not_be_swapped(program, tmp_path):
    frozen = FrozenRun(SETS / "1", "nemo-citrinet")
    frozen.thaw(tmp_path)
    assert "which is gone" in program.run(*frozen.facts["command"]).stderr
    shutil.copytree(tmp_path / "inputs/tokenizer", tmp_path / "other")
    for other in ["other", "char"]:
        refusal = program.run(*frozen.facts["command"], tokenizer=other, status=1).stderr
        assert "cannot resume: --tokenizer was" in refusal


def test_the_lender_of_first_weights_may_move_but_not_be_swapped(program, tmp_path):
    lender = ESPNET.thaw(tmp_path)
    command = [*ESPNET.facts["command"], "--outdir", "run", "--max-steps", "1"]
    program.run(*command, enc_init=lender / "model.loss.best")
    assert "--enc-init was" in program.run(*command, enc_init=lender / "last", status=1).stderr
    moved = lender.rename(tmp_path / "moved")
    assert "which is gone" in program.run(*command, enc_init=moved / "model.loss.best").stderr


def rewrite(checkpoint, name, content):
    """So that the checkpoint stays sound."""
    (checkpoint / name).write_bytes(content)
    manifest = read_json(checkpoint / "checkpoint.json")
    manifest["crc32"][name] = zlib.crc32(content)
    (checkpoint / "checkpoint.json").write_text(json.dumps(manifest))


def change_state(checkpoint, **changes):
    state = read_json(checkpoint / "state.json") | changes
    rewrite(checkpoint, "state.json", json.dumps(state).encode())


def lose_first_moments(checkpoint):
    path = min(checkpoint.glob("optimizer*"))
    content = bytearray(path.read_bytes())
    for name, at in tensor_places(content).items():
        if name.endswith((".exp_avg", ".acc_delta")):
            content[at] = bytes(at.stop - at.start)
    rewrite(checkpoint, path.name, content)


def lose_position(checkpoint):
    change_state(checkpoint, position=0)


def draw_anew(checkpoint):
    change_state(checkpoint, redraw=1)


@pytest.mark.heavy
@each_run
@pytest.mark.parametrize("spoil", [lose_first_moments, lose_position, draw_anew])
def test_the_tolerances_let_no_lost_state_pass(program, tmp_path, frozen, spoil):
    run = frozen.thaw(tmp_path)
    spoil(newest(run))
    program.run(*(word for word in frozen.facts["command"] if word != "--shard"), devices=1)
    with pytest.raises((AssertionError, ValueError)):
        assert_same_metrics(run, frozen)
    with pytest.raises(AssertionError):
        assert_same_weights(run, frozen)


def from_the_future(manifest):
    return json.dumps(json.loads(manifest) | {"format": 1000})


def test_a_newer_checkpoint_is_refused_and_left_alone(program, tmp_path):
    run = WHISPER.thaw(tmp_path)
    checkpoint = newest(run)
    manifest = checkpoint / "checkpoint.json"
    manifest.write_text(from_the_future(manifest.read_text()))
    before = digests(tmp_path)
    for words in [
        WHISPER.facts["command"],
        [*WHISPER.facts["command"], "--exp", "other", "--base", checkpoint],
        ["info", checkpoint],
        ["eval", "--model", checkpoint, "--data", "inputs/dev.json"],
        ["export", "--model", checkpoint, "--to", "hf", "--out", "other"],
        ["export", "--model", run, "--average", 1, "--to", "hf", "--out", "other"],
    ]:
        refusal = complaint(program.run(*words, status=1))
        assert "has format 1000" in refusal and "use a newer one" in refusal
    assert digests(tmp_path) == before

    known = int(re.search(r"reads up to (\d+)", refusal)[1])
    stored = {read_json(path)["format"] for path in SETS.glob("*/*/checkpoints/*/checkpoint.json")}
    assert stored == set(range(1, known + 1)), "each format needs a frozen run"


def test_a_newer_snapshot_is_refused_before_its_state_is_read(program, tmp_path):
    run = ESPNET.thaw(tmp_path)
    changes = {"checkpoint.json": from_the_future, "state.json": lambda _: "{}"}
    with (
        zipfile.ZipFile(run / "snapshot.ep.1") as old,
        zipfile.ZipFile(tmp_path / "new", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, changes.get(name.split("/")[-1], bytes)(old.read(name)))
    before = digests(tmp_path)
    refusal = program.run(*ESPNET.facts["command"], resume="new", status=1).stderr
    assert "new has format 1000" in refusal
    assert digests(tmp_path) == before
