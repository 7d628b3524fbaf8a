/* The training loop. */
#include "train/train.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "settings/wording.h"
#include "train/checkpoint.h"
#include "train/reporter.h"

enum { MOST_SKIPS_IN_A_ROW = 5 };

/* What only this process knows: none of it can alter the result. */
typedef struct Loop {
    bool saved; /* a checkpoint holds the state as it is */
    bool save_failed;
    int skips_in_a_row;
    double loss; /* these three are running means, for the progress bar */
    double step_seconds;
    double audio_seconds;
    double pause_seconds; /* spent on validation and saving, over `steps` steps */
    int64_t steps;
} Loop;

bool trainer_agree(const Trainer *trainer, bool ok, Error *error)
{
    if (!trainer->graph || graph_in_step(trainer->graph)) {
        return ranks_agree(trainer->ranks, ok, error);
    }
    if (ok) {
        *error = trainer->graph->error;
    }
    if (trainer->ranks && trainer->hooks.abandon) {
        trainer->hooks.abandon(trainer->hooks.context, trainer->ranks, error);
    }
    return false;
}

static bool stop_requested(const Trainer *trainer)
{
    const TrainHooks *hooks = &trainer->hooks;
    return hooks->stop_requested && hooks->stop_requested(hooks->context);
}

bool trainer_should_stop(const Trainer *trainer)
{
    /* The limit waits for one piece of work, so that a run that is restarted again and again ends.
     */
    double limit = trainer->settings->time_limit;
    return stop_requested(trainer) ||
           (limit > 0 && trainer->advanced && clock_seconds() - trainer->started >= limit);
}

RunView trainer_view(const Trainer *trainer)
{
    const Corpus *validation = trainer->state.sets.count ? &trainer->validation[0].corpus : NULL;
    return (RunView){&trainer->state, trainer->model,       trainer->graph,
                     validation,      trainer->folder.path, trainer->last_step};
}

bool trainer_settle(const Trainer *trainer, const RunState *state, Error *error)
{
    const TrainObserver *observer = &trainer->hooks.observer;
    RunView view = trainer_view(trainer);
    AUTO_FREE char *checkpoint = run_folder_checkpoint(&trainer->folder, state->step);
    return run_folder_settle(&trainer->folder, state, trainer->settings, error) &&
           (!observer->saved || observer->saved(observer->context, &view, checkpoint, error));
}

static void show_progress(const Trainer *trainer, Loop *loop, double loss, double step_seconds,
                          double audio_seconds)
{
    double weight = fmax(1.0 / (double)++loop->steps, 0.1);
    loop->loss += weight * (loss - loop->loss);
    loop->step_seconds += weight * (step_seconds - loop->step_seconds);
    loop->audio_seconds += weight * (audio_seconds - loop->audio_seconds);
    AUTO_FREE char *detail =
        string_format("loss %.3f, %.2f s a step, %.1fx real time", loop->loss, loop->step_seconds,
                      loop->audio_seconds / loop->step_seconds);
    double steps_left = (double)(trainer->last_step - trainer->state.step);
    double seconds_left =
        steps_left * (loop->step_seconds + loop->pause_seconds / (double)loop->steps);
    progress_update(&(Progress){"training", trainer->state.step, trainer->last_step,
                                .detail = detail, .seconds_left = seconds_left});
}

static bool report_skip(Trainer *trainer, Loop *loop, const Batch *batch, Error *error)
{
    json_object *line = metrics_line("skip", trainer->state.step);
    json_object *rows = json_object_new_array();
    json_object_object_add(line, "rows", rows);
    AUTO(buffer_free) Buffer names = {0};
    for (size_t i = 0; i < batch->rows.count; i++) {
        const Utterance *utterance = batch->rows.items[i];
        AUTO_FREE char *name = string_format("%s:%d", utterance->list, utterance->line);
        json_object_array_add(rows, json_object_new_string(name));
        buffer_printf(&names, " %s", name);
    }
    notice("warning: step %" PRId64 " changes nothing, because %s%s", trainer->state.step,
           batch->rows.count ? "the loss, the gradient or a statistic is not finite on"
                             : "none of its rows is usable",
           batch->rows.count ? names.data : "");
    loop->skips_in_a_row += batch->rows.count > 0;
    Wording wording = wording_for(trainer->settings);
    return metrics_write(trainer->metrics, line, error) &&
           (loop->skips_in_a_row < MOST_SKIPS_IN_A_ROW ||
            FAIL(error,
                 "%d steps in a row were not finite; the model has diverged, so start again with a "
                 "lower %s and another %s",
                 MOST_SKIPS_IN_A_ROW, wording.rate ? wording.rate : "rate", wording.folder));
}

static bool log_step(Trainer *trainer, const Batch *batch, const StepResult *result, int64_t epoch,
                     double seconds, double waited, Error *error)
{
    const Model *model = trainer->model;
    json_object *line = metrics_line("train", trainer->state.step);
    json_set_int(line, "epoch", epoch);
    json_set_real(line, "loss", result->loss);
    metrics_add_losses(line, model, result->losses);
    json_set_real(line, "lr", schedule_rate(&trainer->schedule, trainer->state.step - 1));
    if (trainer->optimizer->method == METHOD_ADADELTA) {
        json_set_real(line, "eps", trainer->optimizer->epsilon);
    }
    json_set_real(line, "grad_norm", result->gradient_norm);
    json_set_int(line, "utterances", (int64_t)batch->rows.count);
    json_set_real(line, "audio_seconds", round(batch->seconds * 1e3) / 1e3);
    json_set_real(line, "step_seconds", round(seconds * 1e6) / 1e6);
    json_set_real(line, "wait_seconds", round(waited * 1e6) / 1e6);
    json_set_int(line, "flops", (int64_t)result->flops);
    if (trainer->ranks) {
        json_set_int(line, "bytes_sent", (int64_t)ranks_take_bytes_sent(trainer->ranks));
    }
    regimen_note_step(trainer, line);
    return metrics_write(trainer->metrics, line, error);
}

static StepJob job_for(const Trainer *trainer, const Batch *batch)
{
    const RunState *state = &trainer->state;
    uint64_t key = random_key(trainer->settings->seed, RANDOM_STEP, state->step);
    return (StepJob){
        .model = trainer->model,
        .graph = trainer->graph,
        .optimizer = trainer->optimizer,
        .examples = batch->examples.items,
        .count = (int)batch->examples.count,
        .pass_ends = batch->pass_ends.items,
        .pass_count = (int)batch->pass_ends.count,
        .stand_in = &trainer->stand_in,
        .key = random_redrawn(key, state->redraw),
        .update = state->updates - state->moments_from + 1,
        .rate = schedule_rate(&trainer->schedule, state->step),
        .clip = trainer->settings->clip,
        .noise = regimen_noise(trainer, (int)batch->pass_ends.count),
        .room = trainer->ample && !batch->unforeseen ? 0 : trainer->room,
        .may_split_batch_norm = true,
    };
}

static bool take_step(Trainer *trainer, Loop *loop, Error *error)
{
    RunState *state = &trainer->state;
    double began = clock_seconds();
    int64_t epoch = state->epoch;
    int64_t position = state->position;
    AUTO(batch_free) Batch batch = {0};
    if (!feed_next(trainer, &batch, error)) {
        return false;
    }
    double waited = clock_seconds() - began;
    profiler_note(trainer->profiler, "waiting for data", began);
    ranks_take_bytes_sent(trainer->ranks);
    trainer->optimizer->epsilon = regimen_epsilon(trainer);
    StepJob job = job_for(trainer, &batch);
    StepResult result;
    bool stepped = train_step(&job, &result, error);
    memory_repay(trainer, batch.excess);
    if (!trainer_agree(trainer, memory_review_step(trainer, &result.fit, error), error) ||
        !stepped) {
        /* The batch was not taken, and a checkpoint must not say otherwise. */
        state->epoch = epoch;
        state->position = position;
        return false;
    }
    state->step++;
    state->updates += result.updated;
    trainer->advanced = true;
    loop->saved = false;
    if (!result.updated) {
        return report_skip(trainer, loop, &batch, error);
    }
    loop->skips_in_a_row = 0;

    double seconds = clock_seconds() - began;
    show_progress(trainer, loop, result.loss, seconds, batch.seconds);
    return metrics_time_step(trainer->metrics, state->step, seconds, waited, error) &&
           (state->step % trainer->settings->log_interval != 0 ||
            log_step(trainer, &batch, &result, epoch, seconds, waited, error));
}

static bool take_profiled_step(Trainer *trainer, Loop *loop, Error *error)
{
    profiler_begin_step(trainer->profiler);
    bool ok = take_step(trainer, loop, error);
    profiler_end_step(trainer->profiler);
    return trainer_agree(trainer, ok && profiler_write_if_full(trainer->profiler, error), error);
}

/* The state as a checkpoint has it. It borrows all that it points to. */
static RunState state_to_save(const Trainer *trainer)
{
    RunState state = trainer->state;
    state.moments_from = trainer->settings->no_save_optim ? state.updates : state.moments_from;
    state.redraw = trainer->settings->no_save_rng ? REDRAW_UNSAVED : state.redraw;
    return state;
}

static bool save(Trainer *trainer, Loop *loop, Error *error)
{
    if (loop->saved) {
        return true;
    }
    Ranks *ranks = trainer->ranks;
    bool follows = !ranks_leads(ranks);
    RunState state = state_to_save(trainer);
    AUTO_FREE char *folder = run_folder_checkpoint(&trainer->folder, state.step);
    bool ok = follows || (metrics_sync(trainer->metrics, error) && dropped_write(trainer, error));
    ok = ranks_agree(ranks, ok, error) &&
         checkpoint_save(folder, trainer->graph, trainer->model, trainer->optimizer, &state,
                         error) &&
         ranks_agree(ranks, follows || trainer_settle(trainer, &state, error), error);
    loop->saved = ok;
    loop->save_failed = !ok;
    return ok;
}

static bool is_due(const Trainer *trainer, int64_t interval)
{
    const RunState *state = &trainer->state;
    if (regimen_rules(trainer) && state->position == 0) {
        return state->step > 0;
    }
    return interval == EVERY_EPOCH ? state->position == 0 : state->step % interval == 0;
}

static bool awaits_validation(const Trainer *trainer)
{
    const RunState *state = &trainer->state;
    return state->sets.count > 0 && !state_validation_at(state, state->step) &&
           (is_due(trainer, trainer->settings->val_interval) || state->step >= trainer->last_step);
}

/* Does what is due between two steps. It depends on the state alone, so a run that resumes picks
 * up whatever the one before left undone. */
static bool pause_between_steps(Trainer *trainer, Loop *loop, Error *error)
{
    const RunState *state = &trainer->state;
    double began = clock_seconds();
    bool worth_saving = state->step > 0 && is_due(trainer, trainer->settings->save_interval);
    if (awaits_validation(trainer) && !ranks_any(trainer->ranks, stop_requested(trainer))) {
        if (!validate(trainer, error)) {
            return false;
        }
        const Validation *validation = state_validation_at(state, state->step);
        if (validation) {
            trainer->advanced = true;
            loop->saved = false;
            worth_saving |= state_rank(state, validation) < (size_t)trainer->settings->keep_best;
            if (!regimen_judge_epoch(trainer, error)) {
                loop->save_failed = true; /* the weights may be neither the old nor the new */
                return false;
            }
        }
    }
    bool ok = !worth_saving || save(trainer, loop, error);
    reporter_refresh(trainer->reporter);
    loop->pause_seconds += loop->steps > 0 ? clock_seconds() - began : 0;
    return ok;
}

static bool has_ended(const Trainer *trainer, Ending *ending)
{
    const Settings *settings = trainer->settings;
    *ending = ENDED_ON_REQUEST;
    if (awaits_validation(trainer)) { /* it was stopped */
        return true;
    }
    if (trainer->state.step >= trainer->last_step) {
        *ending = ENDED_AS_PLANNED;
    } else if (settings->patience > 0 &&
               state_stale_validations(&trainer->state, settings->regimen.stop_on,
                                       settings->min_delta) >= settings->patience) {
        *ending = ENDED_WITHOUT_GAIN;
    }
    return *ending != ENDED_ON_REQUEST || ranks_any(trainer->ranks, trainer_should_stop(trainer));
}

static Circumstances circumstances_of(const Trainer *trainer)
{
    return (Circumstances){
        .settings = trainer->settings,
        .decoder = trainer->model->heads[0],
        .weighs_heads = trainer->model->head_count > 1 || regimen_rules(trainer),
        .starts_untrained = trainer->state.starts_untrained,
        /* A regimen's criterion may well gain while the loss rises. */
        .monitor = regimen_rules(trainer) ? MEASURE_CER : trainer->state.monitor,
        .warmup = trainer->schedule.warmup,
        .last_step = trainer->last_step,
    };
}

static bool run(Trainer *trainer, Ending *ending, Error *error)
{
    Loop loop = {.saved = trainer->resumed};
    if (trainer->settings->profile) {
        trainer->profiler = profiler_new(trainer->graph, trainer->folder.path,
                                         trainer->last_step - trainer->state.step);
    }
    metrics_diagnose(trainer->metrics, circumstances_of(trainer));
    if (trainer->hooks.begin) {
        trainer->hooks.begin(trainer->hooks.context);
    }
    trainer->reporter = reporter_open(trainer);
    while (pause_between_steps(trainer, &loop, error)) {
        if (has_ended(trainer, ending)) {
            return save(trainer, &loop, error) &&
                   ranks_agree(trainer->ranks, profiler_finish(trainer->profiler, error), error) &&
                   (trainer->state.updates > 0 || *ending == ENDED_ON_REQUEST ||
                    FAIL(error, "every step was skipped, so the model has not changed"));
        }
        if (!take_profiled_step(trainer, &loop, error)) {
            break;
        }
    }
    /* Bad data must not cost the steps since the last save. A diverged model is not worth one. */
    Error ignored;
    if (trainer->state.updates > 0 && !trainer->graph->failed && loop.skips_in_a_row == 0 &&
        !loop.save_failed && save(trainer, &loop, &ignored)) {
        notice("step %" PRId64 " is saved, and the same command goes on from there",
               trainer->state.step);
    }
    return false;
}

bool train(Settings *settings, Device *device, Ranks *ranks, TrainHooks hooks, TrainResult *result,
           Error *error)
{
    hooks.observer = ranks_leads(ranks) ? hooks.observer : (TrainObserver){0};
    Trainer trainer = {settings, ranks, hooks, clock_seconds()};
    bool ok = trainer_set_up(&trainer, device, error) && run(&trainer, &result->ending, error);
    ok = trainer_agree(&trainer, ok, error);
    progress_end();
    reporter_close(trainer.reporter, ok ? &result->ending : NULL);
    if (ok) {
        result->folder = string_copy(trainer.folder.path);
        result->state = trainer.state;
        trainer.state = (RunState){0};
    }
    trainer_free(&trainer);
    return ok;
}

void train_result_free(TrainResult *result)
{
    free(result->folder);
    state_free(&result->state);
}
