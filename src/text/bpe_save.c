#include <malloc.h>

#include "base/files.h"
#include "base/path.h"
#include "formats/json.h"
#include "text/bpe_tables.h"

/* Adds `value` to `parent`, which then owns it, and returns it. */
static json_object *attach(json_object *parent, const char *key, json_object *value)
{
    json_object_object_add(parent, key, value);
    return value;
}

static json_object *id_table(const Bpe *bpe, bool learned)
{
    json_object *table = json_object_new_object();
    for (int id = 0; id < bpe_size(bpe); id++) {
        const Piece *piece = &bpe->pieces.items[id];
        if (piece->text && piece->learned == learned) {
            json_set_int(table, piece->text, id);
        }
    }
    return table;
}

static char *merge_rule(const Bpe *bpe, size_t rank)
{
    const int32_t *pair = bpe->merges.items[rank].pair;
    return string_format("%s %s", bpe->pieces.items[pair[0]].text, bpe->pieces.items[pair[1]].text);
}

static void describe_added(json_object *token, const Piece *piece)
{
    json_set_string(token, "content", piece->text);
    json_set_bool(token, "single_word", piece->as_added.single_word);
    json_set_bool(token, "lstrip", piece->as_added.lstrip);
    json_set_bool(token, "rstrip", piece->as_added.rstrip);
    json_set_bool(token, "normalized", piece->as_added.normalized);
    json_set_bool(token, "special", piece->as_added.special);
}

static json_object *step_of_type(const char *type)
{
    json_object *step = json_object_new_object();
    json_set_string(step, "type", type);
    return step;
}

static json_object *byte_level(bool add_prefix_space, bool cuts)
{
    json_object *step = step_of_type("ByteLevel");
    json_set_bool(step, "add_prefix_space", add_prefix_space);
    json_set_bool(step, "trim_offsets", true);
    json_set_bool(step, "use_regex", cuts);
    return step;
}

static json_object *pre_tokenizer(const Bpe *bpe)
{
    if (bpe->cut == CUT_GPT2) {
        return byte_level(bpe->add_prefix_space, true);
    }
    json_object *split = step_of_type("Split");
    json_set_string(attach(split, "pattern", json_object_new_object()), "Regex",
                    BPE_QWEN_EXPRESSION);
    json_set_string(split, "behavior", "Isolated");
    json_set_bool(split, "invert", false);
    json_object *sequence = step_of_type("Sequence");
    json_object *steps = attach(sequence, "pretokenizers", json_object_new_array());
    json_object_array_add(steps, split);
    json_object_array_add(steps, byte_level(false, false));
    return sequence;
}

static json_object *whole_tokenizer(const Bpe *bpe)
{
    json_object *root = json_object_new_object();
    json_set_string(root, "version", "1.0");
    json_object *added = attach(root, "added_tokens", json_object_new_array());
    for (int id = 0; id < bpe_size(bpe); id++) {
        if (bpe->pieces.items[id].added) {
            json_object *token = json_object_new_object();
            json_set_int(token, "id", id);
            describe_added(token, &bpe->pieces.items[id]);
            json_object_array_add(added, token);
        }
    }
    attach(root, "normalizer", bpe->composes ? step_of_type("NFC") : NULL);
    attach(root, "pre_tokenizer", pre_tokenizer(bpe));
    attach(root, "post_processor",
           bpe->post_processor ? json_tokener_parse(bpe->post_processor) : NULL);
    attach(root, "decoder", byte_level(true, true));

    json_object *model = attach(root, "model", json_object_new_object());
    json_set_string(model, "type", "BPE");
    attach(model, "vocab", id_table(bpe, true));
    /* As strings, which every version of the tokenizers library reads. */
    json_object *merges = attach(model, "merges", json_object_new_array());
    for (size_t rank = 0; rank < bpe->merges.count; rank++) {
        AUTO_FREE char *rule = merge_rule(bpe, rank);
        json_object_array_add(merges, json_object_new_string(rule));
    }
    return root;
}

/* The class to load, and what the older layout has no other place for. */
static json_object *minimal_config(const Bpe *bpe)
{
    json_object *root = json_object_new_object();
    json_set_string(root, "tokenizer_class",
                    bpe->cut == CUT_QWEN ? "Qwen2Tokenizer" : "WhisperTokenizer");
    json_set_bool(root, "add_prefix_space", bpe->add_prefix_space);
    if (bpe_find(bpe, BPE_END_OF_TEXT) >= 0) {
        json_set_string(root, "pad_token", BPE_END_OF_TEXT);
    }
    json_object *special = attach(root, "additional_special_tokens", json_object_new_array());
    json_object *added = attach(root, "added_tokens_decoder", json_object_new_object());
    for (int id = 0; id < bpe_size(bpe); id++) {
        const Piece *piece = &bpe->pieces.items[id];
        if (!piece->added) {
            continue;
        }
        AUTO_FREE char *key = string_format("%d", id);
        describe_added(attach(added, key, json_object_new_object()), piece);
        if (piece->as_added.special) {
            json_object_array_add(special, json_object_new_string(piece->text));
        }
    }
    return root;
}

/* Takes `value`. */
static bool save_json(const char *folder, const char *name, json_object *value, Error *error)
{
    AUTO_JSON json_object *owned = value;
    AUTO_FREE char *path = path_join(folder, name);
    return json_write(path, owned, error);
}

static bool save_bytes(const char *folder, const char *name, const Buffer *bytes, Error *error)
{
    AUTO_FREE char *path = path_join(folder, name);
    return file_write(path, bytes->data, bytes->length, error);
}

static bool save_merges(const Bpe *bpe, const char *folder, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    buffer_append_string(&text, "#version: 0.2\n");
    for (size_t rank = 0; rank < bpe->merges.count; rank++) {
        AUTO_FREE char *rule = merge_rule(bpe, rank);
        buffer_printf(&text, "%s\n", rule);
    }
    return save_bytes(folder, "merges.txt", &text, error);
}

static bool save_kept(const Bpe *bpe, const char *folder, Error *error)
{
    for (int file = 0; file < KEPT_COUNT; file++) {
        const Buffer *kept = &bpe->kept[file];
        if (kept->length > 0 && !save_bytes(folder, bpe_kept_names[file], kept, error)) {
            return false;
        }
    }
    return bpe->kept[KEPT_CONFIG].length > 0 ||
           save_json(folder, bpe_kept_names[KEPT_CONFIG], minimal_config(bpe), error);
}

bool bpe_save(const Bpe *bpe, const char *folder, Error *error)
{
    bool saved = save_json(folder, "tokenizer.json", whole_tokenizer(bpe), error) &&
                 save_json(folder, "vocab.json", id_table(bpe, true), error) &&
                 save_json(folder, "added_tokens.json", id_table(bpe, false), error) &&
                 save_merges(bpe, folder, error) && save_kept(bpe, folder, error);
    malloc_trim(0); /* as after loading */
    return saved;
}
