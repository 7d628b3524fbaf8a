/* libstapes: transcribe, score and train speech recognisers. docs/library.md is the guide.
 *
 * A function that can fail returns NULL on success, and otherwise an error for the caller to free.
 * Its result, the last argument, is then NULL. Text is UTF-8. The library prints nothing, keeps no
 * pointer to an argument but a callback's context, and every function that frees accepts NULL.
 * A callback must return: no exception or longjmp may leave it. */
#ifndef STAPES_H
#define STAPES_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define STAPES_CHECKED __attribute__((warn_unused_result))

typedef struct StapesError StapesError;
typedef struct StapesSettings StapesSettings;
typedef struct StapesRecord StapesRecord;
typedef struct StapesModel StapesModel;
typedef struct StapesStream StapesStream;

/* Of the library that is running, as "MAJOR.MINOR.PATCH". */
const char *stapes_version(void);

/* ---- Errors ---- */

/* One line that names the cause. It lasts as long as the error. */
const char *stapes_error_message(const StapesError *error);
/* Whether the request was wrong, rather than the files or the machine. */
bool stapes_error_is_usage(const StapesError *error);
void stapes_error_free(StapesError *error);

/* ---- Settings: the command line's options. Where they are const, NULL means none ---- */

/* Never NULL. */
StapesSettings *stapes_settings_new(void);
/* Adds an option as the command line writes it, less the dashes: "max-steps" and "100". One that
 * takes no value there takes "on". The function that is given the settings checks them. */
void stapes_settings_add(StapesSettings *settings, const char *name, const char *value);
/* Receives warnings and remarks, which are otherwise dropped: those of the function that is given
 * the settings, and all later ones of a model that is loaded with them. It is called on any thread,
 * but on one at a time, and must neither call the library nor wait for a thread that does. */
typedef void StapesNotice(void *context, const char *line);
void stapes_settings_on_notice(StapesSettings *settings, StapesNotice *receive, void *context);
void stapes_settings_free(StapesSettings *settings);

/* ---- Records: results, under the keys of the commands' JSON ---- */

/* NaN if the key has no number. */
double stapes_record_number(const StapesRecord *record, const char *key);
/* NULL if the key has no text. The results of this and the next three belong to the record. */
const char *stapes_record_text(const StapesRecord *record, const char *key);
/* A list of records, such as "segments". An absent one is empty, and past its end is NULL. */
size_t stapes_record_count(const StapesRecord *record, const char *key);
const StapesRecord *stapes_record_item(const StapesRecord *record, const char *key, size_t index);
/* The whole, on one line. It lasts until the next such call on this record. */
const char *stapes_record_json(const StapesRecord *record);
void stapes_record_free(StapesRecord *record);

/* ---- Models. Threads may share one, and then take turns ---- */

/* `name` is what --model takes, and the settings are `stapes transcribe`'s. */
STAPES_CHECKED StapesError *stapes_model_load(const char *name, const StapesSettings *settings,
                                              StapesModel **model);
/* The rate in Hz that it hears. Sound at any other is resampled. */
int stapes_model_sample_rate(const StapesModel *model);
/* Its open streams go on working. */
void stapes_model_free(StapesModel *model);

/* One channel of any length, with full scale at 1. The transcript has "text", "language",
 * "segments" with their "start", "end" and "text", and from some models "words". */
STAPES_CHECKED StapesError *stapes_transcribe(StapesModel *model, const float *samples,
                                              size_t count, int rate, StapesRecord **transcript);
STAPES_CHECKED StapesError *stapes_transcribe_file(StapesModel *model, const char *path,
                                                   StapesRecord **transcript);

/* ---- Streams: one recording, transcribed as it arrives. A model may have many ---- */

/* Fails for a model that must hear the whole recording first. */
STAPES_CHECKED StapesError *stapes_stream_open(StapesModel *model, int rate, StapesStream **stream);
/* `text` is what these samples have settled: often "", and never taken back. It lasts until the
 * stream is next used. */
STAPES_CHECKED StapesError *stapes_stream_push(StapesStream *stream, const float *samples,
                                               size_t count, const char **text);
/* Gives the rest of the text. After this, or an error, the stream can only be freed. */
STAPES_CHECKED StapesError *stapes_stream_finish(StapesStream *stream, const char **text);
void stapes_stream_free(StapesStream *stream);

/* ---- Scores, with the keys of `stapes eval --json`: "wer", "cer" and their counts ---- */

/* Transcribes a corpus. The settings are "normalizer" and those that say how `data` is read. */
STAPES_CHECKED StapesError *stapes_score(StapesModel *model, const char *data,
                                         const StapesSettings *settings, StapesRecord **score);
/* Pools `count` pairs of texts. The one setting is "normalizer". */
STAPES_CHECKED StapesError *stapes_score_texts(const char *const *references,
                                               const char *const *hypotheses, size_t count,
                                               const StapesSettings *settings,
                                               StapesRecord **score);

/* ---- Training ---- */

/* Receives each new line of metrics.jsonl on the caller's thread, with the run's planned "steps"
 * added. The record lasts until it returns. Returning false saves the run and stops it. */
typedef bool StapesProgress(void *context, const StapesRecord *line);

/* Does what `stapes train` does with these settings, in this process: it starts the run, or resumes
 * it. The summary has "step", the run's "folder", the path of its best "model", and an "ending" of
 * "finished", "no_gain" or "stopped". `progress` and `summary` may be NULL. */
STAPES_CHECKED StapesError *stapes_train(const StapesSettings *settings, StapesProgress *progress,
                                         void *context, StapesRecord **summary);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
