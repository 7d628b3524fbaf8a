#include "asr_train/figures.h"

#include <math.h>
#include <string.h>

enum { HYBRIDS = ALL_MODULES & ~MODULE_TRANSDUCER };

#define OF_ENCODER(n)                                                                    \
    {"ctc" #n "_loss", "loss_ctc" #n, "loss", .modules = MODULE_MULENC, .encoder = (n)}, \
    {                                                                                    \
        "ctc" #n "_cer", "cer_ctc" #n, "cer", .modules = MODULE_MULENC, .encoder = (n)   \
    }

const Figure FIGURES[] = {
    {"loss", "loss", "loss"},
    {"rnnt_loss", "loss_trans", "loss", NULL, "transducer_weight", MODULE_TRANSDUCER},
    {"ctc_loss", "loss_ctc", "loss", "use_ctc_loss", "ctc_loss_weight"},
    {"attention_loss", "loss_att", "loss", .modules = HYBRIDS},
    {"intermediate_loss", "loss_intermediate_ctc", "loss", "intermediate_ctc_weight",
     .modules = TRANSFORMER_MODULES & ~MIX_MODULES},
    {"aux_rnnt_loss", "loss_aux_trans", "loss", "use_aux_transducer_loss",
     "aux_transducer_loss_weight", MODULE_TRANSDUCER},
    {"divergence_loss", "loss_symm_kl_div", "loss", "use_symm_kl_div_loss",
     "symm_kl_div_loss_weight", MODULE_TRANSDUCER},
    {"lm_loss", "loss_lm", "loss", "use_lm_loss", "lm_loss_weight", MODULE_TRANSDUCER},
    {"acc", "acc", "acc", .modules = HYBRIDS},
    {"ctc_cer", "cer_ctc", "cer", .modules = HYBRIDS},
    {"ler", "cer", "cer", "report_cer"},
    {"wer", "wer", NULL, "report_wer"},
    OF_ENCODER(1),
    OF_ENCODER(2),
    OF_ENCODER(3),
    OF_ENCODER(4),
    OF_ENCODER(5),
    OF_ENCODER(6),
    OF_ENCODER(7),
    OF_ENCODER(8),
};
_Static_assert(MAX_INPUTS == 8, "each encoder has its figures above");

/* Of a flag that the module may lack. */
static double value_or_one(json_object *arguments, const char *key)
{
    json_object *value = key ? json_member(arguments, key) : NULL;
    return value ? json_object_get_double(value) : 1;
}

static bool is_added(const Figure *task, json_object *arguments)
{
    return task->flag && task->weight &&
           value_or_one(arguments, task->flag) * value_or_one(arguments, task->weight) > 0;
}

const Figure *figure_source(const Figure *figure, json_object *arguments)
{
    bool alone = string_equal(figure->ours, "rnnt_loss") && json_member(arguments, figure->weight);
    for (const Figure *task = FIGURES; alone && task < FIGURES + FIGURE_COUNT; task++) {
        alone = !is_added(task, arguments);
    }
    return alone ? &FIGURES[0] : figure;
}

double figure_in(const Figure *figure, json_object *line, json_object *arguments)
{
    figure = figure_source(figure, arguments);
    json_object *member = json_member(line, figure->ours);
    if (!member || value_or_one(arguments, figure->flag) == 0) {
        return NAN;
    }
    double value = json_object_get_double(member) * value_or_one(arguments, figure->weight);
    json_object *smoothing = json_member(line, "smoothing_loss");
    if (!smoothing || !string_equal(figure->ours, "attention_loss")) {
        return value;
    }
    double weight = json_object_get_double(json_member(arguments, "lsm_weight"));
    return (1 - weight) * value + weight * json_object_get_double(smoothing);
}

static char *flag_of(const char *key)
{
    AUTO_FREE char *name = with_replaced(key, '_', '-');
    return string_format("--%s", name);
}

char *figure_need(const Figure *figure, json_object *arguments, EspnetModule module)
{
    if (figure->modules && !(figure->modules & module)) {
        return string_copy("another --model-module");
    }
    if (figure->encoder > value_or_one(arguments, "num_encs")) {
        return string_format("--num-encs %d", figure->encoder);
    }
    if (value_or_one(arguments, figure->flag) == 0) {
        return flag_of(figure->flag);
    }
    if (value_or_one(arguments, figure->weight) == 0) {
        AUTO_FREE char *flag = flag_of(figure->weight);
        return string_format("%s above 0", flag);
    }
    if (module == MODULE_TRANSDUCER) {
        return NULL;
    }
    double alpha = value_or_one(arguments, "mtlalpha");
    if (alpha == 1 && word_is_among(figure->espnets, "loss_att|acc")) {
        return string_copy("--mtlalpha below 1");
    }
    return alpha == 0 && strstr(figure->espnets, "_ctc") ? string_copy("--mtlalpha above 0") : NULL;
}
