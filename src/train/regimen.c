/* A regimen decides nothing that does not follow from the state, so it resumes exactly. */
#include <inttypes.h>
#include <math.h>

#include "base/log.h"
#include "base/path.h"
#include "base/random.h"
#include "models/weights.h"
#include "train/trainer.h"

/* Neelakantan et al. (2015), with the noise falling once in so many steps. */
enum { STEPS_OF_EQUAL_NOISE = 100 };
#define NOISE_EXPONENT (-0.55)

/* Below this a float is 0, and a weight without a gradient would become NaN. */
#define LEAST_EPSILON 1e-30

bool regimen_rules(const Trainer *trainer)
{
    return trainer->settings->regimen.arguments != NULL;
}

static bool make_batches(const Model *model, const Corpus *corpus, BatchRules rules,
                         BatchSet *batches, Error *error)
{
    AUTO_FREE BatchItem *items = allocate(corpus->utterances.count, sizeof *items);
    for (size_t i = 0; i < corpus->utterances.count; i++) {
        items[i] = model->family->batch_item(model, &corpus->utterances.items[i]);
    }
    return batchset_make(&rules, items, corpus->utterances.count, batches, error);
}

/* Each batch weighs the same in a validation's losses, and the decisions follow from those. */
static bool group_validation(Trainer *trainer, BatchRules rules, Error *error)
{
    const Corpus *corpus = &trainer->validation[0].corpus;
    AUTO(batchset_free) BatchSet batches = {0};
    rules.min_size = 1;
    if (!make_batches(trainer->model, corpus, rules, &batches, error)) {
        return false;
    }
    trainer->group_ends = allocate(corpus->utterances.count, sizeof *trainer->group_ends);
    for (const ItemIndices *batch = batches.items; batch < batches.items + batches.count; batch++) {
        for (size_t i = 0; i < batch->count; i++) {
            array_push(&trainer->grouped.utterances, corpus->utterances.items[batch->items[i]]);
        }
        trainer->group_ends[trainer->grouped.utterances.count - 1] = true;
    }
    return true;
}

bool regimen_make_batches(Trainer *trainer, Error *error)
{
    const Regimen *regimen = &trainer->settings->regimen;
    if (!regimen->has_batches) {
        return true;
    }
    BatchRules rules = regimen->batches;
    rules.key = random_key(trainer->settings->seed, RANDOM_BUCKETS, 0);
    if (!group_validation(trainer, rules, error)) {
        return false;
    }
    rules.shortest_first = regimen->sortagrad != 0;
    return make_batches(trainer->model, &trainer->training.corpus, rules, &trainer->batches, error);
}

double regimen_epsilon(const Trainer *trainer)
{
    const Settings *settings = trainer->settings;
    if (settings->regimen.eps_decay == 0) {
        return settings->eps;
    }
    double setbacks = (double)state_setbacks(&trainer->state, trainer->state.step);
    return fmax(settings->eps * pow(settings->regimen.eps_decay, setbacks), LEAST_EPSILON);
}

/* Each pass brings noise of its own. */
double regimen_noise(const Trainer *trainer, int passes)
{
    int64_t stage = trainer->state.step / STEPS_OF_EQUAL_NOISE + 1;
    return trainer->settings->regimen.gradient_noise
               ? pow((double)stage, NOISE_EXPONENT) * sqrt(passes)
               : 0;
}

/* Times would make the checkpoints of equal runs differ. */
static bool is_figure(const char *key, json_object *value)
{
    return json_object_is_type(value, json_type_double) && !string_ends_with(key, "seconds") &&
           !string_equal(key, "elapsed");
}

void regimen_note_step(Trainer *trainer, json_object *line)
{
    RunState *state = &trainer->state;
    if (!regimen_rules(trainer)) {
        return;
    }
    state->epoch_sums = state->epoch_sums ? state->epoch_sums : json_object_new_object();
    struct json_object_iter member;
    json_object_object_foreachC (line, member) {
        if (!is_figure(member.key, member.val)) {
            continue;
        }
        json_object *old = json_member(state->epoch_sums, member.key);
        json_object *sums = json_object_new_object();
        json_set_real(sums, "sum",
                      json_object_get_double(json_member(old, "sum")) +
                          json_object_get_double(member.val));
        json_set_int(sums, "steps", json_object_get_int64(json_member(old, "steps")) + 1);
        json_object_object_add(state->epoch_sums, member.key, sums);
    }
}

void regimen_note_validation(Trainer *trainer, json_object *line)
{
    RunState *state = &trainer->state;
    if (!regimen_rules(trainer)) {
        return;
    }
    Validation *validation = &state->validations.items[state->validations.count - 1];
    validation->figures = json_object_new_object();
    validation->epochs = state->position == 0 ? state->epoch : 0;
    struct json_object_iter member;
    json_object_object_foreachC (line, member) {
        if (is_figure(member.key, member.val)) {
            json_object_object_add(validation->figures, member.key, json_object_get(member.val));
        }
    }
    if (!validation->epochs || !state->epoch_sums) {
        return;
    }
    json_object_object_foreachC (state->epoch_sums, member) {
        AUTO_FREE char *name = string_format("train_%s", member.key);
        json_set_real(validation->figures, name,
                      json_object_get_double(json_member(member.val, "sum")) /
                          json_object_get_double(json_member(member.val, "steps")));
    }
    json_object_put(TAKE(state->epoch_sums));
}

/* A setback ends with the best weights, so its checkpoint has them too. An epoch that ties keeps
 * its own. NULL if none is left. */
static char *checkpoint_of_best(const Trainer *trainer)
{
    const RunState *state = &trainer->state;
    const Validation *latest = state_latest(state);
    const Validation *best = state_best(state);
    for (const Validation *validation = best; validation < latest; validation++) {
        AUTO_FREE char *folder = run_folder_checkpoint(&trainer->folder, validation->step);
        if ((validation == best || state_is_setback(state, validation->step)) &&
            path_exists(folder)) {
            return TAKE(folder);
        }
    }
    return NULL;
}

static bool take_weights(Model *model, const char *checkpoint, Error *error)
{
    AUTO(settings_free) Settings plain = {0};
    settings_init(&plain, COMMAND_INFO);
    Model *saved = model_open(checkpoint, &plain, error);
    if (!saved) {
        return false;
    }
    TensorFile *own = model->weights;
    model->weights = saved->weights;
    bool ok = weights_load(model, error) || FAIL_WITHIN(error, "%s", checkpoint);
    model->weights = own;
    model_close(saved);
    return ok;
}

bool regimen_judge_epoch(Trainer *trainer, Error *error)
{
    const Regimen *regimen = &trainer->settings->regimen;
    const RunState *state = &trainer->state;
    if (regimen->eps_decay == 0 || !state_is_setback(state, state->step)) {
        return true;
    }
    notice("epoch %" PRId64 " has a worse %s than epoch %" PRId64 ", so eps is now %g%s",
           state->epoch, regimen->criterion, state_best(state)->epochs, regimen_epsilon(trainer),
           regimen->return_to_best ? " and the best weights come back" : "");
    if (!regimen->return_to_best) {
        return true;
    }
    AUTO_FREE char *checkpoint = checkpoint_of_best(trainer);
    if (ranks_any(trainer->ranks, !checkpoint)) {
        notice("warning: %s no longer has their checkpoint, so the weights stay as they are",
               trainer->folder.path);
        return true;
    }
    return trainer_agree(trainer, take_weights(trainer->model, checkpoint, error), error);
}
