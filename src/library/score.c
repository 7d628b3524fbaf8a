#include <string.h>

#include "audio/mixer.h"
#include "base/environment.h"
#include "base/utf8.h"
#include "library/model.h"
#include "library/record.h"
#include "runtime/results.h"

static const Purpose SCORING = {"stapes_score", COMMAND_EVAL,
                                .only = "normalizer|tars|columns|encoding|audio-root|channel"};
static const Purpose SCORING_TEXTS = {"stapes_score_texts", COMMAND_EVAL, .only = "normalizer"};

static bool read_rows(StapesModel *model, const char *data, Settings *settings, Dataset *dataset,
                      Error *error)
{
    settings->workers = model->settings.workers;
    if (model->settings.reading.channel) {
        settings_default(settings, &settings->reading.channel, "%s",
                         model->settings.reading.channel);
    }
    AUTO_FREE char *list = expand_home(data);
    pthread_mutex_lock(&model->turn);
    bool ok = model_read_dataset(model->runtime.model, settings, &list, 1, false, dataset, error);
    pthread_mutex_unlock(&model->turn);
    return ok;
}

static bool score_corpus(StapesModel *model, const char *data, Settings *settings, Score *score,
                         Error *error)
{
    mixer_forget_warnings();
    AUTO(dataset_free) Dataset dataset = {0};
    Normalizer *normalizer =
        normalizer_new(settings->normalizer, model->runtime.model->text_folder, error);
    bool ok = normalizer && read_rows(model, data, settings, &dataset, error);
    EvaluationJob job = {.utterances = dataset.corpus.utterances.items,
                         .count = dataset.corpus.utterances.count,
                         .normalizer = normalizer};
    Evaluation result = {0};
    ok = ok && model_evaluate(model, job, &result, error);
    normalizer_free(normalizer);
    *score = result.scores[0];
    return ok;
}

StapesError *stapes_score(StapesModel *model, const char *data, const StapesSettings *settings,
                          StapesRecord **score)
{
    Error error;
    if (!CLEARED(score, &error) || !GIVEN(model, &error) || !GIVEN(data, &error)) {
        return outcome(false, &error);
    }
    IN_CALL(audience_of(settings, model->audience));
    AUTO(settings_free) Settings own = {0};
    Score total;
    if (!settings_from_caller(&own, settings, SCORING, &error) ||
        !score_corpus(model, data, &own, &total, &error)) {
        return outcome(false, &error);
    }
    *score = as_record(score_to_json(&total, own.normalizer));
    return NULL;
}

static bool check_text(const char *text, const char *kind, size_t index, Error *error)
{
    if (!text) {
        return FAIL_USAGE(error, "%s %zu is NULL", kind, index);
    }
    return utf8_valid(text, strlen(text)) || FAIL(error, "%s %zu is not UTF-8", kind, index);
}

static bool score_pairs(const char *const *references, const char *const *hypotheses, size_t count,
                        const Settings *settings, Score *score, Error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (!check_text(references[i], "reference", i, error) ||
            !check_text(hypotheses[i], "hypothesis", i, error)) {
            return false;
        }
    }
    Normalizer *normalizer = normalizer_new(settings->normalizer, NULL, error);
    if (!normalizer) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *said = normalize(normalizer, references[i]);
        AUTO_FREE char *heard = normalize(normalizer, hypotheses[i]);
        score_add(score, said, heard);
    }
    normalizer_free(normalizer);
    return true;
}

StapesError *stapes_score_texts(const char *const *references, const char *const *hypotheses,
                                size_t count, const StapesSettings *settings, StapesRecord **score)
{
    IN_CALL(audience_of(settings, (Audience){0}));
    Error error;
    AUTO(settings_free) Settings own = {0};
    Score total = {0};
    bool ok = CLEARED(score, &error) &&
              (count > 0 || FAIL_USAGE(&error, "there are no texts to score")) &&
              GIVEN(references, &error) && GIVEN(hypotheses, &error) &&
              settings_from_caller(&own, settings, SCORING_TEXTS, &error) &&
              score_pairs(references, hypotheses, count, &own, &total, &error);
    if (ok) {
        *score = as_record(score_to_json(&total, own.normalizer));
    }
    return outcome(ok, &error);
}
