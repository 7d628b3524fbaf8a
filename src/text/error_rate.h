/* Word, character and mixed error rates, pooled over a corpus. */
#pragma once

#include <stdint.h>

typedef struct Edits {
    int64_t length; /* of the references */
    int64_t substitutions;
    int64_t deletions;
    int64_t insertions;
} Edits;

typedef struct Score {
    int64_t utterances;
    Edits words;
    Edits characters;    /* code points, spaces included */
    Edits mixed;         /* each Han character or kana, and each word of other letters */
    int64_t han_or_kana; /* in the references */
} Score;

/* Adds one utterance, whose texts are already normalised. Either may be empty. White space at the
 * ends is ignored. The counts are jiwer's. */
void score_add(Score *score, const char *reference, const char *hypothesis);

/* The character edits of two texts once their spaces are gone, which is ESPnet's CER. */
Edits edits_without_spaces(const char *reference, const char *hypothesis);
void edits_join(Edits *edits, const Edits *other);

void score_join(Score *score, const Score *other);

/* Edits over length. With no reference at all, the number of insertions. */
double error_rate(const Edits *edits);
