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

void scores_add_to_json(const Scores *scores, json_object *object)
{
    for (int measure = 0; measure < MEASURE_COUNT; measure++) {
        json_set_real(object, MEASURE_NAMES[measure], scores->of[measure]);
    }
}

json_object *validation_to_json(const RunState *state, const Validation *validation)
{
    json_object *sets = json_object_new_object();
    for (size_t i = 0; i < state->sets.count; i++) {
        json_object *scores = json_object_new_object();
        scores_add_to_json(&validation->sets[i], scores);
        json_object_object_add(sets, state->sets.items[i], scores);
    }
    json_object *json = json_object_new_object();
    json_set_int(json, "step", validation->step);
    json_object_object_add(json, "scores", sets);
    if (validation->figures) {
        json_set_int(json, "epochs", validation->epochs);
        json_object_object_add(json, "figures", json_object_get(validation->figures));
    }
    return json;
}

static json_object *add_list(json_object *json, const char *key)
{
    json_object *list = json_object_new_array();
    json_object_object_add(json, key, list);
    return list;
}

json_object *state_to_json(const RunState *state)
{
    json_object *json = json_object_new_object();
    json_set_int(json, "step", state->step);
    json_set_int(json, "updates", state->updates);
    json_set_int(json, "epoch", state->epoch);
    json_set_int(json, "position", state->position);
    json_set_int(json, "schedule_length", state->schedule_length);
    json_set_int(json, "room", state->room);
    json_set_int(json, "batch_ranks", MAX(state->batch_ranks, 1));
    json_set_int(json, "moments_from", state->moments_from);
    json_set_int(json, "redraw", state->redraw);
    json_set_bool(json, "starts_untrained", state->starts_untrained);
    json_set_int(json, "base_checksum", state->base_checksum);
    json_set_int(json, "train_checksum", state->train_checksum);
    json_set_int(json, "val_checksum", state->val_checksum);
    json_object_object_add(json, "settings", json_object_get(state->settings));
    if (state->epoch_sums) {
        json_object_object_add(json, "epoch_sums", json_object_get(state->epoch_sums));
    }
    json_object *sets = add_list(json, "sets");
    for (size_t i = 0; i < state->sets.count; i++) {
        json_object_array_add(sets, json_object_new_string(state->sets.items[i]));
    }
    json_object *validations = add_list(json, "validations");
    for (size_t i = 0; i < state->validations.count; i++) {
        json_object_array_add(validations, validation_to_json(state, &state->validations.items[i]));
    }
    json_object *drops = add_list(json, "late_drops");
    for (size_t i = 0; i < state->late_drops.count; i++) {
        const LateDrop *drop = &state->late_drops.items[i];
        json_object *item = json_object_new_object();
        json_set_int(item, "row", drop->row);
        json_set_string(item, "reason", verdict_name(drop->verdict));
        json_set_string(item, "cause", drop->cause);
        json_object_array_add(drops, item);
    }
    return json;
}

static bool read_count(json_object *json, const char *key, int64_t *value, Error *error)
{
    *value = -1;
    return json_get_int64(json, key, value, error) &&
           (*value >= 0 || FAIL(error, "%s is missing", key));
}

static bool read_checksum(json_object *json, const char *key, uint32_t *checksum, Error *error)
{
    int64_t value;
    bool ok = read_count(json, key, &value, error);
    *checksum = (uint32_t)value;
    return ok;
}

typedef bool ItemReader(RunState *state, json_object *item, Error *error);

static bool read_list(RunState *state, json_object *json, const char *key, ItemReader *read,
                      Error *error)
{
    json_object *list = json_member(json, key);
    bool ok = json_object_is_type(list, json_type_array) || FAIL(error, "%s is not a list", key);
    for (size_t i = 0; ok && i < json_object_array_length(list); i++) {
        ok = read(state, json_object_array_get_idx(list, i), error);
    }
    return ok;
}

/* NULL unless the member is an object. */
static json_object *take_object(json_object *json, const char *key)
{
    json_object *member = json_member(json, key);
    return json_object_is_type(member, json_type_object) ? json_object_get(member) : NULL;
}

static bool read_set(RunState *state, json_object *item, Error *error)
{
    if (!json_object_is_type(item, json_type_string)) {
        return FAIL(error, "a set has no name");
    }
    strings_add(&state->sets, json_object_get_string(item));
    return true;
}

static bool read_validation(RunState *state, json_object *item, Error *error)
{
    Validation validation = {.sets = allocate(state->sets.count, sizeof(Scores))};
    bool ok = read_count(item, "step", &validation.step, error) &&
              json_get_int64(item, "epochs", &validation.epochs, error);
    validation.figures = take_object(item, "figures");
    array_push(&state->validations, validation);
    for (size_t i = 0; i < state->sets.count; i++) {
        json_object *scores = json_member(json_member(item, "scores"), state->sets.items[i]);
        for (int measure = 0; ok && measure < MEASURE_COUNT; measure++) {
            validation.sets[i].of[measure] = NAN;
            ok = json_get_real(scores, MEASURE_NAMES[measure], &validation.sets[i].of[measure],
                               error);
        }
    }
    return ok;
}

static bool read_late_drop(RunState *state, json_object *item, Error *error)
{
    LateDrop drop = {0};
    const char *cause = "";
    const char *reason = "";
    bool bad = false; /* all that older checkpoints say of the reason */
    if (!read_count(item, "row", &drop.row, error) || !json_get_bool(item, "bad", &bad, error) ||
        !json_get_string(item, "reason", &reason, error) ||
        !json_get_string(item, "cause", &cause, error)) {
        return false;
    }
    drop.verdict = verdict_named(reason);
    if (drop.verdict == ROW_USABLE) {
        drop.verdict = bad ? ROW_UNREADABLE_AUDIO : ROW_TOO_MANY_TOKENS;
    }
    drop.cause = string_copy(cause);
    array_push(&state->late_drops, drop);
    return true;
}

static bool read_optional_counts(RunState *state, json_object *json, Error *error)
{
    enum { MOST_RANKS = 1 << 20 };
    state->batch_ranks = 1;
    return json_get_int64(json, "batch_ranks", &state->batch_ranks, error) &&
           json_get_int64(json, "moments_from", &state->moments_from, error) &&
           json_get_int64(json, "redraw", &state->redraw, error) &&
           ((state->batch_ranks >= 1 && state->batch_ranks <= MOST_RANKS &&
             state->moments_from >= 0 && state->moments_from <= state->updates) ||
            FAIL(error, "batch_ranks or moments_from is out of range"));
}

bool state_from_json(RunState *state, json_object *json, Error *error)
{
    state->settings = json_object_get(json_member(json, "settings"));
    state->epoch_sums = take_object(json, "epoch_sums");
    return read_count(json, "step", &state->step, error) &&
           read_count(json, "updates", &state->updates, error) &&
           read_count(json, "epoch", &state->epoch, error) &&
           read_count(json, "position", &state->position, error) &&
           read_count(json, "schedule_length", &state->schedule_length, error) &&
           read_count(json, "room", &state->room, error) &&
           read_optional_counts(state, json, error) &&
           json_get_bool(json, "starts_untrained", &state->starts_untrained, error) &&
           read_checksum(json, "base_checksum", &state->base_checksum, error) &&
           read_checksum(json, "train_checksum", &state->train_checksum, error) &&
           read_checksum(json, "val_checksum", &state->val_checksum, error) &&
           read_list(state, json, "sets", read_set, error) &&
           read_list(state, json, "validations", read_validation, error) &&
           read_list(state, json, "late_drops", read_late_drop, error);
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

/* Lower is better. Only an epoch's end has a say. */
static double cost_by(const Validation *validation, const char *figure)
{
    json_object *value = validation->epochs ? json_member(validation->figures, figure) : NULL;
    return value ? json_object_get_double(value) * (strstr(figure, "acc") ? -1 : 1) : INFINITY;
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
