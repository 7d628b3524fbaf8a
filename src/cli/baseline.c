#include "cli/baseline.h"

#include "base/log.h"
#include "formats/mindspeed.h"
#include "settings/copy.h"

bool baseline_open(Baseline *baseline, const Settings *settings, Error *error)
{
    if (!settings->baseline) {
        return true;
    }
    baseline->settings = settings_copy(settings);
    if (!mindspeed_recognises(settings->baseline)) {
        free(TAKE(baseline->settings.architecture));
    }
    baseline->model = model_open(settings->baseline, &baseline->settings, error);
    return baseline->model || FAIL_WITHIN(error, "--baseline");
}

bool baseline_admit(const Baseline *baseline, const Corpus *corpus, Error *error)
{
    RowRules rules = model_row_rules(baseline->model, &baseline->settings, false);
    AUTO(admission_free) Admission admission = {0};
    for (size_t i = 0; baseline->model && i < corpus->utterances.count; i++) {
        const Utterance *row = &corpus->utterances.items[i];
        if (rules.heeds_hints && row->hints && row->hints->fault) {
            return FAIL(error, "--baseline: %s:%d: %s", row->list, row->line, row->hints->fault);
        }
        if (rules.admit(rules.model, row, &admission, error) != ROW_USABLE) {
            return FAIL_WITHIN(error, "--baseline: %s:%d", row->list, row->line);
        }
        tokens_free(&admission.tokens);
        buffer_free(&admission.unknown);
    }
    return true;
}

void baseline_close(Baseline *baseline)
{
    model_close(baseline->model);
    settings_free(&baseline->settings);
    strings_free(&baseline->languages);
}

typedef struct Collector {
    Baseline *baseline;
    Attempt *attempt;
    size_t rows;
} Collector;

static void collect(void *context, const Utterance *utterance, const Transcript *transcript)
{
    (void)utterance;
    Collector *collector = context;
    const char *other = collector->baseline->languages.items[collector->rows++];
    collector->baseline->other_language +=
        other[0] && transcript->language && !string_equal(other, transcript->language);
    attempt_add(collector->attempt, transcript);
}

bool baseline_run(Baseline *baseline, Device *device, Comparison *comparison, Error *error)
{
    Runtime runtime = {device, graph_new(device), TAKE(baseline->model)};
    EvaluationJob job = {
        .utterances = comparison->rows,
        .count = comparison->count,
        .label = "transcribing with the baseline",
        .take = collect,
        .context = &(Collector){baseline, &comparison->before},
    };
    Evaluation result;
    bool ok = runtime_evaluate(&runtime, &baseline->settings, job, &result, error);
    model_close(runtime.model);
    graph_free(runtime.graph);
    if (!ok) {
        return FAIL_WITHIN(error, "--baseline");
    }
    if (baseline->other_language > 0) {
        notice("warning: the two models took %zu of %zu rows for different languages; --language "
               "gives both the same",
               baseline->other_language, comparison->count);
    }
    comparison_score(comparison, &comparison->before);
    return true;
}
