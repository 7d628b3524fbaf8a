#include "data/readers/side_files.h"

#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "base/path.h"
#include "data/readers/audio_names.h"
#include "data/readers/cues.h"
#include "data/readers/transcript.h"

/* Where a recording has several, the first is read. */
typedef enum Kind { SUBRIP, WEBVTT, LABEL, PLAIN, NO_TRANSCRIPT } Kind;
static const char *const EXTENSIONS[] = {".srt", ".vtt", ".lab", ".txt"};

/* An audio file. The names are borrowed. */
typedef struct Clip {
    const char *name;
    const char *transcript;
    const char *rival; /* another with as good a claim */
    int rank;          /* of that claim; the lowest wins */
    int listed_at;     /* the line of a *.trans.txt, or 0 */
} Clip;

typedef struct Clips {
    const Shelf *shelf;
    ARRAY(Clip) all;
    StringMap by_stem;
} Clips;

static void clips_free(Clips *clips)
{
    free(clips->all.items);
    string_map_free(&clips->by_stem);
}

static void leave_unread(Unread *unread, const char *folder, const char *name)
{
    if (unread->count++ == 0) {
        unread->example = path_join(folder, name);
    }
}

static size_t stem_length(const char *name, size_t length)
{
    const char *dot = memrchr(name, '.', length);
    return dot ? (size_t)(dot - name) : length;
}

static Clip *clip_of(const Clips *clips, const char *stem, size_t length)
{
    int32_t place = string_map_get(&clips->by_stem, stem, length);
    return place < 0 ? NULL : &clips->all.items[place];
}

static Clips clips_gather(SideFiles *side, const Shelf *shelf)
{
    Clips clips = {.shelf = shelf};
    for (size_t i = 0; i < shelf->audio_files->count; i++) {
        const char *name = shelf->audio_files->items[i];
        if (!cell_names_audio(name)) {
            continue;
        }
        size_t stem = stem_length(name, strlen(name));
        Clip *known = clip_of(&clips, name, stem);
        if (!known) {
            string_map_number(&clips.by_stem, name, stem);
            array_push(&clips.all, (Clip){.name = name});
            continue;
        }
        bool better = audio_extension_rank(name) < audio_extension_rank(known->name);
        leave_unread(&side->rivals, shelf->audio_folder, better ? known->name : name);
        known->name = better ? name : known->name;
    }
    return clips;
}

static Kind kind_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    Kind kind = 0;
    while (kind < NO_TRANSCRIPT && !(dot && strcasecmp(dot, EXTENSIONS[kind]) == 0)) {
        kind++;
    }
    return kind;
}

/* x.wav for x.txt. Failing that, for x.wav.txt, and for subtitles such as x.en.srt. */
static Clip *clip_for(const Clips *clips, const char *transcript, bool *exact)
{
    AUTO_FREE char *stem = string_slice(transcript, stem_length(transcript, strlen(transcript)));
    Clip *clip = clip_of(clips, stem, strlen(stem));
    *exact = clip != NULL;
    size_t shorter = stem_length(stem, strlen(stem));
    bool language = kind_of(transcript) <= WEBVTT && stem[shorter] &&
                    strspn(stem + shorter + 1, "abcdefghijklmnopqrstuvwxyz") >= 2;
    return !clip && (language || cell_names_audio(stem)) ? clip_of(clips, stem, shorter) : clip;
}

/* Fills the two names of an utterance. */
static void locate(List *list, const Shelf *shelf, const Clip *clip, Utterance *utterance)
{
    AUTO_FREE char *path = path_join(shelf->audio_folder, clip->name);
    AUTO_FREE char *written = path_join(shelf->within, clip->name);
    list_set_path(list, path, written, utterance);
}

static void add_bad_file(Reading *reading, const char *folder, const char *name, const char *cause)
{
    AUTO_FREE char *path = path_join(folder, name);
    List list = list_named(reading, path);
    list_add_bad_row(&list, 1, cause);
}

/* One unreadable file among many is a bad row. Its error begins with the path and maybe a line. */
static void add_failure(Reading *reading, const char *path, const Error *error)
{
    List list = list_named(reading, path);
    const char *cause = error->message;
    long line = 0;
    if (string_starts_with(cause, path) && cause[strlen(path)] == ':') {
        char *end;
        line = strtol(cause + strlen(path) + 1, &end, 10);
        cause = line_content(end + (*end == ':'));
    }
    list_add_bad_row(&list, (int)MAX(line, 1), cause);
}

static void add_listed(List *list, const Clips *clips, char *line)
{
    int number = lines_number(list->lines);
    char *id = line_take_word(&line);
    Clip *clip = clip_of(clips, id, strlen(id));
    Error cause;
    if (!clip || clip->listed_at) {
        if (clip) {
            error_set(&cause, "%s: the id is a duplicate of line %d", id, clip->listed_at);
        } else {
            error_set(&cause, "%s has no audio file %s.flac", clips->shelf->audio_folder, id);
        }
        list_add_bad_row(list, number, cause.message);
        return;
    }
    clip->listed_at = number;
    Utterance *utterance = list_add(list, number, &WHOLE_FILE);
    locate(list, clips->shelf, clip, utterance);
    utterance->text = list_keep_text(list, line);
    /* An id is SPEAKER-CHAPTER-NUMBER. */
    utterance->speaker = strchr(id, '-') ? list_keep_label(list, strsep(&id, "-")) : NULL;
}

static bool read_librispeech(Reading *reading, const Clips *clips, const char *path, Error *error)
{
    List list;
    if (!list_open(&list, reading, path, error)) {
        return false;
    }
    for (const char *line; (line = lines_filled(list.lines)); lines_skip(list.lines, 1)) {
        AUTO_FREE char *copy = string_copy(line);
        add_listed(&list, clips, copy);
    }
    return list_close(&list, error);
}

static void add_cues(List *list, const Shelf *shelf, const Clip *clip)
{
    Utterance located = {0};
    locate(list, shelf, clip, &located);
    cues_read(list, located.audio.path, located.written);
}

static bool read_subtitles(Reading *reading, const Shelf *shelf, const Clip *clip, const char *path,
                           Error *error)
{
    List list;
    if (!list_open(&list, reading, path, error)) {
        return false;
    }
    Corpus *corpus = list.corpus;
    size_t rows = corpus->utterances.count + corpus->bad_rows.count;
    add_cues(&list, shelf, clip);
    return list_close(&list, error) && (corpus->utterances.count + corpus->bad_rows.count > rows ||
                                        FAIL(error, "%s: the file has no cues", path));
}

static bool read_plain(Reading *reading, const Shelf *shelf, const Clip *clip, const char *path,
                       Error *error)
{
    AUTO_FREE char *text = transcript_read(reading, path, error);
    if (!text) {
        return false;
    }
    List list = list_named(reading, path);
    Utterance *utterance = list_add(&list, 1, &WHOLE_FILE);
    locate(&list, shelf, clip, utterance);
    utterance->text = list_keep_text(&list, text);
    return true;
}

static void add_clip(SideFiles *side, const Shelf *shelf, const Clip *clip)
{
    Error error;
    if (!clip->transcript) {
        add_bad_file(side->reading, shelf->audio_folder, clip->name,
                     "the audio file has no transcript");
    } else if (clip->rival) {
        error_set(&error, "both %s and %s could be its transcript; give the one to read as DATA",
                  clip->transcript, clip->rival);
        add_bad_file(side->reading, shelf->audio_folder, clip->name, error.message);
    } else {
        AUTO_FREE char *path = path_join(shelf->folder, clip->transcript);
        bool timed = kind_of(path) <= WEBVTT;
        if (!(timed ? read_subtitles : read_plain)(side->reading, shelf, clip, path, &error)) {
            add_failure(side->reading, path, &error);
        }
    }
}

static bool is_documentation(const char *name)
{
    static const char *const NAMES[] = {"readme", "license", "licence", "copying", "changelog"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (strncasecmp(name, NAMES[i], strlen(NAMES[i])) == 0) {
            return true;
        }
    }
    return false;
}

static void pair(SideFiles *side, const Clips *clips, const char *name)
{
    const char *folder = clips->shelf->folder;
    bool exact;
    Clip *clip = clip_for(clips, name, &exact);
    if (!clip) {
        if (is_documentation(name)) {
            return;
        }
        if (clips->all.count) {
            add_bad_file(side->reading, folder, name, "the transcript has no audio file");
        } else {
            leave_unread(&side->far_text, folder, name);
        }
        return;
    }
    side->paired++;
    int rank = 2 * (int)kind_of(name) + !exact;
    if (clip->listed_at || (clip->transcript && rank > clip->rank)) {
        leave_unread(&side->rivals, folder, name);
    } else if (clip->transcript && rank == clip->rank) {
        clip->rival = name;
    } else {
        if (clip->transcript) {
            leave_unread(&side->rivals, folder, clip->transcript);
        }
        *clip = (Clip){.name = clip->name, .transcript = name, .rank = rank};
    }
}

bool names_librispeech_list(const char *path)
{
    return string_ends_with(path, ".trans.txt");
}

void side_files_add(SideFiles *side, const Shelf *shelf)
{
    AUTO(clips_free) Clips clips = clips_gather(side, shelf);
    const Strings *files = shelf->files;
    side->audio += clips.all.count;
    for (size_t i = 0; i < files->count; i++) {
        if (names_librispeech_list(files->items[i])) {
            AUTO_FREE char *path = path_join(shelf->folder, files->items[i]);
            Error error;
            side->paired++;
            if (!read_librispeech(side->reading, &clips, path, &error)) {
                add_failure(side->reading, path, &error);
            }
        }
    }
    for (size_t i = 0; i < files->count; i++) {
        if (kind_of(files->items[i]) != NO_TRANSCRIPT && !names_librispeech_list(files->items[i])) {
            pair(side, &clips, files->items[i]);
        }
    }
    for (size_t i = 0; i < clips.all.count; i++) {
        if (!clips.all.items[i].listed_at) {
            add_clip(side, shelf, &clips.all.items[i]);
        }
    }
}

void side_files_notice(const SideFiles *side)
{
    if (side->rivals.count) {
        reading_notice(side->reading,
                       "%zu of the files give way to a better one of the same name, such as %s",
                       side->rivals.count, side->rivals.example);
    }
    if (side->far_text.count) {
        reading_notice(
            side->reading,
            "%zu of the text files lie in folders without audio and are not read, such as %s",
            side->far_text.count, side->far_text.example);
    }
}

void side_files_free(SideFiles *side)
{
    free(side->rivals.example);
    free(side->far_text.example);
}

/* The audio for a file that is given alone. */
typedef struct Beside {
    char *folder;
    Strings names;
    Shelf shelf;
    Clips clips;
} Beside;

static void beside_free(Beside *beside)
{
    free(beside->folder);
    strings_free(&beside->names);
    clips_free(&beside->clips);
}

static bool beside_find(Beside *beside, Reading *reading, const char *path, Error *error)
{
    const char *root = reading->options->audio_root;
    beside->folder = root ? string_copy(root) : path_parent(path);
    if (!folder_list(beside->folder, &beside->names, error)) {
        return false;
    }
    AUTO(side_files_free) SideFiles others = {0};
    beside->shelf =
        (Shelf){.audio_folder = beside->folder, .audio_files = &beside->names, .within = ""};
    beside->clips = clips_gather(&others, &beside->shelf);
    reading_ignores_columns(reading, path);
    return true;
}

bool side_file_read(Reading *reading, const char *path, Error *error)
{
    AUTO(beside_free) Beside beside = {0};
    return beside_find(&beside, reading, path, error) &&
           read_librispeech(reading, &beside.clips, path, error);
}

static bool read_lone_subtitles(List *list, Error *error)
{
    AUTO(beside_free) Beside beside = {0};
    if (!beside_find(&beside, list->reading, list->path, error)) {
        return false;
    }
    const char *name = path_name(list->path);
    AUTO_FREE char *plain = string_ends_with(name, ".gz") ? path_stem(name) : string_copy(name);
    bool exact;
    const Clip *clip = clip_for(&beside.clips, plain, &exact);
    if (!clip) {
        return FAIL(error,
                    "%s: %s has no audio file of the same name; give its folder as "
                    "--audio-root",
                    list->path, beside.folder);
    }
    add_cues(list, &beside.shelf, clip);
    return true;
}

const ListFormat SUBTITLE_FORMAT = {cues_recognise, read_lone_subtitles};
