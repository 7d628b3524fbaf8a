#include "models/espnet/dictionary.h"

#include "base/counted.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "data/dictionary.h"
#include "models/espnet/method.h"
#include "text/alphabet.h"
#include "text/unicode.h"

#define MASK "<mask>"
#define SAVED_DICTIONARY "units.txt"

static bool gather_characters(const Settings *settings, Sieve split, Alphabet *alphabet,
                              Error *error)
{
    CorpusOptions reading = settings->reading;
    reading.quiet = true;
    reading.split = split;
    AUTO(corpus_free) Corpus corpus = {0};
    if (!corpus_read_all(&corpus, settings->train.items, settings->train.count, &reading, error)) {
        return false;
    }
    for (size_t i = 0; i < corpus.utterances.count; i++) {
        const Utterance *row = &corpus.utterances.items[i];
        if (row->stored) {
            return FAIL_USAGE(error,
                              "%s holds numbered tokens, so --dict must name the dictionary "
                              "that it was made with",
                              row->list);
        }
        alphabet_add(alphabet, row->text, i);
    }
    return true;
}

/* As the recipes make it: <unk>, and then all others in the order of their bytes. */
static bool make_dictionary(Espnet *espnet, const Settings *settings, const char *space,
                            Error *error)
{
    AUTO(alphabet_free) Alphabet alphabet = {0};
    size_t splits = (size_t)MAX(settings->data_splits, 1);
    for (size_t i = 0; i < splits; i++) {
        if (!gather_characters(settings, (Sieve){i, splits}, &alphabet, error)) {
            return false;
        }
    }
    if (alphabet.letters.count == 0) {
        return FAIL(error, "the training rows have no text to make a dictionary from");
    }
    Strings *tokens = &espnet->tokens;
    strings_add(tokens, "<blank>");
    strings_add(tokens, UNKNOWN);
    bool spaced = false;
    for (size_t i = 0; i < alphabet.letters.count; i++) {
        int32_t point = alphabet.letters.items[i].point;
        spaced |= unicode_is_separator(point);
        if (!unicode_is_separator(point)) {
            strings_add(tokens, unicode_character(point).text);
        }
    }
    if (spaced) {
        strings_add(tokens, space);
    }
    strings_sort(&(Strings){tokens->items + 2, tokens->count - 2});
    strings_add(tokens, "<eos>");
    notice("dictionary: %s of the training texts", counted(tokens->count - 3, "character").text);
    return true;
}

static bool choose_tokens(Espnet *espnet, const Settings *settings, const char *space, Error *error)
{
    const char *path = NULL;
    if (!json_get_string(espnet->arguments, "dict", &path, error) ||
        !(path ? dictionary_read(path, &espnet->tokens, error)
               : make_dictionary(espnet, settings, space, error))) {
        return false;
    }
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < espnet->tokens.count; i++) {
        json_object_array_add(list, json_object_new_string(espnet->tokens.items[i]));
    }
    if (espnet->method == &MASK_CTC_METHOD) {
        json_object_array_add(list, json_object_new_string(MASK));
    }
    json_object_object_add(espnet->arguments, "char_list", list);
    return true;
}

/* Mask-CTC's char_list has its mask after the classes, which its odim does not count. */
static size_t count_classes(json_object *list)
{
    size_t count = json_length(list);
    json_object *last = count > 0 ? json_object_array_get_idx(list, count - 1) : NULL;
    return count - string_equal(json_object_get_string(last), MASK);
}

static bool read_tokens(Espnet *espnet, Error *error)
{
    json_object *list = json_member(espnet->arguments, "char_list");
    size_t count = count_classes(list);
    for (size_t i = 0; i < count; i++) {
        json_object *token = json_object_array_get_idx(list, i);
        if (!json_object_is_type(token, json_type_string)) {
            return FAIL(error, "item %zu of \"char_list\" is no text", i + 1);
        }
        strings_add(&espnet->tokens, json_object_get_string(token));
    }
    if (count < 3) {
        return FAIL(error, "\"char_list\" must list the tokens, between <blank> and <eos>");
    }
    return espnet->classes == 0 || (size_t)espnet->classes == count ||
           FAIL(error, "\"char_list\" has %zu tokens, and the model has %d classes", count,
                espnet->classes);
}

bool espnet_open_dictionary(Espnet *espnet, const Settings *settings, const char *space,
                            Error *error)
{
    bool is_new = settings->regimen.arguments && !settings->resuming;
    if (!(is_new ? choose_tokens(espnet, settings, space, error) : read_tokens(espnet, error))) {
        return false;
    }
    espnet->classes = (int)espnet->tokens.count;
    if (espnet->method == &MASK_CTC_METHOD) {
        strings_add(&espnet->tokens, MASK);
    }
    return true;
}

bool espnet_save_dictionary(const Espnet *espnet, const char *folder, Error *error)
{
    if (json_member(espnet->arguments, "dict")) {
        return true;
    }
    AUTO(buffer_free) Buffer text = {0};
    for (int id = BLANK + 1; id < espnet->classes - 1; id++) {
        buffer_printf(&text, "%s %d\n", espnet->tokens.items[id], id);
    }
    AUTO_FREE char *path = path_join(folder, SAVED_DICTIONARY);
    return file_write(path, text.data, text.length, error);
}

/* A recogniser's arguments list the tokens, and a language model's number them. Where they do
 * neither, nothing is known to differ. */
static bool has_other_tokens(const Espnet *espnet, json_object *arguments)
{
    json_object *list = json_member(arguments, "char_list");
    json_object *numbers = json_member(arguments, "char_list_dict");
    if (!numbers) {
        bool same = count_classes(list) == (size_t)espnet->classes;
        for (int id = 0; same && id < espnet->classes; id++) {
            same = string_equal(json_object_get_string(json_object_array_get_idx(list, id)),
                                espnet->tokens.items[id]);
        }
        return list && !same;
    }
    AUTO_JSON json_object *own = json_object_new_object();
    for (int id = 0; id < espnet->classes; id++) {
        json_set_int(own, espnet->tokens.items[id], id);
    }
    return !json_object_equal(numbers, own);
}

bool espnet_compare_dictionary(const Espnet *espnet, const char *lender, const char *folder,
                               Error *error)
{
    Error ignored;
    AUTO_FREE char *path = path_join(folder, "model.json");
    AUTO_JSON json_object *items = espnet_read_description(folder, &ignored);
    AUTO_JSON json_object *arguments = items ? json_object_get(json_object_array_get_idx(items, 2))
                                             : json_read_object(path, &ignored);
    if (!has_other_tokens(espnet, arguments)) {
        return true;
    }
    if (json_member(espnet->arguments, "dict")) {
        notice("warning: %s was trained with another dictionary than --dict, so its embeddings and "
               "outputs now stand for other tokens",
               lender);
        return true;
    }
    const char *named = json_object_get_string(json_member(arguments, "dict"));
    AUTO_FREE char *saved = path_join(folder, SAVED_DICTIONARY);
    return FAIL(error,
                "%s was trained with another dictionary than the training texts make, so its "
                "embeddings and outputs would stand for other tokens; give its own, with --dict %s",
                lender, named ? named : saved);
}
