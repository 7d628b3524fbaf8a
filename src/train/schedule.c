#include "train/schedule.h"

#include <math.h>

static bool falls_with_root(const Schedule *schedule)
{
    return schedule->shape == SCHEDULE_NOAM || schedule->shape == SCHEDULE_WARMUPLR;
}

static int64_t warmup_of_share(const Schedule *schedule, double share)
{
    double steps = share * (double)schedule->length;
    if (schedule->warms_from_one || falls_with_root(schedule)) {
        return (int64_t)steps;
    }
    /* Or a run of one step would take it at a rate of zero. */
    return MIN((int64_t)ceil(steps), schedule->length - 1);
}

Schedule schedule_from(const Settings *settings, const Model *model, int64_t length)
{
    Schedule schedule = {.shape = SCHEDULE_CONSTANT,
                         .peak = settings->lr,
                         .floor = settings->min_lr,
                         .warmup = settings->warmup,
                         .length = length,
                         .warms_from_one = model->warms_from_one,
                         .noam_leads = model->noam_leads};
    if (string_equal(settings->sched, "linear")) {
        schedule.shape = SCHEDULE_LINEAR;
    } else if (string_equal(settings->sched, "cosine")) {
        schedule.shape = SCHEDULE_COSINE;
    } else if (string_equal(settings->sched, "noam")) {
        schedule.shape = SCHEDULE_NOAM;
    } else if (string_equal(settings->sched, "warmuplr")) {
        schedule.shape = SCHEDULE_WARMUPLR;
        schedule.noam_leads = true;
    }
    if (settings_source(settings, &settings->warmup) == SOURCE_NONE) {
        schedule.warmup = warmup_of_share(&schedule, settings->warmup_ratio);
    }
    if (schedule.shape == SCHEDULE_NOAM) {
        schedule.peak /= sqrt(model->width * (double)MAX(schedule.warmup, 1));
    }
    return schedule;
}

/* Unless it leads, the first two updates have the same rate. The floor waits for the warm-up. */
static double noam_rate(const Schedule *schedule, int64_t steps_done)
{
    int64_t step = MAX(steps_done + schedule->noam_leads, 1);
    double warmups = (double)step / (double)MAX(schedule->warmup, 1);
    return step <= schedule->warmup ? schedule->peak * warmups
                                    : fmax(schedule->peak / sqrt(warmups), schedule->floor);
}

double schedule_rate(const Schedule *schedule, int64_t steps_done)
{
    if (falls_with_root(schedule)) {
        return noam_rate(schedule, steps_done);
    }
    if (steps_done < schedule->warmup) {
        double lead = schedule->warms_from_one;
        return schedule->peak * ((double)steps_done + lead) / ((double)schedule->warmup + lead);
    }
    if (schedule->shape == SCHEDULE_CONSTANT) {
        return schedule->peak;
    }
    double span = (double)MAX(schedule->length - schedule->warmup, 1);
    double passed = fmin((double)(steps_done - schedule->warmup) / span, 1);
    double share = schedule->shape == SCHEDULE_LINEAR ? 1 - passed : (1 + cos(M_PI * passed)) / 2;
    return schedule->floor + (schedule->peak - schedule->floor) * share;
}
