#include "settings/wording.h"

static const Wording OF_TRAIN = {
    .folder = "--exp or --name",
    .train = "--train",
    .val = "--val",
    .first_weights = "weights in --base",
    .cpu = "--device cpu",
    .schedule = "--sched",
    .workers = "--workers",
    .freeze = "--freeze",
    .dropout = "--dropout",
    .ctc_weight = "--ctc-weight",
    .input_weights = "--weights-ctc-train",
    .lighter = "--lora, --freeze",
    .when_blank = "more steps, a smaller vocabulary, or a trained model as --base",
    .fewer_rows = ", and so may --data-splits",
    .no_validation = "; a run without --val needs less",
    .rate = "--lr",
};

static const Wording OF_ASR_TRAIN = {
    .folder = "--outdir",
    .train = "--train-json",
    .val = "--valid-json",
    .first_weights = "first weights",
    .cpu = "--ngpu 0",
    .schedule = "--opt",
    .workers = "--n-iter-processes",
    .freeze = "--freeze-mods",
    .dropout = "--dropout-rate",
    .ctc_weight = "--mtlalpha",
    .input_weights = "--weights-ctc-train",
    .lighter = "--freeze-mods",
    .when_blank = "or more --epochs",
    .fewer_rows = "",
    .no_validation = "",
};

Wording wording_for(const Settings *settings)
{
    bool espnets = settings->regimen.arguments != NULL;
    Wording wording = espnets ? OF_ASR_TRAIN : OF_TRAIN;
    wording.rate_value = settings->lr;
    if (espnets && string_equal(settings->opt, "adadelta")) {
        wording.rate = "--eps";
        wording.rate_value = settings->eps;
    } else if (espnets && string_equal(settings->sched, "noam")) {
        wording.rate = "--transformer-lr";
    }
    return wording;
}
