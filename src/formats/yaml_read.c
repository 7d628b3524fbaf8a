#include "formats/yaml.h"

#include <string.h>
#include <yaml.h>

#include "base/files.h"
#include "formats/yaml_scalar.h"

enum { MAX_BYTES = 64 << 20, MAX_DEPTH = 64, MAX_VALUES = 1 << 20 };

/* An alias shares its anchor's value, so it costs nothing here. But whoever walks the result meets
 * every copy, so the limits apply to the document with its aliases written out. */
typedef struct Node {
    json_object *value;
    size_t bytes;
    size_t values;
    int height;
} Node;

typedef struct Reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    const Buffer *text;
    bool omegaconf;
    Strings *repeated; /* without it, a repeated key is an error */
    size_t line;
    ARRAY(Node) anchored;
    json_object *anchors; /* from a name to its place in `anchored` */
} Reader;

static bool advance(Reader *reader, Error *error)
{
    const yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event)) {
        reader->line = reader->event.start_mark.line + 1;
        return true;
    }
    reader->line = parser->problem_mark.line + 1;
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < MIN(parser->problem_offset, reader->text->length); i++) {
            reader->line += reader->text->data[i] == '\n';
        }
    }
    if (parser->context) {
        return FAIL(error, "invalid YAML: %s %s that starts on line %zu", parser->problem,
                    parser->context, parser->context_mark.line + 1);
    }
    return FAIL(error, "invalid YAML: %s", parser->problem ? parser->problem : "out of memory");
}

static bool read_scalar(const Reader *reader, Node *node, Error *error)
{
    const yaml_event_t *event = &reader->event;
    const char *text = (const char *)event->data.scalar.value;
    if (strlen(text) != event->data.scalar.length) {
        return FAIL(error, "a string holds a zero byte");
    }
    bool plain = !event->data.scalar.tag && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    node->bytes += event->data.scalar.length;
    if (plain && reader->omegaconf) {
        return yaml_scalar_omegaconf(text, &node->value, error);
    }
    node->value = plain ? yaml_scalar_value(text) : json_object_new_string(text);
    return true;
}

static char *read_key(const Reader *reader, Error *error)
{
    if (reader->event.type != YAML_SCALAR_EVENT) {
        error_set(error, "a key must be a word or a string");
        return NULL;
    }
    if (!reader->omegaconf) {
        return string_copy((const char *)reader->event.data.scalar.value);
    }
    Node node = {0};
    char *key = read_scalar(reader, &node, error) ? yaml_scalar_key(node.value) : NULL;
    json_object_put(node.value);
    return key;
}

static bool read_alias(const Reader *reader, Node *node, Error *error)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    json_object *place = json_member(reader->anchors, name);
    if (!place) {
        return FAIL(error, "the alias *%s has no finished anchor before it", name);
    }
    *node = reader->anchored.items[json_object_get_int64(place)];
    json_object_get(node->value);
    return true;
}

static bool read_node(Reader *reader, int depth, Node *node, Error *error);

/* Hands the child's value to the caller, even on failure, and counts it in its parent. */
static bool read_child(Reader *reader, int depth, Node *parent, json_object **value, Error *error)
{
    Node child;
    bool ok = read_node(reader, depth + 1, &child, error);
    *value = child.value;
    parent->bytes += child.bytes;
    parent->values += child.values;
    parent->height = MAX(parent->height, child.height + 1);
    if (ok && (parent->bytes > MAX_BYTES || parent->values > MAX_VALUES)) {
        return FAIL(error, "more than %d values or %d MiB, with any aliases written out",
                    MAX_VALUES, MAX_BYTES >> 20);
    }
    return ok;
}

static bool read_sequence(Reader *reader, int depth, Node *node, Error *error)
{
    node->value = json_object_new_array();
    while (advance(reader, error)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT) {
            return true;
        }
        AUTO_JSON json_object *item = NULL;
        if (!read_child(reader, depth, node, &item, error)) {
            return false;
        }
        json_object_array_add(node->value, TAKE(item));
    }
    return false;
}

/* What "<<" brings in yields to the mapping's own keys, and to earlier mappings in its list. */
static bool merge(json_object *mapping, json_object *from, Error *error)
{
    if (json_object_is_type(from, json_type_array)) {
        bool ok = true;
        for (size_t i = 0; ok && i < json_object_array_length(from); i++) {
            ok = merge(mapping, json_object_array_get_idx(from, i), error);
        }
        return ok;
    }
    if (!json_object_is_type(from, json_type_object)) {
        return FAIL(error, "\"<<\" takes a mapping or a list of mappings");
    }
    json_object_iter member;
    json_object_object_foreachC (from, member) {
        if (!json_object_object_get_ex(mapping, member.key, NULL)) {
            json_object_object_add(mapping, member.key, json_object_get(member.val));
        }
    }
    return true;
}

static bool read_mapping(Reader *reader, int depth, Node *node, Error *error)
{
    const yaml_event_t *event = &reader->event;
    node->value = json_object_new_object();
    AUTO_JSON json_object *merged = json_object_new_array();
    while (advance(reader, error)) {
        if (event->type == YAML_MAPPING_END_EVENT) {
            return merge(node->value, merged, error);
        }
        AUTO_FREE char *key = read_key(reader, error);
        if (!key) {
            return false;
        }
        bool merges = event->data.scalar.plain_implicit && string_equal(key, "<<");
        if (json_object_object_get_ex(node->value, key, NULL)) {
            if (!reader->repeated) {
                return FAIL(error, "the key \"%s\" is repeated", key);
            }
            strings_add(reader->repeated, key);
        }
        node->bytes += strlen(key);
        AUTO_JSON json_object *value = NULL;
        if (!advance(reader, error) || !read_child(reader, depth, node, &value, error)) {
            return false;
        }
        if (merges) {
            json_object_array_add(merged, TAKE(value));
        } else {
            json_object_object_add(node->value, key, TAKE(value));
        }
    }
    return false;
}

static bool is_path(const Reader *reader)
{
    const yaml_event_t *event = &reader->event;
    return reader->omegaconf && event->type == YAML_SEQUENCE_START_EVENT &&
           string_equal((const char *)event->data.sequence_start.tag,
                        "tag:yaml.org,2002:python/object/apply:pathlib.PosixPath");
}

/* Copies a node's anchor, if it has one, and refuses a tag that would change its meaning. */
static bool read_properties(const Reader *reader, char **anchor, Error *error)
{
    const yaml_event_t *event = &reader->event;
    const yaml_char_t *name = NULL;
    const yaml_char_t *tag = NULL;
    const char *usual_tag = YAML_STR_TAG;
    if (event->type == YAML_SCALAR_EVENT) {
        name = event->data.scalar.anchor;
        tag = event->data.scalar.tag;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        name = event->data.sequence_start.anchor;
        tag = event->data.sequence_start.tag;
        usual_tag = YAML_SEQ_TAG;
    } else if (event->type == YAML_MAPPING_START_EVENT) {
        name = event->data.mapping_start.anchor;
        tag = event->data.mapping_start.tag;
        usual_tag = YAML_MAP_TAG;
    }
    *anchor = name ? string_copy((const char *)name) : NULL;
    return !tag || string_equal((const char *)tag, usual_tag) || is_path(reader) ||
           FAIL(error, "the tag %s is not supported", tag);
}

/* Reads from the current event to the node's last. The caller owns the value, even on failure. */
static bool read_node(Reader *reader, int depth, Node *node, Error *error)
{
    *node = (Node){.values = 1};
    AUTO_FREE char *anchor = NULL;
    yaml_event_type_t type = reader->event.type;
    bool path = is_path(reader);
    if (!read_properties(reader, &anchor, error) ||
        (type == YAML_ALIAS_EVENT && !read_alias(reader, node, error))) {
        return false;
    }
    if (depth + node->height > MAX_DEPTH) {
        return FAIL(error, "nested more than %d levels deep", MAX_DEPTH);
    }
    if ((type == YAML_SCALAR_EVENT && !read_scalar(reader, node, error)) ||
        (type == YAML_SEQUENCE_START_EVENT && !read_sequence(reader, depth, node, error)) ||
        (type == YAML_MAPPING_START_EVENT && !read_mapping(reader, depth, node, error))) {
        return false;
    }
    if (path) {
        AUTO_JSON json_object *parts = node->value;
        node->value = yaml_scalar_path(parts, error);
        if (!node->value) {
            return false;
        }
    }
    if (anchor) {
        json_set_int(reader->anchors, anchor, (int64_t)reader->anchored.count);
        array_push(&reader->anchored, *node);
        json_object_get(node->value);
    }
    return true;
}

static bool read_stream(Reader *reader, Node *root, Error *error)
{
    while (advance(reader, error)) {
        if (reader->event.type == YAML_STREAM_END_EVENT) {
            return true;
        }
        if (reader->event.type != YAML_DOCUMENT_START_EVENT) {
            continue;
        }
        if (root->value) {
            return FAIL(error, "a second document starts here; expected only one");
        }
        if (!advance(reader, error)) {
            return false;
        }
        size_t first_line = reader->line;
        if (!read_node(reader, 0, root, error)) {
            return false;
        }
        if (root->value && !json_object_is_type(root->value, json_type_object)) {
            reader->line = first_line;
            return FAIL(error, "expected lines of \"key: value\"");
        }
    }
    return false;
}

static void reader_free(Reader *reader)
{
    for (size_t i = 0; i < reader->anchored.count; i++) {
        json_object_put(reader->anchored.items[i].value);
    }
    free(reader->anchored.items);
    json_object_put(reader->anchors);
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
}

static json_object *parse(const char *name, const Buffer *text, bool omegaconf, Strings *repeated,
                          Error *error)
{
    AUTO(reader_free)
    Reader reader = {.text = text,
                     .omegaconf = omegaconf,
                     .repeated = repeated,
                     .anchors = json_object_new_object()};
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const yaml_char_t *)text->data, text->length);
    Node root = {0};
    if (!read_stream(&reader, &root, error)) {
        json_object_put(root.value);
        error_prefix(error, "%s:%zu", name, reader.line);
        return NULL;
    }
    return root.value ? root.value : json_object_new_object();
}

json_object *yaml_read_repeating(const char *path, Strings *repeated, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    return file_read(path, MAX_BYTES, &text, error) ? parse(path, &text, false, repeated, error)
                                                    : NULL;
}

json_object *yaml_read_mapping(const char *path, Error *error)
{
    return yaml_read_repeating(path, NULL, error);
}

json_object *yaml_parse_omegaconf(const char *name, const Buffer *text, Error *error)
{
    return parse(name, text, true, NULL, error);
}
