#include "text/vocabulary_parts.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "text/rewrites.h"
#include "text/unicode.h"

enum { MOST_NAMED = 20 };

/* By how much a unigram piece's log probability is put above that of its parts. */
static const float LEAD = 0.1f;

static float lowest_score(const PieceModel *model)
{
    float lowest = 0;
    for (size_t i = 0; i < model->pieces.count; i++) {
        lowest = MIN(lowest, model->pieces.items[i].score);
    }
    return lowest;
}

static void add_new(PieceModel *model, Piece piece)
{
    if (piece_model_find(model, piece.text) < 0) {
        piece_model_add(model, piece);
    }
}

static void add_characters(PieceModel *model, const char *text, float score)
{
    while (*text) {
        add_new(model, (Piece){unicode_character(unicode_next(&text)).text, score, PIECE_NORMAL});
    }
}

void piece_model_add_character(PieceModel *model, int32_t point)
{
    add_characters(model, unicode_character(point).text, lowest_score(model));
}

static bool is_text(const Piece *piece)
{
    return piece->kind == PIECE_NORMAL || piece->kind == PIECE_USER_DEFINED;
}

static Vocabulary *extend_list(const Vocabulary *base, const Vocabulary *more,
                               const char *const *texts, size_t count)
{
    Vocabulary *list = allocate(1, sizeof *list);
    for (size_t i = 0; i < base->model.pieces.count; i++) {
        piece_model_add(&list->model, base->model.pieces.items[i]);
    }
    for (size_t i = 0; more && i < more->model.pieces.count; i++) {
        const Piece *piece = &more->model.pieces.items[i];
        if (is_text(piece) && unicode_is_single(piece->text)) {
            bool space = more->segmenter && string_equal(piece->text, WORD_MARK);
            add_characters(&list->model, space ? " " : piece->text, 0);
        }
    }
    for (size_t i = 0; i < count; i++) {
        add_characters(&list->model, texts[i], 0);
    }
    return list;
}

/* Joiners are part of spelling, in Persian and in India, yet the usual normaliser destroys them. */
static void keep_joiners(PieceModel *model, const char *const *texts, size_t count)
{
    static const char *const joiners[] = {"\u200C", "\u200D"};
    for (size_t j = 0; j < COUNT_OF(joiners); j++) {
        size_t i = 0;
        while (i < count && !strstr(texts[i], joiners[j])) {
            i++;
        }
        if (i < count && rewrites_remove(&model->rewrites, joiners[j])) {
            notice("the tokenizer's normaliser removed U+%04X, which the texts hold; it now keeps "
                   "it",
                   unicode_peek(joiners[j]));
        }
    }
}

void vocabulary_warn_of_rewrites(const Vocabulary *vocabulary, const char *const *texts,
                                 size_t count)
{
    const PieceModel *model = &vocabulary->model;
    AUTO(buffer_free) Buffer named = {0};
    int found = 0;
    for (size_t i = 0; i < count && found < MOST_NAMED; i++) {
        for (const char *at = texts[i]; *at && found < MOST_NAMED;) {
            int32_t point = unicode_next(&at);
            Character character = unicode_character(point);
            if (!rewrites_touch(&model->rewrites, character.text) || unicode_is_separator(point)) {
                continue;
            }
            AUTO_FREE char *name = string_format(" %s (U+%04X)", character.text, point);
            if (!found || !strstr(named.data, name)) {
                buffer_append_string(&named, name);
                found++;
            }
        }
    }
    if (found) {
        notice("warning: the tokenizer's normaliser rewrites characters of the texts, so the model "
               "cannot learn to write them:%s%s%s",
               named.data, found == MOST_NAMED ? " ..." : "",
               strstr(named.data, "U+200C") || strstr(named.data, "U+200D")
                   ? "; --extend-vocab keeps the joiners"
                   : "");
    }
}

/* Whether the text can ever reach the encoder in one piece. */
static bool can_use(const PieceModel *model, const Strings *user_defined, const char *text)
{
    for (size_t i = 0; i < user_defined->count; i++) {
        if (strstr(text, user_defined->items[i])) {
            return false;
        }
    }
    /* The normaliser meets a word mark as a space, though it may have a rule for the mark too. */
    AUTO(buffer_free) Buffer spaced = {0};
    for (const char *at = text; *at;) {
        int32_t point = unicode_next(&at);
        unicode_append(&spaced, point == unicode_peek(WORD_MARK) ? ' ' : point);
    }
    return !strchr(text, ' ') && !rewrites_touch(&model->rewrites, spaced.data) &&
           (model->algorithm != ALGORITHM_CHAR || unicode_is_single(text));
}

static void add_pieces(PieceModel *model, const PieceModel *more)
{
    AUTO(strings_free) Strings user_defined = {0};
    for (size_t i = 0; i < model->pieces.count; i++) {
        if (model->pieces.items[i].kind == PIECE_USER_DEFINED) {
            strings_add(&user_defined, model->pieces.items[i].text);
        }
    }
    size_t first = model->pieces.count;
    float lowest = lowest_score(model);
    for (size_t i = 0; i < more->pieces.count; i++) {
        Piece piece = more->pieces.items[i];
        if (model->algorithm == ALGORITHM_BPE) {
            piece.score = lowest - 1 - (float)i; /* the old merges come first */
        } else if (more->algorithm != ALGORITHM_UNIGRAM) {
            /* It has only ranks, so Zipf's law gives the probabilities. Whole numbers would make
             * ties, which versions of the library break differently. */
            piece.score = -logf(((float)i + (float)M_E) * log1pf((float)more->pieces.count));
        }
        if (is_text(&piece) && can_use(model, &user_defined, piece.text)) {
            add_new(model, piece);
        }
    }
    for (size_t i = first, end = model->pieces.count; i < end; i++) {
        if (model->pieces.items[i].kind == PIECE_NORMAL) {
            add_characters(model, model->pieces.items[i].text, lowest);
        }
    }
}

static void push_token(void *tokens, int32_t token, const char *text)
{
    (void)text;
    array_push((Tokens *)tokens, token);
}

/* Brings a piece that the encoder cuts into `parts` nearer to being used, if it can. Unigram needs
 * it to be likelier than they are. BPE only ever joins two pieces, so it needs those in between. */
static bool promote(PieceModel *model, size_t token, const Tokens *parts, float *lowest)
{
    Piece *pieces = model->pieces.items;
    if (model->algorithm == ALGORITHM_BPE) {
        AUTO_FREE char *joined =
            string_format("%s%s", pieces[parts->items[0]].text, pieces[parts->items[1]].text);
        size_t before = model->pieces.count;
        add_new(model, (Piece){joined, --*lowest, PIECE_NORMAL});
        return model->pieces.count > before;
    }
    float score = LEAD;
    for (size_t i = 0; i < parts->count; i++) {
        score += pieces[parts->items[i]].score;
    }
    bool raised = score > pieces[token].score;
    pieces[token].score = MAX(pieces[token].score, score);
    return raised;
}

/* Goes on until the encoder writes the text of each piece from `first` on as that piece. */
static bool put_to_use(PieceModel *model, size_t first, Error *error)
{
    AUTO(tokens_free) Tokens parts = {0};
    float lowest = lowest_score(model);
    size_t end = model->pieces.count;
    for (bool changed = true; changed;) {
        AUTO(buffer_free) Buffer bytes = {0};
        piece_model_write_bare(model, &bytes);
        Segmenter *segmenter = segmenter_new(&bytes, error);
        if (!segmenter) {
            return false;
        }
        changed = false;
        for (size_t token = first; token < end; token++) {
            parts.count = 0;
            segmenter_encode(segmenter, model->pieces.items[token].text, push_token, &parts);
            changed |= parts.count > 1 && promote(model, token, &parts, &lowest);
        }
        segmenter_free(segmenter);
    }
    return true;
}

static bool add_unknown(PieceModel *model, const char *const *texts, size_t count, Error *error)
{
    Vocabulary *known = vocabulary_of_model(model, error);
    if (!known) {
        return false;
    }
    AUTO(tokens_free) Tokens tokens = {0};
    float lowest = lowest_score(model);
    for (size_t i = 0; i < count; i++) {
        AUTO(buffer_free) Buffer unknown = {0};
        tokens.count = 0;
        vocabulary_encode(known, texts[i], &tokens, &unknown);
        if (unknown.length && tokens.count) {
            add_characters(model, unknown.data, lowest);
        }
    }
    vocabulary_free(known);
    return true;
}

Vocabulary *vocabulary_extend(const Vocabulary *base, const Vocabulary *more,
                              const char *const *texts, size_t count, Error *error)
{
    if (!base->segmenter) {
        return extend_list(base, more, texts, count);
    }
    if (base->model.algorithm == ALGORITHM_WORD) {
        error_set(error, "a SentencePiece model of whole words cannot be extended");
        return NULL;
    }
    AUTO(piece_model_free) PieceModel model = {0};
    if (!piece_model_read(&model, base->file.data, base->file.length, error)) {
        return NULL;
    }
    keep_joiners(&model, texts, count);
    if (more) {
        add_pieces(&model, &more->model);
    }
    return put_to_use(&model, base->model.pieces.count, error) &&
                   add_unknown(&model, texts, count, error)
               ? vocabulary_of_model(&model, error)
               : NULL;
}

Vocabulary *vocabulary_add_symbols(const Vocabulary *base, const Strings *symbols, Error *error)
{
    AUTO(piece_model_free) PieceModel model = {0};
    if (!piece_model_read(&model, base->file.data, base->file.length, error)) {
        return NULL;
    }
    for (size_t i = 0; i < symbols->count; i++) {
        add_new(&model, (Piece){symbols->items[i], 0, PIECE_USER_DEFINED});
    }
    return vocabulary_of_model(&model, error);
}
