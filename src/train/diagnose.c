/* A false alarm costs more than a late one, so each rule waits out what a sound run may go through.
 * Comparisons are written so that a missing figure, which is NaN, raises nothing. */
#include "train/diagnose.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/counted.h"
#include "settings/wording.h"

enum {
    FEWEST_STEPS = 100,        /* over which anything is judged */
    BLANK_PHASE_STEPS = 1000,  /* that random weights may write nothing for, after the warm-up */
    MOST_WARMUP_STEPS = 4000,  /* to wait for; by then even a long warm-up has a useful rate */
    FEWEST_SECONDS_LOST = 60,  /* to waiting, by the end of the run */
    CHECKUPS_PAST_THE_LOW = 3, /* of the loss, and of the monitored score */
};

static const double BLANK_SHARE = 0.9;
static const double LEARNED_CER = 0.5;
static const double UNLEARNED_CER = 0.8;
static const double WAITING_SHARE = 0.3;

static const char *const MEASURE_TITLES[MEASURE_COUNT] = {"loss", "WER", "CER", "MER"};

typedef struct Case {
    const Symptoms *symptoms;
    const Circumstances *run;
    const Checkup *first;
    const Checkup *now;
} Case;

static int64_t warmed_up_at(const Circumstances *run)
{
    return MIN(run->warmup, (int64_t)MOST_WARMUP_STEPS);
}

static double loss_of(const Checkup *checkup)
{
    return checkup->scores.of[MEASURE_LOSS];
}

static double monitored(const Case *c, const Checkup *checkup)
{
    return checkup->scores.of[c->run->monitor];
}

/* The caller frees these two. */
static char *monitored_text(const Case *c, const Checkup *checkup)
{
    return c->run->monitor == MEASURE_LOSS ? string_format("%.3f", monitored(c, checkup))
                                           : string_format("%.1f%%", 100 * monitored(c, checkup));
}

static char *rate_advice(const Circumstances *run, const char *direction)
{
    Wording wording = wording_for(run->settings);
    return wording.rate
               ? string_format("a %s %s than %g", direction, wording.rate, wording.rate_value)
               : string_copy("another --opt");
}

/* The earliest of the lowest, from `from` on. */
static const Checkup *lowest(const Case *c, const Checkup *from, Measure measure)
{
    const Checkup *low = from;
    for (const Checkup *next = from; next <= c->now; next++) {
        low = next->scores.of[measure] < low->scores.of[measure] ? next : low;
    }
    return low;
}

static HeadScores head_named(const Case *c, const Checkup *checkup, const char *name)
{
    HeadScores head = {.loss = NAN, .cer = NAN};
    for (int i = 0; i < checkup->head_count; i++) {
        head = string_equal(checkup->heads[i].name, name) ? checkup->heads[i] : head;
    }
    if (isnan(head.cer) && string_equal(name, c->run->decoder)) {
        head.cer = checkup->scores.of[MEASURE_CER];
    }
    return head;
}

/* The name of a head that has learned, or NULL. */
static const char *learned_head(const Case *c, const Checkup *checkup)
{
    for (int i = 0; i < checkup->head_count; i++) {
        if (head_named(c, checkup, checkup->heads[i].name).cer <= LEARNED_CER) {
            return checkup->heads[i].name;
        }
    }
    return NULL;
}

/* Empty transcripts are right where the references are empty too. */
static bool is_blank(const Checkup *checkup)
{
    return checkup->empty >= BLANK_SHARE && checkup->scores.of[MEASURE_CER] >= UNLEARNED_CER;
}

/* The latest checkup with real words, or NULL. A model that wrote only noise has yet to go through
 * its blank phase. */
static const Checkup *last_spoken(const Case *c)
{
    double worst = c->run->starts_untrained ? LEARNED_CER : UNLEARNED_CER;
    const Checkup *spoken = NULL;
    for (const Checkup *next = c->first; next < c->now; next++) {
        spoken = next->scores.of[MEASURE_CER] <= worst && next->empty < 0.5 ? next : spoken;
    }
    return spoken;
}

static Diagnosis diagnose_blank(const Case *c)
{
    const Checkup *now = c->now;
    if (!is_blank(now) || learned_head(c, now)) {
        return (Diagnosis){0};
    }
    const Checkup *spoken = last_spoken(c);
    int64_t due = warmed_up_at(c->run) + BLANK_PHASE_STEPS;
    due = spoken ? spoken->step + FEWEST_STEPS : due;
    if (now->step < MIN(due, c->run->last_step)) {
        return (Diagnosis){0};
    }
    AUTO_FREE char *fact =
        string_format("%.0f%% of the transcripts of %s are empty after %s", 100 * now->empty,
                      c->symptoms->set, counted(now->step, "step").text);
    AUTO_FREE char *rate = rate_advice(c->run, spoken ? "lower" : "lower or higher");
    if (spoken) {
        return (Diagnosis){string_format("The output has gone blank: %s, and %.0f%% were at step "
                                         "%" PRId64 ". Try %s, and check that the texts match "
                                         "the audio.",
                                         fact, 100 * spoken->empty, spoken->step, rate),
                           .parting = now->step < due};
    }
    return (Diagnosis){string_format("The output is still all blank: %s. That is usual early on; "
                                     "if it lasts, try %s, %s.",
                                     fact, rate, wording_for(c->run->settings).when_blank),
                       .parting = now->step < due};
}

static bool lags(const Case *c, const Checkup *checkup, const char *name)
{
    return head_named(c, checkup, name).cer >= UNLEARNED_CER && learned_head(c, checkup);
}

/* One head often trails the other for a while. It is stuck if it has lagged for the last third of
 * the run, and has not caught up at all; late in a run, a loss that creeps down is no excuse.
 * Returns the checkup that begins that third, or NULL. */
static const Checkup *stuck_since(const Case *c, const char *name)
{
    int64_t span = MAX(c->now->step / 3, 2 * (int64_t)FEWEST_STEPS);
    const Checkup *since = c->now;
    while (since > c->first && c->now->step - since->step < span && lags(c, since - 1, name)) {
        since--;
    }
    HeadScores then = head_named(c, since, name);
    HeadScores now = head_named(c, c->now, name);
    bool stuck = c->now->step - since->step >= span && c->now->step >= warmed_up_at(c->run) &&
                 (now.loss > 0.95 * then.loss || span >= BLANK_PHASE_STEPS) &&
                 now.cer > fmin(then.cer, 1) - 0.05;
    return stuck ? since : NULL;
}

/* The caller frees it. */
static char *head_advice(const Circumstances *run, const char *name)
{
    const char *direction = string_equal(name, "ctc") ? "higher" : "lower";
    const char *number = name + strcspn(name, "123456789"); /* of one among several encoders */
    Wording wording = wording_for(run->settings);
    if (*number) {
        return string_format("Check that input %s matches the texts, and see that %s weighs it and "
                             "%s spares it",
                             number, wording.input_weights, wording.freeze);
    }
    return run->weighs_heads
               ? string_format("Try a %s %s, and see that %s spares it", direction,
                               wording.ctc_weight, wording.freeze)
               : string_format("Try more steps, and see that %s spares it", wording.freeze);
}

static Diagnosis diagnose_head(const Case *c)
{
    for (int i = 0; i < c->now->head_count; i++) {
        const char *name = c->now->heads[i].name;
        const Checkup *since = stuck_since(c, name);
        if (!lags(c, c->now, name) || (!since && c->now->step < c->run->last_step)) {
            continue;
        }
        HeadScores head = head_named(c, c->now, name);
        const char *other = learned_head(c, c->now);
        if (string_starts_with(other, name)) { /* it is the mean of several, one of which lags */
            continue;
        }
        AUTO_FREE char *trend =
            since ? string_format(", and its loss has gone from %.3f to %.3f since step %" PRId64,
                                  head_named(c, since, name).loss, head.loss, since->step)
                  : string_copy("");
        AUTO_FREE char *advice = head_advice(c->run, name);
        return (Diagnosis){string_format("The %s head %s: its CER on %s is %.1f%% while the %s "
                                         "head's is %.1f%%%s. %s.",
                                         name, since ? "is not learning" : "has not learned yet",
                                         c->symptoms->set, 100 * head.cer, other,
                                         100 * head_named(c, c->now, other).cer, trend, advice),
                           .parting = !since};
    }
    return (Diagnosis){0};
}

/* The mean over the steps between two checkups. */
static double training_loss(const Checkup *from, const Checkup *to)
{
    int64_t steps = to->losses - from->losses;
    return steps > 0 ? (to->loss_sum - from->loss_sum) / (double)steps : NAN;
}

/* The lowest of many noisy losses is a lucky one, so the next has as much say. */
static bool loss_has_risen(const Case *c, const Checkup *low)
{
    double floor = (loss_of(low) + loss_of(low + 1)) / 2;
    bool risen = true;
    for (const Checkup *next = c->now - 1; next <= c->now; next++) {
        risen &= loss_of(next) > 1.15 * floor;
    }
    return risen;
}

/* A validation loss often rises while the error rate still falls, which is no fault. */
static Diagnosis diagnose_overfitting(const Case *c)
{
    const Checkup *now = c->now;
    const Checkup *low = lowest(c, c->first, MEASURE_LOSS);
    const Checkup *best = lowest(c, c->first, c->run->monitor);
    const Checkup *turn = MAX(low, best);
    if (low->step == 0 || now - turn < CHECKUPS_PAST_THE_LOW ||
        now->step - turn->step < MAX(now->step / 3, (int64_t)FEWEST_STEPS) ||
        !(now->scores.of[MEASURE_CER] > 0) || !loss_has_risen(c, low)) {
        return (Diagnosis){0};
    }
    const Checkup *middle = low + (now - low) / 2;
    double earlier = training_loss(low, middle);
    double later = training_loss(middle, now);
    if (!(later < 0.85 * earlier && later < loss_of(now))) {
        return (Diagnosis){0};
    }
    AUTO_FREE char *score = monitored_text(c, best);
    AUTO_FREE char *stale = string_format(", and its %s has not beaten the %s of step %" PRId64,
                                          MEASURE_TITLES[c->run->monitor], score, best->step);
    const Settings *settings = c->run->settings;
    return (Diagnosis){string_format(
        "The model is overfitting: since step %" PRId64 " the training loss has fallen from %.3f "
        "to %.3f, while the loss on %s has risen from %.3f to %.3f%s. Try %s%sa higher %s, or more "
        "data.",
        low->step, earlier, later, c->symptoms->set, loss_of(low), loss_of(now),
        c->run->monitor == MEASURE_LOSS ? "" : stale, settings->patience ? "" : "--patience 3, ",
        settings->augment ? "" : "--augment on, ", wording_for(settings).dropout)};
}

/* The error rate may trail a loss that is falling, so that case is given longer. */
static Diagnosis diagnose_no_gain(const Case *c)
{
    const Checkup *base = c->first;
    const Checkup *now = c->now;
    if (c->run->starts_untrained || base->step != 0 || !(monitored(c, base) > 0) ||
        lowest(c, base, c->run->monitor) != base || is_blank(now)) {
        return (Diagnosis){0};
    }
    int tries = 0;
    for (const Checkup *next = base + 1; next <= now; next++) {
        tries += next->step >= MAX(warmed_up_at(c->run), (int64_t)FEWEST_STEPS);
    }
    bool fell = loss_of(now) < 0.95 * loss_of(base);
    bool rose = loss_of(now) > 1.05 * loss_of(base);
    if (tries < (fell ? 5 : 2) || now->step < (fell ? 5 : 2) * (int64_t)FEWEST_STEPS) {
        return (Diagnosis){0};
    }
    AUTO_FREE char *before = monitored_text(c, base);
    AUTO_FREE char *since = monitored_text(c, lowest(c, base + 1, c->run->monitor));
    AUTO_FREE char *loss =
        string_format(", and its loss has gone from %.3f to %.3f", loss_of(base), loss_of(now));
    AUTO_FREE char *rate = rate_advice(c->run, rose ? "lower" : "higher");
    AUTO_FREE char *advice =
        fell ? string_copy("Try a larger --val set, and a --normalizer that suits its spelling")
             : string_format("Try %s, and look at the texts and their language with stapes check",
                             rate);
    return (Diagnosis){string_format(
        "Nothing is better than the base after %" PRId64 " steps: the %s on %s was %s and has "
        "been %s at best%s. %s.",
        now->step, MEASURE_TITLES[c->run->monitor], c->symptoms->set, before, since,
        c->run->monitor == MEASURE_LOSS ? "" : loss, advice)};
}

/* One long stall is no pattern, and a run that will soon be over has nothing to gain. */
static Diagnosis diagnose_waiting(const Pace *pace, const Circumstances *run, int64_t step)
{
    double steps = (double)pace->steps;
    double loss_ahead = pace->waited / steps * (double)(run->last_step - step);
    if (!(pace->waited >= WAITING_SHARE * pace->seconds && 2 * pace->delayed >= pace->steps &&
          loss_ahead >= FEWEST_SECONDS_LOST)) {
        return (Diagnosis){0};
    }
    return (Diagnosis){string_format(
        "Training is waiting for data: %.0f%% of the last %" PRId64 " steps' time, %.1f of %.1f s. "
        "Try more %s than %" PRId64 ", or keep the audio as WAV or FLAC at the model's sample "
        "rate, on a local disk.",
        100 * pace->waited / pace->seconds, pace->steps, pace->waited, pace->seconds,
        wording_for(run->settings).workers, run->settings->workers)};
}

Diagnosis diagnose(Ailment ailment, const Symptoms *symptoms, const Circumstances *run,
                   int64_t step)
{
    static Diagnosis (*const RULES[])(const Case *) = {
        [AILMENT_BLANK] = diagnose_blank,
        [AILMENT_HEAD] = diagnose_head,
        [AILMENT_OVERFITTING] = diagnose_overfitting,
        [AILMENT_NO_GAIN] = diagnose_no_gain,
    };
    if (ailment == AILMENT_WAITING) {
        return diagnose_waiting(&symptoms->pace, run, step);
    }
    const Checkup *first = symptoms->checkups.items;
    size_t count = symptoms->checkups.count;
    return count > 0 ? RULES[ailment](&(Case){symptoms, run, first, first + count - 1})
                     : (Diagnosis){0};
}
