/* ESPnet's `log`, its curves and its TensorBoard scalars: all follow from the lines of
 * metrics.jsonl.
 *
 * An entry has the means of the steps since the one before. It ends at a multiple of the report
 * interval and at each validation, so that no entry mixes the scores of two epochs. */
#pragma once

#include "formats/json.h"
#include "formats/tensorboard.h"

#define JOURNAL_FILE "log"

typedef struct Journal Journal;

/* By the flags of asr_train. `events` is borrowed, and may be NULL. */
Journal *journal_new(json_object *arguments, const char *folder, EventFile *events);
void journal_free(Journal *journal);

/* Takes the next line. At the end of a report interval it also writes the log, unless the line is
 * `old`; but a long log waits for several, so that the cost of a step has a bound. */
bool journal_add(Journal *journal, json_object *line, bool old, Error *error);

/* Writes the log, with the steps since the last entry as one more, and any curves that have grown.
 */
bool journal_write(Journal *journal, Error *error);
