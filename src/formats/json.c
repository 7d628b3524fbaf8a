#include "formats/json.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/files.h"
#include "base/utf8.h"

enum { MAX_DEPTH = 64, MAX_BYTES = 256 << 20, ONE_LINE = -1 };

/* json-c spends most of a kilobyte on the two bytes of an empty object. */
enum { MAX_CONTAINERS = 1 << 20, MAX_COMMAS = 1 << 22 };

void json_release_at(json_object **value)
{
    json_object_put(*value);
}

/* The number in the escape \uXXXX at `text`, or 0 if there is no such escape. */
static uint32_t escaped_unit(const char *text)
{
    char digits[] = {text[2], text[3], text[4], text[5], '\0'};
    bool valid = text[0] == '\\' && text[1] == 'u' && strspn(digits, "0123456789abcdefABCDEF") == 4;
    return valid ? (uint32_t)strtoul(digits, NULL, 16) : 0;
}

/* Copies the text with its escaped surrogate pairs as UTF-8, or leaves `joined` empty if it has
 * none. json-c 0.16 turns a pair into U+FFFD if the low 16 bits of its character look like a
 * surrogate, as in U+1D800 to U+1DFFF. */
static void join_surrogates(const char *text, size_t length, Buffer *joined)
{
    enum { ESCAPE_BYTES = 6, PAIR_BYTES = 12 };
    if (length == 0 || !memchr(text, '\\', length)) {
        return;
    }
    size_t copied = 0;
    for (size_t at = 0; at + PAIR_BYTES <= length; at++) {
        if (text[at] != '\\') {
            continue;
        }
        uint32_t high = escaped_unit(text + at) - 0xD800;
        uint32_t low = escaped_unit(text + at + ESCAPE_BYTES) - 0xDC00;
        if (high >= 0x400 || low >= 0x400) {
            at++; /* what is escaped may be a backslash */
            continue;
        }
        uint32_t code = 0x10000 + (high << 10) + low;
        uint8_t bytes[] = {0xF0 | code >> 18, 0x80 | (code >> 12 & 0x3F), 0x80 | (code >> 6 & 0x3F),
                           0x80 | (code & 0x3F)};
        buffer_append(joined, text + copied, at - copied);
        buffer_append(joined, bytes, sizeof bytes);
        copied = at + PAIR_BYTES;
        at = copied - 1;
    }
    if (copied > 0) {
        buffer_append(joined, text + copied, length - copied);
    }
}

/* On failure, `*stop` is how far into the text the fault lies. */
static json_object *tokenize(const char *text, size_t length, size_t *stop, Error *error)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t start = length >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *value = json_tokener_parse_ex(tokener, length ? text + start : "", length - start);
    *stop = start + json_tokener_get_parse_end(tokener);
    if (json_tokener_get_error(tokener) == json_tokener_continue) {
        /* Only the terminator tells a bare number from the start of a longer one. */
        value = json_tokener_parse_ex(tokener, "", 1);
    }
    enum json_tokener_error status = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (status != json_tokener_success) {
        error_set(error, "invalid JSON: %s", json_tokener_error_desc(status));
    } else if (*stop < length) {
        error_set(error, "invalid JSON: something follows the value");
    } else if (!value) {
        error_set(error, "the JSON holds only null");
    } else {
        return value;
    }
    json_object_put(value);
    return NULL;
}

static bool is_crowded(const char *text, size_t length)
{
    size_t containers = 0;
    size_t commas = 0;
    bool quoted = false;
    for (size_t i = 0; length > MAX_CONTAINERS && i < length; i++) {
        containers += !quoted && (text[i] == '{' || text[i] == '[');
        commas += !quoted && text[i] == ',';
        quoted ^= text[i] == '"';
        i += text[i] == '\\';
    }
    return containers > MAX_CONTAINERS || commas > MAX_COMMAS;
}

/* On failure, `*line` is where the fault lies. */
static json_object *parse(const char *text, size_t length, size_t *line, Error *error)
{
    AUTO(buffer_free) Buffer joined = {0};
    json_object *value = NULL;
    size_t stop = utf8_valid_length(text, length);
    if (stop < length || length > MAX_BYTES) {
        error_set(error, "invalid JSON: %s", stop < length ? "not UTF-8" : "too long");
    } else if (is_crowded(text, length)) {
        error_set(error, "the JSON has more than %d values, or more than %d lists and objects",
                  MAX_COMMAS, MAX_CONTAINERS);
        stop = 0;
    } else {
        join_surrogates(text, length, &joined);
        text = joined.length ? joined.data : text;
        value = tokenize(text, joined.length ? joined.length : length, &stop, error);
    }
    *line = 1;
    for (size_t i = 0; !value && i < stop; i++) {
        *line += text[i] == '\n';
    }
    return value;
}

json_object *json_parse(const char *text, size_t length, Error *error)
{
    size_t line;
    return parse(text, length, &line, error);
}

json_object *json_read_object(const char *path, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    if (!file_read(path, MAX_BYTES, &text, error)) {
        return NULL;
    }
    size_t line;
    AUTO_JSON json_object *value = parse(text.data, text.length, &line, error);
    if (!value) {
        error_prefix(error, "%s:%zu", path, line);
        return NULL;
    }
    if (!json_object_is_type(value, json_type_object)) {
        error_set(error, "%s: expected a JSON object", path);
        return NULL;
    }
    return TAKE(value);
}

static void append_string(Buffer *out, const char *text, size_t length)
{
    AUTO(buffer_free) Buffer valid = {0};
    utf8_append_repaired(&valid, text, length);
    AUTO_JSON json_object *string =
        json_object_new_string_len(valid.length ? valid.data : "", valid.length);
    const char *rest = json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE);
    /* json-c lets DEL and the C1 controls through, and a terminal would obey them. */
    for (const char *c = rest; *c; c++) {
        bool high_control = (uint8_t)c[0] == 0xC2 && (uint8_t)c[1] < 0xA0;
        if (*c == 0x7F || high_control) {
            buffer_append(out, rest, c - rest);
            c += high_control;
            buffer_printf(out, "\\u%04x", (uint8_t)*c);
            rest = c + 1;
        }
    }
    buffer_append_string(out, rest);
}

/* With a point or an exponent, so that it reads back as a real. */
static char *real_text(double value)
{
    if (!isfinite(value)) {
        return string_copy(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    }
    AUTO_FREE char *digits = format_real(value);
    return string_format("%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

static void append_scalar(Buffer *out, json_object *value)
{
    json_type type = json_object_get_type(value);
    if (type == json_type_string) {
        append_string(out, json_object_get_string(value), json_object_get_string_len(value));
    } else if (type == json_type_double) {
        AUTO_FREE char *text = real_text(json_object_get_double(value));
        buffer_append_string(out, text);
    } else if (type == json_type_int && json_object_get_int64(value) < 0) {
        buffer_printf(out, "%" PRId64, json_object_get_int64(value));
    } else if (type == json_type_int) {
        buffer_printf(out, "%" PRIu64, json_object_get_uint64(value));
    } else {
        buffer_append_string(out, json_object_to_json_string(value));
    }
}

static void start_item(Buffer *out, bool first, int indent)
{
    if (indent == ONE_LINE) {
        buffer_append_string(out, first ? "" : ", ");
    } else {
        buffer_printf(out, "%s\n%*s", first ? "" : ",", indent, "");
    }
}

/* json-c's own layouts differ from Python's, and it repeats a number as YAML spelled it. */
static void append_value(Buffer *out, json_object *value, int indent)
{
    if (!json_is_container(value)) {
        append_scalar(out, value);
        return;
    }
    bool is_object = json_object_is_type(value, json_type_object);
    int inner = indent == ONE_LINE ? ONE_LINE : indent + 2;
    size_t count = 0;
    buffer_append_string(out, is_object ? "{" : "[");
    if (is_object) {
        json_object_iter member;
        json_object_object_foreachC (value, member) {
            start_item(out, count++ == 0, inner);
            append_string(out, member.key, strlen(member.key));
            buffer_append_string(out, ": ");
            append_value(out, member.val, inner);
        }
    } else {
        for (; count < json_object_array_length(value); count++) {
            start_item(out, count == 0, inner);
            append_value(out, json_object_array_get_idx(value, count), inner);
        }
    }
    if (count) {
        start_item(out, true, indent);
    }
    buffer_append_string(out, is_object ? "}" : "]");
}

bool json_write(const char *path, json_object *value, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    append_value(&text, value, 0);
    buffer_append_string(&text, "\n");
    return file_write(path, text.data, text.length, error);
}

char *json_line(json_object *value)
{
    Buffer text = {0};
    append_value(&text, value, ONE_LINE);
    return buffer_take(&text);
}

json_object *json_member(json_object *object, const char *key)
{
    json_object *member = NULL;
    json_object_object_get_ex(object, key, &member);
    return member;
}

bool json_is_container(json_object *value)
{
    return json_object_is_type(value, json_type_object) ||
           json_object_is_type(value, json_type_array);
}

size_t json_length(json_object *value)
{
    return json_object_is_type(value, json_type_array) ? json_object_array_length(value) : 0;
}

static bool wrong_type(json_object *member, const char *key, const char *expected, Error *error)
{
    AUTO_FREE char *text = json_line(member);
    int shown = (int)utf8_valid_length(text, strnlen(text, 60));
    return FAIL(error, "\"%s\" must be %s, not %.*s%s", key, expected, shown, text,
                text[shown] ? "..." : "");
}

bool json_get_int64(json_object *object, const char *key, int64_t *value, Error *error)
{
    json_object *member = json_member(object, key);
    if (!member) {
        return true;
    }
    if (!json_object_is_type(member, json_type_int)) {
        return wrong_type(member, key, "a whole number", error);
    }
    /* json-c clamps what it cannot hold. */
    if (json_object_get_uint64(member) > INT64_MAX || json_object_get_int64(member) == INT64_MIN) {
        return FAIL(error, "\"%s\" is out of range", key);
    }
    *value = json_object_get_int64(member);
    return true;
}

bool json_get_int(json_object *object, const char *key, int *value, Error *error)
{
    int64_t wide = 0;
    if (!json_get_int64(object, key, &wide, error)) {
        return false;
    }
    if (wide < INT_MIN || wide > INT_MAX) {
        return FAIL(error, "\"%s\" is out of range", key);
    }
    if (json_member(object, key)) {
        *value = (int)wide;
    }
    return true;
}

bool json_get_real(json_object *object, const char *key, double *value, Error *error)
{
    json_object *member = json_member(object, key);
    if (json_object_is_type(member, json_type_double) ||
        json_object_is_type(member, json_type_int)) {
        *value = json_object_get_double(member);
        return true;
    }
    return !member || wrong_type(member, key, "a number", error);
}

bool json_get_bool(json_object *object, const char *key, bool *value, Error *error)
{
    json_object *member = json_member(object, key);
    if (json_object_is_type(member, json_type_boolean)) {
        *value = json_object_get_boolean(member);
        return true;
    }
    return !member || wrong_type(member, key, "true or false", error);
}

bool json_get_string(json_object *object, const char *key, const char **value, Error *error)
{
    json_object *member = json_member(object, key);
    if (!json_object_is_type(member, json_type_string)) {
        return !member || wrong_type(member, key, "a string", error);
    }
    const char *text = json_object_get_string(member);
    if (strlen(text) != (size_t)json_object_get_string_len(member)) {
        return FAIL(error, "\"%s\" holds a zero byte", key);
    }
    *value = text;
    return true;
}

void json_set_int(json_object *object, const char *key, int64_t value)
{
    json_object_object_add(object, key, json_object_new_int64(value));
}

void json_set_real(json_object *object, const char *key, double value)
{
    AUTO_FREE char *text = real_text(value);
    json_object_object_add(object, key,
                           isfinite(value) ? json_object_new_double_s(value, text) : NULL);
}

void json_set_bool(json_object *object, const char *key, bool value)
{
    json_object_object_add(object, key, json_object_new_boolean(value));
}

void json_set_string(json_object *object, const char *key, const char *value)
{
    AUTO_FREE char *valid = value ? utf8_repair(value, strlen(value)) : NULL;
    json_object_object_add(object, key, valid ? json_object_new_string(valid) : NULL);
}
