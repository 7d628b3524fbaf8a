#include "data/readers/list.h"

#include <string.h>

#include "base/path.h"
#include "data/readers/audio_names.h"
#include "data/readers/records.h"

/* Every model hears at this rate, so resampling to it or above changes nothing. */
enum { MODEL_RATE = 16000 };

bool reading_start(Reading *reading, Corpus *corpus, const CorpusOptions *options, Error *error)
{
    *reading = (Reading){.corpus = corpus, .options = options, .split = options->split};
    if (!channel_read_flag(options->channel, &reading->channel, error)) {
        return false;
    }
    if (options->encoding && !encoding_is_known(options->encoding)) {
        return FAIL_USAGE(error, "--encoding takes a name that `iconv -l` lists, not \"%s\"",
                          options->encoding);
    }
    if (options->audio_root && !path_is_folder(options->audio_root)) {
        return FAIL(error, "--audio-root %s is not a folder", options->audio_root);
    }
    return choices_read(&options->columns, reading->choices, error);
}

bool reading_is_split(const Reading *reading)
{
    return reading->split.count > 1 && !reading->within_roster;
}

bool reading_takes_row(Reading *reading)
{
    bool takes = !reading_is_split(reading) ||
                 reading->rows++ % reading->split.count == reading->split.index;
    reading->corpus->passed += !takes;
    return takes;
}

void reading_ignores_columns(const Reading *reading, const char *path)
{
    if (reading->options->columns.count) {
        reading_notice(reading, "%s has no columns, so --columns does not apply to it", path);
    }
}

const char *list_keep(List *list, const char *text)
{
    return corpus_keep_text(list->corpus, text);
}

const char *list_keep_text(List *list, char *text)
{
    return list_keep(list, cell_trim(text));
}

const char *list_keep_label(List *list, const char *label)
{
    return label && label[0] ? corpus_keep_label(list->corpus, label) : NULL;
}

List list_named(Reading *reading, const char *path)
{
    List list = {.reading = reading, .corpus = reading->corpus};
    list.path = list_keep(&list, path);
    return list;
}

bool list_open(List *list, Reading *reading, const char *path, Error *error)
{
    *list = list_named(reading, path);
    if (reading->options->split.count > 1 && path_exists(path) && !path_is_regular_file(path) &&
        !path_is_folder(path)) {
        return FAIL(error,
                    "%s: a pipe or a device can be read only once, and --data-splits reads a list "
                    "again for each split; save it as a file",
                    path);
    }
    list->lines = lines_open(path, reading->options->encoding, error);
    if (!list->lines) {
        return false;
    }
    const char *root = reading->options->audio_root;
    list->folder = root ? string_copy(root) : path_parent(path);
    return true;
}

bool list_close(List *list, Error *error)
{
    free(TAKE(list->folder));
    free(TAKE(list->clips));
    free(TAKE(list->missing_here));
    return lines_close(TAKE(list->lines), error);
}

Utterance *list_add(List *list, int line, const Excerpt *excerpt)
{
    Reading *reading = list->reading;
    if (excerpt->rate > 0 && excerpt->rate < MODEL_RATE && !reading->noticed_rate) {
        reading->noticed_rate = true;
        reading_notice(reading,
                       "%s:%d: audio is heard with all its bandwidth, not resampled to %g Hz first",
                       list->path, line, excerpt->rate);
    }
    int channel = excerpt->channel == CHANNEL_UNNAMED ? reading->channel : excerpt->channel;
    AudioClip clip = {.offset = excerpt->offset,
                      .duration = excerpt->duration,
                      .one_channel = channel >= 0,
                      .channel = MAX(channel, 0),
                      .averaged = channel == CHANNEL_MEAN};
    array_push(&list->corpus->utterances, (Utterance){.audio = clip,
                                                      .seconds = excerpt->duration,
                                                      .list = list->path,
                                                      .line = line,
                                                      .shard = NO_SHARD});
    return &list->corpus->utterances.items[list->corpus->utterances.count - 1];
}

void list_add_bad_row(List *list, int line, const char *cause)
{
    array_push(&list->corpus->bad_rows, (BadRow){list->path, line, list_keep(list, cause)});
}

void list_expect_bare_names(List *list)
{
    static const char *const FOLDERS[] = {"clips", "wavs", "audios"};
    list->bare_names = true;
    for (size_t i = 0; !list->clips && i < COUNT_OF(FOLDERS); i++) {
        AUTO_FREE char *folder = path_join(list->folder, FOLDERS[i]);
        list->clips = path_is_folder(folder) ? TAKE(folder) : NULL;
    }
}

/* Rows mostly share a folder, so remembering one that is missing saves a system call a row. */
static bool exists_here(List *list, const char *path)
{
    if (list->missing_here && string_starts_with(path, list->missing_here)) {
        return false;
    }
    if (path_exists(path)) {
        return true;
    }
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *folder = string_slice(path, slash + 1 - path);
        if (!path_exists(folder)) {
            free(list->missing_here);
            list->missing_here = TAKE(folder);
            break;
        }
    }
    return false;
}

/* A file that is nowhere is named where it was likeliest to be. The caller frees it. */
static char *place(List *list, const char *path)
{
    if (path[0] == '/') {
        return string_copy(path);
    }
    bool is_here = string_equal(list->folder, ".");
    AUTO_FREE char *beside = is_here ? string_copy(path) : path_join(list->folder, path);
    AUTO_FREE char *clip = list->clips && !strchr(path, '/') ? path_join(list->clips, path) : NULL;
    if (clip && path_exists(clip) && !path_exists(beside)) {
        return TAKE(clip);
    }
    bool rooted = list->reading->options->audio_root;
    if (!is_here && !rooted && exists_here(list, path) && !path_exists(beside)) {
        return string_copy(path);
    }
    return clip && !path_exists(beside) ? TAKE(clip) : TAKE(beside);
}

char *list_find(List *list, const char *written)
{
    AUTO_FREE char *path = place(list, written);
    if (!strchr(written, '\\') || path_exists(path)) {
        return TAKE(path);
    }
    AUTO_FREE char *slashed = string_copy(written);
    for (char *at = strchr(slashed, '\\'); at; at = strchr(at, '\\')) {
        *at = '/';
    }
    return place(list, slashed);
}

/* LJSpeech and the first releases of Common Voice leave the extension out. */
static char *find_audio(List *list, const char *written)
{
    static const char *const EXTENSIONS[] = {"", ".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a"};
    bool is_id = list->bare_names && !cell_names_audio(written);
    for (size_t i = 0; is_id && i < COUNT_OF(EXTENSIONS); i++) {
        AUTO_FREE char *name = string_format("%s%s", written, EXTENSIONS[i]);
        AUTO_FREE char *path = list_find(list, name);
        if (path_is_regular_file(path)) {
            return TAKE(path);
        }
    }
    return list_find(list, written);
}

void list_set_path(List *list, const char *path, const char *written, Utterance *utterance)
{
    utterance->audio.path = list_keep(list, path);
    utterance->written = string_ends_with(path, written)
                             ? utterance->audio.path + strlen(path) - strlen(written)
                             : list_keep(list, written);
}

void list_locate(List *list, const char *written, Utterance *utterance)
{
    if (string_equal(written, list->last_written)) {
        utterance->audio.path = list->last_path;
        utterance->written = list->last_written;
        return;
    }
    AUTO_FREE char *path = find_audio(list, written);
    list_set_path(list, path, written, utterance);
    list->last_path = utterance->audio.path;
    list->last_written = utterance->written;
}
