"""Two speakers. ESPnet's attention loss is ours where a row's two texts are equally long."""

from typing import Any

from model_cases import MODULES, Case

RNN = {"model_module": f"{MODULES}.e2e_asr_mix:E2E", "atype": "location"}
TRANSFORMER = {"model_module": f"{MODULES}.e2e_asr_mix_transformer:E2E"}
LINEAR = {**TRANSFORMER, "transformer_input_layer": "linear"}
DEEP = {"elayers_sd": 2, "elayers": 2, "dlayers": 2}
BY_UTTERANCE = {"transformer_length_normalized_loss": False, "lsm_weight": 0.1}
UNHEEDED = {"intermediate_ctc_layer": "1", "intermediate_ctc_weight": 0.2}


def exact(name: str, arguments: dict[str, Any], batch: str = "mixed", stored: bool = False) -> Case:
    return Case(name, arguments, batch, stored, "mixture_peer:MixturePeer")


def pooled(
    name: str, arguments: dict[str, Any], batch: str = "mixed_apart", stored: bool = False
) -> Case:
    return Case(name, arguments, batch, stored, "mixture_peer:PooledPeer")


CASES = [
    exact("rnn", {**RNN, **DEEP}),
    exact("spa", {**RNN, "spa": True}, stored=True),
    exact("spa_heads", {**RNN, "spa": True, "etype": "vgggrup", "atype": "multi_head_loc"}),
    exact("rnn_ctc", {**RNN, "mtlalpha": 1.0}, "mixed_apart"),
    exact("unigram", {**RNN, "lsm_type": "unigram", "lsm_weight": 0.1}, "mixed_single"),
    pooled("rnn_pooled", RNN, stored=True),
    pooled("spa_pooled", {**RNN, "spa": True}),
    pooled("overlong", RNN, "mixed_overlong"),
    exact("transformer", {**TRANSFORMER, **DEEP, **BY_UTTERANCE}),
    exact("linear", {**LINEAR, "elayers": 2, **UNHEEDED}, "mixed_unequal", stored=True),
    exact("transformer_ctc", {**TRANSFORMER, "mtlalpha": 1.0}, "mixed_apart"),
    pooled("transformer_pooled", LINEAR),
    pooled("by_utterance_pooled", {**LINEAR, **BY_UTTERANCE}),
]
