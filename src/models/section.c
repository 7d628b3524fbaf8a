#include "models/section.h"

#include <stdio.h>
#include <string.h>

#include "base/variadic.h"

bool config_reader_finish(ConfigReader *reader, Error *error)
{
    string_map_free(&reader->read);
    if (reader->failed) {
        *error = reader->error;
    }
    return !reader->failed;
}

void section_fail(const Section *section, const char *key, const char *format, ...)
{
    if (section->reader->failed) {
        return;
    }
    char message[512];
    FORMAT_VARIADIC(message, sizeof message, format);
    section->reader->failed = true;
    error_set(&section->reader->error, "%s%s %s", section->prefix, key, message);
}

void section_fail_usage(const Section *section, const char *message)
{
    if (!section->reader->failed) {
        section->reader->failed = true;
        error_set_usage(&section->reader->error, "%s", message);
    }
}

static void fail_with_value(const Section *section, const char *key, const char *complaint)
{
    AUTO_FREE char *value = json_line(json_member(section->json, key));
    section_fail(section, key, "is %.200s, %s", value, complaint);
}

void section_refuse(const Section *section, const char *key)
{
    fail_with_value(section, key, "which Stapes does not support");
}

json_object *section_get(const Section *section, const char *key)
{
    AUTO_FREE char *name = string_format("%s%s", section->prefix, key);
    string_map_number(&section->reader->read, name, strlen(name));
    return section->reader->failed ? NULL : json_member(section->json, key);
}

bool section_is_null(const Section *section, const char *key)
{
    return !section_get(section, key) && json_object_object_get_ex(section->json, key, NULL);
}

static Section open_mapping(const Section *parent, const char *name, json_object *json)
{
    Section section = {parent->reader, json};
    AUTO_FREE char *prefix = string_format("%s%s.", parent->prefix, name);
    snprintf(section.prefix, sizeof section.prefix, "%s", prefix);
    if (json && !json_object_is_type(json, json_type_object)) {
        section_fail(parent, name, "is not a mapping");
        section.json = NULL;
    }
    return section;
}

Section section_within(const Section *section, const char *key)
{
    return open_mapping(section, key, section_get(section, key));
}

Section section_at(const Section *section, const char *key, size_t index)
{
    json_object *list = section_get(section, key);
    AUTO_FREE char *name = string_format("%s[%zu]", key, index);
    bool is_list = json_object_is_type(list, json_type_array);
    return open_mapping(section, name, is_list ? json_object_array_get_idx(list, index) : NULL);
}

static bool is_number(json_object *value)
{
    return json_object_is_type(value, json_type_int) ||
           json_object_is_type(value, json_type_double);
}

static double read_number(const Section *section, const char *key, json_object *value, double least,
                          double most)
{
    double number = json_object_get_double(value);
    if (is_number(value) && number >= least && number <= most) {
        return number;
    }
    AUTO_FREE char *complaint = string_format("and not a number from %g to %g", least, most);
    fail_with_value(section, key, complaint);
    return least;
}

int section_int(const Section *section, const char *key, int fallback, int least, int most)
{
    json_object *value = section_get(section, key);
    if (!value) {
        if (fallback == REQUIRED) {
            section_fail(section, key, "is missing");
        }
        return fallback == REQUIRED ? least : fallback;
    }
    if (json_length(value) == 1) {
        value = json_object_array_get_idx(value, 0);
    }
    double number = read_number(section, key, value, least, most);
    if (number != (int)number) {
        fail_with_value(section, key, "and not a whole number");
    }
    return (int)number;
}

double section_real(const Section *section, const char *key, double fallback, double least,
                    double most)
{
    json_object *value = section_get(section, key);
    return value ? read_number(section, key, value, least, most) : fallback;
}

bool section_flag(const Section *section, const char *key, bool fallback)
{
    json_object *value = section_get(section, key);
    if (value && !json_object_is_type(value, json_type_boolean)) {
        fail_with_value(section, key, "and not true or false");
    }
    return value ? json_object_get_boolean(value) : fallback;
}

const char *section_text(const Section *section, const char *key, const char *fallback)
{
    json_object *value = section_get(section, key);
    if (value && !json_object_is_type(value, json_type_string)) {
        fail_with_value(section, key, "and not text");
        return fallback;
    }
    return value ? json_object_get_string(value) : fallback;
}

/* -1 if the value is none of them. */
static int place_among(json_object *value, const char *words)
{
    AUTO_FREE char *json = json_line(value);
    const char *text =
        json_object_is_type(value, json_type_string) ? json_object_get_string(value) : json;
    AUTO_FREE char *copy = string_copy(words);
    char *rest = copy;
    for (int place = 0; rest; place++) {
        const char *word = strsep(&rest, "|");
        double number;
        if (is_number(value) && parse_real(word, &number) ? number == json_object_get_double(value)
                                                          : string_equal(word, text)) {
            return place;
        }
    }
    return -1;
}

int section_choice(const Section *section, const char *key, int fallback, const char *words)
{
    json_object *value = section_get(section, key);
    int place = value ? place_among(value, words) : fallback;
    if (value && place < 0) {
        AUTO_FREE char *complaint = string_format("and Stapes supports only %s", words);
        fail_with_value(section, key, complaint);
        return fallback;
    }
    return place;
}

void section_only(const Section *section, const char *key, const char *values)
{
    section_choice(section, key, 0, values);
}

void section_only_in_training(const Section *section, const char *key, const char *values)
{
    if (section_get(section, key) && section->reader->training) {
        section_only(section, key, values);
    }
}

void section_pass(const Section *section, const char *keys)
{
    AUTO_FREE char *copy = string_copy(keys);
    for (char *rest = copy; rest;) {
        section_get(section, strsep(&rest, "|"));
    }
}

void section_close(const Section *section)
{
    if (!section->json) {
        return;
    }
    struct json_object_iter member;
    json_object_object_foreachC (section->json, member) {
        AUTO_FREE char *name = string_format("%s%s", section->prefix, member.key);
        if (member.val && string_map_get(&section->reader->read, name, strlen(name)) < 0) {
            section_refuse(section, member.key);
        }
    }
}

float section_dropout(const Section *section, const char *key, double fallback, bool main,
                      const Settings *settings)
{
    double rate = section_real(section, key, fallback, 0, 0.99);
    bool replaced = settings_given(settings, &settings->dropout) && (main || rate > 0);
    return (float)(replaced ? settings->dropout : rate);
}
