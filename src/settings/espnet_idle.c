#include "settings/espnet_idle.h"

#include <string.h>

#define WPE_NETWORK "wtype|wlayers|wunits|wprojs|wdropout-rate"
#define WPE "wpe-taps|wpe-delay|use-dnn-mask-for-wpe|" WPE_NETWORK
#define BEAMFORMER "btype|blayers|bunits|bprojs|bdropout-rate|ref-channel|badim"
#define FRONT_END                                                                                 \
    "use-wpe|" WPE "|use-beamformer|" BEAMFORMER "|bnmask|n-mels|fbank-fs|fbank-fmin|fbank-fmax|" \
    "stats-file|apply-uttmvn|uttmvn-norm-means|uttmvn-norm-vars"
#define SEARCH "penalty|maxlenratio|minlenratio|ctc-weight|rnnlm|rnnlm-conf|lm-weight"
#define ENCODER_ATTENTION "transformer-encoder-selfattn-layer-type"
#define DECODER_ATTENTION "transformer-decoder-selfattn-layer-type"
#define POSITIONS "transformer-encoder-pos-enc-layer-type"
#define FILTERED                                                               \
    "location|coverage_location|location2d|location_recurrent|multi_head_loc|" \
    "multi_head_multi_res_loc"
#define MULTI_HEAD "multi_head_dot|multi_head_add|multi_head_loc|multi_head_multi_res_loc"
#define NEGATIVE "below 0" /* stands for all such values */

const IdleRule IDLE_RULES[] = {
    {"eps|eps-decay", .without = "opt", .values = "adadelta"},
    {"weight-decay", .with = "opt", .values = "noam"},
    {"transformer-lr|transformer-warmup-steps|noam-lr|noam-adim|optimizer-warmup-steps",
     .without = "opt", .values = "noam"},
    {"early-stop-criterion", .with = "patience", .values = "0"},
    {"enc-init-mods", .without = "enc-init"},
    {"dec-init-mods", .without = "dec-init"},

    {"mtlalpha|lsm-weight|num-save-attention|num-save-ctc", MODULE_TRANSDUCER},
    {"context-residual", TRANSFORMER_MODULES | MODULE_TRANSDUCER},
    {"lsm-weight", RNN_MODULES, .without = "lsm-type", .values = "unigram"},
    {"awin", .without = "atype", .values = "location2d"},
    {"aheads", RNN_MODULES, .without = "atype", .values = MULTI_HEAD},
    {"aconv-chans|aconv-filts", .without = "atype", .values = FILTERED},
    {"han-win", .without = "han-type", .values = "location2d"},
    {"han-heads", .without = "han-type", .values = MULTI_HEAD},
    {"han-conv-chans|han-conv-filts", .without = "han-type", .values = FILTERED},
    {"weights-ctc-train|weights-ctc-dec", .with = "mtlalpha", .values = "0"},

    {"spa|" ENCODER_ATTENTION "|ldconv-encoder-kernel-length|intermediate-ctc-layer|intermediate-"
     "ctc-weight|self-conditioning|stochastic-depth-rate",
     MODULE_MIX_TRANSFORMER},
    {"wshare|ldconv-usebias", MODULE_MIX_TRANSFORMER, .without = DECODER_ATTENTION,
     .values = ESPNET_CONVOLUTIONS},
    {"wshare|ldconv-usebias", .without = ENCODER_ATTENTION "|" DECODER_ATTENTION,
     .values = ESPNET_CONVOLUTIONS},
    {"ldconv-encoder-kernel-length", .without = ENCODER_ATTENTION, .values = ESPNET_CONVOLUTIONS},
    {"ldconv-decoder-kernel-length", .without = DECODER_ATTENTION, .values = ESPNET_CONVOLUTIONS},

    {"rel-pos-type|zero-triu|beam-size|" SEARCH, MODULE_MASKCTC},
    {POSITIONS
     "|transformer-encoder-activation-type|macaron-style|use-cnn-module|cnn-module-kernel",
     MODULE_MASKCTC, .without = "maskctc-use-conformer-encoder", .values = "true"},
    {"self-conditioning", MODULE_MASKCTC, .with = "maskctc-use-conformer-encoder",
     .values = "true"},
    {"rel-pos-type|zero-triu", .without = POSITIONS, .values = "rel_pos"},
    {"zero-triu", .without = "rel-pos-type", .values = "latest"},
    {"cnn-module-kernel", .without = "use-cnn-module", .values = "true"},

    {"use-frontend|" FRONT_END, ALL_MODULES & ~(MODULE_RNN | MODULE_MIX)},
    {FRONT_END, .without = "use-frontend", .values = "true"},
    {"elayers-sd", MODULE_MIX, .with = "use-frontend", .values = "true"},
    {WPE, .without = "use-wpe", .values = "true"},
    {WPE_NETWORK, .without = "use-dnn-mask-for-wpe", .values = "true"},
    {"wdropout-rate", .with = "wlayers", .values = "1"},
    {BEAMFORMER, .with = "use-beamformer", .values = "false"},
    {"bdropout-rate", .with = "blayers", .values = "1"},
    {"badim", .without = "ref-channel", .values = NEGATIVE},
    {"uttmvn-norm-means|uttmvn-norm-vars", .with = "apply-uttmvn", .values = "false"},
    {"uttmvn-norm-means", .without = "uttmvn-norm-vars", .values = "true"},

    {"ctc-loss-weight|ctc-loss-dropout-rate", .without = "use-ctc-loss", .values = "true"},
    {"lm-loss-weight|lm-loss-smoothing-rate", .without = "use-lm-loss", .values = "true"},
    {"aux-transducer-loss-enc-output-layers|aux-transducer-loss-weight|aux-transducer-loss-mlp-dim|"
     "aux-transducer-loss-mlp-dropout-rate",
     .without = "use-aux-transducer-loss", .values = "true"},
    {"symm-kl-div-loss-weight", .without = "use-symm-kl-div-loss", .values = "true"},

    {"beam-size|" SEARCH, MODULE_TRANSDUCER},
    {"beam-size|score-norm|" SEARCH, .without = "report-cer|report-wer"},
    {"rnnlm-conf|lm-weight", .without = "rnnlm"},
};

const size_t IDLE_RULE_COUNT = COUNT_OF(IDLE_RULES);

char *idle_rule_condition(const IdleRule *rule)
{
    Buffer text = {0};
    buffer_append_string(&text, rule->with ? "with " : rule->without ? "without " : "");
    if (rule->with || rule->without) {
        append_words(&text, rule->with ? rule->with : rule->without, "--", "or");
    }
    if (rule->values) {
        buffer_append_string(&text, " ");
        append_words(&text, rule->values, "", "or");
    }
    return buffer_take(&text);
}

/* Counts a flag's values, one for each encoder, by whether the rule names them. */
static void count_values(json_object *arguments, const EspnetFlag *flag, const IdleRule *rule,
                         int counts[2])
{
    if (!rule->values) {
        counts[espnet_flag_departs(arguments, flag)]++;
        return;
    }
    AUTO_FREE char *text = espnet_flag_text(arguments, flag);
    AUTO(strings_free) Strings values = {0};
    add_words(&values, text ? text : "");
    for (size_t i = 0; i < values.count; i++) {
        const char *value = values.items[i];
        counts[word_is_among(value[0] == '-' ? NEGATIVE : value, rule->values)]++;
    }
}

static bool holds(const IdleRule *rule, json_object *arguments)
{
    const char *deciders = rule->with ? rule->with : rule->without;
    int counts[2] = {0};
    EACH_ESPNET_FLAG (flag) {
        if (deciders && word_is_among(flag->name, deciders)) {
            count_values(arguments, flag, rule, counts);
        }
    }
    return counts[!rule->with] == 0;
}

const IdleRule *idle_rule_for(json_object *arguments, EspnetModule module, const EspnetFlag *flag)
{
    for (const IdleRule *rule = IDLE_RULES; rule < IDLE_RULES + IDLE_RULE_COUNT; rule++) {
        if ((!rule->modules || (rule->modules & module)) &&
            word_is_among(flag->name, rule->flags) && holds(rule, arguments)) {
            return rule;
        }
    }
    return NULL;
}

void idle_flags_note(json_object *arguments, EspnetModule module, Strings *notices)
{
    Buffer names[COUNT_OF(IDLE_RULES)] = {0};
    EACH_ESPNET_FLAG (flag) {
        bool chosen = espnet_flag_applies(flag, module) && espnet_flag_departs(arguments, flag);
        const IdleRule *rule = chosen ? idle_rule_for(arguments, module, flag) : NULL;
        if (rule) {
            Buffer *idle = &names[rule - IDLE_RULES];
            buffer_printf(idle, "%s%s", idle->length ? "|" : "", flag->name);
        }
    }
    AUTO_FREE char *name = espnet_module_list(module);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *flags = names[i].length ? buffer_take(&names[i]) : NULL;
        if (!flags) {
            continue;
        }
        AUTO_FREE char *condition = idle_rule_condition(&IDLE_RULES[i]);
        Buffer line = {0};
        append_words(&line, flags, "--", "and");
        buffer_printf(&line, " %s no effect %s%s, as in ESPnet",
                      strchr(flags, '|') ? "have" : "has",
                      *condition ? condition : "in the module ", *condition ? "" : name);
        array_push(notices, buffer_take(&line));
    }
}
