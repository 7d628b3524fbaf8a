/* What the readers of all formats share: the user's options, the open list, and adding a row. */
#pragma once

#include "base/log.h"
#include "data/corpus.h"
#include "data/readers/columns.h"
#include "data/readers/excerpt.h"
#include "data/readers/lines.h"

/* One call of corpus_read_all. */
typedef struct Reading {
    Corpus *corpus;
    const CorpusOptions *options;
    Choice choices[FIELD_COUNT];
    int channel; /* for rows that name none */
    bool noticed_rate;
    Sieve split;
    size_t rows;        /* that were offered to the sieve */
    bool within_roster; /* a list of manifests names the present one */
} Reading;

/* Checks the options. There is nothing to free. */
bool reading_start(Reading *reading, Corpus *corpus, const CorpusOptions *options, Error *error);

bool reading_is_split(const Reading *reading);
/* Whether the next row is in the split. Ask once a row, good or bad, before keeping any of it. */
bool reading_takes_row(Reading *reading);

/* A notice, unless the reading is quiet. */
#define reading_notice(reading, ...) ((reading)->options->quiet ? (void)0 : notice(__VA_ARGS__))

/* For a format with fixed fields: gives a notice if --columns is set. */
void reading_ignores_columns(const Reading *reading, const char *path);

typedef struct List {
    Reading *reading;
    Corpus *corpus;
    const char *path; /* owned by the corpus */
    Lines *lines;
    char *folder; /* that relative paths start from */
    char *clips;  /* within it, for names without a folder; may be NULL */
    bool bare_names;
    char *missing_here; /* the last folder of a row that the working directory was seen to lack */
    const char *last_written; /* stretches of one recording share these two */
    const char *last_path;
} List;

typedef struct ListFormat {
    /* May peek, but skips nothing. The current line is not blank. */
    bool (*recognise)(const List *list);
    /* Adds every row. An error names the file. */
    bool (*read)(List *list, Error *error);
} ListFormat;

extern const ListFormat ESPNET_FORMAT;
extern const ListFormat MANIFEST_FORMAT;
extern const ListFormat DELIMITED_FORMAT;
extern const ListFormat LJSPEECH_FORMAT;
extern const ListFormat SUBTITLE_FORMAT;

/* Closing reports a fault in the text. Rows can still be added afterwards. */
bool list_open(List *list, Reading *reading, const char *path, Error *error);
bool list_close(List *list, Error *error);

/* A list that is not read, and only gives rows their origin. It needs no closing. */
List list_named(Reading *reading, const char *path);

/* Adds an utterance, which the caller gives its path and text before it adds another. */
Utterance *list_add(List *list, int line, const Excerpt *excerpt);
void list_add_bad_row(List *list, int line, const char *cause);

/* From now on a name may lack its extension, and may lie in clips/, wavs/ or audios/. */
void list_expect_bare_names(List *list);

/* The path that an open list means by `written`. The caller frees it. */
char *list_find(List *list, const char *written);
/* Give an utterance its `written` and its audio's path, which the second looks for. */
void list_set_path(List *list, const char *path, const char *written, Utterance *utterance);
void list_locate(List *list, const char *written, Utterance *utterance);

/* Copies that the corpus owns. A text is trimmed, in place. A label is a speaker or a language,
 * which rows share; one that is NULL or empty gives NULL. */
const char *list_keep(List *list, const char *text);
const char *list_keep_text(List *list, char *text);
const char *list_keep_label(List *list, const char *label);
