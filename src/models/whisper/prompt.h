/* Whisper's control tokens, and the prefix that tells the decoder what to do. Every id comes from
 * the model's files. Training and decoding both take their prefix from here. */
#pragma once

#include "models/whisper/config.h"
#include "text/bpe.h"

enum { NO_LANGUAGE = -1, NO_TOKEN = -1 };

typedef struct Language {
    char code[8];
    int32_t token;
} Language;

/* A language that has no token of its own, and goes by another's. */
typedef struct Borrower {
    char *name;
    int32_t token;
} Borrower;

typedef struct Prompt {
    int32_t start;
    int32_t end;
    int32_t no_timestamps; /* the timestamps follow it */
    int32_t previous;      /* opens the text that came before; these two may be NO_TOKEN */
    int32_t no_speech;     /* follows the start token where nobody speaks */
    int32_t transcribe;
    int32_t translate;
    ARRAY(Language) languages; /* empty for an English-only model, which has no task token either */
    ARRAY(Borrower) borrowers;

    int32_t language; /* in force, or NO_LANGUAGE */
    int32_t task;

    Tokens suppressed;
    Tokens suppressed_first;
    int latest_first_timestamp; /* counted from the first; -1 for no limit */
    int max_tokens;             /* to decode after the prefix, by the model's own files */
} Prompt;

bool prompt_read(Prompt *prompt, const WhisperConfig *config, const Bpe *tokenizer, Error *error);
void prompt_free(Prompt *prompt);

/* Rewrites the config's documents, so that transformers decodes as this prompt does. */
void prompt_record(const Prompt *prompt, const WhisperConfig *config);

/* Takes pairs of the form NEW=KNOWN, after which NEW is a name for KNOWN's token. */
bool prompt_borrow_languages(Prompt *prompt, const Strings *pairs, Error *error);
/* All such pairs, with commas between them; NULL if there is none. The caller frees it. */
char *prompt_list_borrowers(const Prompt *prompt);

/* The token for a language's code or name; NO_LANGUAGE for English on an English-only model. */
bool prompt_find_language(const Prompt *prompt, const char *name, int32_t *token, Error *error);
/* The token's own, whoever borrows it. NULL for NO_LANGUAGE. */
const char *prompt_language_code(const Prompt *prompt, int32_t token);

/* Appends the start token, the language and the task where the model has them, and the token that
 * turns timestamps off unless they are wanted. */
void prompt_append(const Prompt *prompt, int32_t language, bool timestamps, Tokens *tokens);
int prompt_length(const Prompt *prompt, bool timestamps);
