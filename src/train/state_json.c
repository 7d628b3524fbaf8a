/* A run's state as state.json has it. What is released stays: see docs/formats.md. */
#include <math.h>

#include "train/state.h"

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
    state->monitor = measure_named(json_object_get_string(json_member(state->settings, "monitor")));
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
