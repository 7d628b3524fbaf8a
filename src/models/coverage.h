/* How well a vocabulary covers the training text, learned while the rows are admitted. */
#pragma once

#include "data/dataset.h"
#include "text/alphabet.h"
#include "text/vocabulary.h"

/* The characters of the admitted rows, and those of them that the vocabulary lacks. All zeros has
 * seen no row. */
typedef struct Coverage {
    Alphabet alphabet; /* its counts mean nothing */
    char ascii[0x80];  /* those met so far, which strspn passes over quickly */
    size_t characters;
    size_t unknown;
    size_t rows;
    Buffer examples;
} Coverage;

void coverage_free(Coverage *coverage);

/* The most that a row's audio may turn out to last. */
double admission_seconds(const Admission *admission, const Utterance *utterance);

/* These set the admission's tokens and unknown characters. The first is quick, and may give more
 * tokens than the second, which is exact. */
void admission_estimate(Admission *admission, const Vocabulary *vocabulary, const char *text);
void admission_encode(Admission *admission, const Vocabulary *vocabulary, const char *text);

/* After one of those. */
void coverage_note(Coverage *coverage, const char *text, const Admission *admission);
/* Warns of the characters that the vocabulary rewrites or lacks, and fails if it lacks most. `fate`
 * is what becomes of them, as in "left out". It then forgets the rows. */
bool coverage_judge(Coverage *coverage, const Vocabulary *vocabulary, const char *fate,
                    Error *error);
