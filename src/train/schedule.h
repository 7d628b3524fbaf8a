/* The learning rate as a function of the step. */
#pragma once

#include "models/model.h"

typedef struct Schedule {
    enum {
        SCHEDULE_CONSTANT,
        SCHEDULE_LINEAR,
        SCHEDULE_COSINE,
        SCHEDULE_NOAM,
        SCHEDULE_WARMUPLR,
    } shape;
    double peak; /* --lr, except that Noam's is --lr over the root of width times warm-up */
    double floor;
    int64_t warmup;
    int64_t length;
    bool warms_from_one;
    bool noam_leads;
} Schedule;

Schedule schedule_from(const Settings *settings, const Model *model, int64_t length);

/* The rate of the update that follows `steps_done` others. A warm-up starts from zero or
 * from one share, as the model's toolkit has it. The rate would reach its floor one step after the
 * last; Noam's and warmuplr's fall with the root of the step, whatever the length. */
double schedule_rate(const Schedule *schedule, int64_t steps_done);
