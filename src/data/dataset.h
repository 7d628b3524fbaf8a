/* A corpus after its rows were checked: those in use, and those left out with the reason. Every
 * command judges its rows here. */
#pragma once

#include "data/corpus.h"
#include "data/verdict.h"
#include "formats/json.h"
#include "text/bpe_watch.h"
#include "text/word_cache.h"

typedef struct DroppedRow {
    const char *list;
    int line;
    const char *cause;
    Verdict verdict;
    double seconds; /* 0 if that is unknown */
} DroppedRow;

/* As dropped.jsonl and `stapes check --json` have it. */
json_object *dropped_row_to_json(const DroppedRow *row);

/* What a model is lent while it judges the rows of one set. */
typedef struct Admission {
    bool training;
    /* The clips were decoded and will not be loaded again, so this is the last word. Otherwise a
     * row may get the benefit of the doubt. */
    bool final;
    const struct InputFacts *inputs; /* one for each of the row's, or NULL if it was not opened */
    WordCache words;
    BpeWatch watch;
    StringMap languages; /* for the tokens of their names */
    Tokens tokens;       /* these two are empty at each row */
    Buffer unknown;      /* takes the characters of its text that the model lacks */
} Admission;

void admission_free(Admission *admission);

/* What was learned of a row. */
typedef struct Judgement {
    Verdict verdict;
    double declared;                 /* the seconds that the list gave, or 0 */
    const AudioFacts *facts;         /* NULL unless the clip was decoded */
    const char *unknown;             /* the characters that the model lacks; may be empty */
    const struct InputFacts *inputs; /* one for each of the row's, along with the facts */
} Judgement;

typedef struct RowRules {
    /* A training set is filtered, and a declared duration within the limits spares its clip from
     * being opened. Any other set is taken whole. */
    bool training;
    double shortest; /* seconds */
    double longest;
    bool decode;         /* every clip, from end to end */
    int workers;         /* threads that open audio */
    bool heeds_hints;    /* they count in the checksum, and a fault in them makes the row bad */
    bool hears_channels; /* so every clip is opened to count them, and none is averaged unasked */

    /* Optional. The model's say, asked last; anything but ROW_USABLE comes with a cause. */
    Verdict (*admit)(void *model, const Utterance *utterance, Admission *admission, Error *cause);
    void *model;
    /* Optional. Sees, in order, each row that could be parsed. */
    void (*observe)(void *observer, const Utterance *utterance, const Judgement *judgement);
    void *observer;

    CorpusOptions reading; /* borrowed */
} RowRules;

/* Rows whose declared duration is far from their audio's. */
typedef struct Gaps {
    size_t count;
    const char *first; /* "file:line: cause" */
} Gaps;

/* All zeros is an empty dataset. */
typedef struct Dataset {
    Corpus corpus;             /* its utterances are those in use */
    ARRAY(DroppedRow) dropped; /* by file and line; the tally alone has ROW_SKIPPED */
    Tally tally;
    Gaps gaps; /* among the clips that were opened */
    size_t rows_read;
    double seconds;    /* of the rows in use */
    uint32_t checksum; /* of the rows in use; the same wherever the files are moved to */
} Dataset;

/* Reads the rows, and fails only if a list as a whole cannot be read. */
bool dataset_open(Dataset *dataset, char *const *lists, size_t list_count,
                  const CorpusOptions *reading, Error *error);
/* Once, after that. A clip that is opened gets its real duration. */
void dataset_judge(Dataset *dataset, const RowRules *rules);
/* Does both. */
bool dataset_read(Dataset *dataset, char *const *lists, size_t list_count, const RowRules *rules,
                  Error *error);
/* Adds all but the corpus of a part to the whole. `keeper` takes the texts. */
void dataset_absorb(Dataset *whole, const Dataset *part, Corpus *keeper);
void dataset_free(Dataset *dataset);

/* Of the rows as they were read, before any judging. */
uint32_t corpus_checksum(const Corpus *corpus);

/* Whether a clip of this length is within the rules' limits. */
Verdict judge_length(const RowRules *rules, double seconds, Error *cause);
/* Why a row failed to open or to decode. */
Verdict judge_failure(const Utterance *utterance);
/* False, with the cause, where rounding and a codec's padding cannot explain the difference. A
 * duration of 0 was not declared. */
bool durations_agree(double declared, double real, Error *cause);

/* Fails, naming the example, if more than `share` of the rows are bad. */
bool bad_rows_allowed(const Tally *tally, double share, const DroppedRow *example, Error *error);
/* The same for the bad rows that judging found. */
bool dataset_limit_bad_rows(const Dataset *dataset, double share, Error *error);
