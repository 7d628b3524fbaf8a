/* The transcripts of a few validations, kept in the run folder so that the report outlasts a
 * resume. They are no part of a checkpoint, and a run does without any that are missing. */
#pragma once

#include "eval/comparison.h"
#include "train/run_folder.h"

/* `texts` is as reporter_note_validation takes it. */
bool transcripts_keep(const RunFolder *folder, int64_t step, const Buffer *texts, Error *error);
bool transcripts_exist(const RunFolder *folder, int64_t step);
/* Removes those of all other steps. */
void transcripts_prune(const RunFolder *folder, const int64_t *steps, size_t count);

/* Scores one set's, which begin at row `first` of all the sets'. The result is none unless they
 * come to the `expected` error rates, as those of a future that a resume gave up would not. */
Attempt transcripts_recall(const RunFolder *folder, int64_t step, const Comparison *set,
                           size_t first, const Scores *expected);
