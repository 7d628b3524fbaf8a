/* What is done to references and hypotheses before they are compared.
 *
 * "basic" folds case, composes (NFC) and leaves words with one space between each two. Punctuation
 * and symbols separate words, but an apostrophe inside a word stays, as U+0027. Marks and joiners
 * stay with their letters, and other invisible characters go. Nothing is dropped for being in
 * brackets, and a second pass changes nothing. A language code adds that language's own rules.
 * "chinese" and "japanese" narrow full-width ASCII, and leave no space beside Han or kana. */
#pragma once

#include "base/error.h"

typedef struct Normalizer Normalizer;

/* `name` is "none", "basic", "english", "chinese", "japanese" or a language code; another is a
 * usage error. "english" takes its British-to-American spellings from normalizer.json in
 * `model_folder`, which may be NULL, and gives a notice when there is none. */
Normalizer *normalizer_new(const char *name, const char *model_folder, Error *error);
void normalizer_free(Normalizer *normalizer);

/* The caller frees the result. */
char *normalize(const Normalizer *normalizer, const char *text);
