/* The targets for a model's files and a run's. */
#include "base/clock.h"
#include "fuzz/bundle.h"
#include "fuzz/fuzz.h"
#include "models/funasr/llm.h"
#include "settings/config.h"
#include "train/checkpoint.h"
#include "train/metrics.h"

static Error error;

static void open_model(const char *path, Command command)
{
    AUTO(settings_free) Settings settings;
    settings_init(&settings, command);
    Model *model = model_open(path, &settings, &error);
    if (fuzz_passed(model, &error)) {
        AUTO_JSON json_object *facts = json_object_new_object();
        model->family->describe(model, facts);
        EXPECT(parameters_count(&model->parameters, false) > 0);
    }
    model_close(model);
}

/* The first file or folder is MODEL. Its weights' headers are read, and not their values. */
void fuzz_model(const Buffer *input)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "model.yaml", &names);
    if (names.count) {
        open_model(names.items[0], input->length % 4 ? COMMAND_TRAIN : COMMAND_INFO);
    }
}

/* config.json, and perhaps generation_config.json. */
void fuzz_llm(const Buffer *input)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "config.json", &names);
    AUTO(parameters_free) Parameters set = {0};
    AUTO(llm_free) Llm llm = {0};
    if (fuzz_passed(llm_declare(&llm, ".", &(Module){&set, "llm"}, &error), &error)) {
        for (size_t i = 0; i < set.list.count; i++) {
            EXPECT(set.list.items[i]->tensor.rows > 0 && set.list.items[i]->tensor.cols > 0);
        }
        for (size_t i = 0; i < llm.ends.count; i++) {
            EXPECT(llm.ends.items[i] >= 0 && llm.ends.items[i] < llm.vocabulary);
        }
    }
}

static void use_state(const RunState *state)
{
    AUTO_JSON json_object *json = state_to_json(state);
    AUTO(state_free) RunState again = {0};
    EXPECT(state_from_json(&again, json, &error));
    const Validation *best = state_best(state);
    EXPECT(!best || state_rank(state, best) < state->validations.count);
    state_stale_validations(state, NULL, 0);
    state_stale_validations(state, "acc", 0);
    state_setbacks(state, state->step);

    AUTO(settings_free) Settings settings;
    settings_init(&settings, COMMAND_TRAIN);
    fuzz_passed(config_compare(&settings, state->settings, &error), &error);

    Metrics *metrics =
        metrics_open(&(RunFolder){".", -1}, state, clock_seconds(), &(TrainObserver){0}, &error);
    fuzz_passed(metrics, &error);
    metrics_close(metrics);
}

/* A checkpoint's files and metrics.jsonl. The state is read again past the manifest's checksums. */
void fuzz_run(const Buffer *input)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "state.json", &names);
    AUTO(state_free) RunState checked = {0};
    fuzz_passed(checkpoint_read(".", &checked, &error) == CHECKPOINT_SOUND, &error);
    fuzz_passed(checkpoint_publish(".", "best", &error), &error);

    AUTO(state_free) RunState state = {0};
    AUTO_JSON json_object *json = json_read_object("state.json", &error);
    if (fuzz_passed(json && state_from_json(&state, json, &error), &error)) {
        use_state(&state);
    }
}
