/* The flags' values: reading, writing, completing and comparing them. */
#include "settings/espnet_flags.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/environment.h"
#include "base/path.h"
#include "settings/config.h"
#include "settings/espnet_idle.h"

void append_words(Buffer *text, const char *words, const char *prefix, const char *last)
{
    for (const char *bar = strchr(words, '|'); bar; bar = strchr(words, '|')) {
        buffer_printf(text, "%s%.*s", prefix, (int)(bar - words), words);
        words = bar + 1;
        buffer_printf(text, strchr(words, '|') ? ", " : " %s ", last);
    }
    buffer_printf(text, "%s%s", prefix, words);
}

bool espnet_flag_applies(const EspnetFlag *flag, EspnetModule module)
{
    return !flag->modules || (flag->modules & module);
}

bool espnet_flag_repeats(const EspnetFlag *flag, EspnetModule module)
{
    return flag->per_encoder && module == MODULE_MULENC;
}

char *with_replaced(const char *text, char old, char new)
{
    char *copy = string_copy(text);
    for (char *c = strchr(copy, old); c; c = strchr(c + 1, old)) {
        *c = new;
    }
    return copy;
}

char *espnet_flag_key(const EspnetFlag *flag)
{
    return with_replaced(flag->name, '-', '_');
}

static bool set_truth(json_object *arguments, const char *key, const EspnetFlag *flag,
                      const char *text, Error *error)
{
    static const char *const WORDS[] = {"false", "true", "no", "yes", "off", "on",
                                        "0",     "1",    "n",  "y",   "f",   "t"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (strcasecmp(text, WORDS[i]) == 0) {
            json_set_bool(arguments, key, i % 2 == 1);
            return true;
        }
    }
    return FAIL_USAGE(error, "--%s takes true or false, not \"%s\"", flag->name, text);
}

static bool set_number(json_object *arguments, const char *key, const EspnetFlag *flag,
                       const char *text, Error *error)
{
    /* Python lets an underscore stand between two digits. */
    AUTO(buffer_free) Buffer digits = {0};
    buffer_append_string(&digits, "");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        buffer_append(&digits, c, !(*c == '_' && digits.length && isdigit(c[-1]) && isdigit(c[1])));
    }
    int64_t integer;
    double real;
    if (flag->type == FLAG_INTEGER && parse_integer(digits.data, &integer)) {
        json_set_int(arguments, key, integer);
        real = (double)integer;
    } else if (flag->type == FLAG_REAL && parse_real(digits.data, &real)) {
        json_set_real(arguments, key, real);
    } else {
        return FAIL_USAGE(error, "--%s takes a %snumber, not \"%s\"", flag->name,
                          flag->type == FLAG_INTEGER ? "whole " : "", text);
    }
    Option range = {.name = flag->name, .least = flag->least, .most = flag->most};
    return option_check_range(&range, real, text, error);
}

/* Reads each word of the text as `single` would be read. */
static bool set_list(json_object *arguments, const EspnetFlag *single, const char *text,
                     Error *error)
{
    AUTO_FREE char *key = espnet_flag_key(single);
    AUTO(strings_free) Strings words = {0};
    add_words(&words, text);
    AUTO_JSON json_object *list = json_object_new_array();
    for (size_t i = 0; i < words.count; i++) {
        if (!espnet_flag_set(arguments, single, words.items[i], error)) {
            return false;
        }
        json_object_array_add(list, json_object_get(json_member(arguments, key)));
    }
    json_object_object_add(arguments, key, TAKE(list));
    return true;
}

static bool store(json_object *arguments, const EspnetFlag *flag, const char *text, Error *error)
{
    AUTO_FREE char *key = espnet_flag_key(flag);
    if (!text) {
        json_object_object_add(arguments, key, NULL);
        return true;
    }
    switch (flag->type) {
    case FLAG_BARE:
    case FLAG_TRUTH:
        return set_truth(arguments, key, flag, text, error);
    case FLAG_INTEGER:
    case FLAG_REAL:
        return set_number(arguments, key, flag, text, error);
    case FLAG_LIST:
    case FLAG_INTEGERS: {
        EspnetFlag single = *flag;
        single.type = flag->type == FLAG_LIST ? FLAG_TEXT : FLAG_INTEGER;
        bool bracketed =
            flag->type == FLAG_INTEGERS && text[0] == '[' && string_ends_with(text, "]");
        AUTO_FREE char *bare =
            bracketed ? string_slice(text + 1, strlen(text) - 2) : string_copy(text);
        return set_list(arguments, &single, bare, error);
    }
    case FLAG_PATH: {
        AUTO_FREE char *path = expand_home(text);
        json_object_object_add(arguments, key, json_object_new_string(path));
        return true;
    }
    default:
        json_set_string(arguments, key, text);
        return !flag->choices || string_equal(text, flag->initial) ||
               word_is_among(text, flag->choices) ||
               FAIL_USAGE(error, "--%s takes %s, not \"%s\"", flag->name, flag->choices, text);
    }
}

bool espnet_flag_set(json_object *arguments, const EspnetFlag *flag, const char *text, Error *error)
{
    bool absent = !text || (flag->type == FLAG_PATH && !text[0]);
    if (!store(arguments, flag, absent ? flag->initial : text, error)) {
        return false;
    }
    return absent || flag->standing != STANDING_REFUSED ||
           !espnet_flag_stands_out(arguments, flag) ||
           FAIL_USAGE(error, "--%s %s is refused: %s", flag->name, text, flag->why);
}

bool espnet_flag_set_each(json_object *arguments, const EspnetFlag *flag, const char *text,
                          Error *error)
{
    return set_list(arguments, flag, text ? text : flag->initial, error);
}

static char *text_of(json_object *value)
{
    if (json_object_is_type(value, json_type_double)) {
        return format_real(json_object_get_double(value));
    }
    return value ? string_copy(json_object_get_string(value)) : NULL;
}

char *espnet_flag_text(json_object *arguments, const EspnetFlag *flag)
{
    AUTO_FREE char *key = espnet_flag_key(flag);
    json_object *value = json_member(arguments, key);
    if (!json_object_is_type(value, json_type_array)) {
        return text_of(value);
    }
    Buffer text = {0};
    for (size_t i = 0; i < json_object_array_length(value); i++) {
        AUTO_FREE char *item = text_of(json_object_array_get_idx(value, i));
        buffer_printf(&text, "%s%s", i ? "," : "", item ? item : "");
    }
    return buffer_take(&text);
}

bool espnet_flag_stands_out(json_object *arguments, const EspnetFlag *flag)
{
    AUTO_FREE char *text = espnet_flag_text(arguments, flag);
    return flag->when ? text && word_is_among(text, flag->when)
                      : espnet_flag_departs(arguments, flag);
}

bool espnet_flag_departs(json_object *arguments, const EspnetFlag *flag)
{
    AUTO_FREE char *text = espnet_flag_text(arguments, flag);
    AUTO_JSON json_object *defaults = json_object_new_object();
    Error unused;
    store(defaults, flag, flag->initial, &unused);
    AUTO_FREE char *usual = espnet_flag_text(defaults, flag);
    if (!flag->per_encoder || !text) {
        return !string_equal(text, usual);
    }
    AUTO(strings_free) Strings each = {0};
    add_words(&each, text);
    for (size_t i = 0; i < each.count; i++) {
        if (!string_equal(each.items[i], usual)) {
            return true;
        }
    }
    return false;
}

/* ESPnet's Conformer writes the choice of --rel-pos-type into these two before they are saved. */
static void restore_legacy_names(json_object *arguments)
{
    static const char *const KEYS[] = {"transformer_encoder_pos_enc_layer_type",
                                       "transformer_encoder_selfattn_layer_type"};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        const char *text = json_object_get_string(json_member(arguments, KEYS[i]));
        if (text && string_starts_with(text, "legacy_")) {
            json_set_string(arguments, KEYS[i], text + strlen("legacy_"));
            json_set_string(arguments, "rel_pos_type", "legacy");
        }
    }
}

static bool has_right_type(const EspnetFlag *flag, bool repeats, json_object *value)
{
    if (json_object_is_type(value, json_type_array)) {
        return repeats || flag->type == FLAG_LIST || flag->type == FLAG_INTEGERS;
    }
    bool takes_text = flag->type == FLAG_TEXT || flag->type == FLAG_PATH || flag->type == FLAG_LIST;
    return !value || takes_text == json_object_is_type(value, json_type_string);
}

static bool complete_flag(json_object *arguments, const EspnetFlag *flag, bool repeats,
                          Error *error)
{
    AUTO_FREE char *key = espnet_flag_key(flag);
    json_object *value = json_member(arguments, key);
    /* Older releases had other choices for these, such as warpctc. */
    if (value && flag->standing == STANDING_NOTED) {
        return true;
    }
    if (!has_right_type(flag, repeats, value)) {
        AUTO_FREE char *shown = json_line(value);
        return FAIL(error, "--%s cannot be %s", flag->name, shown);
    }
    AUTO_FREE char *text = espnet_flag_text(arguments, flag);
    return (repeats ? espnet_flag_set_each : espnet_flag_set)(arguments, flag, text, error);
}

/* A model that has no use for a flag opens whatever it holds there. */
static bool complete_or_reset(json_object *arguments, const EspnetFlag *flag, EspnetModule module,
                              Error *error)
{
    bool repeats = espnet_flag_repeats(flag, module);
    return complete_flag(arguments, flag, repeats, error) ||
           (idle_rule_for(arguments, module, flag) &&
            (repeats ? espnet_flag_set_each : espnet_flag_set)(arguments, flag, NULL, error));
}

static bool module_of(json_object *arguments, EspnetModule *module, Error *error)
{
    const char *text = NULL;
    if (!json_get_string(arguments, "model_module", &text, error) ||
        !espnet_module_find(text, arguments, module, error)) {
        error->usage = false;
        return false;
    }
    /* Older releases trained two speakers under the name of the default module. */
    if (*module == MODULE_RNN && json_object_get_int(json_member(arguments, "num_spkrs")) > 1) {
        *module = MODULE_MIX;
    }
    json_set_string(arguments, "model_module", espnet_module_name(*module));
    return true;
}

bool espnet_arguments_complete(json_object *arguments, Error *error)
{
    EspnetModule module;
    if (!module_of(arguments, &module, error)) {
        return false;
    }
    if (module == MODULE_CONFORMER) {
        restore_legacy_names(arguments);
    }
    bool ok = true;
    EACH_ESPNET_FLAG (flag) {
        ok = ok && (!espnet_flag_applies(flag, module) ||
                    complete_or_reset(arguments, flag, module, error));
    }
    if (!ok || !espnet_arguments_arrange(arguments, module, NULL, error)) {
        error->usage = false;
        return false;
    }
    return true;
}

static bool are_alike(const EspnetFlag *flag, const char *before, const char *now)
{
    /* It matters only through the batches, which it changes from 2 on. */
    if (string_equal(flag->name, "ngpu") && (!before || word_is_among(before, "0|1"))) {
        return !now || word_is_among(now, "0|1");
    }
    if (flag->type == FLAG_PATH && before && now) { /* config.yaml has made them absolute */
        AUTO_FREE char *first = path_absolute(before);
        AUTO_FREE char *second = path_absolute(now);
        return string_equal(first, second) ||
               (flag->on_change == CHANGE_REFUSED && config_has_moved(flag->name, first, second));
    }
    return string_equal(before, now);
}

bool espnet_arguments_compare(json_object *arguments, json_object *saved, Strings *changes,
                              Error *error)
{
    EspnetModule module;
    EspnetModule saved_module;
    if (!module_of(arguments, &module, error) || !module_of(saved, &saved_module, error)) {
        return false;
    }
    EACH_ESPNET_FLAG (flag) {
        AUTO_FREE char *before = espnet_flag_text(saved, flag);
        AUTO_FREE char *now = espnet_flag_text(arguments, flag);
        if (!espnet_flag_applies(flag, module) || !espnet_flag_applies(flag, saved_module) ||
            are_alike(flag, before, now) ||
            (idle_rule_for(arguments, module, flag) && idle_rule_for(saved, saved_module, flag))) {
            continue;
        }
        const char *was = before && *before ? before : "not set";
        const char *is = now && *now ? now : "not set";
        if (flag->on_change == CHANGE_REFUSED) {
            return FAIL(error, "--%s was %s and is now %s", flag->name, was, is);
        }
        /* The trainer has options of these two names, and announces them itself. */
        if (flag->on_change == CHANGE_ANNOUNCED && !word_is_among(flag->name, "epochs|patience")) {
            array_push(changes,
                       string_format("--%s was %s and is %s from here on", flag->name, was, is));
        }
    }
    return true;
}
