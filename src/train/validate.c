#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "eval/matching.h"
#include "tensor/exchange.h"
#include "train/reporter.h"

enum { SAMPLES_TO_SHOW = 3, SAMPLE_BYTES = 160 };

/* The same few utterances each time, spread over the set, so that the user can watch them mend. */
typedef struct Watch {
    const Trainer *trainer;
    const Corpus *corpus;
    Buffer lines; /* each with its terminator */
    Buffer texts; /* likewise, of all its rows, for the report */
} Watch;

static void add_line(Watch *watch, const char *label, const char *text)
{
    int length = 0;
    while (text[length] && (length < SAMPLE_BYTES || (text[length] & 0xC0) == 0x80)) {
        length++;
    }
    buffer_printf(&watch->lines, "  %s %.*s%s", label, length, text, text[length] ? "..." : "");
    buffer_append(&watch->lines, "", 1);
}

static void take_sample(void *context, const Utterance *utterance, const Transcript *transcript)
{
    Watch *watch = context;
    size_t every = CEIL_DIV(watch->corpus->utterances.count, SAMPLES_TO_SHOW);
    AUTO(voices_free) Voices heard = voices_heard(transcript);
    for (int i = 0; i < heard.count; i++) {
        buffer_append(&watch->texts, heard.texts[i], strlen(heard.texts[i]) + 1);
    }
    if ((size_t)(utterance - watch->corpus->utterances.items) % every != 0) {
        return;
    }
    AUTO(voices_free) Voices said = voices_said(watch->trainer->model, utterance);
    AUTO(matching_free) Matching matching = matching_of(watch->trainer->normalizer, &said, &heard);
    for (int i = 0; i < matching.count; i++) {
        add_line(watch, "ref:", matching.said[i]);
        add_line(watch, "hyp:", matching.heard[matching_partner(&matching, UNIT_CHARACTERS, i)]);
    }
}

static bool should_stop(void *context)
{
    const Trainer *trainer = ((const Watch *)context)->trainer;
    return ranks_ask_around(trainer->ranks, trainer_should_stop(trainer));
}

static Scores scores_of(double loss, const Score *score)
{
    return (Scores){{loss, error_rate(&score->words), error_rate(&score->characters),
                     error_rate(&score->mixed)}};
}

static Scores head_scores(const Model *model, const Evaluation *result, int head)
{
    double means[MAX_LOSSES];
    evaluation_means(model, result, means);
    double loss = NAN;
    for (int kind = 0; kind < model->loss_count; kind++) {
        loss = string_equal(model->losses[kind].name, model->heads[head]) ? means[kind] : loss;
    }
    return scores_of(loss, &result->scores[head]);
}

/* Without Chinese or Japanese, MER only repeats WER. The caller frees it. */
static char *rates_text(const Score *score)
{
    AUTO_FREE char *mixed = string_format(", MER %.2f%%", 100 * error_rate(&score->mixed));
    return string_format("WER %.2f%%, CER %.2f%%%s", 100 * error_rate(&score->words),
                         100 * error_rate(&score->characters), score->han_or_kana ? mixed : "");
}

static void show(const Trainer *trainer, const char *name, const Evaluation *result,
                 const Watch *watch)
{
    const Model *model = trainer->model;
    size_t count = watch->corpus->utterances.count;
    if (result->misfits > 0 && !trainer->validated) {
        notice("%s: %zu of %zu rows have too few frames for their text, or no tokens; they count "
               "in the error rates, but not in the loss",
               name, result->misfits, count);
    }
    AUTO_FREE char *rates = rates_text(&result->scores[0]);
    AUTO(buffer_free) Buffer more = {0};
    double means[MAX_LOSSES];
    evaluation_means(model, result, means);
    for (int kind = 0; kind < model->loss_count; kind++) {
        if (model->losses[kind].gauge && !string_ends_with(model->losses[kind].name, "_loss")) {
            buffer_printf(&more, ", %s %.2f%%", model->losses[kind].name, 100 * means[kind]);
        }
    }
    if (result->cut) {
        buffer_printf(&more, "; %zu of %zu ran to the token limit", result->cut, count);
    }
    notice("step %" PRId64 ", %s: loss %.4f, %s%s", trainer->state.step, name,
           evaluation_loss(model, result), rates, more.data ? more.data : "");
    for (int head = 0; model->head_count > 1 && head < model->head_count; head++) {
        double own = head_scores(model, result, head).of[MEASURE_LOSS];
        AUTO_FREE char *loss = string_format("loss %.4f, ", own);
        AUTO_FREE char *own_rates = rates_text(&result->scores[head]);
        notice("  %s: %s%s", model->heads[head], isnan(own) ? "" : loss, own_rates);
    }
    for (size_t at = 0; at < watch->lines.length; at += strlen(watch->lines.data + at) + 1) {
        notice("%s", watch->lines.data + at);
    }
}

const Corpus *validation_rows(const Trainer *trainer, size_t set)
{
    return trainer->group_ends ? &trainer->grouped : &trainer->validation[set].corpus;
}

/* The first row of a rank's share. Some models' work goes by the rows and some by the seconds, so
 * the two count alike. A group stays whole. */
static size_t share_start(const Trainer *trainer, size_t index, int rank)
{
    const Dataset *set = &trainer->validation[index];
    const Corpus *corpus = validation_rows(trainer, index);
    int ranks = ranks_count(trainer->ranks);
    double mean = set->seconds / (double)corpus->utterances.count;
    double wanted = 2 * set->seconds * rank / ranks;
    size_t row = 0;
    for (double passed = 0; row < corpus->utterances.count; row++) {
        double work = mean + corpus->utterances.items[row].seconds;
        bool may_cut = !trainer->group_ends || row == 0 || trainer->group_ends[row - 1];
        if (rank < ranks && passed + work / 2 >= wanted && may_cut) {
            break;
        }
        passed += work;
    }
    return row;
}

EvaluationJob validation_job(const Trainer *trainer, size_t set, int rank)
{
    const Settings *settings = trainer->settings;
    const Corpus *corpus = validation_rows(trainer, set);
    size_t first = share_start(trainer, set, rank);
    size_t end = share_start(trainer, set, rank + 1);
    /* Without a tape, twice the training batch still takes less memory. */
    double scale = (settings->recompute ? 1.0 : 2.0) / MAX(trainer->validation_parts, 1);
    int64_t rows = settings->bd > 0 ? settings->max_batch_size : settings->batch_size;
    return (EvaluationJob){
        .model = trainer->model,
        .graph = trainer->graph,
        .utterances = corpus->utterances.items + first,
        .count = end - first,
        .batch_size = (int)ceil((double)rows * scale),
        .budget = settings->bd * scale,
        .quadratic = settings->quadratic_duration,
        .group_ends = trainer->group_ends ? trainer->group_ends + first : NULL,
        .workers = (int)settings->workers,
        .normalizer = trainer->normalizer,
        .with_loss = true,
        .with_letters = regimen_rules(trainer),
    };
}

static Evaluation of_all_ranks(Ranks *ranks, const Evaluation *own)
{
    AUTO_FREE Evaluation *parts = allocate(ranks_count(ranks), sizeof *parts);
    ranks_gather(ranks, own, sizeof *own, parts);
    Evaluation total = {0};
    for (int rank = 0; rank < ranks_count(ranks); rank++) {
        evaluation_add(&total, &parts[rank]);
    }
    return total;
}

static bool validate_set(const Trainer *trainer, size_t set, Evaluation *result, Buffer *texts,
                         Error *error)
{
    const char *name = trainer->state.sets.items[set];
    Watch watch = {trainer, validation_rows(trainer, set)};
    AUTO_FREE char *label = string_format("validating %s", name);
    EvaluationJob job = validation_job(trainer, set, ranks_own(trainer->ranks));
    job.label = label;
    job.take = take_sample;
    job.should_stop = should_stop;
    job.context = &watch;
    bool ok = evaluate(&job, result, error);
    if (!graph_in_step(trainer->graph)) {
        ok = graph_check(trainer->graph, error);
    } else {
        result->stopped = ranks_finish_asking(trainer->ranks, !ok || result->stopped);
        ok = ranks_agree(trainer->ranks, ok, error);
    }
    if (ok && !result->stopped) {
        *result = of_all_ranks(trainer->ranks, result);
        ranks_collect(trainer->ranks, &watch.lines);
        ranks_collect(trainer->ranks, &watch.texts);
        buffer_append(texts, watch.texts.data, watch.texts.length);
        show(trainer, name, result, &watch);
    }
    buffer_free(&watch.texts);
    buffer_free(&watch.lines);
    return ok;
}

static double empty_share(const Evaluation *result, int head)
{
    return (double)result->empty[head] / (double)MAX(result->scores[head].utterances, 1);
}

static json_object *line_of(const Trainer *trainer, size_t set, const Scores *scores,
                            const Evaluation *result)
{
    const Model *model = trainer->model;
    json_object *line = metrics_line("val", trainer->state.step);
    json_set_string(line, "set", trainer->state.sets.items[set]);
    scores_add_to_json(scores, line);
    json_set_real(line, "empty", empty_share(result, 0));
    for (int head = 0; model->head_count > 1 && head < model->head_count; head++) {
        Scores own = head_scores(model, result, head);
        for (Measure measure = 0; measure < MEASURE_COUNT; measure++) {
            metrics_add_part(line, model->heads[head], measure, own.of[measure]);
        }
        AUTO_FREE char *key = string_format("%s_empty", model->heads[head]);
        json_set_real(line, key, empty_share(result, head));
    }
    if (model->head_count == 1) {
        double means[MAX_LOSSES];
        evaluation_means(model, result, means);
        metrics_add_losses(line, model, means);
    }
    if (regimen_rules(trainer)) {
        json_set_real(line, "ler", error_rate(&result->letters));
        json_set_int(line, "epoch", trainer->state.epoch);
    }
    return line;
}

static bool validate_sets(Trainer *trainer, Error *error)
{
    RunState *state = &trainer->state;
    AUTO_FREE Evaluation *results = allocate(state->sets.count, sizeof *results);
    AUTO_FREE Scores *scores = allocate(state->sets.count, sizeof *scores);
    AUTO(buffer_free) Buffer texts = {0};
    for (size_t set = 0; set < state->sets.count; set++) {
        if (!validate_set(trainer, set, &results[set], &texts, error)) {
            return FAIL_WITHIN(error, "validation at step %" PRId64, state->step);
        }
        if (results[set].stopped) {
            return true;
        }
        scores[set] =
            scores_of(evaluation_loss(trainer->model, &results[set]), &results[set].scores[0]);
    }
    if (state->step == 0 && isnan(scores[0].of[state->monitor])) {
        return FAIL(error, "no row of %s fits the model whole, so it has no loss to monitor",
                    state->sets.items[0]);
    }
    for (size_t set = 0; set < state->sets.count; set++) {
        json_object *line = line_of(trainer, set, &scores[set], &results[set]);
        if (!ranks_agree(trainer->ranks, metrics_write(trainer->metrics, line, error), error)) {
            return false;
        }
    }
    AUTO_JSON json_object *figures = line_of(trainer, 0, scores, results);
    array_push(&state->validations, (Validation){state->step, TAKE(scores)});
    regimen_note_validation(trainer, figures);
    reporter_note_validation(trainer->reporter, &texts);
    trainer->validated = true;
    const TrainObserver *observer = &trainer->hooks.observer;
    RunView view = trainer_view(trainer);
    return trainer_agree(
        trainer, !observer->validated || observer->validated(observer->context, &view, error),
        error);
}

bool validate(Trainer *trainer, Error *error)
{
    exchange_gather_all(trainer->model->parameters.exchange);
    bool ok = validate_sets(trainer, error);
    exchange_release_all(trainer->model->parameters.exchange);
    return ok;
}
