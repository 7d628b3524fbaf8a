"""Every file in recipes/ is accepted by the command and the family that it is for."""

import re
from pathlib import Path

import pytest
from end_to_end.archives import FIXTURES, fixture
from end_to_end.program import column

RECIPES = Path(__file__).parents[2] / "recipes"
# test_simulation.py has the data for the others.
FILES = sorted(path for path in RECIPES.rglob("*.yaml") if path.parent.name != "simulated")
EQUAL = FIXTURES / "equal.json"


def name_of(path):
    return str(path.relative_to(RECIPES))


def small_model_for(path):
    if "nano" in name_of(path):
        return {"base": FIXTURES.parent / "funasr/nano", "max_tokens": 4}
    if "sensevoice" in path.name:
        return {"base": None, "tokenizer": "char"}  # its own is small
    kind = "citrinet" if "citrinet" in path.name else "streaming"
    return {"base": fixture(kind), "tokenizer": "bpe:20"}


@pytest.mark.heavy
@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_each_recipe_is_accepted(nemo, run, path):
    """A recipe runs on a small model, and an architecture is described."""
    text = path.read_text()
    if re.search(r"^(model|encoder):", text, re.M):
        assert nemo.json("info", path)["parameters"] > 100_000
        return
    if "espnet" in path.name:
        sizes = dict.fromkeys(["eunits", "eprojs", "adim", "dunits"], 8)
        if "e2e_asr_maskctc" in text:
            del sizes["eprojs"]
        data = {"train_json": EQUAL, "valid_json": EQUAL}
        only_steps = re.search(r"^process:", text, re.M)
        data |= {"preprocess_conf": path, "batch_size": 8} if only_steps else {"config": path}
        nemo.run("asr_train", outdir=run, epochs=2, threads=1, **sizes, **data)
    else:
        base = re.search(r"^base: (\S+\.yaml)", text, re.M)
        assert not base or (path.parent / base[1]).exists()
        nemo.train(config=path, val=EQUAL, log_interval=1, **small_model_for(path))
    assert column(run, "step") == [1, 2]
