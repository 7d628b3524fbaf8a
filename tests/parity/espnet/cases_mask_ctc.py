"""Mask-CTC, with the masks that Stapes draws."""

from typing import Any

from model_cases import MODULES, Case

MASK_CTC: dict[str, Any] = {"model_module": f"{MODULES}.e2e_asr_maskctc:E2E", "dlayers": 2}
MASK_CTC["transformer_attn_dropout_rate"] = 0.0  # without which ESPnet fails to build a Conformer
LINEAR = {"transformer_input_layer": "linear"}
CONFORMER = {
    "maskctc_use_conformer_encoder": True,
    "transformer_encoder_pos_enc_layer_type": "rel_pos",
    "transformer_encoder_selfattn_layer_type": "rel_selfattn",
    **{"macaron_style": True, "use_cnn_module": True, "cnn_module_kernel": 5},
}
TAPPED = {"elayers": 3, "intermediate_ctc_layer": "1,2", "intermediate_ctc_weight": 0.25}
CONVOLUTIONS = {
    "transformer_encoder_selfattn_layer_type": "dynamicconv",
    "transformer_decoder_selfattn_layer_type": "lightconv",
    **{"wshare": 2, "ldconv_encoder_kernel_length": "5", "ldconv_decoder_kernel_length": "3_3"},
}
# ESPnet's module does not give these to a Conformer.
UNHEEDED = {"self_conditioning": True, "zero_triu": True, "rel_pos_type": "legacy"}


def case(name: str, arguments: dict[str, Any], batch: str, stored: bool = False) -> Case:
    return Case(name, MASK_CTC | arguments, batch, stored, peer="mask_ctc_peer:MaskPeer")


CASES = [
    case("conv2d", {}, "equal"),
    case("linear", LINEAR, "unequal"),
    case("smoothed", LINEAR | {"lsm_weight": 0.2}, "unequal"),
    case("by-utterance", LINEAR | {"transformer_length_normalized_loss": False}, "unequal"),
    case("intermediate", LINEAR | TAPPED, "unequal"),
    case(
        "conditioned",
        LINEAR | TAPPED | {"self_conditioning": True, "lsm_weight": 0.1},
        "unequal",
        stored=True,
    ),
    case("convolutions", LINEAR | CONVOLUTIONS, "equal"),
    case("plain-conformer", LINEAR | {"maskctc_use_conformer_encoder": True}, "unequal"),
    case("conformer", CONFORMER, "equal"),
    case("unheeded-flags", CONFORMER | TAPPED | UNHEEDED, "equal", stored=True),
]
