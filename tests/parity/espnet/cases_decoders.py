"""The RNN decoder, with each of its 12 attentions."""

from model_cases import Case

ATTENTIONS = [
    *["noatt", "dot", "add", "coverage", "coverage_location"],
    *["location", "location2d", "location_recurrent"],
    *["multi_head_dot", "multi_head_add", "multi_head_loc", "multi_head_multi_res_loc"],
]
ALONE = {"mtlalpha": 0.0, "awin": 3}
LOCATION = {"atype": "location"}
RESIDUAL = {**LOCATION, "context_residual": True}

CASES = [
    # ESPnet takes location_recurrent's maxima over the padding of a batch too.
    Case(kind, {**ALONE, "atype": kind}, "equal" if "recurrent" in kind else "unequal", True)
    for kind in ATTENTIONS
] + [
    Case("gru", {**LOCATION, "dtype": "gru"}),
    Case("two_layers", {**LOCATION, "dlayers": 2}),
    Case("residual", RESIDUAL),
    Case("deep_gru", {**RESIDUAL, "dtype": "gru", "dlayers": 3}, stored=True),
    Case("sampling", {**RESIDUAL, "dlayers": 2, "sampling_probability": 1.0}, stored=True),
    Case("wide", {**LOCATION, "adim": 150, "aconv_chans": 10, "aconv_filts": 100}),
    Case("one_tap", {"atype": "multi_head_multi_res_loc", "aheads": 3, "aconv_filts": 2}),
    Case("one_head", {"atype": "multi_head_loc", "aheads": 1}),
    Case("one_step", {"atype": "location2d", "awin": 1}),
    # ESPnet smooths the padded positions of a batch too.
    Case("unigram", {**LOCATION, "lsm_type": "unigram", "lsm_weight": 0.2}, "single", True),
]
