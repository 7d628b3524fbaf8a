"""The transducer: its 16 encoders, its decoders and joints, and its auxiliary tasks."""

from itertools import product
from typing import Any

from model_cases import Case


def case(
    name: str, arguments: dict[str, Any], batch: str = "unequal", stored: bool = False
) -> Case:
    return Case(name, arguments, batch, stored, peer="transducer_peer:TransducerPeer")


def tapped(*layers: int) -> dict[str, Any]:
    return {
        **{"use_aux_transducer_loss": True, "aux_transducer_loss_mlp_dim": 6, "elayers": 3},
        "aux_transducer_loss_enc_output_layers": list(layers),
    }


TYPES = map("".join, product(["", "vgg"], ["", "b"], ["lstm", "gru"], ["", "p"]))
CTC = {"use_ctc_loss": True, "ctc_loss_weight": 0.7}
LM = {"use_lm_loss": True, "lm_loss_weight": 0.4, "lm_loss_smoothing_rate": 0.1}
# ESPnet's mean of the divergence takes in the padding of a batch, so these have a single row.
KL = {"use_symm_kl_div_loss": True, "symm_kl_div_loss_weight": 9.0}
ALL = {**CTC, **LM, **KL, "fastemit_lambda": 0.3, "transducer_weight": 0.6}

CASES = [
    # ESPnet's VGG convolutions read the padding of a batch.
    case(
        kind,
        {"etype": kind, **tapped(1), "subsample": "1_2_1_2"},
        "equal" if "vgg" in kind else "unequal",
    )
    for kind in TYPES
] + [
    case("plain", {}),
    case("thinned", {"etype": "grup", "elayers": 2, "subsample": "2_3_1"}),
    case("gru_relu", {"dtype": "gru", "dlayers": 3, "joint_activation_type": "relu"}),
    case("lstm_swish", {"dlayers": 2, "joint_activation_type": "swish"}),
    case("fast_emit", {"fastemit_lambda": 0.5, "transducer_weight": 1.7}),
    case("ctc", CTC),
    case("ctc_short_of_frames", {**CTC, "elayers": 3, "subsample": "1_2_2_2"}),
    case("lm", {"use_lm_loss": True}),
    case("lm_smoothed", LM),
    case("two_rates", {**tapped(1, 0, 1), **CTC, **LM, "subsample": "1_2_2_1"}, stored=True),
    case("divergence", {**tapped(0, 1), **KL, "subsample": "2"}, "single"),
    case(
        "divergence_alone",
        {
            **tapped(0),
            **KL,
            "aux_transducer_loss_weight": 0.0,
            "transducer_weight": 0.0,
            "subsample": "1",
        },
        "single",
    ),
    case(
        "everything",
        {**tapped(0, 1), **ALL, "etype": "blstm", "dtype": "gru", "dlayers": 2},
        "single",
        stored=True,
    ),
    case("everything_vgg", {**tapped(1), **ALL, "etype": "vggbgrup"}, "single"),
]
