#include "train/symptoms.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "report/line.h"

const char *const AILMENT_NAMES[AILMENT_COUNT] = {
    [AILMENT_BLANK] = "all_blank",          [AILMENT_HEAD] = "head_not_learning",
    [AILMENT_OVERFITTING] = "overfitting",  [AILMENT_NO_GAIN] = "no_better_than_base",
    [AILMENT_WAITING] = "waiting_for_data",
};

/* A stretch is whole once it has both. */
enum { STRETCH_STEPS = 20, STRETCH_SECONDS = 3 };

static const double NOTICEABLE_WAIT = 0.1;

/* A head that is not trained has no loss, and so is none of these. */
static void find_heads(Checkup *checkup, json_object *line)
{
    static const char SUFFIX[] = "_loss";
    struct json_object_iter member;
    json_object_object_foreachC (line, member) {
        if (string_ends_with(member.key, SUFFIX) && checkup->head_count < MAX_LOSSES) {
            HeadScores *head = &checkup->heads[checkup->head_count++];
            int length = (int)(strlen(member.key) - strlen(SUFFIX));
            snprintf(head->name, sizeof head->name, "%.*s", length, member.key);
            AUTO_FREE char *cer = string_format("%s_cer", head->name);
            head->loss = line_figure(line, member.key);
            head->cer = line_figure(line, cer);
        }
    }
}

static bool add_validation(Symptoms *symptoms, json_object *line)
{
    const char *set = line_text(line, "set");
    if (set && !symptoms->set) {
        symptoms->set = string_copy(set);
    }
    if (!set || !string_equal(set, symptoms->set)) {
        return false;
    }
    Checkup checkup = {.step = line_step(line),
                       .empty = line_figure(line, "empty"),
                       .loss_sum = symptoms->loss_sum,
                       .losses = symptoms->losses};
    for (Measure measure = 0; measure < MEASURE_COUNT; measure++) {
        checkup.scores.of[measure] = line_figure(line, MEASURE_NAMES[measure]);
    }
    find_heads(&checkup, line);
    array_push(&symptoms->checkups, checkup);
    return true;
}

bool symptoms_add_line(Symptoms *symptoms, json_object *line)
{
    if (line_is(line, "train") && isfinite(line_figure(line, "loss"))) {
        symptoms->loss_sum += line_figure(line, "loss");
        symptoms->losses++;
    } else if (line_is(line, "diagnosis")) {
        for (Ailment ailment = 0; ailment < AILMENT_COUNT; ailment++) {
            symptoms->told[ailment] |=
                string_equal(line_text(line, "kind"), AILMENT_NAMES[ailment]);
        }
    }
    return line_is(line, "val") && add_validation(symptoms, line);
}

bool symptoms_add_times(Symptoms *symptoms, double seconds, double waited)
{
    Pace *open = &symptoms->open;
    open->steps++;
    open->delayed += waited > NOTICEABLE_WAIT * seconds;
    open->seconds += seconds;
    open->waited += waited;
    if (open->steps < STRETCH_STEPS || open->seconds < STRETCH_SECONDS) {
        return false;
    }
    symptoms->pace = *open;
    *open = (Pace){0};
    return true;
}

void symptoms_free(Symptoms *symptoms)
{
    free(symptoms->set);
    free(symptoms->checkups.items);
    *symptoms = (Symptoms){0};
}
