/* Byte-level BPE, as Whisper and Qwen use it. One tokenizer serves many threads at once. */
#pragma once

#include "base/strings.h"
#include "base/tokens.h"

typedef struct Bpe Bpe;

/* Whether the folder has tokenizer.json, or vocab.json and merges.txt. */
bool bpe_in_folder(const char *folder);

/* Reads either of Hugging Face's layouts. A setting that this tokenizer lacks is an error. */
Bpe *bpe_load(const char *folder, Error *error);
void bpe_free(Bpe *bpe);

/* Writes both layouts, with the tokenizer's other files, into a folder that exists. It needs
 * nothing from the folder that it was loaded from, and loading and saving again changes no byte. */
bool bpe_save(const Bpe *bpe, const char *folder, Error *error);

/* One more than the highest id. */
int bpe_size(const Bpe *bpe);

/* The id of a whole token, such as "<|endoftext|>", or -1. Older checkpoints list no timestamp
 * tokens, although their models have them, after "<|notimestamps|>". */
int32_t bpe_find(const Bpe *bpe, const char *token);

/* An added token's text, such as "<|fr|>"; NULL for any other id. */
const char *bpe_added_token(const Bpe *bpe, int32_t id);

/* Appends the text's tokens. Text stays text: "<|endoftext|>" in a transcript is spelled out, not
 * turned into the control token. Added tokens that are not of the form <|...|> are matched.
 * Fails on invalid UTF-8. */
bool bpe_encode(const Bpe *bpe, const char *text, Tokens *tokens, Error *error);

typedef struct BpePart {
    const char *text;
    bool markup; /* its special and control tokens are matched; in other parts they are spelled out
                  */
} BpePart;

/* Appends the tokens of the parts as one text, so that a word may run from one into the next. */
bool bpe_encode_parts(const Bpe *bpe, const BpePart *parts, size_t count, Tokens *tokens,
                      Error *error);

/* The text without control tokens (timestamps too), special tokens and ids that are not in use.
 * Broken UTF-8 and zero bytes become U+FFFD. The caller frees it. */
char *bpe_decode(const Bpe *bpe, const int32_t *tokens, size_t count);

/* Appends the bytes that a token adds to such a text, which may be only part of a character. */
void bpe_token_bytes(const Bpe *bpe, int32_t token, Buffer *bytes);

/* The same as transformers decodes by default, with all tokens; or as with skip_special_tokens,
 * which keeps the control tokens that are not special. */
char *bpe_decode_markup(const Bpe *bpe, const int32_t *tokens, size_t count, bool skip_special);
