"""--use-frontend at step key 0, which draws the last route; test_front_end.py has the others."""

from model_cases import Case

WPE = {"use_wpe": True, "use_dnn_mask_for_wpe": True, "use_beamformer": False}

CASES = [
    Case("beamformer", {"uttmvn_norm_vars": True}, "array", True, "front_end_peer:ArrayPeer"),
    Case("wpe", WPE, "array", True, "front_end_peer:ArrayPeer"),
    Case("voices", {"ref_channel": 1}, "array-of-two-voices", True, "front_end_peer:VoicesPeer"),
]
