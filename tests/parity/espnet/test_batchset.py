"""The batches of make_batchset, from the same data.json."""

import json
import random
import subprocess

import pytest
from espnet.utils.training.batchfy import BATCH_COUNT_CHOICES, make_batchset

LIMITS = ["batch_bins", "batch_frames_in", "batch_frames_out", "batch_frames_inout"]


def draw_corpus(draw):
    """With few lengths, so with many ties."""
    categories = draw.choice([[None], [None, "", "far"]])
    corpus, axes, voices = {}, draw.choice([[3], [3, 257]]), draw.choice([1, 2])
    for number in draw.sample(range(1000), draw.randint(12, 60)):
        frames, lengths = 10 * draw.randint(1, 12), [draw.randint(0, 9) for _ in range(voices)]
        shapes = [[frames, *axes], [draw.randint(1, 200), 5]][: draw.randint(1, 2)]
        corpus[f"é{number}"] = {
            "input": [{"feat": "a.ark:1", "shape": shape} for shape in shapes],
            "output": [{"shape": [tokens, 10], "tokenid": "1 " * tokens} for tokens in lengths],
        }
        if (category := categories[len(corpus) % len(categories)]) is not None:
            corpus[f"é{number}"]["category"] = category
    return corpus


def draw_options(count, draw):
    options = {
        "count": draw.choice([count, "auto"]),
        "batch_size": draw.randint(1, 12) if count == "seq" else 0,
        "max_length_in": draw.choice([30, 50, 800]),
        "max_length_out": draw.choice([3, 150]),
        **dict.fromkeys(LIMITS, 0),
        "min_batch_size": draw.choice([1, 1, 2, 3, 4]),
        "num_batches": draw.choice([0, 0, 0, 5]),
        "shortest_first": draw.random() < 0.5,
    }
    if count == "bin":
        options["batch_bins"] = 30 * draw.randint(5, 70)
    if count == "frame":
        for name in draw.sample(LIMITS[1:], draw.randint(1, 3)):
            options[name] = draw.randint(13, 60) * (1 if name.endswith("_out") else 10)
    return options


def ours(build, path, options):
    numbers = options | {"count": BATCH_COUNT_CHOICES.index(options["count"])}
    command = [build / "tests/data/probe_batchset", path, *(str(int(n)) for n in numbers.values())]
    output = subprocess.run([*command, "7"], capture_output=True, check=True, encoding="utf-8")
    return [line.split() for line in output.stdout.splitlines()]


def theirs(corpus, options):
    """As asr_mix.py calls it, which for one output is as asr.py does."""
    return [[name for name, _ in batch] for batch in make_batchset(corpus, oaxis=-1, **options)]


def without_repeats(batches):
    """They are drawn at random, so only their places can agree."""
    seen = set()
    return [[None if name in seen else seen.add(name) or name for name in b] for b in batches]


@pytest.mark.parametrize("count", ["seq", "bin", "frame"])
def test_batches(build, tmp_path, count):
    draw, path, compared = random.Random(count), tmp_path / "data.json", 0
    for _ in range(200):
        corpus, options = draw_corpus(draw), draw_options(count, draw)
        layout = {"indent": draw.choice([None, 4]), "ensure_ascii": draw.random() < 0.5}
        path.write_text(json.dumps({"utts": corpus}, **layout), encoding="utf-8")
        found = ours(build, path, options)
        assert all(len(batch) >= options["min_batch_size"] for batch in found)
        assert all(len({corpus[name].get("category") for name in batch}) == 1 for batch in found)
        if not options["num_batches"]:
            assert {name for batch in found for name in batch} == set(corpus)
        try:
            whole = theirs(corpus, options | {"num_batches": 0})
        except ValueError:  # it has lost every batch
            whole = []
        if {name for batch in whole for name in batch} != set(corpus):
            assert count == "frame" and options["min_batch_size"] > 1
            continue
        assert without_repeats(found) == without_repeats(theirs(corpus, options)), options
        compared += 1
    assert compared >= 120
