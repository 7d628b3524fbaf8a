/* The statistics of the filter banks that are made for the user. */
#pragma once

#include "audio/features.h"
#include "data/corpus.h"

/* Gives a row's features, [frames, bins], on many threads at once. */
typedef bool FeatureReader(const void *context, const Utterance *utterance, Features *features,
                           Error *error);

typedef struct StatisticsJob {
    const Corpus *corpus;
    FeatureReader *read;
    const void *context;
    size_t bins;
    int workers;
} StatisticsJob;

/* Fills an empty matrix with Kaldi's sums, which the caller frees even after a failure. They are of
 * rows spread evenly over the corpus, or all of a small one, and the same for any number of
 * workers. Rows that cannot be read are passed over, unless none can. */
bool statistics_gather(const StatisticsJob *job, StoredMatrix *sums, Error *error);
