#include <math.h>
#include <string.h>

#include "train/heaviest.h"
#include "train/parcel.h"

static void load_parcel(void *context, size_t index, void *item)
{
    Trainer *trainer = context;
    parcel_load(trainer, trainer->own_positions.items[index], item);
}

static Share own_share(const Trainer *trainer, size_t position)
{
    Share pass = {position, plan_pass_end(&trainer->rules, &trainer->plan, position)};
    return plan_share(&trainer->rules, pass, ranks_own(trainer->ranks));
}

static void start_loader(Trainer *trainer)
{
    const PlanRules *rules = &trainer->rules;
    for (size_t position = splits_position(trainer); position < rules->utterances;
         position = plan_pass_end(rules, &trainer->plan, position)) {
        for (Share share = own_share(trainer, position); share.begin < share.end; share.begin++) {
            array_push(&trainer->own_positions, share.begin);
        }
    }
    size_t shares = plan_batches(rules, &trainer->plan, 0) * rules->ranks;
    trainer->loader = loader_start(&(LoaderJob){
        .load = load_parcel,
        .discard = parcel_free,
        .context = trainer,
        .item_size = sizeof(Parcel),
        .end = trainer->own_positions.count,
        .ahead = CEIL_DIV(rules->utterances, shares),
        .workers = (int)trainer->settings->workers,
    });
}

/* It must have a loss, or its rank would miss the collectives of the backward pass. */
bool feed_make_stand_in(Trainer *trainer, Error *error)
{
    const Model *model = trainer->model;
    double window = (double)model->window_samples / model->sample_rate;
    trainer->silence.text = "";
    trainer->silence.stored = NULL;
    for (int hundredths = 100; hundredths < 300; hundredths++) {
        trainer->silence.seconds = fmin(hundredths / 100.0, window);
        Clip clip = clip_of(model, &trainer->silence, 1);
        trainer->stand_in = clip_outline(&clip);
        trainer->stand_in.features = allocate(clips_bytes(&clip, 1), 1);
        for (size_t i = 0; i < COUNT_OF(trainer->stand_in.other_inputs); i++) {
            OtherInput *other = &trainer->stand_in.other_inputs[i];
            other->features = other->frames ? allocate(clips_bytes(&clip, 1), 1) : NULL;
        }
        model->family->label(model, &trainer->stand_in);
        if (!trainer->stand_in.misfit) {
            return true;
        }
        error_set(error, "a rank without rows runs a short silence, which this model cannot: %s",
                  trainer->stand_in.misfit);
        example_free(&trainer->stand_in);
        trainer->stand_in = (Example){0};
    }
    return false;
}

static void end_turn(Trainer *trainer)
{
    loader_stop(TAKE(trainer->loader));
    plan_free(&trainer->plan);
    filling_free(&trainer->filling);
    free(TAKE(trainer->own_positions.items));
    trainer->own_positions.count = trainer->own_positions.capacity = 0;
}

void feed_stop(Trainer *trainer)
{
    end_turn(trainer);
    trainer->unusable = 0;
    dropped_sum_up(trainer);
}

/* Each outcome is followed by the text of its cause. */
static void take_parcel(Trainer *trainer, size_t pass, Batch *batch, Buffer *outcomes)
{
    AUTO(parcel_free) Parcel parcel = {0};
    loader_take(trainer->loader, &parcel);
    for (size_t i = 0; i < parcel.outcomes.count; i++) {
        parcel.outcomes.items[i].pass = pass;
        buffer_append(outcomes, &parcel.outcomes.items[i], sizeof(Outcome));
        buffer_append(outcomes, parcel.causes.items[i], strlen(parcel.causes.items[i]) + 1);
    }
    for (size_t i = 0; i < parcel.examples.count; i++) {
        array_push(&batch->examples, parcel.examples.items[i]);
    }
    parcel.examples.count = 0;
    batch->excess += parcel.excess;
}

static bool take_note(Trainer *trainer, const Outcome *outcome, const char *cause, Batch *batch,
                      Error *error)
{
    size_t row = outcome->row;
    const Utterance *utterance = &trainer->training.corpus.utterances.items[row];
    if (outcome->denied) {
        return FAIL(error,
                    "%s:%d: it declares %.2f s and lasts %.2f s, and the memory has no room for "
                    "what such rows add; raise --memory, or start again with the real durations "
                    "from stapes check --list",
                    utterance->list, utterance->line, utterance->seconds, outcome->seconds);
    }
    batch->unforeseen |= outcome->unforeseen;
    if (outcome->verdict == ROW_USABLE) {
        dropped_check_duration(trainer, utterance, outcome->seconds);
        dropped_revoke(trainer, row);
        array_push(&batch->rows, utterance);
        batch->seconds += outcome->seconds;
        return true;
    }
    return dropped_add(trainer, row, outcome->verdict, cause, error) &&
           (++trainer->unusable < splits_epoch_rows(trainer) ||
            FAIL(error, "no training row was usable in a whole epoch; the last is %s:%d: %s",
                 utterance->list, utterance->line, cause));
}

/* Also takes away the passes in which no rank has a row left. */
static bool take_notes(Trainer *trainer, const Buffer *outcomes, Batch *batch, Error *error)
{
    AUTO_FREE bool *used = allocate(batch->pass_ends.count, sizeof *used);
    for (size_t at = 0; at < outcomes->length;) {
        Outcome outcome;
        memcpy(&outcome, outcomes->data + at, sizeof outcome);
        const char *cause = outcomes->data + at + sizeof outcome;
        at += sizeof outcome + strlen(cause) + 1;
        used[outcome.pass] |= outcome.verdict == ROW_USABLE;
        if (outcome.row != NO_ROW && !take_note(trainer, &outcome, cause, batch, error)) {
            return false;
        }
    }
    size_t kept = 0;
    for (size_t pass = 0; pass < batch->pass_ends.count; pass++) {
        batch->pass_ends.items[kept] = batch->pass_ends.items[pass];
        kept += used[pass];
    }
    batch->pass_ends.count = kept;
    return true;
}

bool feed_next(Trainer *trainer, Batch *batch, Error *error)
{
    RunState *state = &trainer->state;
    const PlanRules *rules = &trainer->rules;
    /* No sooner than now, since the batch before pointed to the rows in hand. */
    if (!trainer->plan.order &&
        !ranks_agree(trainer->ranks, splits_begin_turn(trainer, error), error)) {
        return false;
    }
    if (!trainer->loader) {
        start_loader(trainer);
    }
    AUTO(buffer_free) Buffer outcomes = {0};
    size_t position = splits_position(trainer);
    for (size_t pass = 0; pass < rules->accum && position < rules->utterances; pass++) {
        for (Share share = own_share(trainer, position); share.begin < share.end; share.begin++) {
            take_parcel(trainer, pass, batch, &outcomes);
        }
        array_push(&batch->pass_ends, (int)batch->examples.count);
        position = plan_pass_end(rules, &trainer->plan, position);
    }
    ranks_collect(trainer->ranks, &outcomes);
    if (!take_notes(trainer, &outcomes, batch, error)) {
        return false;
    }
    state->position = (int64_t)(trainer->turn.position + position);
    if ((size_t)state->position == splits_epoch_positions(trainer)) {
        feed_stop(trainer);
        state->epoch++;
        state->position = 0;
    } else if (position == rules->utterances) {
        end_turn(trainer);
    }
    return true;
}

void batch_free(Batch *batch)
{
    for (size_t i = 0; i < batch->examples.count; i++) {
        example_free(&batch->examples.items[i]);
    }
    free(batch->examples.items);
    free(batch->pass_ends.items);
    free(batch->rows.items);
    *batch = (Batch){0};
}
