"""Passes that are measured in seconds, over 24 clips of 0.16, 0.32 and 0.48 s."""

import pytest
from end_to_end.program import checkpoints, column, complaint, digests, events
from end_to_end.tones import write_csv


@pytest.fixture
def flags(tmp_path, english):
    rows = write_csv(tmp_path / "all.csv", english)
    return {"train": rows, "val": None, "bd": 1, "max_steps": None, "epochs": 1, "augment": "off"}


def passes(run, epoch=0):
    lines = [line for line in events(run, "train") if line["epoch"] == epoch]
    return [(line["utterances"], line["audio_seconds"]) for line in lines]


def test_each_epoch_has_every_clip_in_full_passes_of_like_length(stapes, run, flags):
    notices = stapes.train(**flags | {"epochs": 2}).stderr
    # What is left of the middle bucket takes one short clip along.
    expected = [(2, 0.96)] * 4 + [(3, 0.96)] * 2 + [(3, 0.8), (6, 0.96), (1, 0.16)]
    assert sorted(passes(run, 0)) == sorted(passes(run, 1)) == sorted(expected)
    assert passes(run, 0) != passes(run, 1)
    assert "run: 18 steps of 1 pass within --bd 1, on average 2.7 utterances" in notices


@pytest.mark.heavy
def test_a_cap_on_the_rows_holds_beside_the_budget(stapes, run, flags):
    stapes.train(**flags | {"max_batch_size": 3, "epochs": None, "max_steps": 2})
    line = complaint(stapes.train(status=1, **flags))
    assert "--max-batch-size decides the order of the rows" in line
    stapes.train(**flags | {"max_batch_size": 3})
    expected = [(2, 0.96)] * 4 + [(3, 0.96)] * 2 + [(3, 0.8), (3, 0.48), (3, 0.48), (1, 0.16)]
    assert sorted(passes(run)) == sorted(expected)


@pytest.mark.heavy
def test_accumulation_joins_passes_and_the_schedule_fits_the_run(stapes, run, flags):
    stapes.train(**flags | {"epochs": 2, "accum": 4, "warmup": 0, "lr": 0.006})
    assert column(run, "epoch") == [0, 0, 0, 1, 1, 1]
    assert sum(column(run, "utterances")) == 48
    assert column(run, "lr") == pytest.approx([0.006, 0.005, 0.004, 0.003, 0.002, 0.001])


def test_file_order_and_the_quadratic_cost(stapes, run, flags):
    stapes.train(no_shuffle=True, quadratic_duration=4, **flags)
    assert passes(run) == [(2, 0.48), (1, 0.48)] * 8


@pytest.mark.heavy
def test_the_budget_changes_between_epochs_but_not_within_one(stapes, run, flags):
    stapes.train(max_steps=2, **{key: flags[key] for key in ("train", "val", "bd", "augment")})
    before = digests(run)
    for change in [{"bd": 2}, {"bd": None}, {"buckets": 2}, {"quadratic_duration": 5}]:
        line = complaint(stapes.train(status=1, **flags | change))
        assert "only at the end of an epoch, and step 2 is within one" in line
    assert digests(run) == before
    stapes.train(**flags | {"accum": 2})
    assert checkpoints(run)[-1] == 6
    assert "--bd was 1" in stapes.train(**flags | {"bd": 2, "epochs": 2}).stderr
    stapes.train(**flags | {"bd": None, "batch_size": 12, "epochs": 3})
    for epoch in range(3):
        counts, seconds = zip(*passes(run, epoch), strict=True)
        assert sum(counts) == 24 and sum(seconds) == pytest.approx(7.68)


@pytest.mark.heavy
def test_in_file_order_the_budget_changes_anywhere(stapes, run, flags):
    stapes.train(no_shuffle=True, **flags | {"bd": None, "epochs": None, "max_steps": 1})
    stapes.train(no_shuffle=True, **flags | {"bd": 1.5})
    assert column(run, "utterances") == [4, 2, 3, 3, 3, 3, 3, 3]


@pytest.mark.heavy
def test_a_runs_own_config_raises_no_notice_of_idle_options(stapes):
    stapes.train(val=None, max_steps=1)
    notices = stapes.run("train", config="run/config.yaml", max_steps=2).stderr
    assert "no effect" not in notices and "not needed" not in notices
