/* What the user is told of a run before it begins. */
#include <inttypes.h>

#include "base/counted.h"
#include "base/log.h"
#include "models/lora.h"
#include "settings/wording.h"
#include "train/trainer.h"

/* Recipes give Noam's schedule a factor of 0.05 to 10, and the others a rate well below this. */
#define LEAST_LIKELY_FACTOR 0.01

/* As when a list's times stand in columns that were not recognised. */
static bool share_audio(const Utterance *row, const Utterance *other)
{
    const AudioClip *a = &row->audio;
    const AudioClip *b = &other->audio;
    return a->offset == b->offset && a->duration == b->duration && a->channel == b->channel &&
           string_equal(a->path, b->path) && string_equal(a->member.name, b->member.name) &&
           !string_equal(row->text, other->text);
}

void describe_note_rows(Trainer *trainer)
{
    const Corpus *corpus = &trainer->training.corpus;
    for (size_t i = 0; i < corpus->utterances.count; i++) {
        const Utterance *row = &corpus->utterances.items[i];
        if (row->stored) {
            continue;
        }
        trainer->textless += !row->text[0];
        if (i > 0 && !trainer->shared_audio && share_audio(row, row - 1)) {
            trainer->shared_audio = string_format("%s:%d", row->list, row->line);
        }
    }
}

static void describe_data(const Trainer *trainer)
{
    const Dataset *training = &trainer->training;
    const Splits *splits = &trainer->splits;
    dropped_announce(trainer);
    AUTO_FREE char *parts = string_format(", in %zu splits", splits->count);
    notice("training set: %zu of %zu rows, %.1f minutes%s", splits->rows, training->rows_read,
           training->seconds / 60, splits->count > 1 ? parts : "");
    if (trainer->shared_audio) {
        notice("warning: %s gives the audio of %s row before it another text; if they are parts of "
               "it, name their times with --columns offset=NAME,end=NAME",
               trainer->shared_audio, splits->count > 1 ? "a" : "the");
    }
    if (trainer->textless > 0) {
        notice("warning: %zu of them %s the model to write nothing", trainer->textless,
               trainer->textless == 1 ? "has no text, and teaches" : "have no text, and teach");
    }
}

/* The caller frees it. */
static char *batch_text(const Trainer *trainer)
{
    const PlanRules *rules = &trainer->rules;
    if (rules->batches) {
        return string_format("%.1f utterances on average, from %s",
                             (double)rules->utterances / (double)splits_epoch_steps(trainer),
                             counted(rules->batches->count, "batch").text);
    }
    double steps = (double)splits_epoch_steps(trainer);
    AUTO_FREE char *mean =
        string_format("on average %.1f utterances and %.1f s of audio",
                      (double)trainer->splits.rows / steps, trainer->training.seconds / steps);
    if (trainer->settings->pack) {
        return string_format("%s, %s",
                             counted(rules->pass_size * rules->accum, "packed window").text, mean);
    }
    if (rules->budget == 0) {
        return string_copy(counted(rules->pass_size * rules->accum, "utterance").text);
    }
    double bd = trainer->settings->bd;
    return string_format("%s within %s%g%s, %s", counted(rules->accum, "pass").text,
                         rules->budget == bd ? "--bd " : "", rules->budget,
                         rules->budget == bd ? "" : " s for all ranks", mean);
}

static void warn_of_rates(const Trainer *trainer)
{
    const Schedule *schedule = &trainer->schedule;
    bool noam = schedule->shape == SCHEDULE_NOAM;
    if (noam && trainer->settings->lr < LEAST_LIKELY_FACTOR) {
        Wording wording = wording_for(trainer->settings);
        notice("warning: with %s noam, %s is a factor such as 2, and %g looks like a rate",
               wording.schedule, wording.rate, trainer->settings->lr);
    }
    if (schedule->warmup >= trainer->last_step) {
        notice("warning: the run ends within its warm-up, so the rate never reaches %s",
               noam ? "its peak" : "--lr");
    }
    if (schedule_rate(schedule, schedule->length) == 0 && schedule->length < trainer->last_step) {
        notice("warning: the rate is 0 after step %" PRId64
               ", where --sched-steps ends, so later steps learn nothing",
               schedule->length);
    }
}

static void describe_ranks(const Trainer *trainer)
{
    if (trainer->ranks) {
        notice("ranks: %d, of which %d on this machine; each holds %s the weights, gradients and "
               "moments",
               ranks_count(trainer->ranks), ranks_place(trainer->ranks).local_count,
               trainer->settings->shard ? "a share of" : "all");
    } else if (trainer->settings->shard) {
        notice("--shard has no effect on one rank");
    }
}

void describe_run(const Trainer *trainer, const char *memory)
{
    const Parameters *parameters = &trainer->model->parameters;
    const Schedule *schedule = &trainer->schedule;
    describe_data(trainer);
    notice("model: %s, %.1f M parameters, of which %.1f M train, on %s",
           trainer->model->family->name, (double)parameters_count(parameters, false) / 1e6,
           (double)parameters_count(parameters, true) / 1e6,
           trainer->graph->device->backend.description);
    describe_ranks(trainer);
    AUTO_FREE char *batch = batch_text(trainer);
    AUTO_FREE char *rate =
        schedule->shape == SCHEDULE_NOAM
            ? string_format("%.3g from a factor of %g", schedule->peak, trainer->settings->lr)
            : string_format("%g", schedule->peak);
    notice("run: %s of %s; rate %s, %s, after %s of warm-up",
           counted(trainer->last_step, "step").text, batch, rate, trainer->settings->sched,
           counted(schedule->warmup, "step").text);
    if (memory) {
        notice("%s", memory);
    }
    warn_of_rates(trainer);
    if (trainer->resumed) {
        notice("resuming %s after step %" PRId64 "%s", trainer->folder.path, trainer->state.step,
               trainer->state.step >= trainer->last_step
                   ? ", with no step left; a larger --max-steps or --epochs extends the run"
                   : "");
    }
    if (trainer->settings->lora) {
        AUTO_FREE char *lora = lora_describe(trainer->model, trainer->settings);
        notice("%s", lora);
    }
}
