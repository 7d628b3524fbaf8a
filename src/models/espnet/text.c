/* Texts to tokens and back. A data.json brings its tokens, so only other corpora are spelled. */
#include <string.h>

#include "base/counted.h"
#include "base/log.h"
#include "data/dictionary.h"
#include "data/stored.h"
#include "models/espnet/dictionary.h"
#include "text/alphabet.h"
#include "text/unicode.h"

#define WORD_MARK "▁"

enum { MOST_EXAMPLES = 20 };

/* What the tokens are, apart from symbols such as <noise>. Words may be phones too. */
typedef enum Units { UNITS_CHARACTERS, UNITS_PIECES, UNITS_WORDS } Units;

typedef struct Speller {
    StringMap ids; /* of all that a text can hold */
    Units units;
    const char *space; /* the arguments own it */
    int unknown;       /* or ABSENT */
    size_t longest;    /* bytes of a token */
    bool learns;       /* so every row needs tokens */

    Alphabet lacking; /* in the training rows since the last report */
    size_t lacking_rows;
} Speller;

static bool is_symbol(const char *token)
{
    static const char *const BRACKETS[] = {"<>", "[]", "{}", "()"};
    size_t length = strlen(token);
    for (size_t i = 0; length > 2 && i < COUNT_OF(BRACKETS); i++) {
        if (token[0] == BRACKETS[i][0] && token[length - 1] == BRACKETS[i][1]) {
            return true;
        }
    }
    return false;
}

/* A dictionary of characters may hold a few longer marks without brackets. */
static Units units_of(const Strings *tokens, const char *space)
{
    size_t single = 0;
    size_t longer = 0;
    for (size_t i = 0; i < tokens->count; i++) {
        const char *token = tokens->items[i];
        if (string_starts_with(token, WORD_MARK)) {
            return UNITS_PIECES;
        }
        single += unicode_is_single(token);
        longer += !unicode_is_single(token) && !is_symbol(token) && !string_equal(token, space);
    }
    return 5 * longer > single ? UNITS_WORDS : UNITS_CHARACTERS;
}

bool espnet_open_text(Espnet *espnet, const Settings *settings, Error *error)
{
    Speller *speller = espnet->speller = allocate(1, sizeof *speller);
    speller->space = "<space>";
    speller->learns = settings->command == COMMAND_TRAIN;
    if (!json_get_string(espnet->arguments, "sym_space", &speller->space, error) ||
        !espnet_open_dictionary(espnet, settings, speller->space, error)) {
        return false;
    }
    for (int id = BLANK + 1; id < espnet->classes - 1; id++) {
        const char *token = espnet->tokens.items[id];
        string_map_set(&speller->ids, token, strlen(token), id);
        speller->longest = MAX(speller->longest, strlen(token));
    }
    speller->unknown = string_map_get(&speller->ids, UNKNOWN, strlen(UNKNOWN));
    speller->units = units_of(&espnet->tokens, speller->space);
    return true;
}

void espnet_close_text(Espnet *espnet)
{
    Speller *speller = TAKE(espnet->speller);
    if (speller) {
        string_map_free(&speller->ids);
        alphabet_free(&speller->lacking);
        free(speller);
    }
    strings_free(&espnet->tokens);
}

/* Steps past the longest token that the text starts with, or else past one character. */
static int next_token(const Speller *speller, const char **text)
{
    const char *start = *text;
    if (unicode_is_separator(unicode_next(text))) {
        while (unicode_is_separator(unicode_peek(*text))) {
            unicode_next(text);
        }
        return string_map_get(&speller->ids, speller->space, strlen(speller->space));
    }
    for (size_t length = strnlen(start, speller->longest); start + length >= *text; length--) {
        int id = string_map_get(&speller->ids, start, length);
        if (id >= 0) {
            *text = start + length;
            return id;
        }
    }
    return ABSENT;
}

static void spell(const Speller *speller, const char *text, Tokens *tokens, Buffer *unknown)
{
    while (*text) {
        int32_t point = unicode_peek(text);
        int id = next_token(speller, &text);
        if (id == ABSENT) {
            unicode_append(unknown, point);
            id = speller->unknown;
        }
        if (id != ABSENT) {
            array_push(tokens, id);
        }
    }
}

void espnet_voice_tokens(const Espnet *espnet, const Utterance *utterance, int voice,
                         Tokens *tokens)
{
    if (voice >= row_output_count(utterance)) {
        return;
    }
    if (utterance->stored) {
        const DataOutput *output = &utterance->stored->outputs[voice];
        for (int i = 0; output->classes == espnet->classes && i < output->token_count; i++) {
            array_push(tokens, output->tokens[i]);
        }
    } else if (espnet->speller->units == UNITS_CHARACTERS) {
        AUTO(buffer_free) Buffer unknown = {0};
        spell(espnet->speller, utterance->text, tokens, &unknown);
    }
}

/* Any token that a dictionary lacks has the id of <unk>. */
static bool check_names(const Espnet *espnet, const StoredRow *row, const DataOutput *output,
                        Error *error)
{
    for (int i = 0; i < output->token_count; i++) {
        int id = output->tokens[i];
        const char *own = espnet->tokens.items[id];
        if (id >= row->named_count || string_equal(own, UNKNOWN)) {
            continue;
        }
        const char *const *names = row->named[id].names;
        const char *other = string_equal(names[0], own) ? names[1] : names[0];
        if (other) {
            return FAIL(error,
                        "token %d is \"%s\" in this file, and \"%s\" in the dictionary; both "
                        "must come from the same --dict",
                        id, other, own);
        }
    }
    return true;
}

static bool check_output(const Espnet *espnet, const StoredRow *row, int voice, Error *error)
{
    const DataOutput *output = &row->outputs[voice];
    if (output->classes != espnet->classes) {
        return FAIL(error,
                    "its tokens are of %d classes, and the dictionary gives %d with <blank> and "
                    "<eos>; both must come from the same --dict",
                    output->classes, espnet->classes);
    }
    return check_names(espnet, row, output, error);
}

static bool check_voices(const Espnet *espnet, const Utterance *utterance, Error *error)
{
    int count = row_output_count(utterance);
    if (count == 0) {
        return FAIL(error, "it has no \"output\" to learn from");
    }
    return count == espnet->voices ||
           FAIL(error, "it has %s, and the model has --num-spkrs %d%s",
                counted(count, utterance->stored ? "output" : "text").text, espnet->voices,
                utterance->stored ? "" : "; give a data.json with an output for each");
}

bool espnet_check_outputs(const Espnet *espnet, const Utterance *utterance, Error *error)
{
    const StoredRow *row = utterance->stored;
    if (!check_voices(espnet, utterance, error)) {
        return false;
    }
    for (int voice = 0; row && voice < row->output_count; voice++) {
        if (!check_output(espnet, row, voice, error)) {
            return row->output_count > 1 && FAIL_WITHIN(error, "output %d", voice + 1);
        }
    }
    return true;
}

char *espnet_reference(const Model *model, const Utterance *utterance)
{
    const Espnet *espnet = (const Espnet *)model;
    const StoredRow *row = utterance->stored;
    Error foreign;
    return row && row->output_count > 0 && check_output(espnet, row, 0, &foreign)
               ? espnet_text_of(espnet, row->outputs->tokens, row->outputs->token_count)
               : NULL;
}

Verdict espnet_admit_text(Espnet *espnet, const Utterance *utterance, Admission *admission,
                          Error *cause)
{
    Speller *speller = espnet->speller;
    if (speller->learns && !espnet_check_outputs(espnet, utterance, cause)) {
        return ROW_MALFORMED;
    }
    if (!speller->learns || utterance->stored) {
        return ROW_USABLE;
    }
    if (speller->units != UNITS_CHARACTERS) {
        error_set(cause,
                  "the dictionary holds %s, which a text does not spell out; give a "
                  "data.json with the tokens, or a --dict of characters",
                  speller->units == UNITS_PIECES ? "SentencePiece's pieces" : "phones or words");
        return ROW_MALFORMED;
    }
    AUTO(tokens_free) Tokens tokens = {0};
    spell(speller, utterance->text, &tokens, &admission->unknown);
    if (admission->unknown.length == 0 || !admission->training) {
        return ROW_USABLE;
    }
    if (speller->unknown == ABSENT) {
        error_set(cause, "the dictionary has neither \"%s\" nor " UNKNOWN,
                  unicode_character(unicode_peek(admission->unknown.data)).text);
        return ROW_UNKNOWN_TOKEN;
    }
    alphabet_add(&speller->lacking, admission->unknown.data, speller->lacking_rows++);
    return ROW_USABLE;
}

void espnet_report_texts(Espnet *espnet)
{
    Speller *speller = espnet->speller;
    if (speller->lacking_rows == 0) {
        return;
    }
    alphabet_sort(&speller->lacking);
    AUTO(buffer_free) Buffer examples = {0};
    for (size_t i = 0; i < MIN(speller->lacking.letters.count, (size_t)MOST_EXAMPLES); i++) {
        buffer_printf(&examples, " \"%s\"",
                      unicode_character(speller->lacking.letters.items[i].point).text);
    }
    notice("warning: the dictionary lacks %s of the training text, in %s, such "
           "as%s. They are learned as " UNKNOWN,
           counted(speller->lacking.total, "character").text,
           counted(speller->lacking_rows, "row").text, examples.data);
    alphabet_free(&speller->lacking);
    speller->lacking_rows = 0;
}

bool espnet_writes_spaces(const Espnet *espnet)
{
    const Speller *speller = espnet->speller;
    return speller->units != UNITS_CHARACTERS ||
           string_map_get(&speller->ids, speller->space, strlen(speller->space)) != ABSENT;
}

static void append_space(Buffer *text)
{
    if (text->length > 0 && text->data[text->length - 1] != ' ') {
        buffer_append_string(text, " ");
    }
}

char *espnet_text_of(const Espnet *espnet, const int32_t *tokens, size_t count)
{
    const Speller *speller = espnet->speller;
    Buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        if (tokens[i] <= BLANK || tokens[i] >= espnet->classes - 1) {
            continue;
        }
        const char *token = espnet->tokens.items[tokens[i]];
        bool is_space = string_equal(token, speller->space);
        if (is_space || speller->units == UNITS_WORDS) {
            append_space(&text);
        }
        for (const char *mark; (mark = strstr(token, WORD_MARK));
             token = mark + strlen(WORD_MARK)) {
            buffer_append(&text, token, mark - token);
            append_space(&text);
        }
        buffer_append_string(&text, is_space ? "" : token);
    }
    if (text.length > 0 && text.data[text.length - 1] == ' ') {
        text.data[--text.length] = '\0';
    }
    return buffer_take(&text);
}
