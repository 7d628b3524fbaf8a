"""Each diagnosis, provoked in a real run."""

import html
import signal

import pytest
from end_to_end.archives import fixture
from end_to_end.program import column, events, finish, history, outcome, wait_until
from end_to_end.tones import RATE, write_csv, write_manifest, write_noise

PLAIN = {"augment": "off", "sched": "constant", "warmup": 0, "workers": 0, "save_interval": 10**6}


def told(result):
    return [line for line in result.stderr.splitlines() if line.startswith("diagnosis")]


def only_diagnosis(run, result, kind):
    (line,) = events(run, "diagnosis")
    assert list(line) == ["event", "step", "kind", "message", "elapsed"] and line["kind"] == kind
    assert told(result) == [f"diagnosis at step {line['step']}: {line['message']}"]
    assert history(run)[-1]["event"] != "diagnosis"
    assert line["message"] in html.unescape((run / "report.html").read_text())
    return line


def test_a_run_that_learns_hears_none(bilingual):
    run, result = bilingual
    assert not events(run, "diagnosis") and not told(result)


def test_nothing_better_than_the_base_is_told_once_across_resumes(
    stapes, run, tmp_path, model, english
):
    wrong = write_csv(tmp_path / "wrong.csv", [row | {"text": "z z"} for row in english])
    dev = write_csv(tmp_path / "dev.csv", [english[0] | {"text": "x"}, *english[1:4]])
    flags = PLAIN | {"base": model, "train": wrong, "val": dev, "batch_size": 1}
    flags |= {"val_interval": 100, "sched_steps": 300}
    whole = stapes.train(exp="whole", max_steps=300, **flags)
    line = only_diagnosis(tmp_path / "whole", whole, "no_better_than_base")
    before = column(tmp_path / "whole", "wer", "val")[0]
    assert line["step"] == 200 and f"the WER on dev was {before:.1%}" in line["message"]
    assert "a lower --lr than 0.003" in line["message"]

    parts = [told(stapes.train(max_steps=steps, **flags)) for steps in (100, 200, 300)]
    assert parts == [[], told(whole), []]
    assert outcome(run) == outcome(tmp_path / "whole")


def test_overfitting(stapes, run, tmp_path, english):
    """A text in the dev set is one that the training set never has."""
    dev = write_csv(tmp_path / "dev.csv", [english[10] | {"text": "x y"}, *english[11:13]])
    result = stapes.train(val=dev, batch_size=2, max_steps=250, val_interval=25, **PLAIN)
    line = only_diagnosis(run, result, "overfitting")
    losses = dict(zip(column(run, "step", "val"), column(run, "loss", "val"), strict=True))
    assert f"risen from {min(losses.values()):.3f} to {losses[line['step']]:.3f}" in line["message"]
    assert "--patience 3, --augment on, a higher --dropout" in line["message"]


@pytest.mark.heavy
def test_ranks_say_it_once(stapes, run, tmp_path, model, english):
    dev = write_csv(tmp_path / "dev.csv", [english[0] | {"text": "x"}, *english[1:4]])
    flags = PLAIN | {"base": model, "val": dev, "batch_size": 1, "lr": 1e-9, "val_interval": 100}
    result = stapes.train(devices=2, max_steps=200, **flags)
    assert "a higher --lr" in only_diagnosis(run, result, "no_better_than_base")["message"]


def test_a_head_that_does_not_learn(nemo, run, tmp_path, english):
    data = write_csv(tmp_path / "tones.csv", english[:6])
    flags = PLAIN | {"train": data, "val": data, "tokenizer": "bpe:8", "batch_size": 6}
    flags |= {"freeze": "encoder,decoder,joint", "lr": 0.05}
    result = nemo.train(max_steps=300, val_interval=100, **flags)
    message = only_diagnosis(run, result, "head_not_learning")["message"]
    assert message.startswith("The rnnt head is not learning") and "lower --ctc-weight" in message
    assert column(run, "ctc_cer", "val")[-1] < 0.5 < column(run, "rnnt_cer", "val")[-1]


def test_blank_output_is_told_at_the_end_of_a_short_run_and_within_a_long_one(
    nemo, run, tmp_path, english
):
    """The training texts are empty, so blanks are all that there is to learn."""
    train = write_csv(tmp_path / "none.csv", [english[0] | {"text": ""}] * 50)
    flags = PLAIN | {"base": fixture("ctc_conformer"), "train": train, "batch_size": 1, "lr": 0.01}
    flags |= {"val": write_csv(tmp_path / "dev.csv", english[:3]), "val_interval": 100}
    (parting,) = told(nemo.train(max_steps=100, **flags))
    assert "still all blank" in parting and not events(run, "diagnosis")
    line = only_diagnosis(run, nemo.train(max_steps=1100, **flags), "all_blank")
    assert "100% of the transcripts of dev are empty after 1000 steps" in line["message"]


@pytest.mark.heavy
def test_waiting_for_data(stapes, run, tmp_path):
    """ffmpeg is started for each clip, which takes far longer than a step of the toy model."""
    clip = tmp_path / "clip.m4a"
    noise = write_noise(tmp_path / "clip.wav", RATE // 4)
    finish(stapes.start(["ffmpeg", "-nostdin", "-i", str(noise), str(clip)]), 0)
    rows = [{"audio_filepath": str(clip), "duration": 0.25, "text": "a"}] * 50
    flags = PLAIN | {"train": write_manifest(tmp_path / "rows.json", rows), "val": None}
    process = stapes.start(stapes.training_command(batch_size=1, max_steps=10**6, **flags))
    wait_until(process, lambda: events(run, "diagnosis"))
    process.send_signal(signal.SIGTERM)
    line = only_diagnosis(run, finish(process, 75), "waiting_for_data")
    assert "Try more --workers than 0" in line["message"]
