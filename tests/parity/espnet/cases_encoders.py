"""The 16 recurrent encoders, and their strides."""

from itertools import product

from model_cases import Case

STORED = {"blstmp", "bgru", "lstm", "vgggrup"}
TYPES = map("".join, product(["", "vgg"], ["", "b"], ["lstm", "gru"], ["", "p"]))
STACK = {"elayers": 3, "subsample": "1_2_2_1", "mtlalpha": 1.0}

CASES = [
    # ESPnet's VGG convolutions read the padding of a batch.
    Case(kind, {**STACK, "etype": kind}, "equal" if "vgg" in kind else "unequal", kind in STORED)
    for kind in TYPES
] + [
    Case("thinned", {**STACK, "etype": "grup", "subsample": "2_1_1_2"}, stored=True),
    # Of 37 frames, ESPnet counts 12 where the slice has 13.
    Case("stride_3", {**STACK, "etype": "blstmp", "subsample": "1_3"}, stored=True),
    Case("stride_4", {**STACK, "etype": "lstmp", "subsample": "1_1_4_1_2"}),
    Case("one_layer", {"etype": "blstm", "elayers": 1, "mtlalpha": 1.0}),
]
