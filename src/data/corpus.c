#include "data/corpus.h"

#include <string.h>

#include "base/path.h"
#include "data/hints.h"
#include "data/members.h"
#include "data/readers/folder.h"
#include "data/readers/kaldi.h"
#include "data/readers/name_ranges.h"
#include "data/readers/roster.h"
#include "data/readers/side_files.h"
#include "data/readers/tarred.h"
#include "data/readers/tarred_folder.h"
#include "data/stored.h"

/* The first that recognises a list reads it. */
static const ListFormat *const FORMATS[] = {&ESPNET_FORMAT, &SUBTITLE_FORMAT, &MANIFEST_FORMAT,
                                            &LJSPEECH_FORMAT, &DELIMITED_FORMAT};

/* A list of manifests adds no rows, but their paths. */
static bool read_list(List *list, Strings *manifests, Error *error)
{
    if (!lines_filled(list->lines)) {
        return FAIL(error, "%s: the list is empty", list->path);
    }
    if (roster_recognise(list)) {
        return list->reading->within_roster
                   ? FAIL(error, "%s: a list of manifests cannot be named in another", list->path)
                   : roster_read(list, manifests, error);
    }
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (FORMATS[i]->recognise(list)) {
            return FORMATS[i]->read(list, error);
        }
    }
    return FAIL(error,
                "%s: not a list of utterances: expected JSON lines, subtitles, or rows of an audio "
                "file and its text; for a table of other names, say what is where, as in "
                "--columns audio=1,text=2",
                list->path);
}

static size_t rows_in(const Corpus *corpus)
{
    return corpus->utterances.count + corpus->bad_rows.count + corpus->passed;
}

static bool read_path(Reading *reading, Tarred *tarred, const char *path, Error *error);

/* They are the split's share already, so the sieve rests. */
static bool read_manifests(Reading *reading, Tarred *tarred, const Strings *manifests, Error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < manifests->count; i++) {
        reading->within_roster = true;
        ok = read_path(reading, tarred, manifests->items[i], error);
        reading->within_roster = false;
    }
    return ok;
}

static bool read_file(Reading *reading, Tarred *tarred, const char *path, Error *error)
{
    List list;
    if (!list_open(&list, reading, path, error)) {
        return false;
    }
    size_t first = reading->corpus->utterances.count;
    AUTO(strings_free) Strings manifests = {0};
    bool ok = read_list(&list, &manifests, error);
    /* A fault in the text is the cause of whatever else went wrong, so its message wins. */
    return list_close(&list, error) && ok &&
           tarred_resolve(tarred, reading->corpus, first, error) &&
           read_manifests(reading, tarred, &manifests, error);
}

/* Reads the formats whose rows are put together from several files. For any other, it gives the
 * path of the list, which the caller frees. */
static bool read_scattered(Reading *reading, const char *path, char **list, Error *error)
{
    AUTO_FREE char *found = NULL;
    if (path_is_folder(path)) {
        if (!folder_read(reading, path, &found, error)) {
            return false;
        }
        if (!found) {
            return true;
        }
        path = found;
    }
    AUTO_FREE char *wav_scp = kaldi_recordings_of(path);
    if (wav_scp) {
        return kaldi_read(reading, wav_scp, error);
    }
    if (names_librispeech_list(path)) {
        return side_file_read(reading, path, error);
    }
    *list = string_copy(path);
    return true;
}

static void note_scratch(Corpus *corpus, size_t bytes)
{
    corpus->scratch = MAX(corpus->scratch, bytes);
}

/* Only once all its files are read is it known which rows such a corpus has. */
static bool sift_scattered(Reading *reading, const char *path, char **list, Error *error)
{
    AUTO(corpus_free) Corpus table = {0};
    Reading whole = *reading;
    whole.corpus = &table;
    whole.split = (Sieve){0};
    if (!read_scattered(&whole, path, list, error)) {
        return false;
    }
    Corpus *corpus = reading->corpus;
    for (size_t i = 0; i < table.utterances.count; i++) {
        if (reading_takes_row(reading)) {
            array_push(&corpus->utterances, corpus_keep_row(corpus, &table.utterances.items[i]));
        }
    }
    for (size_t i = 0; i < table.bad_rows.count; i++) {
        const BadRow *row = &table.bad_rows.items[i];
        if (reading_takes_row(reading)) {
            array_push(&corpus->bad_rows, (BadRow){corpus_keep_label(corpus, row->list), row->line,
                                                   corpus_keep_text(corpus, row->cause)});
        }
    }
    reading->noticed_rate = whole.noticed_rate;
    note_scratch(corpus, 2 * corpus_bytes(&table)); /* half of it for the ids and the listings */
    return true;
}

static bool read_by_kind(Reading *reading, Tarred *tarred, const char *path, Error *error)
{
    AUTO_FREE char *list = NULL;
    bool ok = reading_is_split(reading) ? sift_scattered(reading, path, &list, error)
                                        : read_scattered(reading, path, &list, error);
    return ok && (!list || read_file(reading, tarred, list, error));
}

static bool read_path(Reading *reading, Tarred *tarred, const char *path, Error *error)
{
    const Corpus *corpus = reading->corpus;
    size_t rows = rows_in(corpus) + corpus->skipped;
    return read_by_kind(reading, tarred, path, error) &&
           (rows_in(corpus) + corpus->skipped > rows ||
            FAIL(error, "%s: the list has no rows", path));
}

static bool read_tars(Reading *reading, Tarred *tarred, const Strings *tars, Error *error)
{
    const Corpus *corpus = reading->corpus;
    AUTO(strings_free) Strings manifests = {0};
    size_t rows = rows_in(corpus);
    bool ok = tarred_set(tarred, &tarred->named, tars, error) &&
              tarred_folder_manifests(tars, &manifests, error);
    for (size_t i = 0; ok && i < manifests.count; i++) {
        ok = read_file(reading, tarred, manifests.items[i], error);
    }
    tarred->named.count = 0;
    if (ok && rows_in(corpus) == rows) {
        return FAIL(error, "%s: the manifest beside it has no rows for it", tars->items[0]);
    }
    return ok;
}

/* The names from `first` on that are tars in one folder, and so share a manifest. Borrowed. */
static Strings tars_at(const Strings *names, size_t first)
{
    Strings tars = {.items = names->items + first};
    AUTO_FREE char *folder = path_parent(tars.items[0]);
    for (; first + tars.count < names->count; tars.count++) {
        AUTO_FREE char *own = path_parent(tars.items[tars.count]);
        if (!names_tar(tars.items[tars.count]) || !string_equal(own, folder)) {
            break;
        }
    }
    return tars;
}

/* NeMo joins lists with commas. A comma is part of the name unless a file ends before it. */
static bool joins_lists(const char *path)
{
    AUTO_FREE char *first = string_slice(path, strcspn(path, ","));
    AUTO(strings_free) Strings names = {0};
    Error unexpanded; /* the whole fails in the same way */
    return strchr(path, ',') && !path_exists(path) &&
           name_ranges_expand(first, &names, &unexpanded) && path_exists(names.items[0]);
}

static bool expand_all(char *const *patterns, size_t count, Strings *names, Error *error)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *copy = string_copy(patterns[i]);
        bool joined = joins_lists(copy);
        for (char *rest = copy; rest;) {
            char *part = joined ? string_trim(strsep(&rest, ",")) : TAKE(rest);
            if ((!joined || part[0]) && !name_ranges_expand(part, names, error)) {
                return false;
            }
        }
    }
    return true;
}

static bool read_all(Reading *reading, const Strings *names, const Strings *given, Error *error)
{
    AUTO(tarred_free) Tarred tarred = {.reading = reading};
    if (!tarred_set(&tarred, &tarred.given, given, error)) {
        return false;
    }
    for (size_t i = 0; i < names->count;) {
        Strings tars = tars_at(names, i);
        if (!(tars.count ? read_tars(reading, &tarred, &tars, error)
                         : read_path(reading, &tarred, names->items[i], error))) {
            return false;
        }
        i += MAX(tars.count, 1);
    }
    if (reading_is_split(reading)) {
        note_scratch(reading->corpus, shards_bytes(&tarred.shards));
    } else {
        tarred_notice_unused(&tarred);
    }
    return true;
}

bool corpus_read_all(Corpus *corpus, char *const *paths, size_t count, const CorpusOptions *options,
                     Error *error)
{
    AUTO(strings_free) Strings names = {0};
    AUTO(strings_free) Strings given = {0};
    Corpus before = *corpus;
    Reading reading;
    bool ok = reading_start(&reading, corpus, options, error) &&
              expand_all(paths, count, &names, error) &&
              expand_all(options->tars.items, options->tars.count, &given, error) &&
              read_all(&reading, &names, &given, error) &&
              members_resolve(corpus, before.utterances.count, error);
    if (ok && count && rows_in(corpus) == rows_in(&before)) {
        ok = FAIL(error, "%s: \"_skipme\" marks every row", paths[0]);
    }
    if (!ok) {
        corpus->utterances.count = before.utterances.count;
        corpus->bad_rows.count = before.bad_rows.count;
        corpus->skipped = before.skipped;
        corpus->passed = before.passed;
    } else if (corpus->skipped > before.skipped && !reading_is_split(&reading)) {
        reading_notice(&reading, "\"_skipme\" leaves out %zu of the rows",
                       corpus->skipped - before.skipped);
    }
    return ok;
}

const char *corpus_keep_text(Corpus *corpus, const char *text)
{
    return arena_text(&corpus->strings, text);
}

const char *corpus_keep_label(Corpus *corpus, const char *label)
{
    return label ? string_map_set(&corpus->labels, label, strlen(label), 0) : NULL;
}

Utterance corpus_keep_row(Corpus *corpus, const Utterance *row)
{
    Utterance copy = *row;
    copy.audio.path = corpus_keep_text(corpus, row->audio.path);
    if (row->audio.member.name) {
        copy.audio.member.name = corpus_keep_text(corpus, row->audio.member.name);
    }
    copy.written = corpus_keep_text(corpus, row->written);
    copy.text = corpus_keep_text(corpus, row->text);
    copy.language = corpus_keep_label(corpus, row->language);
    copy.speaker = corpus_keep_label(corpus, row->speaker);
    copy.list = corpus_keep_label(corpus, row->list);
    copy.stored = row->stored ? stored_keep(corpus, row->stored) : NULL;
    copy.hints = hints_keep(corpus, row->hints);
    return copy;
}

size_t corpus_bytes(const Corpus *corpus)
{
    return corpus->utterances.count * sizeof(Utterance) + corpus->bad_rows.count * sizeof(BadRow) +
           corpus->strings.bytes + corpus->labels.keys.bytes;
}

void corpus_free(Corpus *corpus)
{
    free(corpus->utterances.items);
    free(corpus->bad_rows.items);
    arena_free(&corpus->strings);
    string_map_free(&corpus->labels);
    *corpus = (Corpus){0};
}
