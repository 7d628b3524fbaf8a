/* The model modules: their names, and the numbers of voices and of encoders that each takes. */
#include <string.h>

#include "settings/espnet_flags_table.h"

#define PYTORCH "espnet.nets.pytorch_backend."
#define CHAINER "espnet.nets.chainer_backend."
#define CLASS ":E2E"

/* In the order of their bits. */
static const char *const NAMES[] = {
    PYTORCH "e2e_asr" CLASS,
    PYTORCH "e2e_asr_transformer" CLASS,
    PYTORCH "e2e_asr_conformer" CLASS,
    PYTORCH "e2e_asr_mix" CLASS,
    PYTORCH "e2e_asr_mix_transformer" CLASS,
    PYTORCH "e2e_asr_mulenc" CLASS,
    PYTORCH "e2e_asr_maskctc" CLASS,
    PYTORCH "e2e_asr_transducer" CLASS,
};

const char *espnet_module_name(EspnetModule module)
{
    return NAMES[__builtin_ctz(module)];
}

char *espnet_module_list(unsigned modules)
{
    AUTO(buffer_free) Buffer words = {0};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (modules & 1U << i) {
            const char *word = NAMES[i] + strlen(PYTORCH);
            buffer_printf(&words, "%s%.*s", words.length ? "|" : "", (int)strcspn(word, ":"), word);
        }
    }
    Buffer text = {0};
    append_words(&text, words.length ? words.data : "", "", "or");
    return buffer_take(&text);
}

static int number_of(json_object *arguments, const char *key)
{
    return json_object_get_int(json_member(arguments, key));
}

bool espnet_module_find(const char *text, json_object *arguments, EspnetModule *module,
                        Error *error)
{
    if (!text) {
        *module = number_of(arguments, "num_spkrs") > 1  ? MODULE_MIX
                  : number_of(arguments, "num_encs") > 1 ? MODULE_MULENC
                                                         : MODULE_RNN;
        return true;
    }
    AUTO_FREE char *wanted = string_starts_with(text, CHAINER)
                                 ? string_format(PYTORCH "%s", text + strlen(CHAINER))
                                 : string_copy(text);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (string_equal(wanted, NAMES[i])) {
            *module = 1U << i;
            return true;
        }
    }
    AUTO_FREE char *words = espnet_module_list(ALL_MODULES);
    return FAIL_USAGE(
        error, "--model-module %s is unknown; choose " PYTORCH "NAME" CLASS ", where NAME is %s",
        text, words);
}

/* Only `takers` have more than one of what the flag counts, and they must. */
static bool check_count(const char *flag, int count, EspnetModule module, unsigned takers,
                        Error *error)
{
    AUTO_FREE char *name = espnet_module_list(module);
    AUTO_FREE char *words = espnet_module_list(takers);
    if (module & takers) {
        return count > 1 || FAIL_USAGE(error, "the module %s needs --%s above 1", name, flag);
    }
    return count == 1 || FAIL_USAGE(error, "--%s %d needs the --model-module %s, and not %s", flag,
                                    count, words, name);
}

/* As ESPnet's format_mulenc_args, which leaves the weights of CTC alone. */
static bool fit_list(json_object *arguments, const EspnetFlag *flag, size_t encoders,
                     Strings *notices, Error *error)
{
    AUTO_FREE char *key = espnet_flag_key(flag);
    json_object *list = json_member(arguments, key);
    size_t count = json_object_array_length(list);
    bool may_shrink = flag->modules != MODULE_MULENC;
    if (count > encoders && may_shrink) {
        json_object_array_del_idx(list, encoders, count - encoders);
        if (notices) {
            array_push(
                notices,
                string_format("--%s has %zu values, and only the first %zu count, as in ESPnet",
                              flag->name, count, encoders));
        }
        return true;
    }
    for (size_t i = 1; count == 1 && i < encoders; i++) {
        json_object_array_add(list, json_object_get(json_object_array_get_idx(list, 0)));
    }
    return count == 1 || count == encoders ||
           FAIL_USAGE(error,
                      "--%s has %zu values; give one for each of the %zu encoders, or one for all",
                      flag->name, count, encoders);
}

/* ESPnet cannot build Mask-CTC's Conformer from a model.json that leaves this rate open. */
static void settle_attention_dropout(json_object *arguments)
{
    const char *key = "transformer_attn_dropout_rate";
    if (json_object_get_boolean(json_member(arguments, "maskctc_use_conformer_encoder")) &&
        !json_member(arguments, key)) {
        json_object_object_add(arguments, key,
                               json_object_get(json_member(arguments, "dropout_rate")));
    }
}

bool espnet_arguments_arrange(json_object *arguments, EspnetModule module, Strings *notices,
                              Error *error)
{
    int encoders = number_of(arguments, "num_encs");
    if (!check_count("num-spkrs", number_of(arguments, "num_spkrs"), module, MIX_MODULES, error) ||
        !check_count("num-encs", encoders, module, MODULE_MULENC, error)) {
        return false;
    }
    if (module == MODULE_MASKCTC) {
        settle_attention_dropout(arguments);
    }
    EACH_ESPNET_FLAG (flag) {
        if (espnet_flag_repeats(flag, module) &&
            !fit_list(arguments, flag, (size_t)encoders, notices, error)) {
            return false;
        }
    }
    return true;
}
