/* What the parts of the Whisper family share. */
#pragma once

#include "audio/log_mel.h"
#include "models/model.h"
#include "models/whisper/network.h"
#include "models/whisper/policy.h"
#include "models/whisper/prompt.h"

/* What the admitted training rows hold. */
typedef struct Survey {
    bool *tokens_seen; /* complete only for the suppressed tokens */
    int32_t language;  /* the first that a row names */
    bool several_languages;

    /* Of the set that is being admitted: */
    bool named;    /* a row names a language */
    char *unnamed; /* "file:line" of a row that does not */
} Survey;

typedef struct Whisper {
    Model model;
    WhisperConfig config;
    WhisperNetwork network;
    Prompt prompt;
    Bpe *tokenizer;
    LogMel *log_mel;
    bool language_given; /* by the user, so that it overrides the rows' */
    int max_tokens;
    DecodingPolicy policy;
    Survey survey;
} Whisper;

/* training.c */

/* The language token for a row; NO_LANGUAGE if it has to be detected, or the model has none. */
int32_t whisper_row_language(const Whisper *whisper, const Utterance *utterance);
Verdict whisper_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause);
bool whisper_admit_set(Model *model, Error *error);
bool whisper_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings,
                   Error *error);
void whisper_label(const Model *model, Example *example);
void whisper_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                        const Loss *losses);
/* The loss of the examples that have labels. Example i is window i, in language `languages[i]`. */
void whisper_score(const Whisper *whisper, Graph *g, const EncodedWindows *encoded,
                   const Example *const *examples, const int32_t *languages, Loss loss);

/* transcribe.c */

bool whisper_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                        const Loss *losses, Transcript *transcripts, Error *error);
