/* All that can be said of one set without training on it. */
#pragma once

#include "data/dataset.h"
#include "text/alphabet.h"

/* A warning leaves its row in use. */
typedef enum Warning {
    WARNING_DURATION_GAP,
    WARNING_SILENT,
    WARNING_CANCELLING,
    WARNING_DUPLICATE,
    WARNING_CONFLICT,
    WARNING_EMPTY_TEXT,
    WARNING_TOO_MUCH_TEXT,
    WARNING_TOO_LITTLE_TEXT,
    WARNING_INVISIBLE,
    WARNING_NOT_NFC,
    WARNING_MOJIBAKE,
    WARNING_MIXED_SCRIPTS,
    WARNING_LOOK_ALIKE,
    WARNING_UNKNOWN_CHARACTERS,
    WARNING_COUNT
} Warning;

typedef struct WarningWords {
    const char *name;   /* as JSON has it; what is released stays */
    const char *phrase; /* follows "3 rows with" */
} WarningWords;

extern const WarningWords WARNINGS[WARNING_COUNT];

/* A row that could be parsed, whether or not it is used. */
typedef struct SurveyRow {
    const char *list;
    int line;
    const char *text;
    const char *language;
} SurveyRow;

typedef struct Finding {
    size_t row;
    const char *cause;
} Finding;

/* Rows that have something in common, in the order in which each first appears. */
typedef struct RowGroup {
    const char *key;
    size_t key_length;
    size_t first_row;
    size_t rows;
} RowGroup;

typedef struct RowGroups {
    ARRAY(RowGroup) all;
    StringMap by_key;
} RowGroups;

/* What rows are grouped by. Audio is known by its samples, and a sentence by its words after the
 * basic normaliser. Silence and empty texts belong to no group. */
typedef enum Trait { TRAIT_AUDIO, TRAIT_SPEAKER, TRAIT_SENTENCE, TRAIT_COUNT } Trait;

typedef struct AudioFormat {
    int rate;
    int channels;
    size_t rows;
} AudioFormat;

/* Only a row of ESPnet's data.json has other numbers than 1. */
typedef struct RowLayout {
    int inputs;
    int outputs;
    size_t rows;
} RowLayout;

/* In seconds; NaN without a row in use. */
typedef struct Durations {
    double shortest;
    double median;
    double percentile_95;
    double longest;
} Durations;

/* All zeros is empty. */
typedef struct SetSurvey {
    const char *name;
    Dataset dataset;
    char *refusal; /* why the model cannot be trained on the set as a whole, or NULL */

    /* Of the rows in use. */
    Durations durations;
    ARRAY(AudioFormat) formats; /* the commonest first */
    ARRAY(RowLayout) layouts;   /* in the order in which each first appears */

    /* Of all the rows that could be parsed, which the numbers below refer to. */
    ARRAY(SurveyRow) rows;
    ARRAY(Finding) findings[WARNING_COUNT];
    RowGroups groups[TRAIT_COUNT];
    RowGroups languages;
    Alphabet characters; /* both have the commonest first */
    Alphabet unknown;    /* to the model */
    Arena causes;
} SetSurvey;

/* Judges the survey's dataset, which is open, by the rules, and decodes every clip. `language`,
 * unless it is NULL, overrides the rows' own. */
void survey_run(SetSurvey *survey, RowRules rules, const char *language);
void survey_free(SetSurvey *survey);

size_t survey_count_warnings(const SetSurvey *survey);
/* Whether training would take every row that the list does not itself leave out. */
bool survey_passes(const SetSurvey *survey);
