/* A list of utterances, read from any supported format. The audio stays on disk. */
#pragma once

#include <stdint.h>

#include "audio/audio.h"
#include "base/arena.h"
#include "base/string_map.h"
#include "base/strings.h"
#include "data/data_json.h"

enum { NO_SHARD = -1 };

typedef struct StoredInput {
    const char *feat; /* these two as features_load takes them */
    const char *filetype;
    int frames; /* these three as its shape declares them */
    int bins;
    int channels;        /* 0 unless it has three axes */
    const char *written; /* `feat` as the file gives it */
} StoredInput;

/* What a row of ESPnet's data.json has in place of a clip. */
typedef struct StoredRow {
    const char *id;
    const char *category;      /* or NULL */
    const StoredInput *inputs; /* one for each encoder */
    const DataOutput *outputs; /* one for each voice. Their texts are as an Utterance's, or NULL */
    int input_count;
    int output_count; /* 0 in a set that is only to be decoded */
    int named_count;
    const TokenNames *named; /* by id, for all rows of its file; a copy of a row has none */
} StoredRow;

/* What a row of FunASR's lists may say besides. Each is as written, or NULL. */
typedef struct Hints {
    const char *emotion; /* SenseVoice's emo_target, event_target and with_or_wo_itn */
    const char *event;
    const char *text_form;

    const char *system; /* a chat's system message */
    const char *before; /* the user's words around the clip; in a chat, "" if there are none */
    const char *after;
    const char *hot_words;  /* joined as the prompt shows them */
    const char *history;    /* hist_context */
    const char *first_pass; /* one_pass_result */

    const char *fault; /* why they cannot be followed; a model that heeds hints never sees this */
} Hints;

typedef struct Utterance {
    AudioClip audio;      /* its path opens from the working directory, if the file exists */
    const char *written;  /* the path as the list gives it */
    const char *text;     /* valid UTF-8, trimmed; may be empty */
    const char *language; /* as the row gives it, or NULL */
    const char *speaker;  /* likewise */
    double seconds;       /* as declared or measured; 0 while it is unknown */
    const char *list;     /* the file and line that it came from */
    int line;
    int shard;               /* as the row gives it, or NO_SHARD */
    const StoredRow *stored; /* if set, the audio's path is its first `feat`: see stored.h */
    const Hints *hints;      /* or NULL */
} Utterance;

/* A row that could not be read as an utterance. */
typedef struct BadRow {
    const char *list;
    int line;
    const char *cause;
} BadRow;

/* All zeros is an empty corpus. */
typedef struct Corpus {
    ARRAY(Utterance) utterances;
    ARRAY(BadRow) bad_rows;
    size_t skipped; /* rows that "_skipme" marks */
    size_t passed;  /* rows of other splits */
    size_t scratch; /* about the most bytes that reading a split took beside its rows */
    Arena strings;
    StringMap labels; /* each speaker and language, once */
} Corpus;

/* Every `count`th row of all the lists, from row `index` on; but of a list of manifests, whole
 * manifests (readers/roster.h). Fewer than two splits take all. */
typedef struct Sieve {
    size_t index;
    size_t count;
} Sieve;

/* What the user says about lists, where their content cannot. All zeros says nothing. */
typedef struct CorpusOptions {
    /* Patterns of further shards. A list takes them if they hold more of its rows than those beside
     * it do. */
    Strings tars;
    Strings columns; /* each FIELD=NAME, or FIELD=NUMBER from 1 */
    char *encoding;  /* by iconv's name */
    char *audio_root;
    char *channel; /* for rows that name none, written as a row would */

    Sieve split; /* with one, a list that cannot be read twice is refused */
    bool quiet;  /* another reading gives the notices */
} CorpusOptions;

/* Appends the rows of lists and folders, whose formats are recognised by content. Each row becomes
 * an utterance or a bad row; the call fails only if the corpus as a whole is unreadable, ambiguous
 * or empty, or if one of its shards is, and then adds nothing. No audio is opened.
 *
 * A path may be a pattern (readers/name_ranges.h), or several paths joined by commas. It may also
 * name shards of one of NeMo's tarred sets, and then stands for their rows in the manifest beside
 * them; or a list of manifests. */
bool corpus_read_all(Corpus *corpus, char *const *paths, size_t count, const CorpusOptions *options,
                     Error *error);

/* Copies of what belongs to another corpus, which last as long as this one. No row is added. */
Utterance corpus_keep_row(Corpus *corpus, const Utterance *row);
const char *corpus_keep_text(Corpus *corpus, const char *text);
/* The same for what many rows share, such as the name of their list. NULL gives NULL. */
const char *corpus_keep_label(Corpus *corpus, const char *label);

/* About how much memory it holds. */
size_t corpus_bytes(const Corpus *corpus);
void corpus_free(Corpus *corpus);
