"""--profile, and the count of useful operations."""

import json

import pytest
from end_to_end.profiles import assert_profile_adds_up, table_of
from end_to_end.program import column, outcome
from end_to_end.tones import write_csv


def test_it_adds_up_and_changes_nothing(stapes, run, tmp_path):
    stapes.train(exp="plain", max_steps=7)
    assert "run/profile.txt" in stapes.train(profile=True, max_steps=7).stderr
    assert_profile_adds_up(run / "profile", "cpu (")
    assert "mean of 3" in (run / "profile.txt").read_text()
    assert table_of(run / "profile")["run_attention: attention"][2] == 3
    assert outcome(run) == outcome(tmp_path / "plain")


def test_a_run_of_one_step_or_none(stapes, run):
    stapes.train(profile=True, max_steps=1)
    assert_profile_adds_up(run / "profile", "cpu (")
    assert "no step to record" in stapes.train(profile=True, max_steps=1).stderr


def test_openmps_limit_on_threads_changes_no_result(stapes, run, tmp_path):
    stapes.train(exp="plain")
    stapes.environment["OMP_THREAD_LIMIT"] = "1"
    stapes.train(threads=64, profile=True)
    assert outcome(run) == outcome(tmp_path / "plain")


def test_on_one_thread_all_is_serial(stapes, run):
    stapes.train(profile=True, val=None)
    assert all(row[5] == row[0] for row in table_of(run / "profile").values())


@pytest.mark.parametrize("recompute", [None, True])
def test_the_operations_are_those_of_the_equations(
    stapes, run, architecture, english, tmp_path, recompute
):
    clips = write_csv(tmp_path / "one.csv", [english[0] | {"text": "x"}])
    stapes.train(train=clips, val=None, max_steps=1, recompute=recompute)
    config = json.loads(architecture.read_text())
    width, hidden = config["d_model"], config["encoder_ffn_dim"]
    frames, tokens = config["max_source_positions"], 5  # the start, three of prompt, and x
    on_features = 2 * frames * 3 * config["num_mel_bins"]  # they need no gradient
    encoder = frames * (3 * width + 4 * width + 2 * frames + 2 * hidden)
    causal_pairs = tokens * (tokens + 1) // 2
    decoder = tokens * (6 * width + 2 * frames + 2 * hidden + config["vocab_size"])
    decoder += 2 * causal_pairs + frames * 2 * width
    assert column(run, "flops") == [2 * width * (2 * on_features + 3 * (encoder + decoder))]


@pytest.mark.heavy
def test_each_rank_writes_its_own(stapes, run):
    stapes.train(profile=True, devices=2, shard=True)
    for stem in ("profile", "profile-rank-1"):
        assert_profile_adds_up(run / stem, "cpu (")
        assert "waiting for the other ranks" in table_of(run / stem)
