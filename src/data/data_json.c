/* As a tree, a large data.json takes many times its size. So the members of "utts" are cut out as
 * the file streams by, and each is parsed alone. What is left around them is parsed at the end. */
#include "data/data_json.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/files.h"
#include "base/string_map.h"
#include "formats/json.h"

#define WHITE_SPACE " \t\r\n"

enum { UTTS_DEPTH = 2, LONGEST_PART = 64 << 20, MOST_NAMED_IDS = 1 << 20 };

typedef struct Reader {
    DataJson *data;
    StringMap ids;  /* to their utterances */
    Buffer outline; /* the file without the members of "utts" */
    Buffer member;  /* the current one, after a brace */
    int64_t line;
    int64_t member_line;
    int64_t depth;
    bool in_string;
    bool escaped;
    bool after_utts_key; /* the latest string in the outline is that */
    bool in_utts;
    int utts_seen;
    bool failed;
    Error *error;
} Reader;

void data_json_free(DataJson *data)
{
    free(data->utterances.items);
    free(data->named.items);
    arena_free(&data->arena);
    *data = (DataJson){0};
}

static bool copy_string(Arena *arena, json_object *object, const char *key, const char **copy,
                        Error *error)
{
    const char *text = NULL;
    if (!json_get_string(object, key, &text, error)) {
        return false;
    }
    *copy = text ? arena_text(arena, text) : *copy;
    return true;
}

static bool read_shape(json_object *object, int fewest, int most, int *shape, int *axes,
                       Error *error)
{
    json_object *list = json_member(object, "shape");
    if (!list) {
        return FAIL(error, "\"shape\" is missing");
    }
    *axes = (int)json_length(list);
    bool ok = *axes >= fewest && *axes <= most;
    for (int i = 0; ok && i < *axes; i++) {
        json_object *size = json_object_array_get_idx(list, i);
        int64_t value = json_object_get_int64(size);
        ok = json_object_is_type(size, json_type_int) && value >= 0 && value <= INT_MAX;
        shape[i] = (int)value;
    }
    if (!ok) {
        AUTO_FREE char *text = json_line(list);
        return FAIL(error, "\"shape\" must be a list of %s%d sizes, not %s",
                    fewest < most ? "up to " : "", most, text);
    }
    return true;
}

static bool read_input(Arena *arena, json_object *object, DataInput *input, Error *error)
{
    *input = (DataInput){.filetype = "mat", .shape = {1, 1, 1}};
    return copy_string(arena, object, "feat", &input->feat, error) &&
           ((input->feat && input->feat[0]) || FAIL(error, "\"feat\" is missing")) &&
           copy_string(arena, object, "filetype", &input->filetype, error) &&
           read_shape(object, 1, DATA_JSON_MAX_AXES, input->shape, &input->axes, error);
}

static bool read_tokens(Arena *arena, const char *text, DataOutput *output, Error *error)
{
    AUTO_FREE char *words = string_copy(text);
    AUTO_FREE int32_t *tokens = allocate(strlen(text) / 2 + 1, sizeof *tokens);
    char *rest = NULL;
    for (char *word = strtok_r(words, WHITE_SPACE, &rest); word;
         word = strtok_r(NULL, WHITE_SPACE, &rest)) {
        int64_t token;
        if (!parse_integer(word, &token) || token < 1 || token >= output->classes) {
            return FAIL(error, "\"tokenid\" holds %s, but by \"shape\" an id is from 1 to %d", word,
                        output->classes - 1);
        }
        tokens[output->token_count++] = (int32_t)token;
    }
    output->tokens = arena_copy(arena, tokens, output->token_count * sizeof *tokens);
    return true;
}

static void note_name(DataJson *data, size_t id, const char *name)
{
    while (data->named.count <= id) {
        array_push(&data->named, (TokenNames){0});
    }
    const char **names = data->named.items[id].names;
    if (!names[1] && !string_equal(names[0], name)) {
        names[names[0] ? 1 : 0] = arena_text(&data->arena, name);
    }
}

/* The recipes' scripts trim Unicode's spaces from the ends of "token", though they have ids. Then
 * the two cannot be paired. */
static void note_names(DataJson *data, const char *text, const DataOutput *output)
{
    AUTO_FREE char *words = string_copy(text);
    AUTO_FREE char **names = allocate(strlen(text) / 2 + 1, sizeof *names);
    int count = 0;
    char *rest = NULL;
    for (char *word = strtok_r(words, WHITE_SPACE, &rest); word;
         word = strtok_r(NULL, WHITE_SPACE, &rest)) {
        names[count++] = word;
    }
    for (int i = 0; count == output->token_count && i < count; i++) {
        if (output->tokens[i] < MOST_NAMED_IDS) {
            note_name(data, output->tokens[i], names[i]);
        }
    }
}

static bool read_output(DataJson *data, json_object *object, DataOutput *output, Error *error)
{
    const char *ids = NULL;
    const char *names = "";
    int shape[2] = {0};
    int axes;
    if (!json_get_string(object, "tokenid", &ids, error) ||
        !(ids || FAIL(error, "\"tokenid\" is missing")) ||
        !read_shape(object, 2, 2, shape, &axes, error)) {
        return false;
    }
    *output = (DataOutput){.length = shape[0], .classes = shape[1]};
    if (!read_tokens(&data->arena, ids, output, error) ||
        !json_get_string(object, "token", &names, error)) {
        return false;
    }
    note_names(data, names, output);
    return copy_string(&data->arena, object, "text", &output->text, error);
}

static bool count_listed(json_object *object, const char *key, int *count, Error *error)
{
    json_object *list = json_member(object, key);
    if (list && !json_object_is_type(list, json_type_array)) {
        return FAIL(error, "\"%s\" must be a list", key);
    }
    *count = (int)json_length(list);
    return true;
}

static bool read_utterance(DataJson *data, json_object *object, DataUtterance *utterance,
                           Error *error)
{
    Arena *arena = &data->arena;
    if (!count_listed(object, "input", &utterance->input_count, error) ||
        !count_listed(object, "output", &utterance->output_count, error)) {
        return false;
    }
    if (utterance->input_count == 0) {
        return FAIL(error, "it has no \"input\"");
    }
    DataInput *inputs = arena_allocate(arena, utterance->input_count, sizeof *inputs);
    for (int i = 0; i < utterance->input_count; i++) {
        json_object *input = json_object_array_get_idx(json_member(object, "input"), i);
        if (!read_input(arena, input, &inputs[i], error)) {
            return FAIL_WITHIN(error, "input %d", i + 1);
        }
    }
    DataOutput *outputs = arena_allocate(arena, utterance->output_count, sizeof *outputs);
    for (int i = 0; i < utterance->output_count; i++) {
        json_object *output = json_object_array_get_idx(json_member(object, "output"), i);
        if (!read_output(data, output, &outputs[i], error)) {
            return FAIL_WITHIN(error, "output %d", i + 1);
        }
    }
    utterance->inputs = inputs;
    utterance->outputs = outputs;
    return copy_string(arena, object, "utt2spk", &utterance->speaker, error) &&
           copy_string(arena, object, "category", &utterance->category, error);
}

static bool add_utterance(Reader *reader, const char *id, json_object *object)
{
    DataJson *data = reader->data;
    size_t index = string_map_number(&reader->ids, id, strlen(id));
    if (index < data->utterances.count) {
        return FAIL(reader->error, "the id is already on line %" PRId64,
                    data->utterances.items[index].line);
    }
    DataUtterance utterance = {arena_text(&data->arena, id), .line = reader->member_line};
    if (!read_utterance(data, object, &utterance, reader->error)) {
        return false;
    }
    array_push(&data->utterances, utterance);
    return true;
}

/* Names the current member by its text, which need not be valid. */
static void blame_member(Reader *reader)
{
    const char *text = reader->member.data;
    if (reader->member.length > 0 && text[1] == '"') {
        error_prefix(reader->error, "utterance %.*s", (int)strcspn(text + 2, "\"\n"), text + 2);
        reader->line = reader->member_line;
    }
}

static bool end_member(Reader *reader, char ending)
{
    if (reader->member.length == 0) {
        return (ending == '}' && reader->data->utterances.count == 0) ||
               FAIL(reader->error, "invalid JSON: expected an utterance before '%c'", ending);
    }
    buffer_append_string(&reader->member, "}");
    AUTO_JSON json_object *pair =
        json_parse(reader->member.data, reader->member.length, reader->error);
    if (!pair) {
        return false;
    }
    json_object_iter only;
    json_object_object_foreachC (pair, only) {
        if (!add_utterance(reader, only.key, only.val)) {
            return false;
        }
    }
    reader->member.length = 0;
    return true;
}

static bool keep(Reader *reader, const char *bytes, size_t size)
{
    Buffer *part = reader->in_utts ? &reader->member : &reader->outline;
    if (reader->in_utts && part->length == 0) {
        buffer_append_string(part, "{");
        reader->member_line = reader->line;
    }
    buffer_append(part, bytes, size);
    return part->length <= LONGEST_PART ||
           FAIL(reader->error, "%s more than %d MB",
                reader->in_utts ? "it has" : "beside \"utts\" lie", LONGEST_PART >> 20);
}

static bool take_in_string(Reader *reader, char byte)
{
    if (byte == '\n') {
        return FAIL(reader->error, "invalid JSON: a string is never closed");
    }
    reader->in_string = reader->escaped || byte != '"';
    reader->escaped = !reader->escaped && byte == '\\';
    if (!keep(reader, &byte, 1)) {
        return false;
    }
    if (!reader->in_string && !reader->in_utts) {
        static const char KEY[] = "\"utts\"";
        const Buffer *outline = &reader->outline;
        reader->after_utts_key = outline->length >= strlen(KEY) &&
                                 string_equal(outline->data + outline->length - strlen(KEY), KEY);
    }
    return true;
}

static bool take(Reader *reader, char byte)
{
    if (reader->in_string) {
        return take_in_string(reader, byte);
    }
    reader->line += byte == '\n';
    bool closes = byte == '}' || byte == ']';
    if (reader->in_utts && reader->depth == UTTS_DEPTH) {
        if (closes || byte == ',') {
            if (!end_member(reader, byte)) {
                return false;
            }
            reader->in_utts = !closes;
        }
        bool between = reader->member.length == 0 && byte && strchr("," WHITE_SPACE, byte);
        if (between) {
            return true;
        }
    }
    reader->in_string = byte == '"';
    reader->depth += (byte == '{' || byte == '[') - closes;
    if (!keep(reader, &byte, 1)) {
        return false;
    }
    if (!reader->in_utts && byte == '{' && reader->depth == UTTS_DEPTH && reader->after_utts_key) {
        reader->in_utts = true;
        return reader->utts_seen++ == 0 || FAIL(reader->error, "\"utts\" comes twice");
    }
    return true;
}

/* How many bytes go on within a member, and say nothing of where it ends. */
static size_t plain_length(const Reader *reader, const char *text, size_t size)
{
    static const bool MARKS[UCHAR_MAX + 1] = {
        ['"'] = true, ['\\'] = true, ['\n'] = true, [','] = true,
        ['{'] = true, ['}'] = true,  ['['] = true,  [']'] = true,
    };
    size_t length = 0;
    if (reader->member.length > 0 && !reader->escaped) {
        while (length < size && !MARKS[(unsigned char)text[length]]) {
            length++;
        }
    }
    return length;
}

static void take_piece(void *context, const void *bytes, size_t size)
{
    Reader *reader = context;
    const char *text = bytes;
    for (size_t i = 0; i < size && !reader->failed;) {
        size_t plain = plain_length(reader, text + i, size - i);
        reader->failed = plain ? !keep(reader, text + i, plain) : !take(reader, text[i]);
        i += MAX(plain, 1);
    }
}

static bool read_file(Reader *reader, const char *path, Error *error)
{
    if (!file_stream(path, take_piece, reader, error)) {
        return false;
    }
    if (!reader->failed && reader->in_utts) {
        error_set(error, "the file is cut short or damaged: \"utts\" is never closed");
        reader->failed = true;
    }
    if (reader->failed) {
        blame_member(reader);
        return FAIL_WITHIN(error, "%s:%" PRId64, path, reader->line);
    }
    AUTO_JSON json_object *outline =
        json_parse(reader->outline.data, reader->outline.length, error);
    if (!outline) {
        return FAIL_WITHIN(error, "%s", path);
    }
    if (!reader->utts_seen || !json_member(outline, "utts")) {
        return FAIL(error, "%s: expected an object \"utts\", as in ESPnet's data.json", path);
    }
    return reader->data->utterances.count > 0 || FAIL(error, "%s: \"utts\" is empty", path);
}

bool data_json_read(const char *path, DataJson *data, Error *error)
{
    Reader reader = {data, .line = 1, .error = error};
    bool ok = read_file(&reader, path, error);
    string_map_free(&reader.ids);
    buffer_free(&reader.outline);
    buffer_free(&reader.member);
    if (!ok) {
        data_json_free(data);
    }
    return ok;
}
