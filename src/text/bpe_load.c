#include <ctype.h>
#include <malloc.h>
#include <string.h>

#include "base/files.h"
#include "base/path.h"
#include "base/utf8.h"
#include "formats/json.h"
#include "text/bpe_tables.h"

enum { ID_LIMIT = 1 << 22, FILE_LIMIT = 256 << 20 };
enum { LONGEST_TOKEN = 8000 }; /* bytes; encoding tries every length of an added one */

const char *const bpe_kept_names[KEPT_COUNT] = {
    [KEPT_CONFIG] = "tokenizer_config.json",
    [KEPT_SPECIAL_TOKENS] = "special_tokens_map.json",
    [KEPT_SPELLINGS] = "normalizer.json",
    [KEPT_CHAT_TEMPLATE] = "chat_template.jinja",
};

typedef struct Setting {
    const char *place;        /* as a JSON pointer */
    const char *supported[3]; /* as JSON; "null" includes leaving it out */
} Setting;

/* What tokenizer.json may say. Anything else would cut or join text in a way that we do not. */
static const Setting COMMON_SETTINGS[] = {
    {"/normalizer", {"{\"type\": \"NFC\"}", "null"}},
    {"/pre_tokenizer/type", {"\"ByteLevel\"", "\"Sequence\""}},
    {"/pre_tokenizer/use_regex", {"true", "null"}},
    {"/decoder/type", {"\"ByteLevel\"", "null"}},
    {"/model/type", {"\"BPE\"", "null"}},
    {"/model/dropout", {"null", "0.0", "0"}},
    {"/model/continuing_subword_prefix", {"null", "\"\""}},
    {"/model/end_of_word_suffix", {"null", "\"\""}},
    {"/model/byte_fallback", {"false", "null"}},
    {"/model/ignore_merges", {"false", "null"}},
    {NULL},
};

/* The only sequence of pre-tokenizers that we have is Qwen's. */
#define STEPS "/pre_tokenizer/pretokenizers"
static const Setting QWEN_SETTINGS[] = {
    {STEPS "/0/type", {"\"Split\""}},
    {STEPS "/0/behavior", {"\"Isolated\""}},
    {STEPS "/0/invert", {"false", "null"}},
    {STEPS "/1/type", {"\"ByteLevel\""}},
    {STEPS "/1/add_prefix_space", {"false"}},
    {STEPS "/1/use_regex", {"false"}},
    {STEPS "/2", {"null"}},
    {"/post_processor/type", {"\"ByteLevel\"", "\"TemplateProcessing\"", "null"}},
    {"/post_processor/special_tokens", {"{}", "null"}},
    {NULL},
};

/* And of its tokenizer_config.json. */
static const Setting QWEN_CONFIG_SETTINGS[] = {
    {"/add_prefix_space", {"false", "null"}},
    {"/add_bos_token", {"false", "null"}},
    {"/add_eos_token", {"false", "null"}},
    {NULL},
};

static bool is_a(json_object *value, json_type type)
{
    return json_object_is_type(value, type);
}

static json_object *value_at(json_object *root, const char *place)
{
    json_object *value = NULL;
    return json_pointer_get(root, place, &value) == 0 ? value : NULL;
}

static bool is_text(json_object *root, const char *place, const char *text)
{
    return string_equal(json_object_get_string(value_at(root, place)), text);
}

static bool check_settings(json_object *root, const Setting *settings, Error *error)
{
    for (const Setting *setting = settings; setting->place; setting++) {
        json_object *value = value_at(root, setting->place);
        AUTO_FREE char *text = value ? json_line(value) : string_copy("null");
        bool supported = false;
        for (size_t j = 0; j < COUNT_OF(setting->supported); j++) {
            supported = supported || string_equal(text, setting->supported[j]);
        }
        if (!supported) {
            AUTO_FREE char *name = string_copy(setting->place + 1);
            for (char *slash = name; (slash = strchr(slash, '/'));) {
                *slash = '.';
            }
            return FAIL(error, "%s is %.200s, but only %s is supported", name, text,
                        setting->supported[0]);
        }
    }
    return true;
}

static bool read_steps(Bpe *bpe, json_object *root, Error *error)
{
    if (!check_settings(root, COMMON_SETTINGS, error)) {
        return false;
    }
    bpe->composes = json_member(root, "normalizer");
    if (!is_text(root, "/pre_tokenizer/type", "Sequence")) {
        return json_get_bool(json_member(root, "pre_tokenizer"), "add_prefix_space",
                             &bpe->add_prefix_space, error);
    }
    bpe->cut = CUT_QWEN;
    return check_settings(root, QWEN_SETTINGS, error) &&
           (is_text(root, STEPS "/0/pattern/Regex", BPE_QWEN_EXPRESSION) ||
            FAIL(error, "pre_tokenizer.pretokenizers.0.pattern is not Qwen's, and no other is "
                        "supported"));
}

/* The files repeat each other, so a token may be declared again, but only with the same id. */
static Piece *declare(Bpe *bpe, const char *text, int64_t id, Error *error)
{
    if (id < 0 || id >= ID_LIMIT) {
        error_set(error, "the id of '%s' is not a whole number from 0 to %d", text, ID_LIMIT - 1);
        return NULL;
    }
    if (strlen(text) > LONGEST_TOKEN) {
        error_set(error, "token %d is longer than %d bytes", (int)id, LONGEST_TOKEN);
        return NULL;
    }
    while (bpe_size(bpe) <= id) {
        array_push(&bpe->pieces, (Piece){0});
    }
    Piece *piece = &bpe->pieces.items[id];
    if (piece->text) {
        if (string_equal(piece->text, text)) {
            return piece;
        }
        error_set(error, "'%s' and '%s' both have the id %d", piece->text, text, (int)id);
        return NULL;
    }
    int32_t other = bpe_find(bpe, text);
    if (other >= 0) {
        error_set(error, "'%s' has two ids, %d and %d", text, other, (int)id);
        return NULL;
    }
    piece->text = string_map_set(&bpe->ids, text, strlen(text), (int32_t)id);
    return piece;
}

static int64_t id_in(json_object *value)
{
    return is_a(value, json_type_int) ? json_object_get_int64(value) : -1;
}

static bool read_vocabulary(Bpe *bpe, json_object *vocabulary, Error *error)
{
    if (!is_a(vocabulary, json_type_object) || json_object_object_length(vocabulary) == 0) {
        return FAIL(error, "there is no table of tokens and their ids");
    }
    json_object_iter entry;
    json_object_object_foreachC (vocabulary, entry) {
        Piece *piece = declare(bpe, entry.key, id_in(entry.val), error);
        if (!piece) {
            return false;
        }
        piece->learned = true;
    }
    return true;
}

/* `rule` is two tokens with a space between them. */
static bool add_merge(Bpe *bpe, const char *rule, Error *error)
{
    const char *space = strchr(rule, ' ');
    if (!space || strchr(space + 1, ' ')) {
        return FAIL(error, "the merge '%s' is not two tokens", rule);
    }
    size_t left_length = (size_t)(space - rule);
    AUTO_FREE char *joined = string_format("%.*s%s", (int)left_length, rule, space + 1);
    Merge merge = {{string_map_get(&bpe->ids, rule, left_length), bpe_find(bpe, space + 1)},
                   bpe_find(bpe, joined)};
    if (merge.pair[0] < 0 || merge.pair[1] < 0 || merge.result < 0) {
        return FAIL(error, "the merge '%s' needs a token that is not in the vocabulary", rule);
    }
    string_map_set(&bpe->ranks, merge.pair, sizeof merge.pair, (int32_t)bpe->merges.count);
    array_push(&bpe->merges, merge);
    return true;
}

static bool read_merge_list(Bpe *bpe, json_object *merges, Error *error)
{
    if (!is_a(merges, json_type_array)) {
        return FAIL(error, "model.merges is not a list");
    }
    for (size_t i = 0; i < json_length(merges); i++) {
        json_object *merge = json_object_array_get_idx(merges, i);
        json_object *left = json_length(merge) == 2 ? json_object_array_get_idx(merge, 0) : NULL;
        json_object *right = left ? json_object_array_get_idx(merge, 1) : NULL;
        AUTO_FREE char *rule = NULL;
        if (is_a(merge, json_type_string)) {
            rule = string_copy(json_object_get_string(merge));
        } else if (is_a(left, json_type_string) && is_a(right, json_type_string)) {
            rule =
                string_format("%s %s", json_object_get_string(left), json_object_get_string(right));
        } else {
            return FAIL(error, "merge %zu is neither a string nor a pair of strings", i + 1);
        }
        if (!add_merge(bpe, rule, error)) {
            return false;
        }
    }
    return true;
}

static bool read_merges_file(Bpe *bpe, const char *folder, Error *error)
{
    AUTO_FREE char *path = path_join(folder, "merges.txt");
    AUTO(buffer_free) Buffer contents = {0};
    if (!file_read(path, FILE_LIMIT, &contents, error)) {
        return false;
    }
    if (contents.length > 0 && strlen(contents.data) != contents.length) {
        return FAIL(error, "%s: a zero byte is in the text", path);
    }
    char *rest = contents.data;
    for (size_t number = 1; rest; number++) {
        char *line = string_trim(strsep(&rest, "\n"));
        line += number == 1 ? utf8_mark_length(line) : 0;
        if (*line && !string_starts_with(line, "#version") && !add_merge(bpe, line, error)) {
            return FAIL_WITHIN(error, "%s:%zu", path, number);
        }
    }
    return true;
}

/* What is assumed where a file gives only the text: control tokens are special, timestamps aside.
 */
static void make_added(Piece *piece)
{
    /* Whisper's vocabulary has an empty token, which early checkpoints also call special. */
    if (!piece->added && *piece->text) {
        bool special = bpe_is_control(piece->text) && !isdigit((unsigned char)piece->text[2]);
        piece->added = true;
        piece->as_added = (AddedToken){.special = special, .normalized = !special};
    }
}

static bool read_added_token(Bpe *bpe, json_object *token, int64_t id, Error *error)
{
    const char *text = NULL;
    if (!json_get_string(token, "content", &text, error)) {
        return false;
    }
    if (!text) {
        return FAIL(error, "an added token has no content");
    }
    Piece *piece = declare(bpe, text, id, error);
    if (!piece) {
        return false;
    }
    make_added(piece);
    AddedToken *added = &piece->as_added;
    return json_get_bool(token, "special", &added->special, error) &&
           json_get_bool(token, "normalized", &added->normalized, error) &&
           json_get_bool(token, "single_word", &added->single_word, error) &&
           json_get_bool(token, "lstrip", &added->lstrip, error) &&
           json_get_bool(token, "rstrip", &added->rstrip, error);
}

static bool read_tokenizer(Bpe *bpe, json_object *root, Error *error)
{
    json_object *model = json_member(root, "model");
    if (!read_steps(bpe, root, error) ||
        !read_vocabulary(bpe, json_member(model, "vocab"), error) ||
        !read_merge_list(bpe, json_member(model, "merges"), error)) {
        return false;
    }
    json_object *added = json_member(root, "added_tokens");
    for (size_t i = 0; i < json_length(added); i++) {
        json_object *token = json_object_array_get_idx(added, i);
        if (!read_added_token(bpe, token, id_in(json_member(token, "id")), error)) {
            return false;
        }
    }
    json_object *post_processor = json_member(root, "post_processor");
    bpe->post_processor = post_processor ? json_line(post_processor) : NULL;
    return true;
}

static bool read_added_ids(Bpe *bpe, json_object *root, Error *error)
{
    json_object_iter entry;
    json_object_object_foreachC (root, entry) {
        Piece *piece = declare(bpe, entry.key, id_in(entry.val), error);
        if (!piece) {
            return false;
        }
        make_added(piece);
    }
    return true;
}

static void make_special(Bpe *bpe, const char *text)
{
    int32_t id = bpe_find(bpe, text);
    if (id < 0) {
        return;
    }
    Piece *piece = &bpe->pieces.items[id];
    make_added(piece);
    if (piece->added && !piece->as_added.special) {
        piece->as_added.special = true;
        piece->as_added.normalized = false;
    }
}

/* A token is named by its text or by an object with its content, alone or in a list. */
static void make_named_special(Bpe *bpe, json_object *named)
{
    for (size_t i = 0; i < json_length(named); i++) {
        make_named_special(bpe, json_object_array_get_idx(named, i));
    }
    json_object *text = is_a(named, json_type_object) ? json_member(named, "content") : named;
    if (is_a(text, json_type_string)) {
        make_special(bpe, json_object_get_string(text));
    }
}

static bool read_special_tokens(Bpe *bpe, json_object *root, Error *error)
{
    (void)error;
    json_object_iter entry;
    json_object_object_foreachC (root, entry) {
        if (string_ends_with(entry.key, "_token") ||
            string_ends_with(entry.key, "_special_tokens")) {
            make_named_special(bpe, entry.val);
        }
    }
    return true;
}

/* The older layout states no steps: they come with the class, which transformers takes from the
 * tokenizer's configuration or else from the model's. */
static bool read_class(Bpe *bpe, json_object *root, Error *error)
{
    (void)error;
    const char *name = json_object_get_string(json_member(root, "tokenizer_class"));
    if (name || json_member(root, "model_type")) {
        bpe->composes =
            name ? string_starts_with(name, "Qwen2Tokenizer")
                 : is_text(root, "/model_type", "qwen2") || is_text(root, "/model_type", "qwen3");
        bpe->cut = bpe->composes ? CUT_QWEN : CUT_GPT2;
    }
    return true;
}

static bool read_config(Bpe *bpe, json_object *root, Error *error)
{
    if (bpe->cut == CUT_QWEN && !check_settings(root, QWEN_CONFIG_SETTINGS, error)) {
        return false;
    }
    json_object *added = json_member(root, "added_tokens_decoder");
    if (added && !is_a(added, json_type_object)) {
        return FAIL(error, "added_tokens_decoder is not an object");
    }
    if (added) {
        json_object_iter entry;
        json_object_object_foreachC (added, entry) {
            int64_t id = 0;
            if (!read_added_token(bpe, entry.val, parse_integer(entry.key, &id) ? id : -1, error)) {
                return false;
            }
        }
    }
    bool split_special = false;
    /* transformers overrules tokenizer.json with this file, even where it is silent. */
    bpe->add_prefix_space = false;
    if (!json_get_bool(root, "add_prefix_space", &bpe->add_prefix_space, error) ||
        !json_get_bool(root, "split_special_tokens", &split_special, error)) {
        return false;
    }
    if (split_special) {
        return FAIL(error, "split_special_tokens is true, but only false is supported");
    }
    return read_special_tokens(bpe, root, error);
}

typedef bool Reader(Bpe *bpe, json_object *root, Error *error);

static bool read_if_there(Bpe *bpe, const char *folder, const char *name, Reader *read,
                          Error *error)
{
    AUTO_FREE char *path = path_join(folder, name);
    if (!path_exists(path)) {
        return true;
    }
    AUTO_JSON json_object *root = json_read_object(path, error);
    return root && (read(bpe, root, error) || FAIL_WITHIN(error, "%s", path));
}

static bool read_model(Bpe *bpe, const char *folder, Error *error)
{
    if (!bpe_in_folder(folder)) {
        return FAIL(error, "%s has neither tokenizer.json nor vocab.json and merges.txt", folder);
    }
    if (folder_has(folder, "tokenizer.json")) {
        return read_if_there(bpe, folder, "tokenizer.json", read_tokenizer, error);
    }
    return read_if_there(bpe, folder, "vocab.json", read_vocabulary, error) &&
           read_merges_file(bpe, folder, error) &&
           read_if_there(bpe, folder, "config.json", read_class, error) &&
           read_if_there(bpe, folder, bpe_kept_names[KEPT_CONFIG], read_class, error);
}

/* Such a token would never be found in normalised text. */
static bool check_composed(const Bpe *bpe, const char *folder, Error *error)
{
    for (int id = 0; id < bpe_size(bpe); id++) {
        const Piece *piece = &bpe->pieces.items[id];
        size_t length = piece->as_added.normalized ? strlen(piece->text) : 0;
        if (length > 0 && utf8_valid(piece->text, length)) {
            AUTO_FREE char *text = bpe_normalize(bpe, piece->text, length);
            if (!string_equal(text, piece->text)) {
                return FAIL(error, "%s: the added token '%s' is not in NFC", folder, piece->text);
            }
        }
    }
    return true;
}

static bool read_folder(Bpe *bpe, const char *folder, Error *error)
{
    if (!read_model(bpe, folder, error) ||
        !read_if_there(bpe, folder, "added_tokens.json", read_added_ids, error) ||
        !read_if_there(bpe, folder, bpe_kept_names[KEPT_CONFIG], read_config, error) ||
        !read_if_there(bpe, folder, bpe_kept_names[KEPT_SPECIAL_TOKENS], read_special_tokens,
                       error)) {
        return false;
    }
    /* In the older layout it may be in vocab.json alone. */
    make_special(bpe, BPE_END_OF_TEXT);
    for (int file = 0; file < KEPT_COUNT; file++) {
        AUTO_FREE char *path = path_join(folder, bpe_kept_names[file]);
        if (path_exists(path) && !file_read(path, FILE_LIMIT, &bpe->kept[file], error)) {
            return false;
        }
    }
    return check_composed(bpe, folder, error);
}

bool bpe_in_folder(const char *folder)
{
    return folder_has(folder, "tokenizer.json") ||
           (folder_has(folder, "vocab.json") && folder_has(folder, "merges.txt"));
}

Bpe *bpe_load(const char *folder, Error *error)
{
    Bpe *bpe = allocate(1, sizeof *bpe);
    if (!read_folder(bpe, folder, error)) {
        bpe_free(bpe);
        return NULL;
    }
    bpe_prepare(bpe);
    /* The parse trees were far larger than the tables, in pieces that free() does not hand back. */
    malloc_trim(0);
    return bpe;
}
