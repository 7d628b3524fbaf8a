/* What the parts of SenseVoiceSmall share. It is a CTC model that hears four learned queries before
 * each clip's frames, and answers each with a tag such as <|en|>. */
#pragma once

#include "models/coverage.h"
#include "models/ctc_head.h"
#include "models/funasr/funasr.h"
#include "text/vocabulary.h"

/* The queries and their answers, in their order. A row's labels are these tags and then its text.
 */
typedef enum Slot { SLOT_LANGUAGE, SLOT_EMOTION, SLOT_EVENT, SLOT_FORM, SLOT_COUNT } Slot;

/* Rows of the table of queries. */
enum {
    QUERY_AUTO,
    QUERY_EMOTION,
    QUERY_EVENT,
    QUERY_WITH_ITN = 14,
    QUERY_WITHOUT_ITN,
    QUERY_COUNT
};

enum { LOSS_CTC, LOSS_RICH, GAUGE_RICH_ACCURACY, LOSS_KINDS };

/* It is also SentencePiece's <unk>. */
enum { BLANK = 0 };

/* A piece that is written <|NAME|>. */
typedef struct Tag {
    int32_t token;
    char *name;
} Tag;

/* The training rows that were admitted since they were last judged as a whole. */
typedef struct Intake {
    Coverage coverage;
    size_t unnamed;  /* rows whose language was told by their script */
    Strings guesses; /* the languages that they were given */
} Intake;

typedef struct SenseVoice {
    Funasr funasr;

    Vocabulary *vocabulary; /* NULL only to describe an architecture that names none */
    bool vocabulary_replaced;
    int classes;
    ARRAY(Tag) tags;

    Tensor *queries;  /* [QUERY_COUNT, feature width] */
    CtcHead head;     /* its output layer also answers the queries */
    double smoothing; /* of the tags' targets */
    bool per_tag;     /* their loss is a mean over tags, rather than over rows */

    /* For rows that do not say: */
    const Tag *language; /* --language, or NULL */
    int language_query;  /* in decoding */
    bool itn;
    bool detects; /* --language auto, which also sets the rows' own languages aside */

    Intake intake;
} SenseVoice;

/* sensevoice_text.c */

/* Reads the vocabulary, and replaces or extends it as the settings ask. */
bool sensevoice_open_vocabulary(SenseVoice *voice, const Section *top, const Settings *settings,
                                Error *error);
bool sensevoice_save_vocabulary(const SenseVoice *voice, const char *folder, Error *error);
/* Whether FunASR's trainer, which knows the tags by their numbers, finds them in this vocabulary.
 */
bool sensevoice_has_published_tags(const SenseVoice *voice);

/* NULL for a piece of text. */
const Tag *sensevoice_tag_at(const SenseVoice *voice, int32_t token);
/* These take "<|HAPPY|>" or "happy", and for a language also "zh-CN" or "Chinese". They give NULL
 * if the vocabulary has no such tag. */
const Tag *sensevoice_find_tag(const SenseVoice *voice, const char *written);
const Tag *sensevoice_find_language(const SenseVoice *voice, const char *written);
/* False if it is known to answer another query. */
bool sensevoice_tag_suits(const Tag *tag, Slot slot);
/* QUERY_AUTO for a language that has no query of its own. */
int sensevoice_language_query(const char *code);
/* "ja", "ko", "zh" or "en", for a row that names no language. */
const char *sensevoice_language_by_script(const char *text);

/* What the tokens spell, without the tags. The caller frees it. */
char *sensevoice_text(const SenseVoice *voice, const Tokens *tokens);
char *sensevoice_reference(const Model *model, const Utterance *utterance);

/* sensevoice_rows.c */

/* The language that the row names, or NULL if it names none that counts. */
const char *sensevoice_row_language(const SenseVoice *voice, const Utterance *utterance);
bool sensevoice_row_has_itn(const SenseVoice *voice, const Utterance *utterance);

Verdict sensevoice_admit(Model *model, const Utterance *utterance, Admission *admission,
                         Error *cause);
bool sensevoice_admit_set(Model *model, Error *error);
bool sensevoice_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings,
                      Error *error);
void sensevoice_label(const Model *model, Example *example);

/* sensevoice_network.c */

void sensevoice_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                           const Loss *losses);
bool sensevoice_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                           const Loss *losses, Transcript *transcripts, Error *error);
