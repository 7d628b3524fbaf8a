#include <math.h>

#include "cli/commands.h"
#include "cli/runtime.h"
#include "cli/stream.h"
#include "cli/terminal.h"
#include "data/readers/excerpt.h"

static void print_json(const Utterance *utterance, const Transcript *transcript, const char *text)
{
    json_object *segments = json_object_new_array();
    for (size_t i = 0; i < transcript->segments.count; i++) {
        const Segment *segment = &transcript->segments.items[i];
        json_object *item = json_object_new_object();
        json_set_real(item, "start", round(segment->start * 1000) / 1000);
        json_set_real(item, "end", round(segment->end * 1000) / 1000);
        json_set_string(item, "text", segment->text);
        if (transcript->tagged) {
            tags_list(&segment->tags, "", item);
        }
        json_object_array_add(segments, item);
    }
    AUTO_JSON json_object *json = json_object_new_object();
    json_set_string(json, "audio_filepath", utterance->audio.path);
    json_set_string(json, "language", transcript->language);
    if (transcript->tagged) {
        tags_list(&transcript->tags, "", json);
    }
    json_set_string(json, "text", text);
    json_object_object_add(json, "segments", segments);
    transcript_list_alternatives(transcript, json);
    terminal_print_json(json);
}

static void print_transcript(void *context, const Utterance *utterance,
                             const Transcript *transcript)
{
    const Settings *settings = context;
    AUTO_FREE char *text = transcript_text(transcript);
    terminal_clear_progress();
    if (string_equal(settings->format, "json")) {
        print_json(utterance, transcript, text);
    } else {
        terminal_write_transcript(text);
        putchar('\n');
    }
    Error later; /* main reports it */
    terminal_flush(&later);
}

static bool cannot_print(void *context)
{
    (void)context;
    return ferror(stdout);
}

static bool stream_all(Settings *settings, const Utterance *utterances, size_t count, Error *error)
{
    if (!string_equal(settings->format, "txt")) {
        return FAIL_USAGE(error, "--stream prints plain text, so it takes no other --format");
    }
    AUTO(runtime_close) Runtime runtime = {0};
    if (!runtime_open(&runtime, settings, error)) {
        return false;
    }
    const Family *family = runtime.model->family;
    bool ok =
        (family->listen ||
         FAIL_USAGE(error, "--stream: a %s model cannot transcribe a stream", family->name)) &&
        model_load(runtime.model, runtime.graph, 0, error);
    for (size_t i = 0; ok && i < count; i++) {
        ok = stream_transcribe(&runtime, &utterances[i].audio, error);
    }
    return ok;
}

static bool choose_channel(const char *request, AudioClip *clip, Error *error)
{
    int channel;
    if (!channel_read_flag(request, &channel, error)) {
        return false;
    }
    clip->one_channel = channel >= 0;
    clip->channel = MAX(channel, 0);
    return true;
}

static bool check_audio(const Settings *settings, Utterance *utterance, Error *error)
{
    AudioClip *clip = &utterance->audio;
    if (!choose_channel(settings->reading.channel, clip, error)) {
        return false;
    }
    if (!string_equal(clip->path, STANDARD_INPUT)) {
        return audio_measure(clip, &utterance->seconds, error);
    }
    if (!settings->stream) {
        return FAIL_USAGE(error, "only --stream reads standard input");
    }
    return clip->channel == 0 ||
           FAIL_USAGE(error, "--channel %d: standard input has only channel 0", clip->channel);
}

ExitStatus command_transcribe(Settings *settings, const Strings *operands, Error *error)
{
    AUTO_FREE Utterance *utterances = allocate(operands->count, sizeof *utterances);
    for (size_t i = 0; i < operands->count; i++) {
        utterances[i].audio.path = operands->items[i];
        if (!check_audio(settings, &utterances[i], error)) {
            return EXIT_FAILED;
        }
    }
    if (settings->stream) {
        return stream_all(settings, utterances, operands->count, error) ? EXIT_DONE : EXIT_FAILED;
    }
    EvaluationJob job = {.utterances = utterances,
                         .count = operands->count,
                         .label = "transcribing",
                         .take = print_transcript,
                         .should_stop = cannot_print,
                         .context = settings};
    AUTO(runtime_close) Runtime runtime = {0};
    Evaluation result;
    bool ok = runtime_open(&runtime, settings, error) &&
              runtime_evaluate(&runtime, settings, job, &result, error);
    return ok ? EXIT_DONE : EXIT_FAILED;
}
