#include "train/forecast.h"

#include <math.h>

#include "audio/augment.h"
#include "models/window.h"

enum {
    ROWS_TO_FORESEE = 300000, /* no further epoch is begun after so many */
    ORDINARY_PASSES = 24,
};

typedef struct Survey {
    const Trainer *trainer;
    Forecast *forecast;
    Heaviest heaviest;
    bool complete; /* it sees every step of the run */
    int64_t epochs;
    int64_t steps_behind; /* of the state's epoch */
    int64_t steps_left;   /* of the run, from the step that is looked at */
} Survey;

static Clip training_clip(const Survey *survey, const Plan *plan, size_t position)
{
    const Trainer *trainer = survey->trainer;
    if (trainer->settings->pack) {
        const Model *model = trainer->model;
        return (Clip){&trainer->silence, model->family->feature_shape(model, model->window_samples),
                      .packed = true};
    }
    size_t row = plan->order[position];
    double speed = 1;
    if (trainer->settings->augment && trainer->settings->speed_perturb) {
        speed = survey->complete ? example_speed(plan_utterance_key(plan, row)) : SLOWEST_SPEED;
    }
    return clip_of(trainer->model, &trainer->training.corpus.utterances.items[row], speed);
}

/* So many ranks share the clips, to within the largest. */
static void note_clips(Forecast *forecast, const Model *model, const Clips *held, size_t ranks)
{
    size_t largest = 0;
    double window = (double)model->window_samples / model->sample_rate;
    for (size_t i = 0; i < held->count; i++) {
        double seconds = held->items[i].packed ? window : held->items[i].utterance->seconds;
        forecast->longest = fmax(forecast->longest, fmin(seconds, window));
        largest = MAX(largest, clips_bytes(&held->items[i], 1));
    }
    size_t bytes = clips_bytes(held->items, held->count) / ranks + (ranks > 1 ? largest : 0);
    forecast->feature_bytes = MAX(forecast->feature_bytes, bytes);
}

/* Every rank looks at the shares of all, so that all make the same plan. */
static void survey_pass(Survey *survey, Share pass, const Clip *clips)
{
    const PlanRules *rules = &survey->trainer->rules;
    for (size_t rank = 0; rank < rules->ranks; rank++) {
        Share share = plan_share(rules, pass, rank);
        const Clip *first = clips + (share.begin - pass.begin);
        if (share.begin == share.end) {
            continue;
        }
        heaviest_offer(&survey->heaviest, first, share.end - share.begin);
        if (survey->forecast->ordinary.count < ORDINARY_PASSES) {
            sketches_add(&survey->forecast->ordinary, first, share.end - share.begin);
        }
    }
}

static void survey_plan(Survey *survey, const Plan *plan, size_t position)
{
    const PlanRules *rules = &survey->trainer->rules;
    Forecast *forecast = survey->forecast;
    size_t ahead = CEIL_DIV(rules->utterances, plan_batches(rules, plan, 0));
    Clips held = {0}; /* from `position` on: a step's, and those that the loader has ready */
    array_reserve(&held, ahead);
    for (; position < rules->utterances && survey->steps_left > 0; survey->steps_left--) {
        size_t end = position;
        for (size_t pass = 0; pass < rules->accum && end < rules->utterances; pass++) {
            size_t first = end;
            end = plan_pass_end(rules, plan, first);
            while (position + held.count < MIN(end + ahead, rules->utterances)) {
                Clip clip = training_clip(survey, plan, position + held.count);
                array_push(&held, clip);
            }
            survey_pass(survey, (Share){first, end}, held.items + (first - position));
        }
        note_clips(forecast, survey->trainer->model, &held, rules->ranks);
        held.count -= end - position;
        for (size_t i = 0; i < held.count; i++) {
            held.items[i] = held.items[i + (end - position)];
        }
        position = end;
    }
    free(held.items);
}

/* Lists the heaviest batches of all sets. With a forecast, also notes what they hold. */
static void survey_validation(const Trainer *trainer, Sketches *heavy, Forecast *forecast)
{
    Heaviest heaviest = {0};
    Clips held = {0};
    size_t ranks = trainer->rules.ranks;
    for (size_t share = 0; share < trainer->state.sets.count * ranks; share++) {
        EvaluationJob job = validation_job(trainer, share / ranks, (int)(share % ranks));
        size_t ahead = evaluation_ahead(&job);
        for (size_t first = 0, end = 0; first < job.count; first = end) {
            end = evaluation_batch_end(&job, first);
            held.count = 0;
            for (size_t i = first; i < MIN(end + ahead, job.count); i++) {
                array_push(&held, clip_of(job.model, &job.utterances[i], 1));
            }
            heaviest_offer(&heaviest, held.items, end - first);
            if (forecast) {
                note_clips(forecast, job.model, &held, 1);
            }
        }
    }
    free(held.items);
    heaviest_finish(&heaviest, heavy);
}

static void keep_rows(Corpus *keeper, Clips *clips)
{
    for (size_t i = 0; i < clips->count; i++) {
        Utterance row = corpus_keep_row(keeper, clips->items[i].utterance);
        clips->items[i].utterance = arena_copy(&keeper->strings, &row, sizeof row);
    }
}

/* All its turns at once, so that a split is read no more than once. */
static bool survey_turns(Survey *survey, Trainer *trainer, size_t split, Error *error)
{
    const RunState *state = &trainer->state;
    int64_t steps = trainer->last_step - state->step;
    for (int64_t later = 0; later < survey->epochs; later++) {
        if (later == 0 && split == trainer->turn.split) {
            survey->steps_left = steps;
            survey_plan(survey, &trainer->plan, splits_position(trainer));
            continue;
        }
        Turn turn = splits_turn_of(trainer, split, state->epoch + later);
        if (later == 0 && turn.position < trainer->turn.position) {
            continue;
        }
        survey->steps_left = steps + survey->steps_behind - later * splits_epoch_steps(trainer) -
                             (int64_t)turn.batches;
        if (survey->steps_left <= 0) {
            break;
        }
        if (!splits_hold(trainer, split, error)) {
            return false;
        }
        AUTO(plan_free) Plan plan = plan_epoch(&trainer->rules, state->epoch + later);
        plan_deal(&trainer->rules, &plan, 0);
        survey_plan(survey, &plan, 0);
    }
    return true;
}

/* The passes that are picked outlast their split. */
static bool survey_split(Survey *survey, Trainer *trainer, size_t split, Error *error)
{
    Forecast *forecast = survey->forecast;
    size_t offers = survey->heaviest.offers;
    size_t ordinary = forecast->ordinary.count;
    if (!survey_turns(survey, trainer, split, error)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(survey->heaviest.leaders); i++) {
        Leader *leader = &survey->heaviest.leaders[i];
        if (leader->number > offers) {
            keep_rows(&forecast->keeper, &leader->clips);
        }
    }
    for (size_t i = ordinary; i < forecast->ordinary.count; i++) {
        keep_rows(&forecast->keeper, &forecast->ordinary.items[i]);
    }
    return true;
}

static bool survey_training(Trainer *trainer, Forecast *forecast, Error *error)
{
    const Splits *splits = &trainer->splits;
    int64_t epoch_steps = splits_epoch_steps(trainer);
    Survey survey = {trainer, forecast, .epochs = (int64_t)CEIL_DIV(ROWS_TO_FORESEE, splits->rows),
                     .steps_behind = epoch_steps - splits_steps_left(trainer)};
    survey.complete = trainer->last_step - trainer->state.step <=
                      survey.epochs * epoch_steps - survey.steps_behind;
    bool ok = true;
    for (size_t i = 0; ok && i < splits->count; i++) {
        size_t split = (trainer->turn.split + i) % splits->count;
        ok = splits->items[split].rows == 0 || survey_split(&survey, trainer, split, error);
    }
    heaviest_finish(&survey.heaviest, &forecast->heavy);
    return ok && splits_hold(trainer, trainer->turn.split, error);
}

void forecast_validation(const Trainer *trainer, Sketches *heavy)
{
    survey_validation(trainer, heavy, NULL);
}

bool forecast_run(Trainer *trainer, Forecast *forecast, Error *error)
{
    if (!survey_training(trainer, forecast, error)) {
        return false;
    }
    /* Within an epoch, the training loader keeps about half of its share meanwhile. */
    size_t training_bytes = forecast->feature_bytes;
    forecast->feature_bytes = 0;
    AUTO(sketches_free) Sketches unused = {0};
    survey_validation(trainer, &unused, forecast);
    forecast->feature_bytes = MAX(training_bytes, forecast->feature_bytes + training_bytes / 2);
    return true;
}

void forecast_free(Forecast *forecast)
{
    sketches_free(&forecast->heavy);
    sketches_free(&forecast->ordinary);
    corpus_free(&forecast->keeper);
}
