#include "data/readers/kaldi.h"

#include <math.h>
#include <string.h>

#include "base/path.h"
#include "data/readers/pipeline.h"
#include "data/readers/records.h"

#define WAV_SCP "wav.scp"

static const char *const ENDINGS[] = {"", ".txt", ".gz"};

typedef struct Recording {
    const char *id;
    const char *path;
    const char *written;
    const char *fault; /* why it cannot be heard, or NULL */
    Excerpt excerpt;
    int line;
    bool used;
} Recording;

/* What is known of the utterance at the same place, counted from `first`. */
typedef struct Entry {
    const char *id;
    int text_line;
    bool rejected; /* a bad row stands for it */
} Entry;

typedef struct Kaldi {
    Reading *reading;
    char *prefix; /* of all its files' paths */
    bool segmented;
    List wav_scp;
    StringMap recording_ids;
    ARRAY(Recording) recordings;
    StringMap ids;
    ARRAY(Entry) entries;
    size_t first;
} Kaldi;

static void kaldi_free(Kaldi *kaldi)
{
    free(kaldi->prefix);
    string_map_free(&kaldi->recording_ids);
    free(kaldi->recordings.items);
    string_map_free(&kaldi->ids);
    free(kaldi->entries.items);
}

/* What stands before `name` and one of the endings in `path`, or NULL. The caller frees it. */
static char *prefix_before(const char *path, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++) {
        AUTO_FREE char *ending = string_format("%s%s", name, ENDINGS[i]);
        if (string_ends_with(path, ending)) {
            return string_slice(path, strlen(path) - strlen(ending));
        }
    }
    return NULL;
}

static char *find_file(const char *prefix, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++) {
        AUTO_FREE char *path = string_format("%s%s%s", prefix, name, ENDINGS[i]);
        if (path_is_regular_file(path)) {
            return TAKE(path);
        }
    }
    return NULL;
}

char *kaldi_recordings_of(const char *path)
{
    static const char *const NAMES[] = {WAV_SCP, "text", "segments", "utt2spk"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        AUTO_FREE char *prefix = prefix_before(path, NAMES[i]);
        if (prefix && path_is_regular_file(path)) {
            return i == 0 ? string_copy(path) : find_file(prefix, WAV_SCP);
        }
    }
    return NULL;
}

/* `value` is the trimmed rest of the line, and may be changed. */
typedef void TakeLine(Kaldi *kaldi, List *list, const char *id, char *value);

static bool read_lines(Kaldi *kaldi, List *list, const char *path, TakeLine *take, Error *error)
{
    if (!list_open(list, kaldi->reading, path, error)) {
        return false;
    }
    for (const char *line; (line = lines_filled(list->lines)); lines_skip(list->lines, 1)) {
        AUTO_FREE char *copy = string_copy(line);
        char *rest = copy;
        const char *id = line_take_word(&rest);
        take(kaldi, list, id, cell_trim(rest));
    }
    return list_close(list, error);
}

static bool read_optional(Kaldi *kaldi, const char *name, TakeLine *take, Error *error)
{
    AUTO_FREE char *path = find_file(kaldi->prefix, name);
    List list;
    return !path || read_lines(kaldi, &list, path, take, error);
}

static Utterance *utterance_at(const Kaldi *kaldi, size_t entry)
{
    return &kaldi->reading->corpus->utterances.items[kaldi->first + entry];
}

static void add_bad_row(List *list, int line, const char *id, const char *cause)
{
    AUTO_FREE char *message = string_format("%s: %s", id, cause);
    list_add_bad_row(list, line, message);
}

static void reject(Kaldi *kaldi, size_t entry, List *list, int line, const char *cause)
{
    if (!kaldi->entries.items[entry].rejected) {
        kaldi->entries.items[entry].rejected = true;
        add_bad_row(list, line, kaldi->entries.items[entry].id, cause);
    }
}

/* The current line repeats an id. If the two disagree, neither can be trusted. */
static void reject_repeat(Kaldi *kaldi, size_t entry, List *list, int first_line, bool same)
{
    int line = lines_number(list->lines);
    Error cause;
    if (!same) {
        error_set(&cause, "line %d gives the same id another value", line);
        reject(kaldi, entry, list, first_line, cause.message);
    }
    error_set(&cause, "the id is a duplicate of line %d", first_line);
    add_bad_row(list, line, kaldi->entries.items[entry].id, cause.message);
}

static bool same_clip(const AudioClip *a, const AudioClip *b)
{
    return string_equal(a->path, b->path) && a->offset == b->offset && a->duration == b->duration &&
           a->one_channel == b->one_channel && a->channel == b->channel;
}

/* Returns its entry, or -1 if the id is not new. */
static int32_t add_utterance(Kaldi *kaldi, List *list, const char *id, const Recording *source)
{
    Utterance *utterance = list_add(list, lines_number(list->lines), &source->excerpt);
    utterance->audio.path = source->path;
    utterance->written = source->written;
    int32_t entry = string_map_get(&kaldi->ids, id, strlen(id));
    if (entry >= 0) {
        const Utterance *first = utterance_at(kaldi, entry);
        reject_repeat(kaldi, entry, list, first->line, same_clip(&first->audio, &utterance->audio));
        list->corpus->utterances.count--;
        return -1;
    }
    entry = (int32_t)kaldi->entries.count;
    array_push(&kaldi->entries, (Entry){.id = string_map_set(&kaldi->ids, id, strlen(id), entry)});
    return entry;
}

static bool points_into_archive(const char *value)
{
    const char *colon = strrchr(value, ':');
    int64_t offset;
    return colon && parse_integer(colon + 1, &offset) && strstr(value, ".ark:");
}

static Recording read_recording(List *list, const char *value)
{
    Recording recording = {.excerpt = WHOLE_FILE, .line = lines_number(list->lines)};
    Error cause;
    AUTO_FREE char *file = NULL;
    if (!value[0]) {
        error_set(&cause, "the line names no audio file");
    } else if (string_ends_with(value, "|")) {
        file = pipeline_read(value, &recording.excerpt, &cause);
    } else if (points_into_archive(value)) {
        error_set(&cause, "%s lies in a Kaldi archive, which Stapes does not read", value);
    } else {
        file = string_copy(value);
    }
    if (file) {
        Utterance located = {0};
        list_locate(list, file, &located);
        recording.path = located.audio.path;
        recording.written = located.written;
    } else {
        recording.fault = list_keep(list, cause.message);
    }
    return recording;
}

static void take_whole_recording(Kaldi *kaldi, List *list, const char *id, char *value)
{
    Recording recording = read_recording(list, value);
    int32_t entry = add_utterance(kaldi, list, id, &recording);
    if (entry >= 0 && recording.fault) {
        reject(kaldi, entry, list, recording.line, recording.fault);
    }
}

static void take_recording(Kaldi *kaldi, List *list, const char *id, char *value)
{
    Recording recording = read_recording(list, value);
    int32_t known = string_map_get(&kaldi->recording_ids, id, strlen(id));
    if (known < 0) {
        recording.id =
            string_map_set(&kaldi->recording_ids, id, strlen(id), (int32_t)kaldi->recordings.count);
        array_push(&kaldi->recordings, recording);
        return;
    }
    Recording *first = &kaldi->recordings.items[known];
    Error cause;
    if (!string_equal(first->path, recording.path) ||
        first->excerpt.offset != recording.excerpt.offset ||
        first->excerpt.duration != recording.excerpt.duration ||
        first->excerpt.channel != recording.excerpt.channel) {
        error_set(&cause, "line %d gives the recording %s another value", recording.line, id);
        first->fault = list_keep(list, cause.message);
    }
    error_set(&cause, "the id is a duplicate of line %d", first->line);
    add_bad_row(list, recording.line, id, cause.message);
}

/* From "START END [CHANNEL]". */
static bool cut_segment(char *rest, Excerpt *excerpt, Error *error)
{
    const char *start_word = line_take_word(&rest);
    const char *end_word = line_take_word(&rest);
    const char *channel_word = line_take_word(&rest);
    double start;
    double end;
    int channel = CHANNEL_UNNAMED;
    if (!parse_real(start_word, &start) || !parse_real(end_word, &end) || rest[0]) {
        return FAIL(error, "expected a recording, a start and an end in seconds, and at most a "
                           "channel");
    }
    if (channel_word[0] && !channel_parse(channel_word, &channel)) {
        return FAIL(error, "the channel \"%s\" is not " CHANNEL_FORMS, channel_word);
    }
    return excerpt_trim(excerpt, start, end == -1 ? NAN : end - start, error) &&
           excerpt_pick(excerpt, channel, error);
}

static void take_segment(Kaldi *kaldi, List *list, const char *id, char *value)
{
    const char *name = line_take_word(&value);
    int32_t known = string_map_get(&kaldi->recording_ids, name, strlen(name));
    Recording source = {.excerpt = WHOLE_FILE};
    if (known >= 0) {
        kaldi->recordings.items[known].used = true;
        source = kaldi->recordings.items[known];
    }
    Error cause;
    bool ok = cut_segment(value, &source.excerpt, &cause) &&
              (known >= 0 || FAIL(&cause, WAV_SCP " has no recording \"%s\"", name));
    int32_t entry = add_utterance(kaldi, list, id, &source);
    if (entry >= 0 && source.fault) {
        reject(kaldi, entry, &kaldi->wav_scp, source.line, source.fault);
    } else if (entry >= 0 && !ok) {
        reject(kaldi, entry, list, lines_number(list->lines), cause.message);
    }
}

static void take_text(Kaldi *kaldi, List *list, const char *id, char *value)
{
    int32_t entry = string_map_get(&kaldi->ids, id, strlen(id));
    if (entry < 0) {
        add_bad_row(list, lines_number(list->lines), id,
                    kaldi->segmented ? "the id is not in segments" : "the id is not in " WAV_SCP);
        return;
    }
    Utterance *utterance = utterance_at(kaldi, entry);
    int *text_line = &kaldi->entries.items[entry].text_line;
    if (utterance->text) {
        reject_repeat(kaldi, entry, list, *text_line, string_equal(utterance->text, value));
    } else {
        utterance->text = list_keep(list, value);
        *text_line = lines_number(list->lines);
    }
}

static void set_label(Kaldi *kaldi, size_t entry, List *list, const char **label, const char *value)
{
    if (*label && !string_equal(*label, value)) {
        reject(kaldi, entry, list, lines_number(list->lines),
               "an earlier line gives the same id another value");
    }
    *label = list_keep_label(list, value);
}

static void take_speaker(Kaldi *kaldi, List *list, const char *id, char *value)
{
    int32_t entry = string_map_get(&kaldi->ids, id, strlen(id));
    if (entry >= 0) {
        set_label(kaldi, entry, list, &utterance_at(kaldi, entry)->speaker, value);
    }
}

static void take_language(Kaldi *kaldi, List *list, const char *id, char *value)
{
    int32_t entry = string_map_get(&kaldi->ids, id, strlen(id));
    if (entry >= 0) {
        set_label(kaldi, entry, list, &utterance_at(kaldi, entry)->language, value);
    }
}

/* A duration only spares opening the file, so one that is of no use is measured instead. */
static void take_duration(Kaldi *kaldi, List *list, const char *id, char *value)
{
    (void)list;
    int32_t entry = string_map_get(&kaldi->ids, id, strlen(id));
    double seconds;
    if (entry >= 0 && utterance_at(kaldi, entry)->seconds == 0 && parse_real(value, &seconds)) {
        utterance_at(kaldi, entry)->seconds = fmax(seconds, 0);
    }
}

static void notice_unused_recordings(const Kaldi *kaldi)
{
    const Recording *example = NULL;
    size_t unused = 0;
    for (size_t i = 0; i < kaldi->recordings.count; i++) {
        if (!kaldi->recordings.items[i].used && unused++ == 0) {
            example = &kaldi->recordings.items[i];
        }
    }
    if (example) {
        reading_notice(kaldi->reading, "no segment uses %zu of the recordings, such as %s at %s:%d",
                       unused, example->id, kaldi->wav_scp.path, example->line);
    }
}

static void keep_complete(Kaldi *kaldi, List *origin)
{
    size_t kept = 0;
    for (size_t i = 0; i < kaldi->entries.count; i++) {
        const Utterance *utterance = utterance_at(kaldi, i);
        if (!utterance->text) {
            reject(kaldi, i, origin, utterance->line, "the id is not in text");
        }
        if (!kaldi->entries.items[i].rejected) {
            *utterance_at(kaldi, kept++) = *utterance;
        }
    }
    origin->corpus->utterances.count = kaldi->first + kept;
}

bool kaldi_read(Reading *reading, const char *wav_scp, Error *error)
{
    AUTO(kaldi_free)
    Kaldi kaldi = {.reading = reading,
                   .prefix = prefix_before(wav_scp, WAV_SCP),
                   .first = reading->corpus->utterances.count};
    AUTO_FREE char *segments_path = find_file(kaldi.prefix, "segments");
    AUTO_FREE char *text_path = find_file(kaldi.prefix, "text");
    if (!text_path) {
        return FAIL(error, "%s: its transcripts, %stext, are missing", wav_scp, kaldi.prefix);
    }
    reading_ignores_columns(reading, wav_scp);
    kaldi.segmented = segments_path != NULL;
    List segments;
    List text;
    if (!read_lines(&kaldi, &kaldi.wav_scp, wav_scp,
                    kaldi.segmented ? take_recording : take_whole_recording, error) ||
        (kaldi.segmented && !read_lines(&kaldi, &segments, segments_path, take_segment, error)) ||
        !read_lines(&kaldi, &text, text_path, take_text, error) ||
        !read_optional(&kaldi, "utt2spk", take_speaker, error) ||
        !read_optional(&kaldi, "utt2lang", take_language, error) ||
        !read_optional(&kaldi, "utt2dur", take_duration, error)) {
        return false;
    }
    notice_unused_recordings(&kaldi);
    keep_complete(&kaldi, kaldi.segmented ? &segments : &kaldi.wav_scp);
    return true;
}
