"""--profile."""

import pytest
from end_to_end.profiles import assert_profile_adds_up, table_of
from end_to_end.program import outcome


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


@pytest.mark.heavy
def test_each_rank_writes_its_own(stapes, run):
    stapes.train(profile=True, devices=2, shard=True)
    for stem in ("profile", "profile-rank-1"):
        assert_profile_adds_up(run / stem, "cpu (")
        assert "waiting for the other ranks" in table_of(run / stem)
