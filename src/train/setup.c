#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "base/utf8.h"
#include "formats/checksum.h"
#include "formats/yaml.h"
#include "models/lora.h"
#include "settings/config.h"
#include "settings/wording.h"
#include "train/checkpoint.h"
#include "train/trainer.h"

enum { MOST_STEPS_BETWEEN_VALIDATIONS = 1000 };

static bool freeze(Parameters *parameters, const Settings *settings, Error *error)
{
    const Strings *prefixes = &settings->freeze;
    const char *flag = wording_for(settings).freeze;
    for (size_t i = 0; i < prefixes->count; i++) {
        if (!string_equal(prefixes->items[i], "none") &&
            parameters_freeze(parameters, prefixes->items[i]) == 0) {
            return FAIL_USAGE(error, "%s %s matches no tensor; their names are like %s", flag,
                              prefixes->items[i], parameters->list.items[0]->name);
        }
    }
    return parameters_count(parameters, true) > 0 ||
           FAIL_USAGE(error, "%s leaves nothing to train", flag);
}

static bool starts_untrained(const Model *model)
{
    bool untrained = !model->weights;
    for (size_t i = 0; i < model->parameters.blocks.count; i++) {
        untrained |= model->parameters.blocks.items[i]->fresh;
    }
    return untrained;
}

static bool read_state(Trainer *trainer, Error *error)
{
    if (trainer->hooks.start) {
        trainer->resumed = true;
        return checkpoint_read(trainer->hooks.start, &trainer->state, error) == CHECKPOINT_SOUND;
    }
    return run_folder_find_newest(&trainer->folder, &trainer->state, &trainer->resumed, error) &&
           (trainer->resumed || run_folder_check_vacant(&trainer->folder, error));
}

/* Rank 0 finds where the run stands, and tells the others. */
static bool find_state(Trainer *trainer, Error *error)
{
    Ranks *ranks = trainer->ranks;
    bool ok = true;
    if (ranks_leads(ranks)) {
        ok = run_folder_open(&trainer->folder, trainer->settings, error) &&
             review_request(trainer->settings, error) && read_state(trainer, error) &&
             (!trainer->resumed || regimen_rules(trainer) || resume_check_base(trainer, error));
    } else {
        run_folder_name(&trainer->folder, trainer->settings);
    }
    AUTO(buffer_free) Buffer text = {0};
    if (ok && trainer->resumed && ranks) {
        AUTO_JSON json_object *json = state_to_json(&trainer->state);
        AUTO_FREE char *line = json_line(json);
        buffer_append_string(&text, line);
    }
    ranks_collect(ranks, &text);
    if (text.length > 0 && !ranks_leads(ranks)) {
        AUTO_JSON json_object *json = json_parse(text.data, text.length, error);
        ok = json && state_from_json(&trainer->state, json, error);
        trainer->resumed = true;
    }
    return ok;
}

/* The weights of a resumed run are its checkpoint's. */
static bool open_model(Trainer *trainer, Error *error)
{
    Settings *settings = trainer->settings;
    AUTO_FREE char *newest = run_folder_checkpoint(&trainer->folder, trainer->state.step);
    const char *checkpoint = trainer->hooks.start ? trainer->hooks.start : newest;
    settings->resuming = trainer->resumed;
    trainer->model = model_open(trainer->resumed ? checkpoint : settings->base, settings, error);
    if (string_equal(settings->opt, "adadelta")) { /* the families' defaults are for Adam */
        settings_default(settings, &settings->lr, "1");
        settings_default(settings, &settings->betas, "0.95,0.95");
    }
    if (!trainer->model || !freeze(&trainer->model->parameters, settings, error) ||
        !lora_prepare(trainer->model, settings, error) || !review_settings(settings, error)) {
        return false;
    }
    trainer->model->parameters.shards = settings->shard ? ranks_count(trainer->ranks) : 1;
    trainer->state.starts_untrained |= starts_untrained(trainer->model);
    trainer->normalizer = normalizer_new(settings->normalizer, trainer->model->text_folder, error);
    trainer->state.criterion = settings->regimen.criterion;
    bool has_no_file = regimen_rules(trainer) && !trainer->model->weights;
    return trainer->normalizer &&
           (trainer->resumed || has_no_file ||
            model_checksum(trainer->model, &trainer->state.base_checksum, error));
}

/* "dev" for data/dev.json. Sets that would share a name take their folder's, then a number. */
static char *set_name(const Strings *lists, size_t index, const Strings *taken)
{
    AUTO_FREE char *name = path_stem(lists->items[index]);
    for (size_t i = 0; i < lists->count; i++) {
        AUTO_FREE char *other = path_stem(lists->items[i]);
        if (i != index && string_equal(name, other)) {
            AUTO_FREE char *absolute = path_absolute(lists->items[index]);
            AUTO_FREE char *parent = path_parent(absolute);
            free(name);
            name = string_format("%s-%s", path_name(parent), other);
            break;
        }
    }
    AUTO_FREE char *valid = utf8_repair(name, strlen(name));
    return strings_contain(taken, valid) ? string_format("%s-%zu", valid, index + 1) : TAKE(valid);
}

static bool read_data(Trainer *trainer, Error *error)
{
    const Settings *settings = trainer->settings;
    RunState *state = &trainer->state;
    const Dataset *training = &trainer->training;
    if ((trainer->resumed && !resume_check_splits(trainer, error)) ||
        !splits_survey(trainer, error)) {
        return false;
    }
    uint32_t val_checksum = 0;
    trainer->validation = allocate(settings->val.count, sizeof(Dataset));
    for (size_t i = 0; i < settings->val.count; i++) {
        Dataset *set = &trainer->validation[i];
        if (!model_read_dataset(trainer->model, settings, &settings->val.items[i], 1, false, set,
                                error)) {
            return false;
        }
        val_checksum = checksum_bytes(val_checksum, &set->checksum, sizeof set->checksum);
    }
    if (!regimen_make_batches(trainer, error)) {
        return false;
    }
    if (trainer->resumed) {
        return resume_check_data(trainer, training->checksum, val_checksum, error);
    }
    state->train_checksum = training->checksum;
    state->val_checksum = val_checksum;
    for (size_t i = 0; i < settings->val.count; i++) {
        char *name = set_name(&settings->val, i, &state->sets);
        array_push(&state->sets, name);
    }
    return true;
}

/* Whatever decides the collectives or their result. Paths may differ between machines. */
static bool check_ranks_alike(const Trainer *trainer, Error *error)
{
    const RunState *state = &trainer->state;
    const Settings *settings = trainer->settings;
    const Backend *backend = &trainer->graph->device->backend;
    AUTO_JSON json_object *options = config_for_ranks(settings);
    Wording wording = wording_for(settings);
    AUTO_FREE char *train_rows = string_format("%s rows", wording.train);
    AUTO_FREE char *val_rows = string_format("%s rows", wording.val);
    const char *what[] = {"options", wording.first_weights, train_rows, val_rows, "kind of device"};
    char *texts[] = {
        json_line(options),
        string_format("%" PRIu32, state->base_checksum),
        string_format("%" PRIu32, trainer->training.checksum),
        string_format("%" PRIu32, state->val_checksum),
        string_format("%d %d %d", backend->host_memory, backend->precision, backend->fused),
    };
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        int other = ranks_first_to_differ(trainer->ranks, texts[i]);
        ok = ok && (other == 0 || FAIL(error, "ranks 0 and %d differ in their %s", other, what[i]));
        free(texts[i]);
    }
    return ok;
}

static bool load_model(Trainer *trainer, Error *error)
{
    Settings *settings = trainer->settings;
    Model *model = trainer->model;
    if (!ranks_agree(trainer->ranks, model_load(model, trainer->graph, settings->seed, error),
                     error) ||
        !model_adapt(model, trainer->graph, &trainer->training.corpus, settings, error)) {
        return false;
    }
    if (trainer->ranks && !feed_make_stand_in(trainer, error)) {
        return false;
    }
    trainer->optimizer = optimizer_new(trainer->graph, &model->parameters, settings);
    return graph_check(trainer->graph, error);
}

static void plan_run(Trainer *trainer)
{
    Settings *settings = trainer->settings;
    RunState *state = &trainer->state;
    int64_t epoch_steps = splits_epoch_steps(trainer);
    trainer->last_step = settings->max_steps;
    if (!settings->max_steps) {
        int64_t whole_epochs = settings->epochs - state->epoch - 1;
        int64_t steps_left = splits_steps_left(trainer) + whole_epochs * epoch_steps;
        trainer->last_step = state->step + MAX(steps_left, 0);
    }
    trainer->schedule =
        schedule_from(settings, trainer->model,
                      settings->sched_steps ? settings->sched_steps : trainer->last_step);

    if (epoch_steps <= MOST_STEPS_BETWEEN_VALIDATIONS) {
        settings_default(settings, &settings->val_interval, "epoch");
    } else {
        settings_default(settings, &settings->val_interval, "%d", MOST_STEPS_BETWEEN_VALIDATIONS);
    }
    if (settings->val_interval == EVERY_EPOCH) {
        settings_default(settings, &settings->save_interval, "epoch");
    } else {
        settings_default(settings, &settings->save_interval, "%" PRId64, settings->val_interval);
    }
}

static bool lacks_words(const Trainer *trainer, const Corpus *corpus)
{
    Score score = {0};
    for (size_t i = 0; i < corpus->utterances.count; i++) {
        AUTO_FREE char *reference = model_reference(trainer->model, &corpus->utterances.items[i]);
        score_add(&score, reference ? reference : "", "");
    }
    return score_lacks_words(&score);
}

static const char *default_monitor(const Trainer *trainer)
{
    if (trainer->settings->val.count == 0 ||
        !lacks_words(trainer, &trainer->validation[0].corpus)) {
        return "wer";
    }
    if (trainer->model->prefers_mer) {
        return "mer";
    }
    if (!trainer->resumed) {
        notice("warning: WER picks the best model, though the --val text is Chinese or Japanese; "
               "--monitor mer counts its characters");
    }
    return "wer";
}

/* Last, since the language that the model finds may decide it. */
static void choose_monitor(Trainer *trainer)
{
    Settings *settings = trainer->settings;
    if (!settings->monitor) {
        settings_default(settings, &settings->monitor, "%s", default_monitor(trainer));
    }
    trainer->state.monitor = measure_named(settings->monitor);
}

static bool begin_writing(Trainer *trainer, Error *error)
{
    RunState *state = &trainer->state;
    state->batch_ranks = resume_batch_ranks(trainer);
    json_object_put(state->settings);
    state->settings = config_for_checkpoint(trainer->settings);
    state->schedule_length = trainer->schedule.length;
    if (!ranks_leads(trainer->ranks)) {
        return true;
    }

    AUTO_JSON json_object *config = config_document(trainer->settings);
    /* These are meant for one start, and not for each that repeats the file. */
    json_set_bool(config, "no-load-optim", false);
    json_set_bool(config, "no-load-rng", false);
    AUTO_FREE char *config_path = run_folder_file(&trainer->folder, "config.yaml");
    json_object *own = trainer->settings->regimen.config;
    const TrainObserver *observer = &trainer->hooks.observer;
    RunView view = trainer_view(trainer);
    if (!run_folder_claim(&trainer->folder, error) ||
        !yaml_write(config_path, own ? own : config, error) || !dropped_write(trainer, error) ||
        (observer->opened && !observer->opened(observer->context, &view, error))) {
        return false;
    }
    trainer->metrics = metrics_open(&trainer->folder, state, trainer->started, observer, error);
    /* A kill may have come between a checkpoint and its copies. */
    return trainer->metrics && (!trainer->resumed || trainer_settle(trainer, state, error));
}

/* The settings come first, since others would explain why the moments do not fit. */
static bool resume_optimizer(Trainer *trainer, Error *error)
{
    return resume_check_settings(trainer, error) &&
           checkpoint_load_moments(trainer->model->path, &trainer->state, trainer->optimizer,
                                   error);
}

static bool check_folder_is_shared(const Trainer *trainer, Error *error)
{
    return folder_has(trainer->folder.path, "config.yaml") ||
           FAIL(error, "%s is not on a file system that all ranks share", trainer->folder.path);
}

bool trainer_set_up(Trainer *trainer, Device *device, Error *error)
{
    Ranks *ranks = trainer->ranks;
    if (!ranks_agree(ranks, find_state(trainer, error), error) ||
        !ranks_agree(ranks, open_model(trainer, error) && read_data(trainer, error), error)) {
        return false;
    }
    if (trainer->resumed) {
        resume_restart_parts(trainer);
    }
    if (!ranks_agree(ranks, splits_begin_turn(trainer, error), error)) {
        return false;
    }
    plan_run(trainer);
    trainer->graph = graph_new(device);
    trainer->graph->ranks = ranks;
    trainer->graph->recompute = trainer->settings->recompute;
    AUTO(memory_plan_free) MemoryPlan memory = {0};
    if (!check_ranks_alike(trainer, error) || !review_schedule(trainer, error) ||
        !memory_plan(trainer, &memory, error) ||
        !trainer_agree(trainer, load_model(trainer, error), error)) {
        return false;
    }
    choose_monitor(trainer);
    if (trainer->resumed && !trainer_agree(trainer, resume_optimizer(trainer, error), error)) {
        return false;
    }
    describe_run(trainer, memory.description);
    if (trainer->state.step < trainer->last_step) {
        memory_claim(trainer, &memory);
    }
    return ranks_agree(ranks, begin_writing(trainer, error), error) &&
           ranks_agree(ranks, check_folder_is_shared(trainer, error), error);
}

void trainer_free(Trainer *trainer)
{
    feed_stop(trainer);
    for (size_t i = 0; trainer->validation && i < trainer->settings->val.count; i++) {
        dataset_free(&trainer->validation[i]);
    }
    free(trainer->validation);
    dataset_free(&trainer->training);
    splits_free(&trainer->splits);
    free(trainer->shared_audio);
    free(trainer->seconds);
    packing_free(&trainer->packing);
    corpus_free(&trainer->grouped);
    free(trainer->group_ends);
    batchset_free(&trainer->batches);
    example_free(&trainer->stand_in);
    profiler_free(trainer->profiler);
    normalizer_free(trainer->normalizer);
    optimizer_free(trainer->optimizer);
    model_close(trainer->model);
    graph_free(trainer->graph);
    metrics_close(trainer->metrics);
    state_free(&trainer->state);
    run_folder_close(&trainer->folder);
}
