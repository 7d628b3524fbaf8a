"""A language that Whisper lacks goes by the token of one that it has."""

import json

import pytest
from end_to_end.program import column, complaint, tensors
from end_to_end.tones import write_manifest


@pytest.fixture
def rows(tmp_path, english, french):
    """Writes a manifest of one English and one French clip, under these names for them."""

    def write(*languages):
        pairs = zip((english[2], french[2]), languages, strict=True)
        path = tmp_path / f"{'-'.join(languages)}.json"
        return write_manifest(path, [row | {"lang": code} for row, code in pairs])

    return write


def test_each_row_is_trained_and_validated_with_the_token_that_it_borrows(
    stapes, tmp_path, model, rows
):
    def train(name, data, borrow=None):
        flags = {"train": data, "val": data, "language": None, "max_steps": 2, "monitor": "loss"}
        stapes.train(base=model, exp=name, borrow_language=borrow, augment="off", **flags)
        losses = [column(tmp_path / name, "loss", event) for event in ("train", "val")]
        return losses, tensors(tmp_path / name / "last/model.safetensors")

    own = train("own", rows("en", "fr"))
    assert train("borrowed", rows("sco", "WA-be"), "sco=en,wa=French") == own
    swapped, _ = train("swapped", rows("sco", "wa"), "sco=fr,wa=en")
    assert all(wrong[0] > 2 * right[0] for wrong, right in zip(swapped, own[0], strict=True))

    def files(name):
        folder = tmp_path / name / "last"
        return {path.name: json.loads(path.read_bytes()) for path in folder.glob("*.json")}

    borrowed = files("borrowed")
    assert borrowed["generation_config.json"].pop("borrowed_languages") == {"sco": "en", "wa": "fr"}
    for name in ("generation_config.json", "config.json", "tokenizer.json"):
        assert borrowed[name] == files("own")[name]


def test_the_saved_model_remembers(stapes, run, model, rows, french):
    data = rows("en", "wa")
    flags = {"base": model, "train": data, "language": "wa", "borrow_language": "wa=fr"}
    assert "wa borrows the token of fr" in stapes.train(max_steps=1, **flags).stderr
    stapes.train(max_steps=2, **flags)
    other = flags | {"borrow_language": "wa=ja"}
    assert "cannot resume" in stapes.train(1, max_steps=3, **other).stderr
    facts = stapes.json("info", run)
    assert (facts["language"], facts["borrowed"]) == ("fr", "wa=fr")

    assert stapes.hypotheses(model=run, data=data) == stapes.hypotheses(
        model=run, data=rows("en", "fr")
    )
    heard = stapes.run("transcribe", french[2]["audio_filepath"], model=run, language="wa")
    assert heard.stdout == french[2]["text"] + "\n"
    stapes.train(base=run, exp="further", train=data, language=None, max_steps=1)
    stapes.run("export", model="further", to="hf", out="out")
    assert stapes.json("info", "out")["borrowed"] == "wa=fr"

    said = stapes.run("eval", model=run, data=data, borrow_language="wa=ja").stderr
    assert "wa had the token of fr until now" in said


def test_an_unknown_language_suggests_borrowing(stapes, model, rows):
    said = stapes.run("eval", model=model, data=rows("en", "wa"), status=1).stderr
    assert "--borrow-language wa=CODE" in said
    assert "--borrow-language yue=CODE" in complaint(stapes.train(2, language="Cantonese"))
    stapes.run("eval", model=model, data=rows("en", "Cantonese"), borrow_language="yue=ja")


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ("wa", "takes NEW=KNOWN"),
        ("=fr", "takes NEW=KNOWN"),
        ("French=en", "has a token of its own, <|fr|>"),
        ("wa=kab", 'no token for "kab" either'),
    ],
)
def test_a_pair_that_makes_no_sense_is_refused(stapes, pair, cause):
    assert cause in complaint(stapes.train(2, borrow_language=pair))
