#include "models/new_vocabulary.h"

#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "text/languages.h"

static void take_rows(TrainingText *text, const Corpus *corpus)
{
    const char *latest = NULL;
    for (size_t i = 0; i < corpus->utterances.count; i++) {
        const Utterance *row = &corpus->utterances.items[i];
        array_push(&text->rows, corpus_keep_text(&text->keeper, row->text));
        if (row->language && row->language != latest) {
            latest = row->language;
            const char *code = language_code(latest);
            if (code && !strings_contain(&text->languages, code)) {
                strings_add(&text->languages, code);
            }
        }
    }
}

bool training_text_read(const Settings *settings, TrainingText *text, Error *error)
{
    CorpusOptions options = settings->reading;
    options.quiet = true;
    options.split.count = (size_t)MAX(settings->data_splits, 1);
    for (; options.split.index < options.split.count; options.split.index++) {
        AUTO(corpus_free) Corpus corpus = {0};
        if (!corpus_read_all(&corpus, settings->train.items, settings->train.count, &options,
                             error)) {
            return false;
        }
        take_rows(text, &corpus);
    }
    return true;
}

void training_text_free(TrainingText *text)
{
    corpus_free(&text->keeper);
    free(text->rows.items);
    strings_free(&text->languages);
}

bool vocabulary_changes(const Settings *settings)
{
    return !settings->resuming && (settings->tokenizer || settings->extend_vocab);
}

/* What --tokenizer names: a folder, or "bpe:N", "unigram:N" or "char". */
static Vocabulary *make_requested(const char *request, const TrainingText *text, Error *error)
{
    if (path_exists(request)) {
        return vocabulary_load(request, error);
    }
    AUTO_FREE char *type = string_slice(request, strcspn(request, ":"));
    const char *rest = request + strlen(type);
    int64_t size = 0;
    bool sized = rest[0] && parse_integer(rest + 1, &size) && size > 1 && size <= 1000000;
    if (!string_equal(request, "char") &&
        !(sized && (string_equal(type, "bpe") || string_equal(type, "unigram")))) {
        error_set_usage(error, "--tokenizer %s is no folder, nor bpe:N, unigram:N or char",
                        request);
        return NULL;
    }
    return vocabulary_train(type, (int)size, text->rows.items, text->rows.count, error);
}

Vocabulary *vocabulary_as_asked(const Vocabulary *base, const Settings *settings,
                                const TrainingText *text, Error *error)
{
    Vocabulary *requested =
        settings->tokenizer ? make_requested(settings->tokenizer, text, error) : NULL;
    if (!settings->extend_vocab || (settings->tokenizer && !requested)) {
        return requested;
    }
    Vocabulary *extended =
        vocabulary_extend(base, requested, text->rows.items, text->rows.count, error);
    vocabulary_free(requested);
    return extended;
}

Linear output_per_token(Linear layer)
{
    layer.weight->parameter->spec.per_token = true;
    if (layer.bias) {
        layer.bias->parameter->spec.per_token = true;
    }
    return layer;
}

void model_note_growth(Model *model, int known, int size)
{
    model->growth = (Growth){known, size - known};
    notice("vocabulary: %d tokens are kept with all that was learned, and %d %s new", known,
           model->growth.count, model->growth.count == 1 ? "is" : "are");
}

void model_list_fresh_tensors(const Model *model, int size)
{
    const Parameters *set = &model->parameters;
    notice("vocabulary: replaced by %d tokens. The encoder is kept, and these start afresh:", size);
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        if (parameter->block->fresh) {
            notice("  %s%s", parameter->name, parameter->tensor.trains ? "" : " (warning: frozen)");
        }
    }
}
