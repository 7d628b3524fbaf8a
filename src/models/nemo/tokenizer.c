/* The vocabulary: reading it, replacing or extending it, and stating it in the configuration. */
#include <string.h>

#include "base/path.h"
#include "formats/checksum.h"
#include "models/nemo/nemo.h"
#include "models/new_vocabulary.h"
#include "text/unicode.h"

static const char *const ARTIFACT_KEYS[TOKENIZER_FILES] = {"model_path", "vocab_path",
                                                           "spe_tokenizer_vocab"};

static const Artifact *find_artifact(const Nemo *nemo, int file)
{
    json_object *section = json_member(nemo->archive.config, "tokenizer");
    const char *reference = json_object_get_string(json_member(section, ARTIFACT_KEYS[file]));
    return nemo_archive_find(&nemo->archive, reference ? reference : TOKENIZER_FILE_NAMES[file]);
}

static Vocabulary *read_pieces(const Nemo *nemo, Error *error)
{
    ConfigReader reader = {0};
    Section section = section_within(&(Section){&reader, nemo->archive.config}, "tokenizer");
    section_only(&section, "type", "bpe|???");
    section_only(&section, "special_tokens", "{}");
    section_only(&section, "custom_tokenizer", "{}");
    const char *folder = section_text(&section, "dir", "???");
    if (!config_reader_finish(&reader, error)) {
        return NULL;
    }
    const Artifact *model = find_artifact(nemo, TOKENIZER_MODEL);
    if (model) {
        return vocabulary_of_pieces(model->bytes.data, model->bytes.length, error);
    }
    AUTO_FREE char *parent = path_parent(nemo->model.path);
    AUTO_FREE char *beside = path_join(parent, folder);
    if (!path_exists(beside) && !path_exists(folder)) {
        error_set(error,
                  "it has no tokenizer, and tokenizer.dir (%s) is no folder; train takes one as "
                  "--tokenizer DIR or --tokenizer bpe:N",
                  folder);
        return NULL;
    }
    return vocabulary_load(path_exists(beside) ? beside : folder, error);
}

static Vocabulary *read_labels(const Nemo *nemo, Error *error)
{
    json_object *config = nemo->archive.config;
    json_object *list = json_member(json_member(config, "decoder"), "vocabulary");
    list = list ? list : json_member(config, "labels");
    if (!json_object_is_type(list, json_type_array)) {
        error_set(error, "it has neither a tokenizer nor a list of labels");
        return NULL;
    }
    AUTO(strings_free) Strings labels = {0};
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        const char *label = json_object_get_string(json_object_array_get_idx(list, i));
        strings_add(&labels, label ? label : "");
    }
    return vocabulary_of_characters(&labels, error);
}

/* The tokenizer beside a Lightning checkpoint may be another model's, and of the same size. */
static bool check_listed_pieces(const Nemo *nemo, Error *error)
{
    const char *head = nemo->rnnt.present ? "joint" : "decoder";
    json_object *list = json_member(json_member(nemo->archive.config, head), "vocabulary");
    int count = (int)json_length(list);
    int size = vocabulary_size(nemo->vocabulary);
    if (count > 0 && count != size) {
        return FAIL(
            error, "the tokenizer is another model's: it has %d pieces, and %s.vocabulary lists %d",
            size, head, count);
    }
    for (int token = 0; token < count; token++) {
        const char *listed = json_object_get_string(json_object_array_get_idx(list, token));
        const char *piece = vocabulary_piece(nemo->vocabulary, token);
        if (!string_equal(listed, piece)) {
            return FAIL(error,
                        "the tokenizer is another model's: its piece %d is \"%s\", and "
                        "%s.vocabulary lists \"%s\"",
                        token, piece, head, listed ? listed : "null");
        }
    }
    return true;
}

static bool change_vocabulary(Nemo *nemo, const Settings *settings, Error *error)
{
    AUTO(training_text_free) TrainingText text = {0};
    bool ready_made = !settings->extend_vocab && path_exists(settings->tokenizer);
    if (!ready_made && !training_text_read(settings, &text, error)) {
        return false;
    }
    Vocabulary *base = nemo->vocabulary;
    nemo->vocabulary = vocabulary_as_asked(base, settings, &text, error);
    if (!settings->extend_vocab) {
        nemo->vocabulary_replaced = true;
        nemo->subword = true;
    } else if (nemo->vocabulary) {
        model_note_growth(&nemo->model, vocabulary_size(base), vocabulary_size(nemo->vocabulary));
    }
    vocabulary_free(base);
    return nemo->vocabulary != NULL;
}

static json_object *mapping_at(json_object *parent, const char *key)
{
    if (!json_object_is_type(json_member(parent, key), json_type_object)) {
        json_object_object_add(parent, key, json_object_new_object());
    }
    return json_member(parent, key);
}

/* Puts the tokenizer's files among the artifacts, in the place of any old ones. */
static void pack_tokenizer(Nemo *nemo)
{
    Artifacts *artifacts = &nemo->archive.artifacts;
    json_object *section = mapping_at(nemo->archive.config, "tokenizer");
    for (int file = 0; file < TOKENIZER_FILES; file++) {
        Artifact artifact = {0};
        vocabulary_file(nemo->vocabulary, file, &artifact.bytes);
        /* NeMo expects 32 digits here, and draws them at random. */
        artifact.name =
            string_format("%032x_%s", checksum_bytes(0, artifact.bytes.data, artifact.bytes.length),
                          TOKENIZER_FILE_NAMES[file]);
        Artifact *old = (Artifact *)find_artifact(nemo, file);
        if (old) {
            free(old->name);
            buffer_free(&old->bytes);
            *old = artifact;
        } else {
            array_push(artifacts, artifact);
        }
        AUTO_FREE char *reference = string_format("nemo:%s", artifact.name);
        json_set_string(section, ARTIFACT_KEYS[file], reference);
    }
    json_set_string(section, "dir", "tokenizer");
    json_set_string(section, "type", "bpe");
}

static bool is_packed(const Nemo *nemo, int file)
{
    json_object *section = json_member(nemo->archive.config, "tokenizer");
    const char *reference = json_object_get_string(json_member(section, ARTIFACT_KEYS[file]));
    return reference && string_starts_with(reference, "nemo:") && find_artifact(nemo, file);
}

static void set_tokens(const Nemo *nemo, json_object *section, const char *key)
{
    json_object *list = json_object_new_array();
    for (int token = 0; token < nemo->blank; token++) {
        json_object_array_add(list,
                              json_object_new_string(vocabulary_piece(nemo->vocabulary, token)));
    }
    json_object_object_add(section, key, list);
}

/* NeMo states the vocabulary in each place that uses it. */
static void state_vocabulary(Nemo *nemo)
{
    json_object *config = nemo->archive.config;
    if (nemo->ctc.present) {
        json_object *head =
            mapping_at(nemo->rnnt.present ? mapping_at(config, "aux_ctc") : config, "decoder");
        json_set_int(head, "num_classes", nemo->blank);
        set_tokens(nemo, head, "vocabulary");
    }
    if (nemo->rnnt.present) {
        json_set_int(mapping_at(config, "decoder"), "vocab_size", nemo->blank);
        json_set_int(mapping_at(config, "joint"), "num_classes", nemo->blank);
        set_tokens(nemo, json_member(config, "joint"), "vocabulary");
    }
    json_object *holders[] = {config, json_member(config, "train_ds"),
                              json_member(config, "validation_ds"), json_member(config, "test_ds")};
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        if (json_member(holders[i], "labels") || (i == 0 && nemo->rnnt.present)) {
            set_tokens(nemo, holders[i], "labels");
        }
    }
}

/* Those of the tokens that NeMo does not take for special ones or for starts of words. */
static void find_punctuation(Nemo *nemo)
{
    buffer_append_string(&nemo->punctuation, "");
    for (int token = 0; token < nemo->blank; token++) {
        const char *piece = vocabulary_piece(nemo->vocabulary, token);
        if (string_starts_with(piece, "▁") || string_starts_with(piece, "##") ||
            (piece[0] == '<' && string_ends_with(piece, ">")) ||
            (piece[0] == '[' && string_ends_with(piece, "]"))) {
            continue;
        }
        while (*piece) {
            int32_t point = unicode_next(&piece);
            if (unicode_class(point) == 'P') {
                unicode_append(&nemo->punctuation, point);
            }
        }
    }
}

bool nemo_open_vocabulary(Nemo *nemo, const Settings *settings, Error *error)
{
    if (settings->only_checksum) {
        nemo->vocabulary_replaced = true;
        return true;
    }
    bool changes = vocabulary_changes(settings);
    if (!changes || settings->extend_vocab) {
        nemo->vocabulary = nemo->subword ? read_pieces(nemo, error) : read_labels(nemo, error);
        if (!nemo->vocabulary) {
            return settings->command == COMMAND_INFO && !nemo->model.weights;
        }
        bool borrowed = nemo->subword && string_ends_with(nemo->model.path, ".ckpt");
        if (borrowed && !check_listed_pieces(nemo, error)) {
            return false;
        }
    }
    if (changes && !change_vocabulary(nemo, settings, error)) {
        return false;
    }
    nemo->blank = vocabulary_size(nemo->vocabulary);
    if (nemo->subword &&
        (changes || !is_packed(nemo, TOKENIZER_MODEL) || !is_packed(nemo, TOKENIZER_WORDS))) {
        pack_tokenizer(nemo);
    }
    if (changes || !nemo->model.weights) {
        state_vocabulary(nemo);
    }
    find_punctuation(nemo);
    return true;
}

static bool starts_with_punctuation(const Nemo *nemo, const char *text)
{
    const char *end = text;
    unicode_next(&end);
    return end > text && memmem(nemo->punctuation.data, nemo->punctuation.length, text, end - text);
}

char *nemo_text(const Nemo *nemo, const int32_t *tokens, size_t count)
{
    AUTO_FREE char *decoded = vocabulary_decode(nemo->vocabulary, tokens, count);
    Buffer text = {0};
    for (const char *next = decoded; *next;) {
        int32_t point = unicode_next(&next);
        if (!unicode_is_separator(point) || !starts_with_punctuation(nemo, next)) {
            unicode_append(&text, point);
        }
    }
    return buffer_take(&text);
}
