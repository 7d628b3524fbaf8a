"""Light and dynamic convolutions in place of self-attention.

In ESPnet's encoder they read the padding of a batch, so only decoders have unequal lengths. The
longer filters reach past both ends of every sequence, and across, past those of the channels.
"""

from model_cases import CONFORMER, MODULES, TRANSFORMER, Case

ENCODER = "transformer_encoder_selfattn_layer_type"
DECODER = "transformer_decoder_selfattn_layer_type"
KINDS = ["lightconv", "lightconv2d", "dynamicconv", "dynamicconv2d"]
LINEAR = {"transformer_input_layer": "linear"}
MIXTURE = {"model_module": f"{MODULES}.e2e_asr_mix_transformer:E2E", "elayers_sd": 1}
BIASED = {"ldconv_usebias": True}


def lengths(encoder: str, decoder: str) -> dict[str, str]:
    return {"ldconv_encoder_kernel_length": encoder, "ldconv_decoder_kernel_length": decoder}


PLAIN = {**TRANSFORMER, "elayers": 2, "dlayers": 2, "wshare": 3, **lengths("5_27", "3_15_4")}


def both(kind: str) -> dict[str, object]:
    return {**PLAIN, ENCODER: kind, DECODER: kind}


CASES = [
    *(Case(kind, both(kind), "equal") for kind in KINDS),
    *(
        Case(f"{kind}_biased", both(kind) | BIASED | LINEAR, "equal", stored="2d" in kind)
        for kind in KINDS
    ),
    *(Case(f"{kind}_decoder", {**PLAIN, **LINEAR, DECODER: kind, "wshare": 12}) for kind in KINDS),
    *(Case(f"{kind}_encoder", {**PLAIN, ENCODER: kind, "wshare": 1}, "single") for kind in KINDS),
    *(Case(f"{kind}_one_tap", both(kind) | lengths("1_3", "1_3"), "single") for kind in KINDS),
    Case("even", both("dynamicconv") | lengths("2_6", "4_2"), "equal"),
    Case("defaults", {**TRANSFORMER, ENCODER: "dynamicconv2d", DECODER: "lightconv"}, "equal"),
    Case("conformer", {**PLAIN, **CONFORMER, **LINEAR, DECODER: "dynamicconv2d"}),
    # Its encoder attends, whatever the flag says.
    Case("mixture", both("lightconv2d") | MIXTURE, "mixed", peer="mixture_peer:MixturePeer"),
]
