/* The rows are judged once, at the start. A split that is read again must prove to be the same, and
 * then takes the verdicts of that time, so no audio is opened and no model is asked twice. */
#include <math.h>

#include "base/random.h"
#include "models/window.h"
#include "train/trainer.h"

static void let_go(Trainer *trainer)
{
    corpus_free(&trainer->training.corpus);
    free(TAKE(trainer->seconds));
    packing_free(&trainer->packing);
    trainer->splits.held = trainer->splits.count;
}

static bool read_split(const Trainer *trainer, size_t index, bool quiet, Corpus *corpus,
                       Error *error)
{
    const Settings *settings = trainer->settings;
    CorpusOptions options = settings->reading;
    options.split = (Sieve){index, trainer->splits.count};
    options.quiet = quiet;
    return corpus_read_all(corpus, settings->train.items, settings->train.count, &options, error);
}

/* Turns rules for rows into rules for their windows, which all cost the same. */
static void pack_rows(Trainer *trainer)
{
    const Corpus *corpus = &trainer->training.corpus;
    PlanRules *rules = &trainer->rules;
    if (!trainer->packing.rows) {
        AUTO_FREE Burden *burdens = allocate(corpus->utterances.count, sizeof *burdens);
        Model *model = trainer->model;
        PackingRules own =
            window_rules(model, model->family->packer->weigh(model, corpus, burdens));
        own.shuffle = rules->shuffle;
        own.seed = rules->seed;
        trainer->packing = packing_new(&own, corpus, trainer->seconds, burdens);
    }
    rules->utterances = trainer->packing.windows;
    rules->seconds = NULL;
}

static void make_rules(Trainer *trainer)
{
    const Settings *settings = trainer->settings;
    Splits *splits = &trainer->splits;
    const Corpus *corpus = &trainer->training.corpus;
    if (!trainer->seconds) {
        trainer->seconds = allocate(corpus->utterances.count, sizeof *trainer->seconds);
        /* To the millisecond, as in the checksum: a finer change would alter the plan unseen. */
        for (size_t i = 0; i < corpus->utterances.count; i++) {
            trainer->seconds[i] = round(corpus->utterances.items[i].seconds * 1000) / 1000;
        }
    }
    int64_t batch_ranks = resume_batch_ranks(trainer);
    trainer->rules = (PlanRules){
        .utterances = corpus->utterances.count,
        .pass_size = settings->batch_size * batch_ranks,
        .accum = settings->accum,
        .shuffle = !settings->no_shuffle,
        /* With one seed, the splits' rows of the same number would be augmented alike. */
        .seed = splits->count > 1 ? random_key(settings->seed, RANDOM_SHUFFLE, splits->held)
                                  : (uint64_t)settings->seed,
        .redraw = trainer->state.redraw,
        .ranks = ranks_count(trainer->ranks),
        .budget = settings->bd * (double)batch_ranks,
        .most = settings->max_batch_size * batch_ranks,
        .quadratic = settings->quadratic_duration,
        .buckets = settings->buckets,
        .seconds = trainer->seconds,
    };
    if (settings->regimen.has_batches) {
        PlanRules *rules = &trainer->rules;
        rules->batches = &trainer->batches;
        rules->ordered_epochs = settings->regimen.sortagrad;
        rules->pass_size = settings->regimen.batch_for_each_rank ? batch_ranks : 1;
        rules->utterances = 0;
        for (size_t i = 0; i < trainer->batches.count; i++) {
            rules->utterances += trainer->batches.items[i].count;
        }
    }
    if (settings->pack) {
        pack_rows(trainer);
    }
    splits->items[splits->held].positions = trainer->rules.utterances;
}

/* Learns what will be needed of rows that were just judged, and may soon be gone. */
static void take_stock(Trainer *trainer, size_t index)
{
    Splits *splits = &trainer->splits;
    Split *split = &splits->items[index];
    const Corpus *corpus = &trainer->training.corpus;
    splits->held = index;
    split->first = splits->rows;
    split->rows = corpus->utterances.count;
    splits->rows += split->rows;
    if (split->first == 0 && split->rows > 0) {
        trainer->silence = corpus_keep_row(&splits->keeper, corpus->utterances.items);
    }
    describe_note_rows(trainer);
    dropped_locate(trainer);
}

typedef struct Clerk {
    Split *split;
    size_t rows; /* seen so far */
} Clerk;

static void note_ruling(void *observer, const Utterance *utterance, const Judgement *judgement)
{
    Clerk *clerk = observer;
    bool usable = judgement->verdict == ROW_USABLE;
    if (!usable || utterance->seconds != judgement->declared) {
        array_push(&clerk->split->rulings,
                   (Ruling){clerk->rows, usable ? utterance->seconds : NAN});
    }
    clerk->rows++;
}

static void apply_rulings(const Split *split, Corpus *corpus)
{
    size_t next = 0;
    size_t kept = 0;
    for (size_t row = 0; row < corpus->utterances.count; row++) {
        Utterance utterance = corpus->utterances.items[row];
        if (next < split->rulings.count && split->rulings.items[next].row == row) {
            utterance.seconds = split->rulings.items[next++].seconds;
        }
        if (!isnan(utterance.seconds)) {
            corpus->utterances.items[kept++] = utterance;
        }
    }
    corpus->utterances.count = kept;
}

static bool judge_split(Trainer *trainer, size_t index, Error *error)
{
    Splits *splits = &trainer->splits;
    Split *split = &splits->items[index];
    let_go(trainer);
    AUTO(dataset_free) Dataset part = {0};
    if (!read_split(trainer, index, index > 0, &part.corpus, error)) {
        return false;
    }
    split->checksum = corpus_checksum(&part.corpus);
    splits->most_bytes = MAX(splits->most_bytes, corpus_bytes(&part.corpus) + part.corpus.scratch);
    RowRules rules = model_row_rules(trainer->model, trainer->settings, true);
    rules.observe = note_ruling;
    rules.observer = &(Clerk){split};
    dataset_judge(&part, &rules);
    dataset_absorb(&trainer->training, &part, &splits->keeper);
    trainer->training.corpus = part.corpus;
    part.corpus = (Corpus){0};
    take_stock(trainer, index);
    if (split->rows > 0) {
        make_rules(trainer);
        AUTO(plan_free) Plan plan = plan_epoch(&trainer->rules, 0);
        split->batches = plan_batches(&trainer->rules, &plan, 0);
    }
    return true;
}

static bool judge_all(Trainer *trainer, Error *error)
{
    const Settings *settings = trainer->settings;
    if (trainer->splits.count == 1) {
        if (!model_read_dataset(trainer->model, settings, settings->train.items,
                                settings->train.count, true, &trainer->training, error)) {
            return false;
        }
        take_stock(trainer, 0);
        return true;
    }
    for (size_t i = 0; i < trainer->splits.count; i++) {
        if (!judge_split(trainer, i, error)) {
            return false;
        }
    }
    return dataset_limit_bad_rows(&trainer->training, settings->max_bad_share, error) &&
           model_admit_set(trainer->model, error);
}

bool splits_survey(Trainer *trainer, Error *error)
{
    Splits *splits = &trainer->splits;
    splits->count = (size_t)trainer->settings->data_splits;
    splits->items = allocate(splits->count, sizeof *splits->items);
    if (!judge_all(trainer, error)) {
        return false;
    }
    if (splits->rows > 0) {
        return true;
    }
    const DroppedRow *first = trainer->training.dropped.items;
    return first ? FAIL(error, "no training row is usable; the first is %s:%d: %s", first->list,
                        first->line, first->cause)
                 : FAIL(error, "%s: \"_skipme\" or the named tars leave out every row",
                        trainer->settings->train.items[0]);
}

static bool read_again(Trainer *trainer, size_t index, Error *error)
{
    const Split *split = &trainer->splits.items[index];
    const Strings *lists = &trainer->settings->train;
    Corpus *corpus = &trainer->training.corpus;
    let_go(trainer);
    if (!read_split(trainer, index, true, corpus, error)) {
        return FAIL_WITHIN(error, "reading --train again for --data-splits");
    }
    if (corpus_checksum(corpus) != split->checksum) {
        return FAIL(error,
                    "%s%s has changed since the run began, and --data-splits reads it again for "
                    "each split; put it back as it was, or give another --exp for a new run",
                    lists->items[0], lists->count > 1 ? " or another --train list" : "");
    }
    apply_rulings(split, corpus);
    trainer->splits.held = index;
    return true;
}

bool splits_hold(Trainer *trainer, size_t index, Error *error)
{
    if (trainer->splits.held != index && !read_again(trainer, index, error)) {
        return false;
    }
    make_rules(trainer);
    return true;
}

/* The turn of a split, or the one that a position is in: whichever comes first. */
static Turn find_turn(const Trainer *trainer, int64_t epoch, size_t index, size_t position)
{
    const Splits *splits = &trainer->splits;
    PlanRules rules = {.utterances = splits->count,
                       .shuffle = !trainer->settings->no_shuffle,
                       .seed = trainer->settings->seed};
    AUTO(plan_free) Plan plan = plan_epoch(&rules, epoch);
    Turn turn = {plan.order[0]};
    for (size_t next = 1; next < splits->count && turn.split != index; next++) {
        const Split *split = &splits->items[turn.split];
        if (position < turn.position + split->positions) {
            break;
        }
        turn = (Turn){plan.order[next], turn.position + split->positions,
                      turn.batches + split->batches};
    }
    return turn;
}

Turn splits_turn_of(const Trainer *trainer, size_t index, int64_t epoch)
{
    return find_turn(trainer, epoch, index, SIZE_MAX);
}

bool splits_begin_turn(Trainer *trainer, Error *error)
{
    const RunState *state = &trainer->state;
    trainer->turn = find_turn(trainer, state->epoch, SIZE_MAX, (size_t)state->position);
    if (!splits_hold(trainer, trainer->turn.split, error)) {
        return false;
    }
    trainer->plan = plan_epoch(&trainer->rules, state->epoch);
    plan_deal(&trainer->rules, &trainer->plan, splits_position(trainer));
    if (trainer->settings->pack) {
        trainer->filling = packing_fill(&trainer->packing, state->epoch);
    }
    trainer->splits.items[trainer->turn.split].batches =
        plan_batches(&trainer->rules, &trainer->plan, 0);
    return true;
}

size_t splits_position(const Trainer *trainer)
{
    return (size_t)trainer->state.position - trainer->turn.position;
}

size_t splits_epoch_positions(const Trainer *trainer)
{
    size_t positions = 0;
    for (size_t i = 0; i < trainer->splits.count; i++) {
        positions += trainer->splits.items[i].positions;
    }
    return positions;
}

size_t splits_epoch_rows(const Trainer *trainer)
{
    return trainer->rules.batches ? trainer->rules.utterances : trainer->splits.rows;
}

int64_t splits_epoch_steps(const Trainer *trainer)
{
    size_t steps = 0;
    for (size_t i = 0; i < trainer->splits.count; i++) {
        steps += trainer->splits.items[i].batches;
    }
    return (int64_t)steps;
}

int64_t splits_steps_left(const Trainer *trainer)
{
    const Turn *turn = &trainer->turn;
    size_t through_turn = turn->batches + trainer->splits.items[turn->split].batches;
    size_t left_of_turn = plan_batches(&trainer->rules, &trainer->plan, splits_position(trainer));
    return splits_epoch_steps(trainer) - (int64_t)through_turn + (int64_t)left_of_turn;
}

size_t splits_growth(const Trainer *trainer)
{
    size_t most = trainer->splits.most_bytes;
    return most - MIN(most, corpus_bytes(&trainer->training.corpus));
}

void splits_free(Splits *splits)
{
    for (size_t i = 0; i < splits->count; i++) {
        free(splits->items[i].rulings.items);
    }
    free(splits->items);
    corpus_free(&splits->keeper);
    *splits = (Splits){0};
}
