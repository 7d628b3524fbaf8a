"""ESPnet's five beam searches over small random models, and ours over the same scores."""

import argparse
import json
import random
import subprocess
from pathlib import Path
from typing import Any

import torch
from espnet.nets.batch_beam_search import BatchBeamSearch
from espnet.nets.beam_search import BeamSearch
from espnet.nets.pytorch_backend import e2e_asr, e2e_asr_conformer, e2e_asr_transformer
from espnet.nets.pytorch_backend.lm.default import DefaultRNNLM
from espnet.nets.scorers.length_bonus import LengthBonus

# In the order of BeamStyle, each with the models that asr_recog.py gives it.
STYLES = {
    "v2": ["rnn", "transformer"],
    "v2_batch": ["transformer", "conformer"],
    "v1_transformer": ["transformer", "conformer"],
    "v1_rnn": ["rnn"],
    "v1_rnn_batch": ["rnn"],
}
FEATURES = 8
RULED_OUT = -1e6  # ESPnet's logarithm of 0 is -1e10, times a weight

Rules = dict[str, Any]
NBest = list[tuple[float, list[int]]]
Prefix = tuple[int, ...]


def network(kind: str, vocabulary: int) -> Any:
    module = {"rnn": e2e_asr, "transformer": e2e_asr_transformer, "conformer": e2e_asr_conformer}
    model = module[kind].E2E
    args = model.add_arguments(argparse.ArgumentParser()).parse_args([])
    vars(args).update(elayers=1, dlayers=1, eunits=8, dunits=12, adim=8, aheads=2, eprojs=8)
    vars(args).update(etype="blstm", subsample="1_1", atype="location", aconv_filts=2)
    vars(args).update(mtlalpha=0.5, ctc_type="builtin", lsm_weight=0.0, lsm_type="", verbose=0)
    vars(args).update(report_cer=False, report_wer=False, sym_space="<space>", sym_blank="<blank>")
    vars(args).update(char_list=[str(i) for i in range(vocabulary)], outdir=None)
    vars(args).update(transformer_input_layer="linear", context_residual=True, aconv_chans=2)
    return model(FEATURES, vocabulary, args)


class Peer:
    """A recogniser, a language model and a few utterances."""

    def __init__(self, kind: str, vocabulary: int, lengths: list[int], seed: int) -> None:
        torch.manual_seed(seed)
        self.vocabulary, self.end = vocabulary, vocabulary - 1
        self.model = network(kind, vocabulary).eval()
        shape = argparse.Namespace(layer=1, unit=8, type="lstm", dropout_rate=0.0, embed_unit=None)
        self.language = DefaultRNNLM(vocabulary, shape).eval()
        # Fresh matrices give nearly flat scores, and large biases one token at every step.
        for weight in [*self.model.parameters(), *self.language.parameters()]:
            weight.requires_grad_(False)
            if weight.dim() > 1:
                weight.normal_(std=0.7)
        self.decoder = self.model.scorers()["decoder"]
        output = self.decoder.output if kind == "rnn" else self.decoder.output_layer
        output.bias[self.end] += 1 + seed % 3
        output.bias[0] += 2 * (kind == "rnn")  # so that the blank competes for the pre-beam
        self.model.ctc.ctc_lo.bias[0] += 3
        self.features = [torch.randn(length, FEATURES).numpy() for length in lengths]
        self.encoded = [self.model.encode(features) for features in self.features]
        self.ctc = [self.model.ctc.log_softmax(x[None]).flatten().tolist() for x in self.encoded]
        self.scores: dict[tuple[int, Prefix], list[float]] = {}
        self.states: dict[tuple[int, Prefix], tuple[Any, Any]] = {}

    def score(self, utterance: int, prefix: Prefix) -> list[float]:
        """The decoder's log probabilities, then the language model's."""
        key, x = (utterance, prefix), self.encoded[utterance]
        if key not in self.scores:
            fresh = self.decoder.init_state(x)  # which also drops the attention's cached keys
            before = self.states[utterance, prefix[:-1]] if prefix else (fresh, None)
            tokens = torch.tensor([self.end, *prefix])
            decoder, decoder_state = self.decoder.score(tokens, before[0], x)
            language, language_state = self.language.score(tokens, before[1], x)
            self.scores[key] = decoder.tolist() + language.tolist()
            self.states[key] = decoder_state, language_state
        return self.scores[key]

    def search_v2(self, rules: Rules, utterance: int, batched: bool) -> list[Any]:
        scorers = self.model.scorers()
        scorers |= {"lm": self.language, "length_bonus": LengthBonus(self.vocabulary)}
        ctc = rules["ctc_weight"]
        weights = {"decoder": 1 - ctc, "ctc": ctc, "lm": rules["lm_weight"]}
        search = (BatchBeamSearch if batched else BeamSearch)(
            scorers,
            weights | {"length_bonus": rules["penalty"]},
            rules["beam_size"],
            self.vocabulary,
            self.end,
            self.end,
            pre_beam_score_key=None if ctc == 1 else "full",
        )
        found = search(self.encoded[utterance], rules["maxlenratio"], rules["minlenratio"])
        return [hypothesis.asdict() for hypothesis in found[: rules["nbest"]]]

    def theirs(self, rules: Rules, utterance: int) -> NBest:
        """Without what CTC has ruled out, and empty if a blank has come back from there."""
        style, args = list(STYLES)[rules["style"]], argparse.Namespace(**rules)
        rest = args, [str(i) for i in range(self.vocabulary)]
        language = self.language.model if rules["lm_weight"] else None
        if style.startswith("v2"):
            found = self.search_v2(rules, utterance, style == "v2_batch")
        elif style != "v1_rnn_batch":
            found = self.model.recognize(self.features[utterance], *rest, language)
        elif rules["normalise"] and rules["ctc_weight"]:  # as for --report-cer
            x = self.encoded[utterance][None]
            lengths, ctc = torch.tensor([x.shape[1]]), self.model.ctc.log_softmax(x)
            (found,) = self.decoder.recognize_beam_batch(x, lengths, ctc, *rest, language)
        else:
            (found,) = self.model.recognize_batch([self.features[utterance]], *rest, language)
        nbest = [
            (float(one["score"]), [int(token) for token in one["yseq"] if token != self.end])
            for one in found
            if float(one["score"]) > RULED_OUT
        ]
        return [] if rules["ctc_weight"] and any(0 in tokens for _, tokens in nbest) else nbest

    def ours(self, build: Path, rules: Rules) -> list[NBest]:
        """All the utterances in one batch. The prefixes are known here only by their parents."""
        command = [str(build / "tests/search/probe_beam"), str(self.vocabulary)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as probe:
            assert probe.stdin and probe.stdout
            print(json.dumps({"rules": rules, "ctc": self.ctc}), file=probe.stdin, flush=True)
            live: list[tuple[int, Prefix]] = []
            while "rows" in (message := json.loads(probe.stdout.readline())):
                live = [
                    (utterance, ()) if parent < 0 else (live[parent][0], (*live[parent][1], token))
                    for utterance, parent, token in message["rows"]
                ]
                scores = [score for row in live for score in self.score(*row)]
                print(json.dumps(scores), file=probe.stdin, flush=True)
        assert probe.returncode == 0
        return [[(score, tokens) for score, tokens in found] for found in message["lists"]]


def draw_rules(style: str, draw: random.Random) -> Rules:
    v2 = style.startswith("v2")
    ctc = draw.choice([0, 0.3, 0.6] + ([] if style == "v1_transformer" else [1]))
    # There a beam of 1 fills with a ruled-out token whenever the decoder's best is the end token,
    # and that comes back with a score of 0.
    smallest = 2 if style == "v1_rnn_batch" and 0 < ctc < 1 else 1
    return {
        "style": list(STYLES).index(style),
        "beam_size": draw.randint(smallest, 5),
        "nbest": draw.choice([3, 50]),
        "ctc_weight": ctc,
        "lm_weight": draw.choice([0, 0.7]),
        "penalty": draw.choice([0, 0, 0.8, -0.5]),
        "maxlenratio": draw.choice([0, 0, 0, 0.3, 0.6] + [-4] * v2 + [1.5] * (ctc == 0)),
        "minlenratio": draw.choice([0, 0, 0.2, 0.5] + [-2] * v2),
        "normalise": style == "v1_rnn_batch" and (ctc == 0 or draw.random() < 0.5),
    }


def rules_for(style: str, drawn: int, draw: random.Random) -> list[Rules]:
    """Rules aimed at the searches' differences, and then random ones."""
    plain = {"style": list(STYLES).index(style), "beam_size": 3, "nbest": 50, "ctc_weight": 0.3}
    plain |= {"lm_weight": 0, "penalty": 0, "maxlenratio": 0, "minlenratio": 0, "normalise": False}
    aimed: list[Rules] = [
        {"beam_size": 2, "lm_weight": 3},  # the pre-beam
        {"beam_size": 2, "ctc_weight": 0.9},
        {"beam_size": 5, "penalty": -3, "ctc_weight": 0.1},  # end detection
        {"beam_size": 5, "penalty": -8, "ctc_weight": 0.1},
        {"beam_size": 5, "penalty": -8, "ctc_weight": 0.1, "maxlenratio": 0.9},
        {"maxlenratio": 0.5, "minlenratio": 0.6},  # the minimum, and the retry
        {"maxlenratio": 0.7, "minlenratio": 0.4, "beam_size": 5},
        {"maxlenratio": 1.5, "ctc_weight": 0, "normalise": style == "v1_rnn_batch"},
    ]
    return [plain | changes for changes in aimed] + [draw_rules(style, draw) for _ in range(drawn)]
