/* The decoded audio has the last word, whatever a row declared. The memory plan goes by declared
 * durations, so what needs more must first be granted it. */
#include "train/parcel.h"

#include "base/random.h"
#include "models/window.h"

static const Utterance *row_at(const Trainer *trainer, size_t row)
{
    return &trainer->training.corpus.utterances.items[row];
}

static ExampleRecipe recipe_of(const Settings *settings)
{
    return (ExampleRecipe){.labels = true,
                           .augment = settings->augment,
                           .perturb_speed = settings->augment && settings->speed_perturb};
}

static void add_outcome(Parcel *parcel, Outcome outcome, const Error *cause)
{
    array_push(&parcel->outcomes, outcome);
    strings_add(&parcel->causes, outcome.verdict == ROW_USABLE ? "" : cause->message);
}

/* Of a clip that could be read. */
static Verdict judge_clip(const Trainer *trainer, double seconds, bool heard, Error *cause)
{
    RowRules rules = model_row_rules(trainer->model, trainer->settings, true);
    Verdict verdict = judge_length(&rules, seconds, cause);
    if (verdict == ROW_USABLE && !heard) {
        error_set(cause, "it is longer than the model's window");
        return ROW_TOO_LONG;
    }
    return verdict;
}

static Verdict judge_example(const Trainer *trainer, const Example *example, Error *cause)
{
    if (example->problem) {
        error_set(cause, "%s", example->problem);
        return judge_failure(example->utterance);
    }
    Verdict verdict = judge_clip(trainer, example->seconds, example->features, cause);
    if (verdict == ROW_USABLE && example->misfit) {
        error_set(cause, "%s", example->misfit);
        verdict = example->labels.count > 0 || !example->utterance->stored ? ROW_TOO_MANY_TOKENS
                                                                           : ROW_NO_TOKENS;
    }
    if (verdict != ROW_USABLE) {
        audio_blame(&example->utterance->audio, cause);
    }
    return verdict;
}

static void load_row(Trainer *trainer, size_t row, Parcel *parcel)
{
    const Utterance *utterance = row_at(trainer, row);
    uint64_t key = plan_utterance_key(&trainer->plan, row);
    ExampleRecipe recipe = recipe_of(trainer->settings);
    recipe.most_seconds = memory_foreseen_seconds(utterance->seconds);
    Example example = example_load(trainer->model, utterance, key, recipe);
    Outcome outcome = {row};
    if (!example.features && !example.problem && example.seconds <= trainer->settings->maxdur) {
        Excess excess = memory_excess(trainer, example.seconds);
        outcome.unforeseen = excess.features > 0;
        outcome.denied = !memory_borrow(trainer, excess.features + excess.decoding);
        if (!outcome.denied) {
            parcel->excess = excess.features;
            recipe.most_seconds = 0;
            example = example_load(trainer->model, utterance, key, recipe);
            memory_repay(trainer, excess.decoding);
        }
    }
    Error cause;
    outcome.seconds = example.seconds;
    outcome.verdict = judge_example(trainer, &example, &cause);
    add_outcome(parcel, outcome, &cause);
    if (outcome.verdict == ROW_USABLE) {
        array_push(&parcel->examples, example);
    } else {
        example_free(&example);
    }
}

/* Returns whether the row is usable. */
static bool load_piece(const Trainer *trainer, size_t row, Piece *piece, Parcel *parcel)
{
    *piece = (Piece){row_at(trainer, row), plan_utterance_key(&trainer->plan, row)};
    Error cause;
    Verdict verdict;
    if (piece_load(trainer->model, trainer->packing.rows[row].pause, piece, &cause)) {
        verdict = judge_clip(trainer, piece->seconds, !piece->too_long, &cause);
        if (verdict != ROW_USABLE) {
            audio_blame(&piece->utterance->audio, &cause);
        }
    } else {
        verdict = judge_failure(piece->utterance);
    }
    add_outcome(parcel, (Outcome){row, .seconds = piece->seconds, .verdict = verdict}, &cause);
    if (verdict != ROW_USABLE) {
        samples_free(&piece->samples);
    }
    return verdict == ROW_USABLE;
}

static double overrun(const Trainer *trainer, const Outcome *outcome)
{
    return outcome->verdict == ROW_USABLE
               ? outcome->seconds - row_at(trainer, outcome->row)->seconds
               : 0;
}

/* For one more window, on account of the row that is furthest beyond its declared duration. */
static bool borrow_window(Trainer *trainer, Parcel *parcel)
{
    Outcome *culprit = parcel->outcomes.items;
    for (size_t i = 0; i < parcel->outcomes.count; i++) {
        Outcome *outcome = &parcel->outcomes.items[i];
        culprit = overrun(trainer, outcome) > overrun(trainer, culprit) ? outcome : culprit;
    }
    size_t bytes = memory_excess(trainer, culprit->seconds).features;
    culprit->unforeseen = true;
    culprit->denied = !memory_borrow(trainer, bytes);
    parcel->excess += culprit->denied ? 0 : bytes;
    return !culprit->denied;
}

static void close_window(const Trainer *trainer, Window *window, Parcel *parcel)
{
    uint64_t key = window->key;
    Example example = window_make(trainer->model, window, recipe_of(trainer->settings));
    example.utterance = example.utterance ? example.utterance : &trainer->silence;
    array_push(&parcel->examples, example);
    window->key = random_key(key, RANDOM_WINDOW, 0);
}

static void load_window(Trainer *trainer, size_t index, Parcel *parcel)
{
    const Packing *packing = &trainer->packing;
    Members members = packing_members(packing, &trainer->filling, index);
    Window window = {random_key(trainer->plan.key, RANDOM_WINDOW, index)};
    for (; window.before_count < members.before_count; window.before_count++) {
        window.before[window.before_count] = row_at(trainer, members.before[window.before_count]);
    }
    size_t last = NO_ROW; /* of the window in hand */
    bool granted = true;
    for (size_t i = 0; granted && i < members.count; i++) {
        const PackedRow *row = &packing->rows[members.rows[i]];
        Piece piece;
        if (!load_piece(trainer, members.rows[i], &piece, parcel)) {
            continue;
        }
        if (!window_has_room(trainer->model, &window, &piece)) {
            close_window(trainer, &window, parcel);
            granted = borrow_window(trainer, parcel);
            last = NO_ROW;
        }
        piece.continues = last != NO_ROW && row->follows == last;
        window.crowded |= row->burden.tokens > packing->rules.tokens;
        array_push(&window.pieces, piece);
        last = members.rows[i];
    }
    if (members.after != NO_ROW) {
        window.after = row_at(trainer, members.after);
        window.pause_after = packing->rows[members.after].pause;
    }
    if (members.count == 0) {
        add_outcome(parcel, (Outcome){NO_ROW, .verdict = ROW_USABLE}, NULL);
    }
    if (members.count == 0 || window.pieces.count > 0) {
        close_window(trainer, &window, parcel);
    }
}

void parcel_load(Trainer *trainer, size_t position, Parcel *parcel)
{
    size_t index = trainer->plan.order[position];
    if (trainer->settings->pack) {
        load_window(trainer, index, parcel);
    } else {
        load_row(trainer, index, parcel);
    }
}

void parcel_free(void *parcel)
{
    Parcel *own = parcel;
    for (size_t i = 0; i < own->examples.count; i++) {
        example_free(&own->examples.items[i]);
    }
    free(own->examples.items);
    free(own->outcomes.items);
    strings_free(&own->causes);
    *own = (Parcel){0};
}
