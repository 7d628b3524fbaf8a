/* The statistics of the filter banks that are made for the user. */
#pragma once

#include "audio/preprocess.h"
#include "data/corpus.h"

/* Gives a row's sound as the steps take it, on many threads at once. */
typedef bool SoundReader(const void *context, const Utterance *utterance, Features *sound,
                         Error *error);

typedef struct StatisticsJob {
    const Corpus *corpus;
    SoundReader *read;
    const void *context;
    const Preprocess *filters;
    size_t bins;
    int workers;
} StatisticsJob;

/* Fills an empty matrix with Kaldi's sums, which the caller frees even after a failure. They are of
 * rows spread evenly over the corpus, or all of a small one, and the same for any number of
 * workers. Rows that cannot be read are passed over, unless none can. */
bool statistics_gather(const StatisticsJob *job, StoredMatrix *sums, Error *error);
