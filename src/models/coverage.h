/* How well a vocabulary covers the training text, learned while the rows are admitted. */
#pragma once

#include "models/model.h"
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
    const Family *family; /* that admitted the rows */
} Coverage;

void coverage_free(Coverage *coverage);

/* Whether the model can learn labels from so many frames of features. It may drop some of them. */
typedef bool LabelCheck(const Model *model, Tokens *labels, int features, Error *cause);

/* Judges whether a training row's text fits its audio, and if so takes note of its characters. */
Verdict coverage_admit(Coverage *coverage, const Model *model, const Vocabulary *vocabulary,
                       LabelCheck *fits, const Utterance *utterance, Admission *admission,
                       Error *cause);

/* Warns of the characters that the vocabulary rewrites or lacks, and fails if it lacks most. `fate`
 * is what becomes of them, as in "left out". It then forgets the rows. */
bool coverage_judge(Coverage *coverage, const Vocabulary *vocabulary, const char *fate,
                    Error *error);
