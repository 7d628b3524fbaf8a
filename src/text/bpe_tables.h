/* What a Bpe holds: bpe_load.c fills it, bpe_save.c writes it and bpe.c runs it. */
#pragma once

#include "base/string_map.h"
#include "text/bpe.h"
#include "text/pattern.h"

#define BPE_END_OF_TEXT "<|endoftext|>"

/* Qwen's cut, as tokenizer.json spells it. */
#define BPE_QWEN_EXPRESSION                                              \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}|" \
    " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* A token that is matched whole, before the text is cut into words. */
typedef struct AddedToken {
    bool special;     /* left out of decoded text */
    bool normalized;  /* looked for only in what the others leave */
    bool single_word; /* not matched inside a word */
    bool lstrip;      /* takes the white space before it */
    bool rstrip;      /* and after it */
} AddedToken;

typedef struct Piece {
    const char *text; /* NULL for an id that is not in use */
    bool learned;     /* in the BPE model itself, so written with a character for each byte */
    bool added;
    AddedToken as_added;
} Piece;

typedef struct Merge {
    int32_t pair[2];
    int32_t result;
} Merge;

/* How text is cut into the words within which tokens merge. */
typedef enum Cut { CUT_GPT2, CUT_QWEN } Cut;

/* The files that are saved as they were read. */
typedef enum KeptFile {
    KEPT_CONFIG,
    KEPT_SPECIAL_TOKENS,
    KEPT_SPELLINGS,
    KEPT_CHAT_TEMPLATE,
    KEPT_COUNT
} KeptFile;
extern const char *const bpe_kept_names[KEPT_COUNT];

struct Bpe {
    ARRAY(Piece) pieces; /* by id */
    ARRAY(Merge) merges; /* by rank */
    StringMap ids;       /* from a piece's text */
    StringMap ranks;     /* from the bytes of a merge's pair */
    Cut cut;
    bool composes; /* text is put into NFC first */
    bool add_prefix_space;
    Buffer kept[KEPT_COUNT]; /* empty for a file that was not there */
    char *post_processor;    /* tokenizer.json's, as JSON; may be NULL */

    /* Derived from the above by bpe_prepare. */
    Pattern *word;
    int32_t byte_ids[256];
    size_t longest_added[256]; /* of the added tokens, by their first byte */
};

void bpe_prepare(Bpe *bpe);

/* Valid text as the tokenizer normalises it. The caller frees it. */
char *bpe_normalize(const Bpe *bpe, const char *text, size_t length);

/* Whether a token has the form <|...|>. */
bool bpe_is_control(const char *token);
