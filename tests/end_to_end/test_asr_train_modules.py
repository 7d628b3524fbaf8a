"""The output folder of the modules that have scores, pictures or flags of their own."""

import json

import pytest
from end_to_end.flag_trials import ARRAY, AUXILIARY, NOAM, WITH_CTC, WITH_LM
from end_to_end.flag_walk import Walk, write_files, write_npy
from end_to_end.program import Stapes, column, digests

TRANSDUCER = "e2e_asr_transducer"


@pytest.fixture
def run_of(build, tmp_path):
    write_files(tmp_path)

    def run(module, **flags):
        outcome = Walk(build, tmp_path, module).run(flags, keep=True)
        assert outcome.status == 0, outcome.notices
        return outcome.folder / "run"

    return run


@pytest.fixture
def again(build):
    """Gives the run's own config.yaml to the script."""

    def run(folder, **flags):
        script = Stapes(build / "asr_train.py", folder.parent)
        return script.run(config=folder / "config.yaml", **flags)

    return run


def scores(run, prefix="validation/main/"):
    entry = json.loads((run / "log").read_text())[-1]
    return {key.removeprefix(prefix): entry[key] for key in entry if key.startswith(prefix)}


def pictures(run):
    return {str(path.relative_to(run)) for path in run.glob("*/row*")}


def test_several_encoders_have_scores_and_pictures_of_each(run_of, again):
    flags = {"weights_ctc_train": [3, 1], "etype": ["gru", "lstmp"], "tensorboard_dir": "board"}
    run = run_of("e2e_asr_mulenc", num_save_attention=1, num_save_ctc=1, **flags)
    for logged in (scores(run), scores(run, "main/")):
        each = {f"{score}_ctc{number}" for score in ("loss", "cer") for number in ("", 1, 2)}
        assert set(logged) == {"loss", "loss_att", "acc"} | each
        for key in ("loss_ctc", "cer_ctc"):
            assert logged[key] == pytest.approx(0.75 * logged[key + "1"] + 0.25 * logged[key + "2"])
    parts = {"att_ws": ["att1", "att2", "han"], "ctc_prob": ["ctc1", "ctc2"]}
    stems = [f"{folder}/row0.ep.1.{part}" for folder in parts for part in parts[folder]]
    assert pictures(run) == {stem + ending for stem in stems for ending in (".png", ".npy")}

    again(run, outdir="twin", tensorboard_dir="twin")
    assert digests(run.parent / "twin/last")["model.pt"] == digests(run / "last")["model.pt"]
    again(run, epochs=2, num_save_attention=0, num_save_ctc=0)
    (events,) = (run.parent / "board").iterdir()
    assert all(tag in events.read_bytes() for tag in (b"row0_att2", b"row0_han", b"row0_ctc1"))


def test_a_transducers_log_has_its_weighted_losses(run_of, again):
    tasks = AUXILIARY | WITH_CTC | WITH_LM | {"use_symm_kl_div_loss": "true"}
    run = run_of(TRANSDUCER, transducer_weight=0.7, **tasks)
    logged = scores(run)
    assert logged.pop("loss") == pytest.approx(sum(logged.values()))
    names = ["trans", "ctc", "lm", "aux_trans", "symm_kl_div"]
    assert set(logged) == {f"loss_{name}" for name in names}
    assert [path.name for path in run.glob("model.*.best")] == ["model.loss.best"]
    again(run, outdir="twin")
    assert digests(run.parent / "twin/last")["model.pt"] == digests(run / "last")["model.pt"]


def test_a_transducer_alone_and_its_noam(run_of):
    run = run_of(TRANSDUCER, **NOAM | {"noam_adim": 16, "noam_lr": 2, "optimizer_warmup_steps": 9})
    assert scores(run) == dict.fromkeys(["loss", "loss_trans"], *column(run, "loss", "val"))
    assert column(run, "lr") == pytest.approx([2 * 16**-0.5 * step * 9**-1.5 for step in (1, 2)])


def test_a_resumed_run_keeps_its_statistics_but_may_change_idle_flags(run_of, again, tmp_path):
    run = run_of("e2e_asr", stats_file="../stats.npy", **ARRAY)
    moved = (tmp_path / "stats.npy").rename(tmp_path / "moved.npy")
    assert "resuming" in again(run, epochs=2, stats_file=moved, wunits=7).stderr
    assert "--bunits was 2" in again(run, stats_file=moved, bunits=7, status=1).stderr
    write_npy(moved, [9], [1.0] * 9)
    assert "it had another --stats-file" in again(run, stats_file=moved, status=1).stderr
