#include "train/state.h"

#include <math.h>
#include <string.h>

const char *const MEASURE_NAMES[MEASURE_COUNT] = {"loss", "wer", "cer", "mer"};

void state_free(RunState *state)
{
    for (size_t i = 0; i < state->validations.count; i++) {
        free(state->validations.items[i].sets);
        json_object_put(state->validations.items[i].figures);
    }
    for (size_t i = 0; i < state->late_drops.count; i++) {
        free(state->late_drops.items[i].cause);
    }
    free(state->validations.items);
    free(state->late_drops.items);
    strings_free(&state->sets);
    json_object_put(state->settings);
    json_object_put(state->epoch_sums);
    *state = (RunState){0};
}

Measure measure_named(const char *name)
{
    Measure measure = MEASURE_COUNT - 1;
    while (measure > MEASURE_LOSS && !string_equal(name, MEASURE_NAMES[measure])) {
        measure--;
    }
    return measure;
}

const Validation *state_validation_at(const RunState *state, int64_t step)
{
    for (size_t i = state->validations.count; i > 0; i--) {
        const Validation *validation = &state->validations.items[i - 1];
        if (validation->step <= step) {
            return validation->step == step ? validation : NULL;
        }
    }
    return NULL;
}

const Validation *state_latest(const RunState *state)
{
    size_t count = state->validations.count;
    return count > 0 ? &state->validations.items[count - 1] : NULL;
}

/* Scores that agree in every digit come from the same weights. */
bool state_has_passed(const RunState *later, const RunState *earlier)
{
    bool same = earlier->step <= later->step && earlier->train_checksum == later->train_checksum &&
                earlier->validations.count <= later->validations.count;
    for (size_t i = 0; same && i < earlier->validations.count; i++) {
        const Validation *first = &earlier->validations.items[i];
        const Validation *second = &later->validations.items[i];
        same = first->step == second->step && json_object_equal(first->figures, second->figures);
    }
    return same;
}

double validation_cost(const Validation *validation, const char *figure)
{
    json_object *value = validation ? json_member(validation->figures, figure) : NULL;
    return value ? json_object_get_double(value) * (strstr(figure, "acc") ? -1 : 1) : INFINITY;
}

/* Only an epoch's end has a say. */
static double cost_by(const Validation *validation, const char *figure)
{
    return validation->epochs ? validation_cost(validation, figure) : INFINITY;
}

static double monitored(const RunState *state, const Validation *validation)
{
    if (state->criterion) {
        return cost_by(validation, state->criterion);
    }
    double score = validation->sets[0].of[state->monitor];
    return isnan(score) ? INFINITY : score;
}

static bool is_better(const RunState *state, const Validation *a, const Validation *b)
{
    double difference = monitored(state, a) - monitored(state, b);
    if (state->starts_untrained && !(state->criterion && difference == 0)) {
        bool tied = a->step == 0 || b->step == 0 || !(difference < 0 || difference > 0);
        return tied ? a->step > b->step : difference < 0;
    }
    return difference < 0 || (!(difference > 0) && a->step < b->step);
}

const Validation *state_best(const RunState *state)
{
    const Validation *best = NULL;
    for (size_t i = 0; i < state->validations.count; i++) {
        const Validation *validation = &state->validations.items[i];
        best = !best || is_better(state, validation, best) ? validation : best;
    }
    return best;
}

size_t state_rank(const RunState *state, const Validation *validation)
{
    size_t rank = 0;
    for (size_t i = 0; i < state->validations.count; i++) {
        rank += is_better(state, &state->validations.items[i], validation);
    }
    return rank;
}

static int better_first(const void *a, const void *b, void *state)
{
    return is_better(state, b, a) - is_better(state, a, b);
}

Validation *state_best_first(const RunState *state)
{
    Validation *sorted = allocate(state->validations.count, sizeof *sorted);
    for (size_t i = 0; i < state->validations.count; i++) {
        sorted[i] = state->validations.items[i];
    }
    qsort_r(sorted, state->validations.count, sizeof *sorted, better_first, (void *)state);
    return sorted;
}

int64_t state_stale_validations(const RunState *state, const char *figure, double least_gain)
{
    double to_beat = INFINITY;
    int64_t stale = 0;
    for (size_t i = 0; i < state->validations.count; i++) {
        const Validation *validation = &state->validations.items[i];
        if (figure && !validation->epochs) {
            continue;
        }
        double score = figure ? cost_by(validation, figure) : monitored(state, validation);
        stale++;
        if (i == 0 || score < to_beat - least_gain) {
            to_beat = score;
            stale = 0;
        }
    }
    return stale;
}

int64_t state_setbacks(const RunState *state, int64_t step)
{
    double best = INFINITY;
    int64_t setbacks = 0;
    for (size_t i = 0; i < state->validations.count; i++) {
        const Validation *validation = &state->validations.items[i];
        if (validation->epochs && validation->step <= step) {
            setbacks += monitored(state, validation) > best;
            best = fmin(best, monitored(state, validation));
        }
    }
    return setbacks;
}

bool state_is_setback(const RunState *state, int64_t step)
{
    return state_setbacks(state, step) > state_setbacks(state, step - 1);
}
