"""The Transformer and the Conformer, with each flag that shapes them or their losses.

ESPnet's padding reaches its results through conv2d's lengths, the convolution module and the legacy
shift, so only cases without those have unequal lengths.
"""

from itertools import product

from model_cases import CONFORMER, TRANSFORMER, Case

SIZES = {"elayers": 2, "dlayers": 2, "lsm_weight": 0.1}
PLAIN = {**TRANSFORMER, **SIZES}
BARE = {**CONFORMER, **SIZES, "dlayers": 1}
WHOLE = {**BARE, "macaron_style": True, "use_cnn_module": True, "cnn_module_kernel": 5}
LINEAR = {"transformer_input_layer": "linear"}
POSITIONS = "transformer_encoder_pos_enc_layer_type"
ATTENTION = "transformer_encoder_selfattn_layer_type"
ACTIVATION = "transformer_encoder_activation_type"
PER_TOKEN = "transformer_length_normalized_loss"
LEGACY = {POSITIONS: "rel_pos", ATTENTION: "rel_selfattn"}
LATEST = {**LEGACY, "rel_pos_type": "latest"}
SCALED = {POSITIONS: "scaled_abs_pos"}
TAPS = {"elayers": 3, "intermediate_ctc_layer": "1,2", "intermediate_ctc_weight": 0.2}
CONDITIONED = {**TAPS, "self_conditioning": True}

CASES = [
    Case("transformer", PLAIN, "equal", stored=True),
    Case("legacy", {**WHOLE, **LEGACY, PER_TOKEN: False}, "equal", stored=True),
    Case("latest", {**WHOLE, **LATEST, "mtlalpha": 1.0}, "equal", stored=True),
    Case("behind", {**BARE, **LINEAR, **LATEST, "zero_triu": True, "mtlalpha": 0.0}, stored=True),
    Case("conditioned", {**BARE, **LINEAR, **SCALED, **CONDITIONED, "mtlalpha": 1.0}, stored=True),
    Case("legacy_alone", {**WHOLE, **LINEAR, **LEGACY}, "single"),
    Case("legacy_ignores_zero_triu", {**BARE, **LEGACY, "zero_triu": True}, "equal"),
    Case("latest_unequal", {**BARE, **LINEAR, **LATEST}),
    Case("scaled", {**WHOLE, **SCALED}, "equal"),
    Case("only_macaron", {**BARE, **LINEAR, "macaron_style": True}),
    Case("only_convolution", {**BARE, "use_cnn_module": True}, "equal"),
    Case("transformer_is_never_relative", {**PLAIN, **LINEAR, ATTENTION: "rel_selfattn"}),
    Case("unsmoothed", {**PLAIN, **LINEAR, "lsm_weight": 0.0}),
    Case("taps", {**PLAIN, **LINEAR, **TAPS, "intermediate_ctc_layer": "3,1"}),
    Case("taps_without_weight", {**PLAIN, **LINEAR, **CONDITIONED, "intermediate_ctc_weight": 0.0}),
    Case("conditioned_transformer", {**PLAIN, **CONDITIONED}, "equal"),
    Case("conditioned_legacy", {**WHOLE, **LEGACY, **CONDITIONED, "mtlalpha": 1.0}, "equal"),
    *(Case(kind, {**WHOLE, ACTIVATION: kind}, "equal") for kind in ["relu", "hardtanh", "selu"]),
    *(
        Case(
            f"ctc_{share}_{per_token}", {**PLAIN, **LINEAR, "mtlalpha": share, PER_TOKEN: per_token}
        )
        for share, per_token in product([0.0, 0.3, 1.0], [False, True])
    ),
]
