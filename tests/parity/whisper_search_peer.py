"""transformers as the oracle for Whisper's beam search and for what it judges a window by."""

from typing import Any

import torch
from clips import Row
from whisper_peer import hf


def prefix_of(model: Any, language: str, timestamps: bool) -> list[int]:
    config = model.generation_config
    prefix = [config.decoder_start_token_id, config.lang_to_id[f"<|{language}|>"]]
    prefix.append(config.task_to_id["transcribe"])
    return prefix if timestamps else [*prefix, config.no_timestamps_token_id]


def search(model: Any, window: Any, language: str, timestamps: bool, **options: Any) -> Any:
    """The search beneath Whisper's own `generate`, which would give only the best of a beam."""
    prefix = prefix_of(model, language, timestamps)
    rules = [hf.WhisperTimeStampLogitsProcessor(model.generation_config, begin_index=len(prefix))]
    result = hf.GenerationMixin.generate(
        model,
        window[None],
        decoder_input_ids=torch.tensor([prefix]),
        logits_processor=rules if timestamps else [],
        return_dict_in_generate=True,
        output_scores=True,
        **options,
    )
    result.sequences = result.sequences[:, len(prefix) :]
    return result


def nbest(
    model: Any, window: Any, language: str, timestamps: bool, size: int, limit: int
) -> list[Row]:
    beams = {"num_beams": size, "num_return_sequences": size, "max_new_tokens": limit}
    result = search(model, window, language, timestamps, **beams)
    end = model.generation_config.eos_token_id
    return [
        {"tokens": [token for token in tokens if token != end], "score": score}
        for tokens, score in zip(
            result.sequences.tolist(), result.sequences_scores.tolist(), strict=True
        )
    ]


def mean_log_probability(model: Any, window: Any, language: str, limit: int) -> float:
    """Of the greedy tokens, with timestamps."""
    result = search(model, window, language, True, max_new_tokens=limit)
    scores = [step[0] for step in result.scores]
    return float(model._retrieve_avg_logprobs(scores, result.sequences[0], 0.0))


@torch.no_grad()
def no_speech_probability(model: Any, window: Any) -> float:
    config = model.generation_config
    start = torch.tensor([[config.decoder_start_token_id]])
    logits = model(window[None], decoder_input_ids=start).logits[0, 0]
    return float(logits.softmax(-1)[config.no_timestamps_token_id - 1])
