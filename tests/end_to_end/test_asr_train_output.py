"""What `stapes asr_train` leaves in --outdir, and --resume from its snapshots."""

import ast
import json
import shutil
import struct
import zipfile

import pytest
from end_to_end.program import Stapes, checkpoints, column, complaint, digests, events, history
from end_to_end.tones import write_manifest

TINY = {"elayers": 1, "eunits": 8, "eprojs": 8, "subsample": "1_2", "dunits": 8, "adim": 8}
USUAL = TINY | {"ngpu": 0, "threads": 1, "batch_size": 4, "patience": 0, "outdir": "run"}
USUAL |= {"num_save_attention": 0, "num_save_ctc": 0}
# Three steps an epoch, with random draws and with setbacks.
LONG = {"epochs": 7, "criterion": "loss", "eps": 0.01, "eps_decay": 0.5, "dropout_rate": 0.1}
LONG |= {"save_interval_iters": 8, "report_interval_iters": 2, "tensorboard_dir": "board"}
LONG |= {"num_save_attention": 1}
BEST = ["model.loss.best", "model.acc.best"]


@pytest.fixture(scope="module")
def sets(tmp_path_factory, english):
    """The dev set's texts are wrong, so that learning soon does it harm."""
    folder = tmp_path_factory.mktemp("sets")
    wrong = [row | {"text": "c c c c"} for row in english[12:15]]
    return {
        "train_json": write_manifest(folder / "train.json", english[:12]),
        "valid_json": write_manifest(folder / "dev.json", wrong),
    }


@pytest.fixture(scope="module")
def whole(build, tmp_path_factory, sets):
    """A run that nothing disturbed."""
    folder = tmp_path_factory.mktemp("whole")
    Stapes(build / "stapes", folder).run("asr_train", **(USUAL | sets | LONG))
    return folder / "run"


@pytest.fixture
def asr_train(build, tmp_path, sets):
    program = Stapes(build / "stapes", tmp_path)
    return lambda status=0, **flags: program.run("asr_train", status=status, **USUAL | sets | flags)


@pytest.fixture
def copy(whole, tmp_path):
    shutil.copytree(whole, tmp_path / "run")


def members(path, part):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if part in name}


def weights(path):
    return members(path, "/data/")


def log(run):
    return [entry | {"elapsed_time": None} for entry in json.loads((run / "log").read_text())]


def fields(message):
    """Of a protocol buffer, by their numbers."""

    def varint():
        nonlocal message
        length = next(i for i, byte in enumerate(message) if byte < 0x80) + 1
        digits, message = message[:length], message[length:]
        return sum((byte & 0x7F) << 7 * i for i, byte in enumerate(digits))

    found = {}
    while message:
        number, kind = divmod(varint(), 8)
        if kind == 0:
            found[number] = varint()
        else:
            size = varint() if kind == 2 else {1: 8, 5: 4}[kind]
            found[number], message = message[:size], message[size:]
    return found


def board(folder):
    """Each tag's steps, with a scalar or a picture."""
    (path,) = folder.glob("*tfevents*")
    content, tags = path.read_bytes(), {}
    while content:
        size = int.from_bytes(content[:8], "little")
        event, content = fields(content[12 : 12 + size]), content[16 + size :]
        if 5 in event:
            value = fields(fields(event[5])[1])
            held = struct.unpack("f", value[2])[0] if 2 in value else fields(value[4])[4]
            tags.setdefault(value[1].decode(), []).append((event[2], held))
    return tags


def array(path):
    content = path.read_bytes()
    start = 10 + int.from_bytes(content[8:10], "little")
    shape = ast.literal_eval(content[10:start].decode())["shape"]
    return shape, memoryview(content[start:]).cast("f").tolist()


def test_the_log_has_every_step_once_and_each_epochs_scores(whole):
    entries, losses = log(whole), column(whole, "loss")
    ends = [entry["iteration"] for entry in entries]
    assert ends == [step for step in range(1, 22) if step % 2 == 0 or step % 3 == 0]
    for start, entry in zip([0, *ends], entries, strict=False):
        part = losses[start : entry["iteration"]]
        assert entry["main/loss"] == pytest.approx(sum(part) / len(part))
        assert entry["epoch"] == entry["iteration"] // 3
    scores = {line["step"]: line["acc"] for line in events(whole, "val")}
    found = [(e["epoch"], e["validation/main/acc"]) for e in entries if "validation/main/acc" in e]
    assert found == [(epoch, scores[3 * epoch]) for epoch in range(1, 8)]
    figures = ["loss", "loss_ctc", "loss_att", "acc", "cer_ctc"]
    keys = {f"{side}main/{figure}" for side in ("", "validation/") for figure in figures}
    assert set(entries[-1]) == keys | {"epoch", "iteration", "elapsed_time", "eps"}


def test_the_best_files_have_the_weights_that_were_scored(whole):
    names = {path.name for path in whole.glob("snapshot*")}
    assert names == {"snapshot.iter.8", "snapshot.iter.16"} | {
        f"snapshot.ep.{epoch}" for epoch in range(1, 8)
    }
    best = min(events(whole, "val"), key=lambda line: line["loss"])
    name = f"iter.{best['step']}" if best["step"] % 3 else f"ep.{best['epoch']}"
    assert best["step"] < 21
    assert weights(whole / "model.loss.best") == weights(whole / f"snapshot.{name}")


@pytest.mark.heavy
@pytest.mark.parametrize("name", BEST)
def test_a_best_file_scores_as_its_record_says(whole, asr_train, run, name):
    figure = name.split(".")[1]
    score = (min if figure == "loss" else max)(column(whole, figure, "val"))
    assert json.loads((whole / "best_scores.json").read_text())[name][figure] == score
    # So small an eps leaves the weights where they are.
    result = asr_train(resume=whole / name, epochs=1, eps=1e-30)
    assert "only the weights" in result.stderr
    assert column(run, figure, "val") == [pytest.approx(score, rel=1e-5)]


@pytest.mark.heavy
def test_going_back_sets_the_future_aside_and_comes_to_the_same_bytes(whole, asr_train, run, copy):
    result = asr_train(resume="run/snapshot.ep.1", **LONG | {"epochs": 1})
    assert "run/set-aside/1" in result.stderr
    assert checkpoints(run) == [3] and [p.name for p in run.glob("snap*")] == ["snapshot.ep.1"]
    assert all(weights(run / name) == weights(run / "snapshot.ep.1") for name in BEST)
    assert log(run) == log(whole)[:2] and len(list(run.glob("att_ws/*"))) == 2
    before, now, aside = digests(whole), digests(run), digests(run / "set-aside" / "1")
    for name in before:
        if name.startswith(("snapshot", "att_ws", "checkpoints", "model.loss", "log", "metrics")):
            assert before[name] in (now.get(name), aside.get(name)), name

    again = asr_train(resume="run/snapshot.ep.1", **LONG)
    assert "goes on from its own checkpoints" in again.stderr
    now = digests(run)
    for name in before:
        if name.startswith(("snapshot", "att_ws", "model.", "last/")) or name.endswith("png"):
            assert now[name] == before[name] or name == "model.json", name
    assert history(run) == history(whole) and log(run) == log(whole)
    assert board(run.parent / "board") == board(whole.parent / "board")


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["ep.5", "iter.16"])
def test_a_new_folder_goes_on_exactly(whole, asr_train, run, name):
    result = asr_train(resume=whole / f"snapshot.{name}", **LONG)
    assert "begin after" not in result.stderr and not (run / "set-aside").exists()
    for file in [*BEST, "snapshot.ep.7", "best/model.pt", "loss.png"]:
        assert (run / file).read_bytes() == (whole / file).read_bytes(), file
    assert history(run) == history(whole) and log(run) == log(whole)


def test_a_snapshot_by_itself_is_enough_and_what_it_lacks_is_said(whole, asr_train, run, tmp_path):
    shutil.copy(whole / "snapshot.ep.6", tmp_path / "moved")
    result = asr_train(resume="moved", **LONG)
    assert "begin after step 18" in result.stderr and "not at hand" in result.stderr
    assert (run / "snapshot.ep.7").read_bytes() == (whole / "snapshot.ep.7").read_bytes()
    assert log(run) == log(whole)[-2:] and (run / "model.loss.best").exists()


@pytest.mark.heavy
def test_what_was_set_aside_can_be_taken_up_again(whole, asr_train, run, copy):
    asr_train(resume="run/snapshot.ep.6", **LONG | {"epochs": 6})
    asr_train(resume="run/set-aside/1/snapshot.ep.7", **LONG)
    assert digests(run / "last") == digests(whole / "last") and log(run) == log(whole)


def test_a_damaged_snapshot_changes_nothing(whole, asr_train, run, copy, tmp_path):
    content = (whole / "snapshot.ep.2").read_bytes()
    flipped = bytearray(content)
    flipped[content.index(next(iter(weights(whole / "snapshot.ep.2").values()))) + 5] ^= 1
    for damaged in (flipped, content[:-100], b"no snapshot"):
        (tmp_path / "damaged").write_bytes(damaged)
        assert "--resume: damaged" in complaint(asr_train(status=1, resume="damaged", **LONG))
        assert digests(run) == digests(whole)


@pytest.mark.heavy
@pytest.mark.parametrize("outdir", ["run", "new"])
def test_a_command_that_does_not_fit_the_snapshot_changes_nothing(
    whole, asr_train, run, copy, tmp_path, english, outdir
):
    (tmp_path / "units").write_text("<unk> 1\n")
    (tmp_path / "steps.yaml").write_text("process: []")
    for flags, cause in [
        ({"batch_size": 2}, "--batch-size was 4 and is now 2"),
        ({"dict": "units"}, "it had no --dict"),
        ({"preprocess_conf": "steps.yaml"}, "it had no --preprocess-conf"),
        ({"train_json": write_manifest(tmp_path / "few.json", english[:7])}, "other --train-json"),
    ]:
        result = asr_train(status=1, resume="run/snapshot.ep.2", outdir=outdir, **LONG | flags)
        assert cause in result.stderr
        assert digests(run) == digests(whole) and not (tmp_path / "new").exists()


def test_a_snapshot_knows_the_contents_of_its_files(asr_train, tmp_path):
    files = {"dict": tmp_path / "units", "preprocess_conf": tmp_path / "steps.yaml"}
    files["dict"].write_text("<unk> 1\n<space> 2\na 3\nb 4\nc 5\n")
    files["preprocess_conf"].write_text("process: [{type: time_mask, T: 5}]")
    asr_train(epochs=1, **files)
    flags = files | {"epochs": 2, "resume": "run/snapshot.ep.1", "outdir": "new"}
    for key, path in files.items():
        text = path.read_text()
        path.write_text(text.replace("a 3\nb 4", "b 3\na 4").replace("T: 5", "T: 6"))
        assert f"another --{key.replace('_', '-')}" in complaint(asr_train(status=1, **flags))
        path.write_text(text)
    assert "resuming new after step 3" in asr_train(**flags).stderr


def test_a_snapshot_is_not_taken_into_espnets_own_folder(whole, asr_train, run):
    run.mkdir()
    for name in ["model.json", "log", "snapshot.ep.1"]:
        (run / name).write_text("theirs")
    before = digests(run)
    result = asr_train(status=1, resume=whole / "snapshot.ep.6", **LONG)
    assert "of another run" in complaint(result) and digests(run) == before


@pytest.mark.heavy
@pytest.mark.parametrize("gone", [["checkpoints"], ["checkpoints", "best", "last"]])
def test_without_checkpoints_only_a_named_snapshot_goes_on(whole, asr_train, run, copy, gone):
    for name in gone:
        shutil.rmtree(run / name)
    before = digests(run)
    assert "--resume FILE" in complaint(asr_train(status=1, **LONG))
    assert digests(run) == before
    asr_train(resume="run/snapshot.ep.6", **LONG)
    for file in [*BEST, "snapshot.ep.7", "best/model.pt", "last/model.pt"]:
        assert (run / file).read_bytes() == (whole / file).read_bytes(), file
    assert log(run) == log(whole) and (run / "set-aside/1/last").exists() == ("last" not in gone)


@pytest.mark.heavy
def test_ranks_go_back_to_a_snapshot_together(whole, asr_train, run):
    asr_train(resume=whole / "snapshot.ep.6", devices=2, **LONG)
    assert column(run, "loss") == pytest.approx(column(whole, "loss"), rel=1e-3)


@pytest.mark.heavy
def test_a_best_file_from_after_the_last_checkpoint_is_put_right(whole, asr_train, run, copy):
    record = json.loads((run / "best_scores.json").read_text())
    record["model.loss.best"]["iteration"] = 24
    (run / "best_scores.json").write_text(json.dumps(record))
    (run / "model.loss.best").write_text("later")
    assert "set-aside/1" in asr_train(**LONG).stderr
    assert (run / "model.loss.best").read_bytes() == (whole / "model.loss.best").read_bytes()


def test_tensorboard_has_the_logs_figures_and_the_pictures(whole):
    tags = board(whole.parent / "board")
    means = [(entry["iteration"], pytest.approx(entry["main/loss"])) for entry in log(whole)]
    assert tags["main/loss"] == means
    assert [step for step, _ in tags["validation/main/acc"]] == column(whole, "step", "val")
    (picture,) = whole.glob("att_ws/*.ep.7.png")
    assert tags[picture.name.removesuffix(".ep.7.png")][-1] == (21, picture.read_bytes())


def test_pictures_are_of_the_first_rows_under_names_of_their_own(asr_train, run, tmp_path, english):
    rows = []
    for folder, row in zip("abc", english[3:], strict=False):
        (tmp_path / folder).mkdir()
        path = shutil.copy(row["audio_filepath"], tmp_path / folder / "a:b.wav")
        rows.append(row | {"audio_filepath": str(path), "text": "a b"})
    dev = write_manifest(tmp_path / "same.json", rows)
    flags = {"atype": "multi_head_dot", "aheads": 2, "report_cer": True}
    asr_train(valid_json=dev, num_save_attention=1, num_save_ctc=2, epochs=1, **flags)
    assert set(digests(run / "att_ws")) == {"a_b.ep.1.npy", "a_b.ep.1.png"}
    assert sorted(p.name for p in run.glob("ctc_prob/*.png")) == ["a_b-2.ep.1.png", "a_b.ep.1.png"]
    (heads, tokens, frames), attention = array(run / "att_ws/a_b.ep.1.npy")
    assert (heads, tokens) == (2, 4) and sum(attention[:frames]) == pytest.approx(1)
    (rows, classes), probabilities = array(run / "ctc_prob/a_b.ep.1.npy")
    assert rows == frames and sum(probabilities[:classes]) == pytest.approx(1)
    (entry,) = log(run)
    assert entry["validation/main/cer"] == column(run, "ler", "val")[0]
    assert "validation/main/wer" not in entry


def test_ctc_alone_has_no_accuracy_and_no_attention(asr_train, run):
    asr_train(mtlalpha=1, num_save_attention=1, num_save_ctc=1, epochs=1)
    assert (run / "model.loss.best").exists() and (run / "ctc_prob").exists()
    assert not (run / "model.acc.best").exists() and not (run / "att_ws").exists()
    assert "main/acc" not in log(run)[0] and "main/loss_ctc" in log(run)[0]


def test_a_transformer_has_a_picture_for_each_layer(asr_train, run):
    module = "espnet.nets.pytorch_backend.e2e_asr_transformer:E2E"
    flags = {"eprojs": None, "subsample": None, "dlayers": 1, "aheads": 2, "epochs": 1}
    asr_train(model_module=module, num_save_attention=1, **flags)
    layers = ["decoder.decoders.0.self", "decoder.decoders.0.src", "encoder.encoders.0.self"]
    names = sorted(name.split(".", 1)[1] for name in digests(run / "att_ws"))
    assert names == [f"{layer}_attn.ep.1.png" for layer in layers]


def floats(data):
    return memoryview(data).cast("f").tolist()


def test_an_average_is_of_the_best_epochs(build, tmp_path, asr_train, run):
    asr_train(opt="adam", criterion="loss", epochs=3)
    best = sorted(events(run, "val"), key=lambda line: line["loss"])[:2]
    stapes = Stapes(build / "stapes", tmp_path)
    stapes.run("export", model=run, to="espnet", out="mean", average=2)
    written = json.loads((tmp_path / "mean/stapes.json").read_text())
    assert written == {"mean_of_steps": [line["step"] for line in best]}
    snapshots = [run / f"snapshot.ep.{line['epoch']}" for line in best]
    first, second = map(weights, snapshots)
    mean = weights(tmp_path / "mean/model.pt")
    assert mean.keys() == first.keys() and mean not in (first, second)
    for name, data in mean.items():
        pairs = zip(floats(first[name]), floats(second[name]), strict=True)
        expected = [(a + b) / 2 for a, b in pairs]
        assert floats(data) == pytest.approx(expected, abs=1e-6)

    snapshots[1].unlink()
    result = stapes.run("export", status=1, model=run, to="espnet", out="none", average=2)
    assert f"lost the snapshot of its epoch {best[1]['epoch']}" in result.stderr


def test_an_epoch_that_gave_up_its_weights_is_not_averaged(build, tmp_path, whole):
    losses = [line["loss"] for line in events(whole, "val") if line["step"] % 3 == 0]
    kept = sum(loss == min(losses[: i + 1]) for i, loss in enumerate(losses))
    flags = {"model": whole, "to": "espnet", "out": "none", "average": len(losses)}
    result = Stapes(build / "stapes", tmp_path).run("export", status=1, **flags)
    assert f"the weights of only {kept} of its epochs" in result.stderr
