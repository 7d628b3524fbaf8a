/* Manifests of NeMo, FunASR, Lhotse and others: an object for each row, one to a line,
 * or laid out freely as in an array. */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "data/readers/funasr.h"
#include "data/readers/lhotse.h"
#include "data/readers/plain_object.h"
#include "data/readers/transcript.h"
#include "formats/json.h"

/* How far to look for the first object, so that a damaged first line is only a bad row. */
enum { SAMPLE_LINES = 10 };

enum { MOST_PLAIN_KEYS = 64 };

static const char SHARD_KEY[] = "shard_id";
static const char SKIP_KEY[] = "_skipme";

static bool opens_with(const char *line, char bracket, const char *followers)
{
    line = line_content(line);
    /* strchr also finds the terminator, which lets the bracket end the line. */
    return line[0] == bracket && strchr(followers, *line_content(line + 1));
}

static bool recognise(const List *list)
{
    Lines *lines = list->lines;
    for (size_t i = 0; i < SAMPLE_LINES && lines_peek(lines, i); i++) {
        if (opens_with(lines_peek(lines, i), '{', "\"'")) {
            return true;
        }
    }
    return opens_with(lines_peek(lines, 0), '[', "{]");
}

/* A copy of a value as text. It stays NULL for null, and for the NaN that pandas writes for it. */
static bool read_value(json_object *value, Field field, char **text, Error *error)
{
    /* Hugging Face datasets export audio as an object. */
    if (field == FIELD_AUDIO && json_member(value, "path")) {
        value = json_member(value, "path");
    }
    /* NeMo takes lists of files and of channels. */
    bool listed = json_object_is_type(value, json_type_array);
    if (listed && (field == FIELD_AUDIO || field == FIELD_CHANNEL)) {
        if (json_object_array_length(value) != 1) {
            return FAIL(error, "the %s is a list of %zu, and Stapes hears one", field_name(field),
                        json_object_array_length(value));
        }
        value = json_object_array_get_idx(value, 0);
    }
    json_type type = json_object_get_type(value);
    bool nested = type == json_type_array || type == json_type_object;
    /* Only `stapes check` looks at speakers, so a record of one is no reason to lose the row. */
    if (nested && field == FIELD_SPEAKER) {
        *text = json_line(value);
        return true;
    }
    if (nested || type == json_type_boolean) {
        return FAIL(error, "the %s is a JSON %s, not a string or a number", field_name(field),
                    json_type_to_name(type));
    }
    if (type == json_type_null ||
        (type == json_type_double && isnan(json_object_get_double(value)))) {
        return true;
    }
    *text = string_copy(json_object_get_string(value));
    if (strlen(*text) < (size_t)json_object_get_string_len(value)) {
        return FAIL(error, "the %s holds a zero byte", field_name(field));
    }
    return true;
}

/* Other tools use this key too, so anything but a count is not NeMo's. */
static void read_shard(const char *value, Row *row)
{
    int64_t shard = 0;
    row->has_shard = value && parse_integer(value, &shard) && shard >= 0 && shard <= INT_MAX;
    row->shard = (int)shard;
}

typedef struct Manifest {
    List *list;
    Strings keys; /* the last row's, which the next mostly shares */
    Column columns[FIELD_COUNT];
    json_object *values[FIELD_COUNT]; /* of the current row, borrowed */
    bool plain;  /* a row with these keys is no more than its columns and its shard */
    Buffer copy; /* of the current row, to cut up */
} Manifest;

/* Picks up the fields' values on the way, which is quicker than looking each up. */
static bool has_same_keys(Manifest *manifest, json_object *object)
{
    const Strings *keys = &manifest->keys;
    size_t count = 0;
    json_object_iter member;
    json_object_object_foreachC (object, member) {
        if (count == keys->count || !string_equal(member.key, keys->items[count])) {
            return false;
        }
        for (Field field = 0; field < FIELD_COUNT; field++) {
            if (manifest->columns[field].index == count) {
                manifest->values[field] = member.val;
            }
        }
        count++;
    }
    return count == keys->count;
}

static bool find_columns(Manifest *manifest, json_object *object, Error *error)
{
    if (json_object_object_length(object) == 0) {
        return FAIL(error, "the row is empty");
    }
    if (has_same_keys(manifest, object)) {
        return true;
    }
    manifest->plain = false;
    strings_free(&manifest->keys);
    json_object_iter member;
    json_object_object_foreachC (object, member) {
        strings_add(&manifest->keys, member.key);
    }
    if (!columns_choose(&manifest->keys, manifest->list->reading->choices, manifest->columns,
                        error)) {
        strings_free(&manifest->keys);
        return false;
    }
    const Strings *keys = &manifest->keys;
    /* Lhotse's cuts are known by the last two. */
    manifest->plain = manifest->columns[FIELD_AUDIO].present &&
                      manifest->columns[FIELD_TEXT].present && keys->count <= MOST_PLAIN_KEYS &&
                      !funasr_may_hint(keys) && !strings_contain(keys, SKIP_KEY) &&
                      !strings_contain(keys, "type") && !strings_contain(keys, "supervisions");
    return has_same_keys(manifest, object);
}

/* NeMo's rows may keep their texts in files. */
static bool read_text_file(List *list, json_object *object, Row *row, Error *error)
{
    json_object *written = json_member(object, "text_filepath");
    if (row->values[FIELD_TEXT] || !written) {
        return true;
    }
    AUTO_FREE char *path = list_find(list, json_object_get_string(written));
    row->values[FIELD_TEXT] = transcript_read(list->reading, path, error);
    return row->values[FIELD_TEXT] != NULL;
}

/* Looks further for an audio file or a text that no key's name gave away. */
static bool complete_row(List *list, json_object *object, Row *row, Error *error)
{
    const Choice *choices = list->reading->choices;
    for (Field field = FIELD_AUDIO; field <= FIELD_TEXT; field++) {
        if (choices[field].written && !row->columns[field].present) {
            return FAIL(error, "--columns %s=%s: the row has no such key", field_name(field),
                        choices[field].written);
        }
    }
    if (!funasr_complete(object, row, error) || !read_text_file(list, object, row, error)) {
        return false;
    }
    for (Field field = FIELD_AUDIO; field <= FIELD_TEXT; field++) {
        if (!row->values[field] && !row->columns[field].present) {
            return FAIL(error, "the row has no %s under a known key; name it with --columns %s=KEY",
                        field_name(field), field_name(field));
        }
    }
    return true;
}

static bool add_object(Manifest *manifest, int line, json_object *object, Error *error)
{
    List *list = manifest->list;
    if (!json_object_is_type(object, json_type_object)) {
        return FAIL(error, "the row is not a JSON object");
    }
    if (json_object_get_boolean(json_member(object, SKIP_KEY))) {
        list->corpus->skipped++;
        return true;
    }
    if (lhotse_is_cut(object)) {
        return lhotse_add_cut(list, line, object, error);
    }
    const Column *columns = manifest->columns;
    Row row = {.line = line, .columns = columns};
    read_shard(json_object_get_string(json_member(object, SHARD_KEY)), &row);
    bool ok = find_columns(manifest, object, error);
    for (Field field = 0; ok && field < FIELD_COUNT; field++) {
        ok = !columns[field].present ||
             read_value(manifest->values[field], field, &row.values[field], error);
    }
    bool complete = row.values[FIELD_AUDIO] && row.values[FIELD_TEXT];
    ok = ok && (complete || complete_row(list, object, &row, error));
    if (ok) {
        row.hints = manifest->plain ? NULL : funasr_read_hints(object, list->corpus);
        list_add_row(list, &row);
    }
    for (Field field = 0; field < FIELD_COUNT; field++) {
        free(row.values[field]);
    }
    return ok;
}

/* Declines a row unless it is as plain as can be, and has the keys of the one before. */
static bool add_plain(Manifest *manifest, int line, const char *text, size_t length)
{
    if (!manifest->plain || length > LONGEST_LINE) {
        return false;
    }
    const Strings *keys = &manifest->keys;
    char *values[MOST_PLAIN_KEYS];
    manifest->copy.length = 0;
    buffer_append(&manifest->copy, text, length);
    if (!plain_object_split(manifest->copy.data, keys, values)) {
        return false;
    }
    Row row = {.line = line, .columns = manifest->columns};
    for (Field field = 0; field < FIELD_COUNT; field++) {
        row.values[field] = row.columns[field].present ? values[row.columns[field].index] : NULL;
    }
    for (size_t i = 0; i < keys->count; i++) {
        if (string_equal(keys->items[i], SHARD_KEY)) {
            read_shard(values[i], &row);
        }
    }
    list_add_row(manifest->list, &row);
    return true;
}

static void add_json(Manifest *manifest, int line, const char *text, size_t length)
{
    if (!reading_takes_row(manifest->list->reading) || add_plain(manifest, line, text, length)) {
        return;
    }
    Error error;
    AUTO_JSON json_object *object = NULL;
    if (length > LONGEST_LINE) {
        error_set(&error, "the row is longer than the limit of %d MiB", LONGEST_LINE >> 20);
    } else {
        object = json_parse(text, length, &error);
    }
    if (!object || !add_object(manifest, line, object, &error)) {
        list_add_bad_row(manifest->list, line, error.message);
    }
}

/* Finds where rows begin and end, so that each is parsed alone and knows its line. */
typedef struct Splitter {
    Buffer row;
    int line;
    int depth;
    bool in_string;
    bool escaped;
    int open_arrays; /* around the rows */
} Splitter;

static void end_row(Splitter *splitter, Manifest *manifest)
{
    if (splitter->row.length) {
        add_json(manifest, splitter->line, splitter->row.data, splitter->row.length);
    }
    splitter->row.length = 0;
    splitter->depth = 0;
    splitter->in_string = false;
    splitter->escaped = false;
}

/* The length of the part of `text` that belongs to the current row. */
static size_t scan_row(Splitter *splitter, const char *text)
{
    size_t length = 0;
    while (text[length]) {
        char character = text[length++];
        if (splitter->in_string) {
            splitter->in_string = splitter->escaped || character != '"';
            splitter->escaped = !splitter->escaped && character == '\\';
        } else if (character == '"') {
            splitter->in_string = true;
        } else if (character == '{') {
            splitter->depth++;
        } else if (character == '}' && --splitter->depth <= 0) {
            break;
        }
    }
    return length;
}

static void split_line(Splitter *splitter, Manifest *manifest, const char *text)
{
    /* No string spans lines, and an object within a row is indented or follows its key. So a row
     * that was cut off ends here, and takes no other with it. */
    if (splitter->in_string || text[0] == '{') {
        end_row(splitter, manifest);
    }
    while (*text) {
        if (splitter->depth == 0 && strchr("[], \t", *text)) {
            splitter->open_arrays += (*text == '[') - (*text == ']');
            text++;
            continue;
        }
        if (splitter->depth == 0) {
            splitter->line = lines_number(manifest->list->lines);
        }
        size_t length = scan_row(splitter, text);
        if (splitter->row.length <= LONGEST_LINE) {
            buffer_append(&splitter->row, text, MIN(length, (size_t)LONGEST_LINE + 1));
        }
        text += length;
        if (splitter->depth <= 0) {
            end_row(splitter, manifest);
        }
    }
}

static bool read_laid_out(Manifest *manifest, Error *error)
{
    List *list = manifest->list;
    Splitter splitter = {0};
    for (const char *line; (line = lines_peek(list->lines, 0)); lines_skip(list->lines, 1)) {
        split_line(&splitter, manifest, line);
    }
    end_row(&splitter, manifest);
    buffer_free(&splitter.row);
    if (splitter.open_arrays > 0) {
        return FAIL(error,
                    "%s:%d: the JSON array is never closed: the file is cut short or damaged",
                    list->path, lines_number(list->lines) - 1);
    }
    return true;
}

/* Files that look like manifests and are none get one message, not one a row. */
static bool refuse_relatives(const List *list, Error *error)
{
    const char *line = lines_peek(list->lines, 0);
    Error unparsed; /* reported as a bad row */
    AUTO_JSON json_object *first =
        opens_with(line, '{', "\"") ? json_parse(line, strlen(line), &unparsed) : NULL;
    const char *part = list->reading->choices[FIELD_AUDIO].written ? NULL : lhotse_part(first);
    return !part || FAIL(error,
                         "%s: Lhotse's %s are half a corpus; give the cuts, which `lhotse cut "
                         "simple` makes of recordings and supervisions",
                         list->path, part);
}

static bool read_manifest(List *list, Error *error)
{
    if (!refuse_relatives(list, error)) {
        return false;
    }
    Manifest manifest = {.list = list};
    const char *line = lines_peek(list->lines, 0);
    bool ok = true;
    if (opens_with(line, '[', "{]") || opens_with(line, '{', "")) {
        ok = read_laid_out(&manifest, error);
    }
    for (; (line = lines_filled(list->lines)); lines_skip(list->lines, 1)) {
        add_json(&manifest, lines_number(list->lines), line, strlen(line));
    }
    strings_free(&manifest.keys);
    buffer_free(&manifest.copy);
    return ok;
}

const ListFormat MANIFEST_FORMAT = {recognise, read_manifest};
