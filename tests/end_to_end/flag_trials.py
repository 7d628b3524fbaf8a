"""For each flag of `asr_train`: a value to try, and the other flags that it needs to matter."""

from dataclasses import dataclass, field
from typing import Any

Flags = dict[str, Any]


@dataclass
class Trial:
    value: Any
    context: Flags = field(default_factory=dict)
    data: str | None = None  # that the flag needs, and that a run without it cannot take


def module_path(module: str) -> str:
    return f"espnet.nets.pytorch_backend.{module}:E2E"


def sets(name: str) -> Flags:
    return {"train_json": f"../{name}.json", "valid_json": f"../{name}.json"}


# A run has those of these that its module takes. Its working directory lies beside the data.
USUAL: Flags = {"outdir": "run", "dict": "../units", "ngpu": 0, "batch_size": 3, "epochs": 1}
USUAL |= {"num_save_attention": 0, "num_save_ctc": 0} | sets("plain")
USUAL |= {"elayers": 2, "eunits": 4, "eprojs": 4, "dunits": 4, "adim": 4, "elayers_sd": 1}
USUAL |= {"han_dim": 4, "joint_dim": 4, "dec_embed_dim": 4}
MODULES: dict[str, Flags] = {
    "e2e_asr": {},
    "e2e_asr_transformer": {},
    "e2e_asr_conformer": {},
    "e2e_asr_mix": {"num_spkrs": 2, "etype": "vgggrup"} | sets("voices"),
    "e2e_asr_mix_transformer": {"num_spkrs": 2} | sets("voices"),
    "e2e_asr_mulenc": {"num_encs": 2} | sets("streams"),
    "e2e_asr_maskctc": {},
    "e2e_asr_transducer": {},
}

LENDER = "the weights of a run of the same module with another seed"
LM = "../lm/rnnlm.model.best"

TWO_RANKS = {"ngpu": 2, "device": "cpu", "devices": 1}
UNBATCHED = {"batch_size": None}
# Each step multiplies the weights by -2, so that epochs get worse.
SETBACKS = {"epochs": 3, "eps": 1e6, "weight_decay": 3, "criterion": "loss", "patience": 0}
STILL = {"epochs": 3, "eps": 1e-30, "early_stop_criterion": "validation/main/loss"}
FROZEN_CTC = STILL | {"eps": None, "patience": 1, "freeze_mods": "enc,ctc"}
NOAM = {"opt": "noam", "noam_adim": 4}
SEARCH = {"report_cer": True, "ctc_weight": 0}
JOINT = {"report_cer": True}
FUSION = SEARCH | {"rnnlm": LM, "lm_weight": 5}
LOCATION = {"atype": "location", "aconv_chans": 2, "aconv_filts": 2}
HAN_LOCATION = {"han_type": "location", "han_conv_chans": 2, "han_conv_filts": 2}
CONFORMER = {"maskctc_use_conformer_encoder": "true"}
RELATIVE = CONFORMER | {"transformer_encoder_pos_enc_layer_type": "rel_pos"}
RELATIVE |= {"transformer_encoder_selfattn_layer_type": "rel_selfattn"}
TAPPED = {"intermediate_ctc_layer": "1", "intermediate_ctc_weight": 0.2}
LIGHT_ENCODER = {"transformer_encoder_selfattn_layer_type": "lightconv"}
LIGHT_DECODER = {"transformer_decoder_selfattn_layer_type": "lightconv"}
# Training draws one part of the front end for each step, so these runs have more steps.
ARRAY = {"use_frontend": "true", "n_mels": 4, "bunits": 2, "bprojs": 2, "badim": 2, "batch_size": 1}
ARRAY |= sets("spectra")
PARTING = {"use_beamformer": None, "bnmask": 3, "etype": "grup"} | sets("crowd")
PARTING_ARRAY = ARRAY | PARTING
WPE = ARRAY | {"use_wpe": "true", "wpe_taps": 2, "use_beamformer": "false"}
MASKED_WPE = WPE | {"use_dnn_mask_for_wpe": "true", "wunits": 2, "wprojs": 2}
WITH_CTC = {"use_ctc_loss": "true"}
WITH_LM = {"use_lm_loss": "true"}
AUXILIARY: Flags = {
    "use_aux_transducer_loss": "true",
    "aux_transducer_loss_enc_output_layers": "[0]",
}
AUXILIARY |= {"aux_transducer_loss_mlp_dim": 4, "elayers": 3}

TRIALS = {
    "config": Trial("../seed.yaml"),
    "config2": Trial("../seed.yaml"),
    "config3": Trial("../seed.yaml"),
    "outdir": Trial("elsewhere"),
    "train_json": Trial("../others/plain.json"),
    "valid_json": Trial("../others/plain.json"),
    "dict": Trial("../others/units"),
    "preprocess_conf": Trial("../cmvn.yaml"),
    "resume": Trial(LENDER),
    "seed": Trial(2),
    "ngpu": Trial(2, TWO_RANKS | {"ngpu": 1}),
    "use_ddp": Trial(True, TWO_RANKS),
    "train_dtype": Trial("float64"),
    "backend": Trial("chainer"),
    "n_iter_processes": Trial(1),
    "batch_count": Trial("frame", {"batch_frames_in": 80}),
    "batch_size": Trial(2),
    "maxlen_in": Trial(30),
    "maxlen_out": Trial(2),
    "batch_bins": Trial(1500, UNBATCHED | {"batch_bins": 3000}),
    "batch_frames_in": Trial(80, UNBATCHED | {"batch_frames_in": 900}),
    "batch_frames_out": Trial(10, UNBATCHED | {"batch_frames_in": 900}),
    "batch_frames_inout": Trial(90, UNBATCHED | {"batch_frames_in": 900}),
    "sortagrad": Trial(1, {"batch_size": 1}),
    "minibatches": Trial(1),
    "opt": Trial("adam"),
    "accum_grad": Trial(2),
    "eps": Trial(1e-4),
    "eps_decay": Trial(0.5, SETBACKS),
    "criterion": Trial("loss_eps_decay_only", SETBACKS),
    "weight_decay": Trial(0.1),
    "grad_clip": Trial(1e-3),
    "grad_noise": Trial("true"),
    "transformer_lr": Trial(2, NOAM),
    "transformer_warmup_steps": Trial(100, NOAM),
    "epochs": Trial(2),
    "patience": Trial(1, STILL),
    "early_stop_criterion": Trial("validation/main/loss_ctc", FROZEN_CTC),
    "model_module": Trial(module_path("e2e_asr_transducer")),
    "mtlalpha": Trial(0.2),
    "lsm_weight": Trial(0.1, {"lsm_type": "unigram"}),
    "elayers": Trial(1),
    "eunits": Trial(6),
    "dlayers": Trial(2),
    "dunits": Trial(6),
    "adim": Trial(8),
    "aheads": Trial(2, {"atype": "multi_head_dot"}),
    "dropout_rate": Trial(0.5),
    "enc_init": Trial(LENDER, {"enc_init_mods": "enc"}),
    "enc_init_mods": Trial("enc", {"enc_init": LENDER, "enc_init_mods": "dec"}),
    "dec_init": Trial(LENDER, {"dec_init_mods": "dec"}),
    "dec_init_mods": Trial("dec", {"dec_init": LENDER, "dec_init_mods": "enc"}),
    "freeze_mods": Trial("enc"),
    "etype": Trial("gru"),
    "eprojs": Trial(6),
    "subsample": Trial("1_2"),
    "atype": Trial("add"),
    "awin": Trial(2, LOCATION | {"atype": "location2d"}),
    "aconv_chans": Trial(3, LOCATION),
    "aconv_filts": Trial(3, LOCATION),
    "dtype": Trial("gru"),
    "dropout_rate_decoder": Trial(0.5),
    "sampling_probability": Trial(1),
    "lsm_type": Trial("unigram", {"lsm_weight": 0.1}),
    "context_residual": Trial("true"),
    "transformer_init": Trial("xavier_normal"),
    "transformer_input_layer": Trial("linear"),
    "transformer_attn_dropout_rate": Trial(0.5),
    "transformer_length_normalized_loss": Trial("false"),
    "transformer_encoder_selfattn_layer_type": Trial("dynamicconv"),
    "transformer_decoder_selfattn_layer_type": Trial("dynamicconv2d"),
    "wshare": Trial(2, LIGHT_DECODER),
    "ldconv_encoder_kernel_length": Trial("3_5", LIGHT_ENCODER),
    "ldconv_decoder_kernel_length": Trial("3", LIGHT_DECODER),
    "ldconv_usebias": Trial("true", LIGHT_DECODER),
    "intermediate_ctc_layer": Trial("2", TAPPED),
    "intermediate_ctc_weight": Trial(0.1, TAPPED),
    "self_conditioning": Trial("true", TAPPED),
    "stochastic_depth_rate": Trial(0.5),
    "transformer_encoder_pos_enc_layer_type": Trial("scaled_abs_pos", CONFORMER),
    "rel_pos_type": Trial("latest", RELATIVE),
    "zero_triu": Trial("true", RELATIVE | {"rel_pos_type": "latest"}),
    "transformer_encoder_activation_type": Trial("selu", CONFORMER),
    "macaron_style": Trial("true", CONFORMER),
    "use_cnn_module": Trial("true", CONFORMER),
    "cnn_module_kernel": Trial(3, CONFORMER | {"use_cnn_module": "true"}),
    "maskctc_use_conformer_encoder": Trial("true"),
    "use_frontend": Trial(
        "true", {key: ARRAY[key] for key in ("n_mels", "bunits", "bprojs")}, "spectra"
    ),
    "use_wpe": Trial("true", ARRAY),
    "wpe_taps": Trial(1, WPE),
    "wpe_delay": Trial(1, WPE),
    "use_dnn_mask_for_wpe": Trial("true", WPE | {"wunits": 2, "wprojs": 2}),
    "wtype": Trial("gru", MASKED_WPE),
    "wlayers": Trial(1, MASKED_WPE),
    "wunits": Trial(3, MASKED_WPE),
    "wprojs": Trial(3, MASKED_WPE),
    "wdropout_rate": Trial(0.5, MASKED_WPE),
    "use_beamformer": Trial("false", ARRAY),
    "btype": Trial("gru", ARRAY),
    "blayers": Trial(1, ARRAY),
    "bunits": Trial(3, ARRAY),
    "bprojs": Trial(3, ARRAY),
    "bdropout_rate": Trial(0.5, ARRAY),
    "bnmask": Trial(1, ARRAY),
    "ref_channel": Trial(1, ARRAY),
    "badim": Trial(3, ARRAY),
    "n_mels": Trial(3, ARRAY),
    "fbank_fs": Trial(8000, ARRAY),
    "fbank_fmin": Trial(500, ARRAY),
    "fbank_fmax": Trial(6000, ARRAY),
    "stats_file": Trial("../stats.npy", ARRAY),
    "apply_uttmvn": Trial("false", ARRAY),
    "uttmvn_norm_means": Trial("false", ARRAY | {"uttmvn_norm_vars": "true"}),
    "uttmvn_norm_vars": Trial("true", ARRAY),
    "num_spkrs": Trial(2, {"etype": "vgggrup"}, "voices"),
    "elayers_sd": Trial(2),
    "spa": Trial(True),
    "num_encs": Trial(2, data="streams"),
    "han_type": Trial("add"),
    "han_dim": Trial(6),
    "han_win": Trial(2, HAN_LOCATION | {"han_type": "location2d"}),
    "han_heads": Trial(2, {"han_type": "multi_head_dot"}),
    "han_conv_chans": Trial(3, HAN_LOCATION),
    "han_conv_filts": Trial(3, HAN_LOCATION),
    "share_ctc": Trial("true"),
    "weights_ctc_train": Trial([0.9, 0.1]),
    "weights_ctc_dec": Trial([0, 1], JOINT),
    "dec_embed_dim": Trial(6),
    "dropout_rate_embed_decoder": Trial(0.5),
    "joint_dim": Trial(6),
    "joint_activation_type": Trial("swish"),
    "transducer_weight": Trial(0.5, WITH_CTC),
    "fastemit_lambda": Trial(0.5),
    "use_ctc_loss": Trial("true"),
    "ctc_loss_weight": Trial(0.1, WITH_CTC),
    "ctc_loss_dropout_rate": Trial(0.5, WITH_CTC),
    "use_lm_loss": Trial("true"),
    "lm_loss_weight": Trial(0.1, WITH_LM),
    "lm_loss_smoothing_rate": Trial(0.5, WITH_LM),
    "use_aux_transducer_loss": Trial("true", AUXILIARY | {"use_aux_transducer_loss": None}),
    "aux_transducer_loss_enc_output_layers": Trial("[0, 1]", AUXILIARY),
    "aux_transducer_loss_weight": Trial(0.5, AUXILIARY),
    "aux_transducer_loss_mlp_dim": Trial(6, AUXILIARY),
    "aux_transducer_loss_mlp_dropout_rate": Trial(0.5, AUXILIARY),
    "use_symm_kl_div_loss": Trial("true", AUXILIARY),
    "symm_kl_div_loss_weight": Trial(0.5, AUXILIARY | {"use_symm_kl_div_loss": "true"}),
    "noam_lr": Trial(2, NOAM),
    "noam_adim": Trial(16, NOAM),
    "optimizer_warmup_steps": Trial(100, NOAM),
    "score_norm": Trial("false", JOINT),
    "report_cer": Trial(True),
    "report_wer": Trial(True),
    "beam_size": Trial(1, JOINT),
    "penalty": Trial(5, JOINT),
    "maxlenratio": Trial(0.1, JOINT),
    "minlenratio": Trial(0.9, SEARCH | {"penalty": -9, "beam_size": 8, "seed": 2}),
    "ctc_weight": Trial(0, JOINT),
    "rnnlm": Trial(LM, SEARCH | {"lm_weight": 5}),
    "rnnlm_conf": Trial("../lm/model.json", FUSION | {"rnnlm": "../rnnlm.model.best"}),
    "lm_weight": Trial(0, FUSION),
    "sym_space": Trial("a"),
    "report_interval_iters": Trial(1),
    "save_interval_iters": Trial(1),
    "num_save_attention": Trial(1),
    "num_save_ctc": Trial(1),
    "tensorboard_dir": Trial("board"),
    "verbose": Trial(1),
    "debugmode": Trial(0),
    "debugdir": Trial("debug"),
    "nbest": Trial(2),
    "sym_blank": Trial("a"),
    "threshold": Trial(1),
    "ctc_type": Trial("gtnctc"),
    "enc_block_repeat": Trial(2),
    "custom_enc_input_layer": Trial("linear"),
    "custom_enc_input_dropout_rate": Trial(0.5),
    "custom_enc_input_pos_enc_dropout_rate": Trial(0.5),
    "custom_enc_positional_encoding_type": Trial("rel_pos"),
    "custom_enc_self_attn_type": Trial("rel_self_attn"),
    "custom_enc_pw_activation_type": Trial("selu"),
    "custom_enc_conv_mod_activation_type": Trial("selu"),
    "dec_block_repeat": Trial(2),
    "custom_dec_input_layer": Trial("linear"),
    "custom_dec_pw_activation_type": Trial("selu"),
}

# Where a module needs another trial.
OWN_TRIALS = {
    ("e2e_asr_mix", "etype"): Trial("vgglstmp"),
    ("e2e_asr_mix", "subsample"): Trial("1_2", PARTING_ARRAY),
    ("e2e_asr_mix", "bnmask"): Trial(3, PARTING_ARRAY | {"bnmask": None}),
    ("e2e_asr_mix", "use_frontend"): Trial(
        "true", {"bnmask": 3, "n_mels": 4, "bunits": 2, "bprojs": 2}, "crowd"
    ),
    ("e2e_asr_transducer", "early_stop_criterion"): Trial(
        "main/loss", STILL | {"patience": 1, "early_stop_criterion": None, "batch_size": 6}
    ),
    ("e2e_asr_conformer", "transformer_encoder_selfattn_layer_type"): Trial(
        "rel_selfattn", RELATIVE | {"transformer_encoder_selfattn_layer_type": None}
    ),
    ("e2e_asr_conformer", "ldconv_encoder_kernel_length"): Trial("3_5"),
}

# The custom transducer's lists of blocks, which are no flags of the script.
REFUSED = {"enc_block_arch", "dec_block_arch"}


def trial_for(module: str, key: str) -> Trial:
    trial = TRIALS[key]
    if (module, key) in OWN_TRIALS:
        return OWN_TRIALS[module, key]
    if key.endswith("_json"):
        return Trial((USUAL | MODULES[module])[key].replace("../", "../others/"))
    if module == "e2e_asr" or not (key == "use_frontend" or "use_frontend" in trial.context):
        return trial
    if module == "e2e_asr_mix":
        return Trial(trial.value, trial.context | PARTING)
    return Trial(trial.value, {"use_frontend": "true"} if key != "use_frontend" else {})
