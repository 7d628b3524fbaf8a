/* The tokens of a CTC or transducer model: a SentencePiece model, or a list of characters. One
 * serves many threads at once. The blank is not among them. */
#pragma once

#include "base/strings.h"
#include "base/tokens.h"

typedef struct Vocabulary Vocabulary;

/* From the bytes of a SentencePiece model of any type. */
Vocabulary *vocabulary_of_pieces(const void *model, size_t size, Error *error);
/* From a folder that holds tokenizer.model, or from that file. */
Vocabulary *vocabulary_load(const char *path, Error *error);
/* Each label is one character. */
Vocabulary *vocabulary_of_characters(const Strings *labels, Error *error);
/* Accepts NULL. */
void vocabulary_free(Vocabulary *vocabulary);

int vocabulary_size(const Vocabulary *vocabulary);
/* As NeMo's configurations list it. */
const char *vocabulary_piece(const Vocabulary *vocabulary, int token);
/* "bpe", "unigram", "char" or "word"; NULL for a list of characters. */
const char *vocabulary_type(const Vocabulary *vocabulary);

/* Appends the tokens of valid UTF-8. A character that the vocabulary lacks becomes SentencePiece's
 * unknown piece, or is left out of a list's tokens; each such is appended to `unknown`, which may
 * be NULL. Where two unigram cuts score the same, as ll+l and l+ll do, versions of SentencePiece
 * may choose differently. */
void vocabulary_encode(const Vocabulary *vocabulary, const char *text, Tokens *tokens,
                       Buffer *unknown);
/* Valid UTF-8, which the caller frees. Every token is below the size. */
char *vocabulary_decode(const Vocabulary *vocabulary, const int32_t *tokens, size_t count);

/* The three files of a SentencePiece tokenizer, as NeMo's script for making one writes them. */
enum { TOKENIZER_MODEL, TOKENIZER_WORDS, TOKENIZER_SCORES, TOKENIZER_FILES };
/* "tokenizer.model", "vocab.txt" and "tokenizer.vocab". */
extern const char *const TOKENIZER_FILE_NAMES[TOKENIZER_FILES];

/* Appends the bytes of one of those files. Not for a list of characters. */
void vocabulary_file(const Vocabulary *vocabulary, int file, Buffer *bytes);

/* Trains a SentencePiece model of `size` pieces, which "char" ignores. It covers every character of
 * the texts and rewrites nothing but white space, each run of which becomes one space. The same
 * texts give the same bytes. A size that does not suit them is a usage error that names one. */
Vocabulary *vocabulary_train(const char *type, int size, const char *const *texts, size_t count,
                             Error *error);

/* A vocabulary of the same kind in which every token of `base` keeps its number. After them come
 * the pieces of `more` that it lacks, if that is not NULL, and then any characters of the texts
 * that are still unknown. There may be nothing to add.
 *
 * The encoder can produce every added piece: those that the normaliser of `base` would rewrite are
 * left out, and BPE also gets the pieces that lead up to one. The normaliser stops removing a
 * joiner that the texts hold; a notice tells of that, and of other characters that it rewrites. */
Vocabulary *vocabulary_extend(const Vocabulary *base, const Vocabulary *more,
                              const char *const *texts, size_t count, Error *error);

/* A SentencePiece vocabulary with those of the symbols that it lacks after its own pieces. The
 * encoder never cuts one, nor joins it to its neighbours. */
Vocabulary *vocabulary_add_symbols(const Vocabulary *base, const Strings *symbols, Error *error);

/* Warns of the characters in the texts that the vocabulary's normaliser rewrites or drops. */
void vocabulary_warn_of_rewrites(const Vocabulary *vocabulary, const char *const *texts,
                                 size_t count);
