#include <math.h>
#include <string.h>

#include "train/heaviest.h"
#include "train/trainer.h"

typedef struct Loaded {
    Example example; /* first, for example_free */
    size_t excess;   /* bytes that were borrowed for its features */
    bool denied;
} Loaded;

/* What became of one row. The text of its cause follows it. */
typedef struct Outcome {
    size_t position;
    size_t pass;
    double seconds;
    Verdict verdict;
    bool denied;
    bool unforeseen;
} Outcome;

/* The memory plan goes by declared durations. A clip that is longer than that must first be granted
 * the memory, and is otherwise left without features. */
static void load_example(void *context, size_t index, void *item)
{
    Trainer *trainer = context;
    const Settings *settings = trainer->settings;
    size_t row = trainer->plan.order[trainer->own_positions.items[index]];
    const Utterance *utterance = &trainer->training.corpus.utterances.items[row];
    uint64_t key = plan_utterance_key(&trainer->plan, row);
    ExampleRecipe recipe = {.labels = true,
                            .augment = settings->augment,
                            .perturb_speed = settings->augment && settings->speed_perturb,
                            .most_seconds = memory_foreseen_seconds(utterance->seconds)};
    Loaded *loaded = item;
    loaded->example = example_load(trainer->model, utterance, key, recipe);
    double seconds = loaded->example.seconds;
    if (loaded->example.features || loaded->example.problem || seconds > settings->maxdur) {
        return;
    }
    Excess excess = memory_excess(trainer, seconds);
    loaded->excess = excess.features;
    loaded->denied = !memory_borrow(trainer, excess.features + excess.decoding);
    if (!loaded->denied) {
        recipe.most_seconds = 0;
        loaded->example = example_load(trainer->model, utterance, key, recipe);
        memory_repay(trainer, excess.decoding);
    }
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
        .load = load_example,
        .discard = example_free,
        .context = trainer,
        .item_size = sizeof(Loaded),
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
        trainer->stand_in = (Example){&trainer->silence, .seconds = trainer->silence.seconds,
                                      .features = allocate(clips_bytes(&clip, 1), 1),
                                      .frames = clip.features.frames};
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
    free(TAKE(trainer->own_positions.items));
    trainer->own_positions.count = trainer->own_positions.capacity = 0;
}

void feed_stop(Trainer *trainer)
{
    end_turn(trainer);
    trainer->unusable = 0;
    dropped_sum_up(trainer);
}

/* The decoded audio has the last word, whatever the row declared. */
static Verdict judge(const Trainer *trainer, const Example *example, Error *cause)
{
    if (example->problem) {
        error_set(cause, "%s", example->problem);
        return judge_failure(example->utterance);
    }
    RowRules rules = model_row_rules(trainer->model, trainer->settings, true);
    Verdict verdict = judge_length(&rules, example->seconds, cause);
    if (verdict == ROW_USABLE && !example->features) {
        error_set(cause, "it is longer than the model's window");
        verdict = ROW_TOO_LONG;
    } else if (verdict == ROW_USABLE && example->misfit) {
        error_set(cause, "%s", example->misfit);
        verdict = example->labels.count > 0 || !example->utterance->stored ? ROW_TOO_MANY_TOKENS
                                                                           : ROW_NO_TOKENS;
    }
    if (verdict != ROW_USABLE) {
        audio_blame(&example->utterance->audio, cause);
    }
    return verdict;
}

static void take_example(Trainer *trainer, Outcome outcome, Batch *batch, Buffer *outcomes)
{
    Loaded loaded;
    loader_take(trainer->loader, &loaded);
    Error cause = {0};
    outcome.seconds = loaded.example.seconds;
    outcome.denied = loaded.denied;
    outcome.unforeseen = loaded.excess > 0;
    outcome.verdict = judge(trainer, &loaded.example, &cause);
    buffer_append(outcomes, &outcome, sizeof outcome);
    buffer_append(outcomes, cause.message, strlen(cause.message) + 1);
    batch->excess += loaded.denied ? 0 : loaded.excess;
    if (outcome.verdict == ROW_USABLE) {
        array_push(&batch->examples, loaded.example);
    } else {
        example_free(&loaded.example);
    }
}

static bool take_note(Trainer *trainer, const Outcome *outcome, const char *cause, Batch *batch,
                      Error *error)
{
    size_t row = trainer->plan.order[outcome->position];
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
        if (!take_note(trainer, &outcome, cause, batch, error)) {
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
            take_example(trainer, (Outcome){share.begin, pass}, batch, &outcomes);
        }
        array_push(&batch->pass_ends, (int)batch->examples.count);
        position = plan_pass_end(rules, &trainer->plan, position);
    }
    ranks_collect(trainer->ranks, &outcomes);
    if (!take_notes(trainer, &outcomes, batch, error)) {
        return false;
    }
    state->position = (int64_t)(trainer->turn.position + position);
    if ((size_t)state->position == splits_epoch_rows(trainer)) {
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
