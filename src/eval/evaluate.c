#include "eval/evaluate.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "data/loader.h"
#include "data/plan.h"
#include "data/stored.h"
#include "eval/matching.h"

/* What --batch-size allows for each place in a batch. A longer recording takes several. */
#define SECONDS_FOR_A_PLACE 30.0

size_t evaluation_batch_end(const EvaluationJob *job, size_t begin)
{
    const Model *model = job->model;
    bool by_count = job->budget == 0;
    size_t most = job->batch_size > 0 ? MIN(begin + job->batch_size, job->count) : job->count;
    double left = by_count ? job->batch_size * SECONDS_FOR_A_PLACE : job->budget;
    double window = (double)model->window_samples / model->sample_rate;
    for (size_t i = begin; i < most; i++) {
        left -= plan_cost(fmin(job->utterances[i].seconds, window), by_count ? 0 : job->quadratic);
        if (left < 0) {
            return MAX(i, begin + 1);
        }
        if (job->group_ends && job->group_ends[i]) {
            return i + 1;
        }
    }
    return most;
}

size_t evaluation_ahead(const EvaluationJob *job)
{
    size_t batches = 0;
    for (size_t done = 0; done < job->count; done = evaluation_batch_end(job, done)) {
        batches++;
    }
    return batches > 0 ? CEIL_DIV(job->count, batches) : 1;
}

static void load_example(void *context, size_t index, void *item)
{
    const EvaluationJob *job = context;
    Example *example = item;
    ExampleRecipe recipe = {.labels = job->with_loss};
    *example = example_load(job->model, &job->utterances[index], 0, recipe);
    if (example->misfit) {
        tokens_free(&example->labels);
        tokens_free(&example->second_labels);
        memset(example->counts, 0, sizeof example->counts);
    }
}

static bool all_readable(const Example *examples, int count, Error *error)
{
    for (const Example *example = examples; example < examples + count; example++) {
        const Utterance *utterance = example->utterance;
        if (example->problem) {
            error_set(error, "%s", example->problem);
            return utterance->list && FAIL_WITHIN(error, "%s:%d", utterance->list, utterance->line);
        }
    }
    return true;
}

static bool is_silent(const Voices *heard)
{
    bool silent = true;
    for (int i = 0; i < heard->count; i++) {
        silent &= heard->texts[i][0] == '\0';
    }
    return silent;
}

/* One transcript for each head. */
static void take_transcripts(const EvaluationJob *job, const Utterance *utterance,
                             const Transcript *transcripts, Evaluation *result)
{
    result->cut += transcripts[0].cut || (transcripts[0].second && transcripts[0].second->cut);
    AUTO(voices_free)
    Voices said = job->normalizer ? voices_said(job->model, utterance) : (Voices){0};
    for (int head = 0; said.count > 0 && head < job->model->head_count; head++) {
        AUTO(voices_free) Voices heard = voices_heard(&transcripts[head]);
        AUTO(matching_free) Matching matching = matching_of(job->normalizer, &said, &heard);
        Score score = matching_score(&matching);
        score_join(&result->scores[head], &score);
        result->empty[head] += is_silent(&heard);
        if (head == 0 && job->with_letters) {
            Edits letters = matching_letters(job->normalizer, &matching);
            edits_join(&result->letters, &letters);
        }
    }
    if (job->take) {
        job->take(job->context, utterance, &transcripts[0]);
    }
}

static bool evaluate_batch(const EvaluationJob *job, Loader *loader, int count, double *counts,
                           Evaluation *result, Error *error)
{
    const Model *model = job->model;
    size_t heads = model->head_count;
    AUTO_FREE Example *examples = allocate(count, sizeof *examples);
    AUTO_FREE Transcript *transcripts = allocate(count * heads, sizeof *transcripts);
    for (int i = 0; i < count; i++) {
        loader_take(loader, &examples[i]);
        result->misfits += examples[i].misfit != NULL;
    }
    Loss losses[MAX_LOSSES];
    for (int kind = 0; kind < model->loss_count; kind++) {
        losses[kind] = (Loss){.total = kind};
        for (int i = 0; i < count; i++) {
            counts[kind] += examples[i].counts[kind];
        }
    }
    bool ok = all_readable(examples, count, error) &&
              model->family->transcribe(model, job->graph, examples, count,
                                        job->with_loss ? losses : NULL, transcripts, error);
    for (int i = 0; i < count; i++) {
        if (ok) {
            take_transcripts(job, examples[i].utterance, &transcripts[i * heads], result);
        }
        for (size_t head = 0; head < heads; head++) {
            transcript_free(&transcripts[i * heads + head]);
        }
        example_free(&examples[i]);
    }
    return ok;
}

/* Moves the graph's totals, and the counts that go with them, into the result. */
static void collect_losses(const EvaluationJob *job, double *counts, Evaluation *result)
{
    double sums[GRAPH_TOTALS];
    double means[MAX_LOSSES];
    graph_collect(job->graph, sums);
    model_means(job->model, sums, counts, means);
    for (int kind = 0; kind < job->model->loss_count; kind++) {
        if (!result->grouped) {
            result->loss_sums[kind] += sums[kind];
            result->loss_counts[kind] += counts[kind];
        } else if (counts[kind] > 0) {
            result->loss_sums[kind] += means[kind];
            result->loss_counts[kind]++;
        }
        counts[kind] = 0;
    }
}

bool evaluation_check_references(const Model *model, const Utterance *utterances, size_t count,
                                 Error *error)
{
    for (const Utterance *row = utterances; row < utterances + count; row++) {
        if (row_output_count(row) > MAX_VOICES) {
            return FAIL(error, "%s:%d: utterance %s has %d outputs, and at most %d can be scored",
                        row->list, row->line, row->stored->id, row_output_count(row), MAX_VOICES);
        }
        AUTO(voices_free) Voices said = voices_said(model, row);
        if (said.count == 0) {
            return FAIL(error,
                        "%s:%d: utterance %s has neither a \"text\" nor tokens of this model to "
                        "be scored against",
                        row->list, row->line, row->stored->id);
        }
    }
    return true;
}

bool evaluate(const EvaluationJob *job, Evaluation *result, Error *error)
{
    *result = (Evaluation){.grouped = job->group_ends != NULL};
    if (job->normalizer &&
        !evaluation_check_references(job->model, job->utterances, job->count, error)) {
        return false;
    }
    job->graph->training = false;
    job->graph->recording = false;
    Loader *loader = loader_start(&(LoaderJob){
        .load = load_example,
        .discard = example_free,
        .context = (void *)job,
        .item_size = sizeof(Example),
        .end = job->count,
        .ahead = evaluation_ahead(job),
        .workers = job->workers,
    });
    double counts[MAX_LOSSES] = {0};
    bool ok = true;
    for (size_t done = 0; ok && done < job->count && !result->stopped;) {
        int count = (int)(evaluation_batch_end(job, done) - done);
        progress_update(&(Progress){job->label, done, job->count});
        ok = evaluate_batch(job, loader, count, counts, result, error);
        done += count;
        if (job->group_ends && job->group_ends[done - 1]) {
            collect_losses(job, counts, result);
        }
        result->stopped = done < job->count && job->should_stop && job->should_stop(job->context);
    }
    progress_end();
    loader_stop(loader);
    collect_losses(job, counts, result);
    return ok;
}

void evaluation_add(Evaluation *total, const Evaluation *part)
{
    for (int head = 0; head < MAX_HEADS; head++) {
        score_join(&total->scores[head], &part->scores[head]);
        total->empty[head] += part->empty[head];
    }
    for (int kind = 0; kind < MAX_LOSSES; kind++) {
        total->loss_sums[kind] += part->loss_sums[kind];
        total->loss_counts[kind] += part->loss_counts[kind];
    }
    edits_join(&total->letters, &part->letters);
    total->grouped |= part->grouped;
    total->misfits += part->misfits;
    total->cut += part->cut;
}

void evaluation_means(const Model *model, const Evaluation *result, double *means)
{
    if (!result->grouped) {
        model_means(model, result->loss_sums, result->loss_counts, means);
        return;
    }
    for (int kind = 0; kind < model->loss_count; kind++) {
        double groups = result->loss_counts[kind];
        means[kind] = groups > 0 ? result->loss_sums[kind] / groups : NAN;
    }
}

double evaluation_loss(const Model *model, const Evaluation *result)
{
    double means[MAX_LOSSES];
    evaluation_means(model, result, means);
    return model_objective(model, means);
}
