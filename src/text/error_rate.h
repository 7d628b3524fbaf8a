/* Word, character and mixed error rates, pooled over a corpus. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

typedef enum Edit { EDIT_NONE, EDIT_SUBSTITUTION, EDIT_DELETION, EDIT_INSERTION } Edit;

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

/* What an error rate counts. */
typedef enum Unit { UNIT_WORDS, UNIT_CHARACTERS, UNIT_MIXED, UNIT_COUNT } Unit;

const Edits *score_edits(const Score *score, Unit unit);

/* Adds one utterance, whose texts are already normalised. Either may be empty. White space at the
 * ends is ignored. The counts are jiwer's. */
void score_add(Score *score, const char *reference, const char *hypothesis);

/* The character edits of two texts once their spaces are gone, which is ESPnet's CER. */
Edits edits_without_spaces(const char *reference, const char *hypothesis);
void edits_join(Edits *edits, const Edits *other);

void score_join(Score *score, const Score *other);
/* Where a tenth of the references' tokens are Chinese or Japanese, a "word" is often a clause. */
bool score_lacks_words(const Score *score);

int64_t edits_count(const Edits *edits);
/* Edits over length. With no reference at all, the number of insertions. */
double error_rate(const Edits *edits);

typedef struct Snippet {
    const char *start;
    size_t length;
} Snippet;

/* One column of an alignment. The side that a deletion or an insertion lacks is empty. */
typedef struct Pairing {
    Edit edit;
    Snippet expected;
    Snippet heard;
} Pairing;

typedef ARRAY(Pairing) Pairings;

/* The alignment whose edits score_add counts. It points into the two texts. */
Pairings pair_texts(Unit unit, const char *reference, const char *hypothesis);
void pairings_free(Pairings *pairings);
