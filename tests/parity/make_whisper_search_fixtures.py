"""Writes tests/fixtures/whisper/searches.json: transformers' beams, scores and prompted windows for
the model that make_whisper_fixtures.py wrote."""

import json
from typing import Any

import whisper_peer as peer
import whisper_search_peer as search
from clips import read_rows
from make_whisper_fixtures import FOLDER

BEAM = 4
LIMIT = 36
PROMPTED_LIMIT = 16  # transformers refuses one that a full prompt leaves no room for


def main() -> None:
    model = peer.load(FOLDER / "model")
    processor = peer.hf.WhisperProcessor.from_pretrained(FOLDER / "model")
    model.generation_config.prev_sot_token_id = processor.tokenizer.get_vocab()["<|startofprev|>"]
    windows = peer.features_of(processor, read_rows(FOLDER / "clips.json"))

    def long_form(**options: Any) -> Any:
        options |= {"language": "de", "return_timestamps": True}
        return peer.segments_by_window(model, processor, FOLDER / "tones.flac", **options)

    prompted = {"condition_on_prev_tokens": True, "max_new_tokens": PROMPTED_LIMIT}
    expected = {
        "nbest": [search.nbest(model, w, "de", False, BEAM, LIMIT) for w in windows],
        "timestamped_nbest": [search.nbest(model, w, "de", True, BEAM, LIMIT) for w in windows],
        "scores": [search.mean_log_probability(model, w, "de", LIMIT) for w in windows],
        "no_speech": [search.no_speech_probability(model, w) for w in windows],
        "beam_segments": long_form(num_beams=BEAM, max_new_tokens=LIMIT),
        "prompted_segments": long_form(**prompted),
        "prompted_beam_segments": long_form(num_beams=BEAM, **prompted),
    }
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items()]
    (FOLDER / "searches.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
