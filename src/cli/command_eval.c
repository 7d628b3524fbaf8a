#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/runtime.h"
#include "cli/terminal.h"

typedef struct Hypotheses {
    const Model *model;
    Output *output;
} Hypotheses;

static void write_hypothesis(void *context, const Utterance *utterance,
                             const Transcript *transcript)
{
    const Hypotheses *hypotheses = context;
    AUTO_FREE char *reference = model_reference(hypotheses->model, utterance);
    AUTO_JSON json_object *json = json_object_new_object();
    AUTO_FREE char *absolute = path_absolute(utterance->audio.path);
    AudioClip clip = utterance->audio;
    clip.path = absolute;
    AUTO_FREE char *path = audio_name(&clip);
    AUTO_FREE char *text = transcript_text(transcript);
    json_set_string(json, "audio_filepath", path);
    if (utterance->stored) {
        json_set_string(json, "id", utterance->stored->id);
    }
    if (utterance->audio.offset > 0 || utterance->audio.duration > 0) {
        json_set_real(json, "offset", utterance->audio.offset);
        json_set_real(json, "duration", utterance->seconds);
    }
    json_set_string(json, "text", reference);
    json_set_string(json, "pred_text", text);
    if (transcript->tagged) {
        tags_list(&transcript->tags, "pred_", json);
    }
    transcript_list_alternatives(transcript, json);
    AUTO_FREE char *line = terminal_json(json); /* the file may be /dev/stdout */
    output_write(hypotheses->output, line, strlen(line));
}

static bool cannot_write(void *context)
{
    return output_has_failed(((const Hypotheses *)context)->output);
}

static void print_json(const Score *score, const char *normalizer)
{
    AUTO_JSON json_object *json = json_object_new_object();
    json_set_real(json, "wer", error_rate(&score->words));
    json_set_real(json, "cer", error_rate(&score->characters));
    json_set_real(json, "mer", error_rate(&score->mixed));
    json_set_int(json, "words", score->words.length);
    json_set_int(json, "substitutions", score->words.substitutions);
    json_set_int(json, "deletions", score->words.deletions);
    json_set_int(json, "insertions", score->words.insertions);
    json_set_int(json, "characters", score->characters.length);
    json_set_int(json, "character_substitutions", score->characters.substitutions);
    json_set_int(json, "character_deletions", score->characters.deletions);
    json_set_int(json, "character_insertions", score->characters.insertions);
    json_set_int(json, "mixed_tokens", score->mixed.length);
    json_set_int(json, "mixed_substitutions", score->mixed.substitutions);
    json_set_int(json, "mixed_deletions", score->mixed.deletions);
    json_set_int(json, "mixed_insertions", score->mixed.insertions);
    json_set_int(json, "utterances", score->utterances);
    json_set_string(json, "normalizer", normalizer);
    terminal_print_json(json);
}

static void print_rate(const char *name, const Edits *edits, const char *unit)
{
    printf("%s %.2f%%  (%" PRId64 " substituted, %" PRId64 " deleted, %" PRId64
           " inserted, of %" PRId64 " %s)\n",
           name, 100 * error_rate(edits), edits->substitutions, edits->deletions, edits->insertions,
           edits->length, unit);
}

static bool open_hypotheses(const Settings *settings, Output **output, Error *error)
{
    if (!settings->hyps) {
        return true;
    }
    AUTO_FREE char *target = realpath(settings->hyps, NULL);
    for (size_t i = 0; target && i < settings->data.count; i++) {
        AUTO_FREE char *list = realpath(settings->data.items[i], NULL);
        if (string_equal(list, target)) {
            return FAIL_USAGE(error, "--hyps would overwrite --data %s", settings->data.items[i]);
        }
    }
    *output = output_open(settings->hyps, error);
    return *output != NULL;
}

/* A set without references can still be transcribed, if nothing but --hyps is asked for. */
static bool wants_scores(const Model *model, const Settings *settings, const Corpus *corpus)
{
    Error cause;
    if (!settings->hyps || settings->json ||
        evaluation_check_references(model, corpus->utterances.items, corpus->utterances.count,
                                    &cause)) {
        return true;
    }
    notice("%s, so only --hyps is written", cause.message);
    return false;
}

/* Without a `score`, it only transcribes. */
static bool score_dataset(Runtime *runtime, const Settings *settings, const Dataset *dataset,
                          Score *score, Error *error)
{
    Normalizer *normalizer =
        normalizer_new(settings->normalizer, runtime->model->text_folder, error);
    Output *output = NULL;
    bool ok = normalizer && open_hypotheses(settings, &output, error);
    EvaluationJob job = {
        .utterances = dataset->corpus.utterances.items,
        .count = dataset->corpus.utterances.count,
        .label = "transcribing",
        .normalizer = score ? normalizer : NULL,
        .take = output ? write_hypothesis : NULL,
        .should_stop = output ? cannot_write : NULL,
        .context = &(Hypotheses){runtime->model, output},
    };
    Evaluation result = {0};
    ok = ok && runtime_evaluate(runtime, settings, job, &result, error);
    if (score) {
        *score = result.scores[0];
    }
    normalizer_free(normalizer);
    if (output && !ok) {
        output_abandon(output);
    }
    return ok && (!output || output_commit(output, error));
}

ExitStatus command_eval(Settings *settings, const Strings *operands, Error *error)
{
    (void)operands;
    AUTO(runtime_close) Runtime runtime = {0};
    AUTO(dataset_free) Dataset dataset = {0};
    Score score = {0};
    if (!runtime_open(&runtime, settings, error) ||
        !model_read_dataset(runtime.model, settings, settings->data.items, settings->data.count,
                            false, &dataset, error)) {
        return EXIT_FAILED;
    }
    bool scored = wants_scores(runtime.model, settings, &dataset.corpus);
    if (!score_dataset(&runtime, settings, &dataset, scored ? &score : NULL, error)) {
        return EXIT_FAILED;
    }
    if (settings->json) {
        print_json(&score, settings->normalizer);
    } else if (scored) {
        print_rate("WER", &score.words, "words");
        print_rate("CER", &score.characters, "characters");
        if (score.han_or_kana > 0) {
            print_rate("MER", &score.mixed, "characters and words");
            notice("Chinese and Japanese have no words for WER to count: go by MER, which takes "
                   "each of their characters for one");
        }
        printf("%" PRId64 " utterances, normalizer %s\n", score.utterances, settings->normalizer);
    }
    return EXIT_DONE;
}
