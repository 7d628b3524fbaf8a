"""Word times against those of NeMo's `transcribe(timestamps=True)`, on the fixtures' models."""

import json
from pathlib import Path

import nemo_peer as peer
import pytest
from nemo_configs import KINDS

FIXTURES = Path(__file__).parents[2] / "fixtures/nemo"
TONES = FIXTURES / "tones.flac"


def emissions(tokens, head):
    """For each character that is no space, its token's frame and the earliest that this can end.
    NeMo lets a CTC token run from the one before it up to its own first frame."""
    for token in tokens:
        first = token["end_offset" if head == "ctc" else "start_offset"]
        for character in "".join("".join(token["char"]).split()):
            yield character, first, max(token["end_offset"], first + 1)


@pytest.mark.parametrize("kind", KINDS)
def test_words_lie_at_the_frames_of_nemos_tokens(stapes, kind):
    path = FIXTURES / f"{kind}.nemo"
    model = peer.load(path)
    for head in peer.heads_of(model):
        if hasattr(model, "cur_decoder"):
            model.change_decoding_strategy(decoder_type=head, verbose=False)
        [theirs] = model.transcribe([str(TONES)], timestamps=True, verbose=False)
        flags = ["--model", path, "--decoder", head, "--format", "json", "--threads", 1]
        ours = json.loads(stapes.run("transcribe", TONES, *flags))
        assert [word["word"] for word in ours["words"]] == theirs.text.split()

        last = theirs.timestamp["char"][-1]
        frame = last["end"] / last["end_offset"]
        [segment] = ours["segments"]
        characters = emissions(theirs.timestamp["char"], head)
        compared = 0
        for word in ours["words"]:
            own = [next(characters) for _ in word["word"]]
            assert "".join(character for character, *_ in own) == word["word"]
            if letters := [frames for character, *frames in own if character.isalpha()]:
                assert word["start"] == pytest.approx(letters[0][0] * frame)
                end = round(min(letters[-1][1] * frame, segment["end"]), 3)
                assert word["end"] >= end if head == "ctc" else word["end"] == end
                compared += 1
        print(f"\n{kind}, {head}: {compared} words")
        assert compared
