"""Several encoders, with each type of attention over their contexts."""

from typing import Any

from cases_decoders import ATTENTIONS
from model_cases import Case


def case(
    name: str, arguments: dict[str, Any], batch: str = "inputs2", stored: bool = False
) -> Case:
    return Case(name, arguments, batch, stored, "multi_encoder_peer:MultiEncoderPeer")


def of_many(count: int) -> dict[str, Any]:
    weights = [float(i + 1) for i in range(count)]
    return {"num_encs": count, "weights_ctc_train": weights, "weights_ctc_dec": weights[::-1]}


UNLIKE = of_many(3) | {
    **{"etype": ["blstmp", "gru", "bgrup"], "elayers": [2, 1, 1], "eunits": [5, 7, 6]},
    **{"subsample": ["1_2_2", "1", "2_1"], "adim": [4, 5, 6], "aconv_chans": [2, 3, 1]},
    **{"atype": ["coverage_location", "multi_head_loc", "dot"], "han_type": "location"},
}
DEEP = {"dtype": "gru", "dlayers": 2, "context_residual": True, "sampling_probability": 1.0}
SEVERAL = {"subsample": "1", "atype": "dot", "han_type": "add"}

CASES = [
    *(case(f"han_{kind}", {"han_type": kind}) for kind in ATTENTIONS),
    # ESPnet's VGG and location_recurrent see the padding of a batch.
    *(
        case(f"both_{kind}", {"atype": [kind, kind], "han_type": "add"}, "inputs2-equal")
        for kind in ATTENTIONS
    ),
    case("vgg", {"etype": ["vggblstmp", "lstm"]}, "inputs2-equal"),
    case("unlike", UNLIKE, "inputs3", stored=True),
    case("shared_head", {"share_ctc": True, "han_type": "noatt"}, stored=True),
    case("five", of_many(5) | SEVERAL, "inputs5"),
    case("idle_head", {"weights_ctc_train": [0.0, 1.0]}),
    case("too_short", {}, "inputs2-short"),
    case("only_ctc", {"mtlalpha": 1.0}),
    case("only_attention", {"mtlalpha": 0.0}),
    case("deep", DEEP),
    case("unigram", {"lsm_type": "unigram", "lsm_weight": 0.2}, "inputs2-single"),
]
