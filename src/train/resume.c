#include <inttypes.h>

#include "base/counted.h"
#include "base/log.h"
#include "base/path.h"
#include "settings/config.h"
#include "settings/wording.h"
#include "train/trainer.h"

static bool refuse(const Trainer *trainer, Error *error)
{
    Error cause = *error;
    if (trainer->hooks.start) {
        return FAIL(error,
                    "--resume names a run that this command cannot resume: %s. Repeat its flags",
                    cause.message);
    }
    const char *folder = trainer->folder.path;
    AUTO_FREE char *own = regimen_rules(trainer)
                              ? string_copy("flags")
                              : string_format("settings (--config %s/config.yaml)", folder);
    return FAIL(error,
                "%s holds a run that this command cannot resume: %s. Repeat its %s, or give "
                "another %s for a new run",
                folder, cause.message, own, wording_for(trainer->settings).folder);
}

bool resume_check_base(const Trainer *trainer, Error *error)
{
    const char *base = trainer->settings->base;
    const char *saved = json_object_get_string(json_member(trainer->state.settings, "base"));
    AUTO_FREE char *absolute = path_absolute(base);
    bool same_name = string_equal(saved, base) || string_equal(saved, absolute);
    /* The weights come from the checkpoint, so the base need not be at hand any more. */
    if (same_name && !path_exists(base)) {
        return true;
    }
    Settings plain;
    settings_init(&plain, COMMAND_INFO);
    plain.only_checksum = true;
    const char *architecture = trainer->settings->architecture;
    plain.architecture = architecture ? string_copy(architecture) : NULL;
    Model *model = model_open(base, &plain, error);
    uint32_t checksum;
    bool ok = model && model_checksum(model, &checksum, error);
    model_close(model);
    settings_free(&plain);
    if (!ok || checksum == trainer->state.base_checksum) {
        return ok;
    }
    if (same_name) {
        error_set(error, "the weights of its --base %s have changed", base);
    } else {
        error_set(error, "its --base was %s, and %s has other weights", saved ? saved : "another",
                  base);
    }
    return refuse(trainer, error);
}

/* Ahead of the other settings, since it also changes the data's checksum. */
bool resume_check_splits(const Trainer *trainer, Error *error)
{
    int64_t before = json_object_get_int64(json_member(trainer->state.settings, "data-splits"));
    before = MAX(before, 1); /* older checkpoints do not say */
    if (before == trainer->settings->data_splits) {
        return true;
    }
    error_set(error, "--data-splits was %" PRId64 " and is now %" PRId64, before,
              trainer->settings->data_splits);
    return refuse(trainer, error);
}

bool resume_check_data(const Trainer *trainer, uint32_t train_checksum, uint32_t val_checksum,
                       Error *error)
{
    bool same_training = train_checksum == trainer->state.train_checksum;
    if (same_training && val_checksum == trainer->state.val_checksum) {
        return true;
    }
    Wording wording = wording_for(trainer->settings);
    error_set(error, "it had other %s data%s", same_training ? wording.val : wording.train,
              same_training ? "" : ", or other limits on it");
    return refuse(trainer, error);
}

static bool has_changed(const RunState *state, const char *option, double value)
{
    return json_object_get_double(json_member(state->settings, option)) != value;
}

int64_t resume_batch_ranks(const Trainer *trainer)
{
    const Settings *settings = trainer->settings;
    const RunState *state = &trainer->state;
    bool kept = trainer->resumed && !has_changed(state, "bd", settings->bd) &&
                !has_changed(state, "batch-size", (double)settings->batch_size);
    return kept ? state->batch_ranks : ranks_count(trainer->ranks);
}

void resume_restart_parts(Trainer *trainer)
{
    const Settings *settings = trainer->settings;
    RunState *state = &trainer->state;
    if (state->updates > 0 && (settings->no_load_optim || state->moments_from == state->updates)) {
        notice("warning: the optimiser's moments start afresh, because %s",
               settings->no_load_optim ? "of --no-load-optim" : "the checkpoint has none");
        state->moments_from = state->updates;
    }
    if (settings->no_load_rng || state->redraw == REDRAW_UNSAVED) {
        notice("dropout and augmentation are drawn afresh, because %s",
               settings->no_load_rng ? "of --no-load-rng" : "the checkpoint has no random state");
        state->redraw = state->step + 1;
    }
}

/* Buckets decide an epoch's order, and a position in one order means nothing in another. */
static bool check_order(const Trainer *trainer, Error *error)
{
    const Settings *settings = trainer->settings;
    const RunState *state = &trainer->state;
    if (settings->pack && !json_member(state->settings, "pack")) { /* it is older than the option */
        return FAIL(error, "--pack was false and is now true");
    }
    const char *changed = NULL;
    double before = json_object_get_double(json_member(state->settings, "bd"));
    if (trainer->rules.budget != before * (double)state->batch_ranks) {
        changed = "--bd";
    } else if (settings->bd > 0 && has_changed(state, "buckets", (double)settings->buckets)) {
        changed = "--buckets";
    } else if (settings->bd > 0 &&
               has_changed(state, "quadratic-duration", settings->quadratic_duration)) {
        changed = "--quadratic-duration";
    } else if (settings->bd > 0 &&
               has_changed(state, "max-batch-size", (double)settings->max_batch_size)) {
        changed = "--max-batch-size";
    }
    return !changed || state->position == 0 || settings->no_shuffle ||
           FAIL(error,
                "%s decides the order of the rows, so it can change only at the end of an epoch, "
                "and step %" PRId64 " is within one",
                changed, state->step);
}

/* A state may come from a stranger's snapshot, and these numbers index the rows. */
static bool check_bounds(const Trainer *trainer, Error *error)
{
    const RunState *state = &trainer->state;
    bool within = (size_t)state->position < splits_epoch_positions(trainer);
    for (size_t i = 0; i < state->late_drops.count; i++) {
        within &= (size_t)state->late_drops.items[i].row < trainer->splits.rows;
    }
    return within || FAIL(error, "its state speaks of more rows than the data has");
}

bool resume_check_settings(const Trainer *trainer, Error *error)
{
    const RunState *state = &trainer->state;
    if (!check_order(trainer, error) ||
        !config_compare(trainer->settings, state->settings, error) ||
        !check_bounds(trainer, error)) {
        return refuse(trainer, error);
    }
    if (resume_batch_ranks(trainer) != ranks_count(trainer->ranks)) {
        notice("the global batch stays as it was on %s; another %s would count for each of the "
               "present ranks",
               counted(state->batch_ranks, "rank").text,
               trainer->settings->bd > 0 ? "--bd" : "--batch-size");
    }
    Schedule old = schedule_from(trainer->settings, trainer->model, state->schedule_length);
    bool falls_to_end = old.shape == SCHEDULE_LINEAR || old.shape == SCHEDULE_COSINE;
    if (old.length != trainer->schedule.length && state->step < trainer->last_step &&
        (falls_to_end || old.warmup != trainer->schedule.warmup)) {
        notice("the schedule is now %s long instead of %" PRId64 ", so step %" PRId64
               " has a rate of %.3g where it would have had %.3g; --sched-steps %" PRId64
               " keeps the old one",
               counted(trainer->schedule.length, "step").text, old.length, state->step + 1,
               schedule_rate(&trainer->schedule, state->step), schedule_rate(&old, state->step),
               old.length);
    }
    return true;
}
