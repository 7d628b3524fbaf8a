"""What report.html says, through resumes and mishaps. test_report_browser.py looks at it."""

import html
import json
import re
import shutil

import pytest
from end_to_end.archives import FIXTURES, fixture
from end_to_end.program import column, complaint, digests, events, finish, wait_until
from end_to_end.teams import write_clips
from end_to_end.test_espnet_data import FEATURES, TINY, UNITS, row, write_data
from end_to_end.tones import write_csv, write_manifest


def section(page, name):
    """Its markup, or nothing."""
    found = re.search(f"<section id={name}>.*?</section>", page.read_text(encoding="utf-8"), re.S)
    return found[0] if found else ""


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def sections(page):
    return [
        section(page, name) for name in ("scores", "curves", "worst", "confusions", "breakdown")
    ]


@pytest.fixture
def relearning(stapes, model, tmp_path, english):
    """A model that knows the tones is taught that each clip says "z"."""
    rows = write_csv(tmp_path / "z.csv", [each | {"text": "z"} for each in english[:6]])
    dev = write_csv(tmp_path / "dev.csv", [each | {"text": "z q"} for each in english[:6]])
    stapes.training = stapes.training | {"base": model, "train": rows, "val": dev, "warmup": 0}
    stapes.training |= {"sched": "constant", "monitor": "loss", "val_interval": 2}
    return stapes


def test_before_survives_a_resume(relearning, run, tmp_path):
    assert "The report is alone/report.html" in relearning.train(exp="alone").stdout
    relearning.train(max_steps=2)
    relearning.train()
    page = run / "report.html"
    assert sections(page) == sections(tmp_path / "alone/report.html") and all(sections(page))
    before, _, after = column(run, "wer", "val")
    assert f"{before:.2%} → {after:.2%}" in text_of(section(page, "scores"))
    assert "95% interval" in section(page, "scores") and "Step 0" in section(page, "worst")
    assert sorted(path.name for path in (run / ".report").iterdir()) == ["step-0", "step-4"]


def test_a_run_without_its_transcripts_resumes_and_claims_no_interval(relearning, run):
    """As in the folders of older releases; and then with transcripts that are not the run's."""
    relearning.train(max_steps=2)
    page = run / "report.html"
    for steps, damage in [(4, None), (6, b"z\0" * 6)]:
        page.unlink()
        shutil.rmtree(run / ".report")
        if damage:
            (run / ".report").mkdir()
            (run / ".report/step-0").write_bytes(damage)
        assert "warning" not in relearning.train(max_steps=steps).stderr
        rates = column(run, "wer", "val")
        assert f"{rates[0]:.2%} → {rates[-1]:.2%}" in text_of(section(page, "scores"))
        assert "interval" not in section(page, "scores")
        assert f"Step {steps}" in section(page, "breakdown")
        assert "Step 0" not in section(page, "breakdown")


@pytest.mark.heavy
def test_it_is_there_as_soon_as_a_run_resumes_with_its_diagnoses(relearning, run):
    relearning.train(max_steps=2)
    page = run / "report.html"
    page.unlink()
    line = {"event": "diagnosis", "step": 2, "kind": "overfitting", "message": "<dev> got worse"}
    with open(run / "metrics.jsonl", "a") as metrics:
        metrics.write(json.dumps(line) + "\n")
    process = relearning.start(relearning.training_command(max_steps=10**6, val_interval=10**6))
    try:
        wait_until(process, page.exists)
        assert "Running step 2 of 1000000" in text_of(page.read_text(encoding="utf-8"))
        assert "Step 2 <dev> got worse" in text_of(section(page, "diagnoses"))
        assert "95% interval" in section(page, "scores")
    finally:
        process.terminate()
    finish(process, 75)
    assert "Stopped, to be resumed" in page.read_text(encoding="utf-8")


@pytest.mark.heavy
def test_a_page_that_cannot_be_written_costs_one_warning(stapes, run):
    (run / "report.html.partial").mkdir(parents=True)
    result = stapes.train()
    assert result.stderr.count("cannot write run/report.html") == 1 and (run / "best").exists()
    assert "report" not in result.stdout

    (run / "report.html.partial").rmdir()
    (run / "report.html").write_text("my own page")
    assert "stays as it is" in stapes.train().stderr
    assert (run / "report.html").read_text() == "my own page"


@pytest.mark.heavy
def test_ranks_write_the_page_of_one_and_each_head_has_a_curve(nemo, tmp_path):
    clips = write_clips(tmp_path / "clips.json", 5)
    flags = {"train": clips, "val": [clips, FIXTURES / "clips.json"], "lr": 1e-9, "max_steps": 1}
    nemo.train(exp="one", batch_size=2, **flags)
    nemo.train(exp="two", batch_size=1, devices=2, **flags)
    one, two = tmp_path / "one/report.html", tmp_path / "two/report.html"
    for name in ("scores", "worst", "confusions", "breakdown"):
        assert section(one, name) == section(two, name) != ""
    assert section(two, "scores").count("95% interval") == 4
    assert ", rnnt" in section(two, "curves") and ", ctc" in section(two, "curves")
    for line in events(tmp_path / "two", "val"):
        assert line["empty"] == line["rnnt_empty"] and 0 <= line["ctc_empty"] <= 1


def test_rows_of_features_have_no_sound(stapes, tmp_path, run):
    shutil.copy(FEATURES / "feats.npy", tmp_path)
    (tmp_path / "units").write_text("".join(f"{unit} {i + 1}\n" for i, unit in enumerate(UNITS)))
    data = write_data(tmp_path / "data.json", [row("npy", "feats.npy", [20, 6])] * 2)
    stapes.run("asr_train", outdir=run, dict="units", train_json=data, valid_json=data, **TINY)
    worst = section(run / "report.html", "worst")
    assert "<audio" not in worst and worst.count("has only features") == 2 and "u1" in worst


def test_errors_are_counted_by_kind_speaker_and_duration(stapes, model, tmp_path, english):
    heard = stapes.hypotheses(model=model, data=write_manifest(tmp_path / "a.json", english[:3]))
    assert heard == [each["text"] for each in english[:3]]
    rows = [
        english[0] | {"text": "q", "speaker": "Ann"},
        english[0] | {"text": "q", "speaker": "Ann"},
        english[1] | {"text": heard[1] + " lost", "speaker": "Bob"},
        english[2],
    ]
    page = tmp_path / "page.html"
    data = write_manifest(tmp_path / "b.json", rows)
    stapes.run("eval", model=model, data=data, report=page)
    assert section(page, "worst").count("<article") == 3
    confusions = text_of(section(page, "confusions"))
    assert f"words 2 in all Reference Transcript Utterances q {heard[0]} 2" in confusions
    assert "Deleted words 1 in all Reference Utterances lost 1 Inserted words 0" in confusions
    assert "Deleted characters 5 in all Reference Utterances ␣ 1 l 1 o 1 s 1 t 1" in confusions
    breakdown = text_of(section(page, "breakdown"))
    assert "Ann 2 100.0% Bob 1 33.3% (not named) 1 0.0%" in breakdown
    assert "under 1 s 4 37.5%" in breakdown


def test_a_baseline_of_another_family_scores_as_it_does_alone(stapes, model, tmp_path, english):
    flags = {"data": write_manifest(tmp_path / "rows.json", english), "threads": 1}
    alone = stapes.json("eval", model=fixture("hybrid"), **flags)
    both = stapes.json("eval", model=model, baseline=fixture("hybrid"), report="p.html", **flags)
    baseline = both.pop("baseline")
    assert both == stapes.json("eval", model=model, **flags)
    assert (baseline["wer"], baseline["cer"]) == (alone["wer"], alone["cer"])
    change = baseline["cer_change"]
    assert change["low"] < change["value"] == both["cer"] - alone["cer"] < change["high"] < 0
    scores = section(tmp_path / "p.html", "scores")
    assert f"{alone['cer']:.2%} → {both['cer']:.2%}" in text_of(scores)
    assert "change better" in scores


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ({"report": "rows.csv"}, 2, "--report would overwrite --data"),
        ({"report": "notes.html"}, 1, "notes.html, which is not a report"),
        ({"report": "new", "hyps": "./new"}, 2, "--report would overwrite --hyps"),
        ({"report": "missing/page.html"}, 1, "cannot write missing/page.html"),
        ({"report": "page.html", "baseline": "./missing"}, 1, "--baseline: "),
    ],
)
def test_eval_refuses_before_any_work(stapes, model, tmp_path, english, flags, status, cause):
    write_csv(tmp_path / "rows.csv", english[:1])
    (tmp_path / "notes.html").write_text("my own page")
    before = digests(tmp_path)
    result = stapes.run("eval", model=model, data="rows.csv", status=status, **flags)
    assert cause in complaint(result)
    assert digests(tmp_path) == before


def test_eval_replaces_an_empty_file_and_an_earlier_report(stapes, tmp_path):
    page = tmp_path / "page.html"
    page.touch()
    for kind in ("hybrid", "citrinet"):
        stapes.run("eval", model=fixture(kind), data=FIXTURES / "clips.json", report=page)
        assert f"{kind}.nemo" in page.read_text(encoding="utf-8")
