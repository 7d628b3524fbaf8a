"""What a script could rely on in a release is still there: the promise of docs/compatibility.md.

A failure here is a fault of the program. No line is ever taken out of the record."""

import pytest
from end_to_end.interface import TOPICS, Tour, lost, recorded, shapes
from end_to_end.program import Stapes


@pytest.fixture(scope="module")
def present(build, tmp_path_factory):
    return Tour(Stapes(build / "stapes", tmp_path_factory.mktemp("tour"))).lines


@pytest.mark.heavy
@pytest.mark.parametrize("topic", TOPICS)
def test_nothing_that_was_released_is_lost(present, topic):
    assert recorded(topic)
    assert lost(topic, present[topic]) == []


def test_a_key_may_be_added_but_not_removed_or_given_another_type():
    others = {line for line in recorded("json") if not line.startswith("dropped.jsonl")}
    row = {"file": "a", "line": 1, "kind": "bad", "reason": "r", "cause": "c", "seconds": 0.5}

    def lost_with(row):
        return lost("json", others | {f"dropped.jsonl: {shape}" for shape in shapes(row)})

    assert lost_with(row | {"new": [1]}) == []
    assert lost_with(row | {"line": 1.0}) == ["dropped.jsonl: .line integer"]
    del row["cause"]
    assert lost_with(row) == ["dropped.jsonl: .cause string"]
