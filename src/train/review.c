/* Settings that the trainer refuses, and those that have no effect. */
#include "base/log.h"
#include "settings/wording.h"
#include "train/trainer.h"

bool review_request(const Settings *settings, Error *error)
{
    if (settings_given(settings, &settings->bd) &&
        settings_given(settings, &settings->batch_size)) {
        return FAIL_USAGE(error, "--bd and --batch-size both set the size of a pass; give one");
    }
    return settings->val.count > 0 || settings->patience == 0 ||
           FAIL_USAGE(error, "--patience needs --val");
}

/* A run's config.yaml spells out every default, and repeating one from there asks for nothing. */
static bool asked_for(const Settings *settings, const void *field, bool differs_from_default)
{
    Source source = settings_source(settings, field);
    return source == SOURCE_FLAG || (source == SOURCE_FILE && differs_from_default);
}

static void tell_idle_options(const Settings *settings)
{
    AUTO(settings_free) Settings plain = {0};
    settings_init(&plain, COMMAND_TRAIN);
    bool buckets = asked_for(settings, &settings->buckets, settings->buckets != plain.buckets);
    if (buckets && (settings->bd == 0 || settings->no_shuffle)) {
        notice("--buckets has no effect %s",
               settings->bd == 0 ? "without --bd" : "with --no-shuffle");
    }
    if (settings->bd == 0 &&
        asked_for(settings, &settings->quadratic_duration, settings->quadratic_duration > 0)) {
        notice("--quadratic-duration has no effect without --bd");
    }
    if (settings->bd == 0 && settings_given(settings, &settings->max_batch_size)) {
        notice("--max-batch-size has no effect without --bd");
    }
    if (settings->min_lr > 0 && string_equal(settings->sched, "constant")) {
        notice("--min-lr has no effect with --sched constant");
    }
    if (settings->min_delta > 0 && !settings->patience) {
        notice("--min-delta has no effect without --patience");
    }
    if (settings->fuse) {
        notice("--fuse is not needed: a transducer's joint is always fused with its loss");
    }
    if (settings->ddp_find_unused) {
        notice(
            "--ddp-find-unused is not needed: a parameter that a step does not use is left alone");
    }
}

bool review_settings(const Settings *settings, Error *error)
{
    if (settings->mindur > settings->maxdur) {
        return FAIL_USAGE(error, "--mindur %g is above --maxdur %g", settings->mindur,
                          settings->maxdur);
    }
    if (settings->min_lr > settings->lr && !string_equal(settings->sched, "noam")) {
        return FAIL_USAGE(error, "--min-lr %g is above --lr %g", settings->min_lr, settings->lr);
    }
    if (settings->lr == 0) {
        notice("warning: with %s 0 the weights do not change", wording_for(settings).rate);
    }
    if (settings->max_steps && settings->epochs) {
        notice("--max-steps overrides --epochs");
    }
    if (settings_given(settings, &settings->warmup) &&
        settings_given(settings, &settings->warmup_ratio)) {
        notice("--warmup overrides --warmup-ratio");
    }
    tell_idle_options(settings);
    return true;
}

bool review_schedule(const Trainer *trainer, Error *error)
{
    const Schedule *schedule = &trainer->schedule;
    return schedule->shape != SCHEDULE_NOAM || schedule->floor <= schedule->peak ||
           FAIL_USAGE(error,
                      "--min-lr %g is above %.3g, the peak that --sched noam makes of --lr %g",
                      schedule->floor, schedule->peak, trainer->settings->lr);
}
