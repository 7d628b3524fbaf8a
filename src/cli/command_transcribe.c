#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "base/string_map.h"
#include "cli/commands.h"
#include "cli/stream.h"
#include "cli/terminal.h"
#include "cli/transcript_formats.h"
#include "runtime/runtime.h"

/* The recording's file in --out. The caller frees it. */
static char *file_for(const Settings *settings, const char *recording)
{
    AUTO_FREE char *stem = path_stem(recording);
    AUTO_FREE char *name = string_format("%s.%s", stem, settings->format);
    return path_join(settings->out, name);
}

/* Under such a name, a corpus keeps the transcript that someone made by hand. */
static bool check_unused(const char *file, Error *error)
{
    struct stat status;
    return lstat(file, &status) != 0 ||
           FAIL(error, "%s exists already; remove it, or give --out another folder", file);
}

static bool check_files(const Settings *settings, const Strings *recordings, Error *error)
{
    if (path_exists(settings->out) && !path_is_folder(settings->out)) {
        return FAIL_USAGE(error, "--out takes a folder, and %s is none", settings->out);
    }
    AUTO(string_map_free) StringMap owners = {0};
    for (size_t i = 0; i < recordings->count; i++) {
        AUTO_FREE char *file = file_for(settings, recordings->items[i]);
        int32_t owner = string_map_get(&owners, file, strlen(file));
        if (owner >= 0) {
            return FAIL_USAGE(error,
                              "%s and %s would both be written to %s; transcribe them into "
                              "different folders",
                              recordings->items[owner], recordings->items[i], file);
        }
        string_map_set(&owners, file, strlen(file), (int32_t)i);
        if (!check_unused(file, error)) {
            return false;
        }
    }
    return true;
}

static bool check_destination(const Settings *settings, const Strings *recordings, Error *error)
{
    if (settings->stream && !string_equal(settings->format, "txt")) {
        return FAIL_USAGE(error, "--stream prints plain text, so it takes no other --format; "
                                 "without it, a file gives the same words and their times");
    }
    if (settings->stream && settings->out) {
        return FAIL_USAGE(error, "--stream prints text as it is heard, so it takes no --out");
    }
    if (settings->out) {
        return check_files(settings, recordings, error);
    }
    return recordings->count == 1 || !format_is_subtitles(settings->format) ||
           FAIL_USAGE(error, "subtitles of %zu recordings need a file each; add --out DIR",
                      recordings->count);
}

static bool prepare_folder(const char *folder, Error *error)
{
    return folder_make(folder, error) &&
           (access(folder, W_OK | X_OK) == 0 || FAIL_ERRNO(error, "cannot write in %s", folder));
}

typedef struct Delivery {
    const Settings *settings;
    Error *error;
    bool failed;
} Delivery;

static bool deliver(const Settings *settings, const char *recording, const char *content,
                    Error *error)
{
    if (!settings->out) {
        terminal_clear_progress();
        terminal_print(content);
        return terminal_flush(error);
    }
    /* It may have come since, or be another recording's where names ignore case. */
    AUTO_FREE char *file = file_for(settings, recording);
    return check_unused(file, error) && file_write(file, content, strlen(content), error);
}

static void take_transcript(void *context, const Utterance *recording, const Transcript *transcript)
{
    Delivery *delivery = context;
    const Settings *settings = delivery->settings;
    if (delivery->failed) {
        return;
    }
    bool heard = false;
    bool untimed = false;
    for (const Transcript *voice = transcript; voice; voice = voice->second) {
        heard |= voice->segments.count > 0;
        untimed |= voice->timing == TIMING_FAILED;
    }
    if (format_is_subtitles(settings->format) && !heard) {
        notice("nothing was heard in %s, so its subtitles have no cue", recording->audio.path);
    }
    if (untimed && !string_equal(settings->format, "txt")) {
        notice("warning: the text of %s cannot be matched to its frames, so only its segments have "
               "times",
               recording->audio.path);
    }
    bool on_screen = !settings->out && isatty(STDOUT_FILENO);
    AUTO_FREE char *content =
        format_transcript(settings->format, recording, transcript, !on_screen);
    delivery->failed = !deliver(settings, recording->audio.path, content, delivery->error);
}

static bool has_failed(void *context)
{
    return ((const Delivery *)context)->failed;
}

static bool stream_all(Settings *settings, const Utterance *utterances, size_t count, Error *error)
{
    AUTO(runtime_close) Runtime runtime = {0};
    bool ok = runtime_open(&runtime, settings, error) && runtime_can_listen(&runtime, error) &&
              runtime_load(&runtime, error);
    for (size_t i = 0; ok && i < count; i++) {
        ok = stream_transcribe(&runtime, &utterances[i].audio, error);
    }
    return ok;
}

static bool check_audio(const Settings *settings, const char *path, Utterance *utterance,
                        Error *error)
{
    AudioClip *clip = &utterance->audio;
    if (!clip_of_file(settings, path, clip, error)) {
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
    if (!check_destination(settings, operands, error)) {
        return EXIT_FAILED;
    }
    AUTO_FREE Utterance *utterances = allocate(operands->count, sizeof *utterances);
    for (size_t i = 0; i < operands->count; i++) {
        if (!check_audio(settings, operands->items[i], &utterances[i], error)) {
            return EXIT_FAILED;
        }
    }
    if (settings->stream) {
        return stream_all(settings, utterances, operands->count, error) ? EXIT_DONE : EXIT_FAILED;
    }
    Delivery delivery = {settings, error};
    EvaluationJob job = {.utterances = utterances,
                         .count = operands->count,
                         .label = "transcribing",
                         .take = take_transcript,
                         .should_stop = has_failed,
                         .context = &delivery};
    AUTO(runtime_close) Runtime runtime = {0};
    Evaluation result;
    bool ok = runtime_open(&runtime, settings, error) &&
              (!settings->out || prepare_folder(settings->out, error)) &&
              runtime_evaluate(&runtime, settings, job, &result, error) && !delivery.failed;
    return ok ? EXIT_DONE : EXIT_FAILED;
}
