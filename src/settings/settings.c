#include "settings/settings.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/environment.h"
#include "base/variadic.h"
#include "settings/options.h"
#include "text/error_rate.h"

const char *nearest_word(const char *word, const char *const *candidates, size_t count)
{
    const char *nearest = NULL;
    double least = 0.5;
    for (size_t i = 0; i < count; i++) {
        Score score = {0};
        score_add(&score, candidates[i], word);
        double distance = error_rate(&score.characters);
        if (strlen(word) >= 3 && string_starts_with(candidates[i], word)) {
            distance = MIN(distance, 0.4);
        }
        if (distance < least || (!nearest && distance == least)) {
            least = distance;
            nearest = candidates[i];
        }
    }
    return nearest;
}

const Option *option_find(Command command, const char *name, Error *error)
{
    AUTO_FREE char *dashed = string_copy(name);
    for (char *c = strchr(dashed, '_'); c; c = strchr(c, '_')) {
        *c = '-';
    }
    const char *names[MAX_OPTIONS];
    size_t count = 0;
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        bool applies = option->commands & command;
        if (string_equal(option->name, dashed)) {
            if (!applies) {
                error_set_usage(error, "--%s is not an option of this command", name);
            }
            return applies ? option : NULL;
        }
        if (applies) {
            names[count++] = option->name;
        }
    }
    const char *nearest = nearest_word(dashed, names, count);
    if (nearest) {
        error_set_usage(error, "unknown option --%s; did you mean --%s?", name, nearest);
    } else {
        error_set_usage(error, "unknown option --%s; --help lists them", name);
    }
    return NULL;
}

static void clear(Settings *settings, const Option *option)
{
    void *field = (char *)settings + option->offset;
    switch (option->type) {
    case OPTION_FLAG:
    case OPTION_SWITCH:
        *(bool *)field = false;
        break;
    case OPTION_INTEGER:
    case OPTION_INTERVAL:
        *(int64_t *)field = 0;
        break;
    case OPTION_REAL:
    case OPTION_PAIR:
        memset(field, 0, (option->type == OPTION_PAIR ? 2 : 1) * sizeof(double));
        break;
    case OPTION_PATHS:
    case OPTION_WORDS:
        strings_free(field);
        break;
    default:
        free(TAKE(*(char **)field));
    }
    settings->sources[option - OPTIONS] = SOURCE_NONE;
}

bool word_is_among(const char *word, const char *choices)
{
    AUTO_FREE char *wanted = string_format("|%s|", word);
    AUTO_FREE char *all = string_format("|%s|", choices);
    return !strchr(word, '|') && strstr(all, wanted);
}

char *choices_text(const char *choices)
{
    Buffer text = {0};
    for (const char *bar; (bar = strchr(choices, '|')); choices = bar + 1) {
        buffer_append(&text, choices, bar - choices);
        buffer_append_string(&text, strchr(bar + 1, '|') ? ", " : " or ");
    }
    buffer_append_string(&text, choices);
    return buffer_take(&text);
}

bool option_check_range(const Option *option, double value, const char *text, Error *error)
{
    if (value < option->least) {
        return FAIL_USAGE(error, "--%s must be at least %g, not %s", option->name, option->least,
                          text);
    }
    if (option->most > 0 && value > option->most) {
        return FAIL_USAGE(error, "--%s must be at most %.10g, not %s", option->name, option->most,
                          text);
    }
    return true;
}

static bool set_real(const Option *option, double *field, const char *text, Error *error)
{
    if (!parse_real(text, field)) {
        return FAIL_USAGE(error, "--%s takes a number, not \"%s\"; it is --%s %s", option->name,
                          text, option->name, option->value);
    }
    return option_check_range(option, *field, text, error);
}

static bool set_integer(const Option *option, int64_t *field, const char *text, Error *error)
{
    bool interval = option->type == OPTION_INTERVAL;
    if (interval && string_equal(text, "epoch")) {
        *field = EVERY_EPOCH;
        return true;
    }
    if (!parse_integer(text, field)) {
        return FAIL_USAGE(error, "--%s takes a whole number%s, not \"%s\"", option->name,
                          interval ? " or \"epoch\"" : "", text);
    }
    return option_check_range(option, (double)*field, text, error);
}

static bool set_pair(const Option *option, double *field, const char *text, Error *error)
{
    AUTO_FREE char *first = string_copy(text);
    char *comma = strchr(first, ',');
    if (!comma) {
        return FAIL_USAGE(error, "--%s takes two numbers, as %s, not \"%s\"", option->name,
                          option->value, text);
    }
    *comma = '\0';
    return set_real(option, &field[0], string_trim(first), error) &&
           set_real(option, &field[1], string_trim(comma + 1), error);
}

void add_words(Strings *list, const char *text)
{
    AUTO_FREE char *copy = string_copy(text);
    char *rest;
    for (char *word = strtok_r(copy, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
        strings_add(list, word);
    }
}

/* A Chinese keyboard types the wide comma. */
static void add_phrases(Strings *list, const char *text)
{
    static const char WIDE_COMMA[] = "，";
    AUTO_FREE char *copy = string_copy(text);
    for (char *at = strstr(copy, WIDE_COMMA); at; at = strstr(at, WIDE_COMMA)) {
        memset(at, ',', strlen(WIDE_COMMA));
    }
    for (char *rest = copy; rest;) {
        const char *phrase = string_trim(strsep(&rest, ","));
        if (phrase[0]) {
            strings_add(list, phrase);
        }
    }
}

static bool set_switch(const Option *option, bool *field, const char *text, Error *error)
{
    static const char *const WORDS[] = {"off", "on", "false", "true", "no", "yes"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (strcasecmp(text, WORDS[i]) == 0) {
            *field = i % 2 == 1;
            return true;
        }
    }
    return FAIL_USAGE(error, "--%s takes on or off, not \"%s\"", option->name, text);
}

static bool store(const Option *option, void *field, const char *text, Error *error)
{
    switch (option->type) {
    case OPTION_FLAG:
    case OPTION_SWITCH:
        return set_switch(option, field, text, error);
    case OPTION_INTEGER:
    case OPTION_INTERVAL:
        return set_integer(option, field, text, error);
    case OPTION_REAL:
        return set_real(option, field, text, error);
    case OPTION_PAIR:
        return set_pair(option, field, text, error);
    case OPTION_PATH:
    case OPTION_MODEL:
        *(char **)field = expand_home(text);
        return true;
    case OPTION_PATHS:
        array_push((Strings *)field, expand_home(text));
        return true;
    case OPTION_WORDS:
        (option->phrases ? add_phrases : add_words)(field, text);
        return true;
    default:
        *(char **)field = string_copy(text);
        return option->type != OPTION_CHOICE || word_is_among(text, option->value) ||
               FAIL_USAGE(error, "--%s takes %s, not \"%s\"", option->name, option->value, text);
    }
}

static const Option *alternative_of(const Settings *settings, const Option *option)
{
    Error unused;
    return option->alternative ? option_find(settings->command, option->alternative, &unused)
                               : NULL;
}

bool option_set(Settings *settings, const Option *option, const char *text, Source source,
                Error *error)
{
    bool is_list = option->type == OPTION_PATHS || option->type == OPTION_WORDS;
    if (!text || !is_list || settings->sources[option - OPTIONS] != source) {
        clear(settings, option);
    }
    if (!text) {
        return !option->initial ||
               option_set(settings, option, option->initial, SOURCE_DEFAULT, error);
    }
    if (!text[0]) {
        return FAIL_USAGE(error, "--%s is empty", option->name);
    }
    const Option *alternative = alternative_of(settings, option);
    if (alternative && settings->sources[alternative - OPTIONS] < source) {
        clear(settings, alternative);
    }
    settings->sources[option - OPTIONS] = source;
    return store(option, (char *)settings + option->offset, text, error);
}

bool options_complete(const Settings *settings, Error *error)
{
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const Option *option = &OPTIONS[i];
        if ((option->required & option->commands & settings->command) &&
            settings->sources[i] == SOURCE_NONE) {
            return FAIL_USAGE(error, "--%s %s is required", option->name, option->value);
        }
    }
    return true;
}

static const Option *option_at(const Settings *settings, const void *field)
{
    const Option *option = OPTIONS;
    while ((const char *)settings + option->offset != field) {
        option++;
        assert(option < OPTIONS + OPTION_COUNT);
    }
    return option;
}

Source settings_source(const Settings *settings, const void *field)
{
    return settings->sources[option_at(settings, field) - OPTIONS];
}

bool settings_given(const Settings *settings, const void *field)
{
    return settings_source(settings, field) > SOURCE_DEFAULT;
}

void settings_default(Settings *settings, void *field, const char *format, ...)
{
    const Option *option = option_at(settings, field);
    const Option *alternative = alternative_of(settings, option);
    if (settings_given(settings, field) ||
        (alternative && settings->sources[alternative - OPTIONS] > SOURCE_DEFAULT)) {
        return;
    }
    char text[128];
    FORMAT_VARIADIC(text, sizeof text, format);
    Error error;
    if (!option_set(settings, option, text, SOURCE_DEFAULT, &error)) {
        assert(!"a default must be a valid value");
    }
}

void settings_fallback(Settings *settings, void *field, const char *text)
{
    const Option *alternative = alternative_of(settings, option_at(settings, field));
    if (settings_source(settings, field) == SOURCE_NONE &&
        (!alternative || settings->sources[alternative - OPTIONS] == SOURCE_NONE)) {
        settings_default(settings, field, "%s", text);
    }
}

void settings_init(Settings *settings, Command command)
{
    *settings = (Settings){.command = command};
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->initial) {
            settings_default(settings, (char *)settings + option->offset, "%s", option->initial);
        }
    }
}

void regimen_free(Regimen *regimen)
{
    json_object_put(regimen->arguments);
    json_object_put(regimen->config);
    free(regimen->criterion);
    free(regimen->stop_on);
    *regimen = (Regimen){0};
}

void settings_free(Settings *settings)
{
    regimen_free(&settings->regimen);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        clear(settings, &OPTIONS[i]);
    }
}
