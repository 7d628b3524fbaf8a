#include "settings/config.h"

#include "base/log.h"
#include "base/path.h"
#include "formats/yaml.h"

static bool set_scalar(Settings *settings, const Option *option, json_object *value,
                       const char *folder, Error *error)
{
    if (!value || json_object_is_type(value, json_type_object) ||
        json_object_is_type(value, json_type_array)) {
        return FAIL_USAGE(error, "%s takes a plain value", option->name);
    }
    const char *text = json_object_get_string(value);
    AUTO_FREE char *beside = path_join(folder, text);
    bool is_path = option->type == OPTION_PATH || option->type == OPTION_PATHS ||
                   (option->type == OPTION_MODEL && path_exists(beside));
    bool relative = is_path && text[0] && !string_starts_with(text, "~/");
    return option_set(settings, option, relative ? beside : text, SOURCE_FILE, error);
}

static const char *item_text(json_object *list, size_t index)
{
    json_object *item = json_object_array_get_idx(list, index);
    return item ? json_object_get_string(item) : "null";
}

static bool set_value(Settings *settings, const Option *option, json_object *value,
                      const char *folder, Error *error)
{
    if (!json_object_is_type(value, json_type_array)) {
        return !value || set_scalar(settings, option, value, folder, error);
    }
    size_t count = json_object_array_length(value);
    if (option->type == OPTION_PAIR && count == 2) {
        AUTO_FREE char *pair = string_format("%s,%s", item_text(value, 0), item_text(value, 1));
        return option_set(settings, option, pair, SOURCE_FILE, error);
    }
    if (option->type != OPTION_PATHS && option->type != OPTION_WORDS) {
        return FAIL_USAGE(error, "%s does not take a list of %zu", option->name, count);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = set_scalar(settings, option, json_object_array_get_idx(value, i), folder, error);
    }
    return ok;
}

/* Takes away what earlier files said about this key, in either of its forms. */
static bool unset(Settings *settings, const char *key, bool with_alternative, Error *error)
{
    const Option *option = option_find(settings->command, key, error);
    return option && option_set(settings, option, NULL, SOURCE_FILE, error) &&
           (!with_alternative || !option->alternative ||
            unset(settings, option->alternative, false, error));
}

bool config_read(Settings *settings, const char *path, Error *error)
{
    AUTO_JSON json_object *document = yaml_read_mapping(path, error);
    if (!document) {
        return false;
    }
    AUTO_FREE char *folder = path_parent(path);
    struct json_object_iter member;
    json_object_object_foreachC (document, member) {
        if (!unset(settings, member.key, member.val != NULL, error)) {
            return FAIL_WITHIN(error, "%s", path);
        }
    }
    const char *spellings[MAX_OPTIONS] = {0};
    json_object_object_foreachC (document, member) {
        const Option *option = option_find(settings->command, member.key, error);
        if (spellings[option - OPTIONS]) {
            return FAIL_USAGE(error, "%s: %s and %s are the same option", path,
                              spellings[option - OPTIONS], member.key);
        }
        spellings[option - OPTIONS] = member.key;
        if (!set_value(settings, option, member.val, folder, error)) {
            return FAIL_WITHIN(error, "%s", path);
        }
    }
    return true;
}

static json_object *text_value(const Option *option, const char *text)
{
    bool is_path = option->type == OPTION_PATH || option->type == OPTION_PATHS ||
                   (option->type == OPTION_MODEL && path_exists(text));
    AUTO_FREE char *written = is_path ? path_absolute(text) : string_copy(text);
    return json_object_new_string(written);
}

static json_object *real_value(double value)
{
    AUTO_FREE char *text = format_real(value);
    return json_object_new_double_s(value, text);
}

static json_object *list_value(const Option *option, const void *field)
{
    json_object *list = json_object_new_array();
    if (option->type == OPTION_PAIR) {
        json_object_array_add(list, real_value(((const double *)field)[0]));
        json_object_array_add(list, real_value(((const double *)field)[1]));
        return list;
    }
    const Strings *texts = field;
    for (size_t i = 0; i < texts->count; i++) {
        json_object_array_add(list, text_value(option, texts->items[i]));
    }
    return list;
}

static json_object *value_of(const Settings *settings, const Option *option)
{
    const void *field = (const char *)settings + option->offset;
    if (settings_source(settings, field) == SOURCE_NONE) {
        return NULL;
    }
    switch (option->type) {
    case OPTION_FLAG:
    case OPTION_SWITCH:
        return json_object_new_boolean(*(const bool *)field);
    case OPTION_INTEGER:
    case OPTION_INTERVAL:
        return *(const int64_t *)field == EVERY_EPOCH
                   ? json_object_new_string("epoch")
                   : json_object_new_int64(*(const int64_t *)field);
    case OPTION_REAL:
        return real_value(*(const double *)field);
    case OPTION_PAIR:
    case OPTION_PATHS:
    case OPTION_WORDS:
        return list_value(option, field);
    default:
        return text_value(option, *(char *const *)field);
    }
}

static json_object *document_of(const Settings *settings, bool with_free_options)
{
    json_object *document = json_object_new_object();
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if ((option->commands & settings->command) &&
            (with_free_options || option->on_change != CHANGE_FREE)) {
            json_object_object_add(document, option->name, value_of(settings, option));
        }
    }
    return document;
}

json_object *config_document(const Settings *settings)
{
    return document_of(settings, true);
}

json_object *config_for_checkpoint(const Settings *settings)
{
    json_object *document = document_of(settings, false);
    if (settings->regimen.arguments) { /* its base lies in the run folder, which may move */
        json_object_object_del(document, "base");
    }
    return document;
}

json_object *config_for_ranks(const Settings *settings)
{
    json_object *document = config_for_checkpoint(settings);
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->on_change == CHANGE_BY_CONTENT) {
            json_object_object_del(document, option->name);
        }
    }
    json_set_bool(document, "shard", settings->shard);
    json_set_bool(document, "recompute", settings->recompute);
    json_set_bool(document, "no-save-optim", settings->no_save_optim);
    json_set_bool(document, "no-load-optim", settings->no_load_optim);
    json_set_bool(document, "no-load-rng", settings->no_load_rng);
    json_set_bool(document, "profile", settings->profile);
    return document;
}

static char *shown(json_object *value)
{
    if (json_object_is_type(value, json_type_string)) {
        return string_copy(json_object_get_string(value));
    }
    return value ? json_line(value) : string_copy("not set");
}

bool config_has_moved(const char *option, const char *before, const char *now)
{
    if (path_exists(before) || !path_exists(now)) {
        return false;
    }
    notice("--%s was %s, which is gone; the run goes on with what it took from there, and does not "
           "read %s",
           option, before, now);
    return true;
}

static bool compare(const Settings *settings, json_object *saved, OnChange policy, Error *error)
{
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        json_object *old;
        /* An option that the checkpoint lacks is newer than the checkpoint. */
        if (option->on_change != policy || !json_object_object_get_ex(saved, option->name, &old)) {
            continue;
        }
        AUTO_JSON json_object *new = value_of(settings, option);
        AUTO_FREE char *before = shown(old);
        AUTO_FREE char *now = shown(new);
        bool were_paths = option->type == OPTION_MODEL && before[0] == '/' && now[0] == '/';
        if (string_equal(before, now) ||
            (were_paths && config_has_moved(option->name, before, now))) {
            continue;
        }
        if (policy == CHANGE_REFUSED) {
            return FAIL(error, "--%s was %s and is now %s", option->name, before, now);
        }
        notice("--%s was %s and is %s from here on", option->name, before, now);
    }
    return true;
}

bool config_compare(const Settings *settings, json_object *saved, Error *error)
{
    return compare(settings, saved, CHANGE_REFUSED, error) &&
           compare(settings, saved, CHANGE_ANNOUNCED, error);
}
