#include "models/statistics.h"

#include "base/log.h"
#include "data/loader.h"

enum { MOST_ROWS = 4000, ROWS_AHEAD = 64 };

typedef struct RowSums {
    StoredMatrix sums;
    char *problem;
} RowSums;

static size_t sample_size(const StatisticsJob *job)
{
    return MIN(job->corpus->utterances.count, (size_t)MOST_ROWS);
}

static void sum_row(void *context, size_t index, void *item)
{
    const StatisticsJob *job = context;
    RowSums *row = item;
    const Utterance *utterance =
        &job->corpus->utterances.items[index * job->corpus->utterances.count / sample_size(job)];
    AUTO(features_free) Features features = {0};
    Error error;
    if (!job->read(job->context, utterance, &features, &error)) {
        row->problem = string_format("%s:%d: %s", utterance->list, utterance->line, error.message);
        return;
    }
    row->sums = matrix_new(2, job->bins + 1);
    double *sums = row->sums.values;
    double *squares = sums + row->sums.columns;
    const float *value = features.values;
    for (size_t frame = 0; frame < features.shape.rows; frame++) {
        for (size_t bin = 0; bin < job->bins; bin++, value++) {
            sums[bin] += *value;
            squares[bin] += (double)*value * *value;
        }
    }
    sums[job->bins] = (double)features.shape.rows;
}

bool statistics_gather(const StatisticsJob *job, StoredMatrix *sums, Error *error)
{
    size_t rows = sample_size(job);
    *sums = matrix_new(2, job->bins + 1);
    /* Every row is taken, so none is ever discarded. */
    Loader *loader = loader_start(&(LoaderJob){.load = sum_row,
                                               .context = (void *)job,
                                               .item_size = sizeof(RowSums),
                                               .end = rows,
                                               .ahead = ROWS_AHEAD,
                                               .workers = job->workers});
    error_set(error, "there are no rows");
    for (size_t done = 0; done < rows; done++) {
        RowSums row;
        loader_take(loader, &row);
        for (size_t i = 0; i < row.sums.rows * row.sums.columns; i++) {
            sums->values[i] += row.sums.values[i];
        }
        if (row.problem) {
            error_set(error, "%s", row.problem);
        }
        matrix_free(&row.sums);
        free(row.problem);
        progress_update(&(Progress){"gathering statistics", done + 1, rows});
    }
    progress_end();
    loader_stop(loader);
    return sums->values[job->bins] > 0 ||
           FAIL_WITHIN(error, "no training row gave statistics for the features");
}
