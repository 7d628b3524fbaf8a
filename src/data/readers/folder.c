#include "data/readers/folder.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/path.h"
#include "data/readers/side_files.h"

enum { DEEPEST = 64, MOST_NAMED = 12 };

/* The names in a folder, sorted, without hidden ones. */
typedef struct Listing {
    Strings files;
    Strings folders;
} Listing;

static void listing_free(Listing *listing)
{
    strings_free(&listing->files);
    strings_free(&listing->folders);
}

/* A broken link counts as a file, so that it is named when it fails to open. A pipe or a device,
 * which might never answer, counts as nothing. */
static bool listing_read(Listing *listing, const char *folder, Error *error)
{
    AUTO(strings_free) Strings names = {0};
    if (!folder_list(folder, &names, error)) {
        return false;
    }
    for (size_t i = 0; i < names.count; i++) {
        if (names.items[i][0] == '.' || string_equal(names.items[i], "__MACOSX")) {
            continue;
        }
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        struct stat status;
        if (stat(path, &status) != 0 || S_ISREG(status.st_mode)) {
            array_push(&listing->files, TAKE(names.items[i]));
        } else if (S_ISDIR(status.st_mode)) {
            array_push(&listing->folders, TAKE(names.items[i]));
        }
    }
    return true;
}

static bool ends_with_any(const char *name, const char *const *endings, size_t count)
{
    size_t length = strlen(name) - (string_ends_with(name, ".gz") ? strlen(".gz") : 0);
    for (size_t i = 0; i < count; i++) {
        size_t size = strlen(endings[i]);
        if (length >= size && strncasecmp(name + length - size, endings[i], size) == 0) {
            return true;
        }
    }
    return false;
}

/* A file that makes its folder one corpus, whatever else lies there. */
static bool is_index(const char *name)
{
    static const char *const NAMES[] = {"/wav.scp", "/metadata.csv", "/metadata.tsv",
                                        "/metadata.jsonl", "/tarred_audio_manifest.json"};
    AUTO_FREE char *whole = string_format("/%s", name);
    return ends_with_any(whole, NAMES, COUNT_OF(NAMES));
}

static bool may_be_list(const char *name)
{
    static const char *const LISTS[] = {".csv", ".tsv", ".json", ".jsonl", "wav.scp"};
    /* What Common Voice and Hugging Face keep beside their lists. */
    static const char *const OTHERS[] = {"clip_durations.tsv", "reported.tsv", "_sentences.tsv",
                                         "dataset_info.json", "dataset_infos.json"};
    return ends_with_any(name, LISTS, COUNT_OF(LISTS)) &&
           !ends_with_any(name, OTHERS, COUNT_OF(OTHERS));
}

static void add_matches(const Strings *names, bool (*matches)(const char *name), const char *within,
                        Strings *paths)
{
    for (size_t i = 0; i < names->count; i++) {
        if (matches(names->items[i])) {
            array_push(paths, path_join(within, names->items[i]));
        }
    }
}

static bool fail_ambiguous(const char *folder, const Strings *choices, Error *error)
{
    AUTO(buffer_free) Buffer names = {0};
    for (size_t i = 0; i < MIN(choices->count, (size_t)MOST_NAMED); i++) {
        buffer_printf(&names, "%s%s", i ? ", " : "", choices->items[i]);
    }
    if (choices->count > MOST_NAMED) {
        buffer_printf(&names, " and %zu more", choices->count - MOST_NAMED);
    }
    return FAIL(error, "%s: the folder holds several sets; give one of %s", folder, names.data);
}

static bool choose(const Reading *reading, const char *folder, const Strings *choices, char **list,
                   Error *error)
{
    if (choices->count > 1) {
        return fail_ambiguous(folder, choices, error);
    }
    *list = path_join(folder, choices->items[0]);
    if (!is_index(choices->items[0]) || strchr(choices->items[0], '/')) {
        reading_notice(reading, "%s is read as its one list, %s", folder, choices->items[0]);
    }
    return true;
}

/* 0 for training, 1 for validation, 2 for tests, as in "train-clean-100"; else -1. */
static int split_of(const char *name)
{
    static const struct {
        const char *word;
        int split;
    } WORDS[] = {{"train", 0}, {"training", 0},   {"dev", 1},  {"val", 1},
                 {"valid", 1}, {"validation", 1}, {"test", 2}, {"eval", 2}};
    AUTO_FREE char *word = string_slice(name, strcspn(name, "-_. 0123456789"));
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (strcasecmp(word, WORDS[i].word) == 0) {
            return WORDS[i].split;
        }
    }
    return -1;
}

typedef struct Walk {
    SideFiles side;
    const char *root;
    StringMap visited; /* by device and inode, so that links lead into no folder twice */
    Strings indexes;   /* these two from the root */
    Strings splits;    /* folders that are named for one, and hold transcripts */
    int split_kinds;   /* a bit for each kind among those */
} Walk;

static void walk_free(Walk *walk)
{
    side_files_free(&walk->side);
    string_map_free(&walk->visited);
    strings_free(&walk->indexes);
    strings_free(&walk->splits);
}

static bool is_new(Walk *walk, const char *folder)
{
    struct stat status = {0};
    stat(folder, &status);
    uint64_t key[] = {status.st_dev, status.st_ino};
    size_t known = walk->visited.count;
    return (size_t)string_map_number(&walk->visited, key, sizeof key) == known;
}

static bool add_files(Walk *walk, const char *folder, const char *within, const Strings *files,
                      Error *error)
{
    const char *root = walk->side.reading->options->audio_root;
    AUTO_FREE char *audio_folder =
        root && within[0] ? path_join(root, within) : string_copy(root ? root : folder);
    AUTO(listing_free) Listing audio = {0};
    if (root && path_is_folder(audio_folder) && !listing_read(&audio, audio_folder, error)) {
        return false;
    }
    side_files_add(&walk->side,
                   &(Shelf){folder, files, audio_folder, root ? &audio.files : files, within});
    return true;
}

static bool descend(Walk *walk, const char *within, int depth, Error *error);

static bool visit(Walk *walk, const char *folder, const char *within, const Listing *listing,
                  int depth, Error *error)
{
    if (!add_files(walk, folder, within, &listing->files, error)) {
        return false;
    }
    for (size_t i = 0; i < listing->folders.count; i++) {
        AUTO_FREE char *inner = path_join(within, listing->folders.items[i]);
        size_t paired = walk->side.paired;
        if (!descend(walk, inner, depth + 1, error)) {
            return false;
        }
        int split = split_of(listing->folders.items[i]);
        if (split >= 0 && walk->side.paired > paired) {
            walk->split_kinds |= 1 << split;
            strings_add(&walk->splits, inner);
        }
    }
    return true;
}

static bool descend(Walk *walk, const char *within, int depth, Error *error)
{
    AUTO_FREE char *folder = path_join(walk->root, within);
    AUTO(listing_free) Listing listing = {0};
    if (!is_new(walk, folder)) {
        return true;
    }
    if (depth > DEEPEST) {
        return FAIL(error, "%s: the folders nest deeper than the limit of %d", walk->root, DEEPEST);
    }
    if (!listing_read(&listing, folder, error)) {
        return false;
    }
    size_t indexes = walk->indexes.count;
    add_matches(&listing.files, is_index, within, &walk->indexes);
    return walk->indexes.count > indexes || visit(walk, folder, within, &listing, depth, error);
}

static bool settle_on_side_files(const Walk *walk, const Strings *lists, Error *error)
{
    /* Read as one, a tree of splits would put the test set into training. */
    if (walk->split_kinds & (walk->split_kinds - 1)) {
        return fail_ambiguous(walk->root, &walk->splits, error);
    }
    if (lists->count) {
        reading_notice(walk->side.reading,
                       "%s: the transcripts beside the audio are read, and no list such as %s",
                       walk->root, lists->items[0]);
    }
    side_files_notice(&walk->side);
    reading_ignores_columns(walk->side.reading, walk->root);
    return true;
}

static bool fail_empty(const Walk *walk, const Listing *listing, Error *error)
{
    if (strings_contain(&listing->files, "feats.scp")) {
        return FAIL(error, "%s: the folder has no wav.scp, and Stapes does not read features",
                    walk->root);
    }
    if (walk->side.audio) {
        return FAIL(
            error,
            "%s: no audio file in the folder has a .txt, .lab, .srt or .vtt beside it; give "
            "their list, or give the transcripts' folder and this one as --audio-root",
            walk->root);
    }
    return FAIL(error,
                "%s: the folder holds no corpus: no list, no wav.scp and no audio with transcripts",
                walk->root);
}

bool folder_read(Reading *reading, const char *path, char **list, Error *error)
{
    AUTO(listing_free) Listing listing = {0};
    AUTO(strings_free) Strings lists = {0};
    if (!listing_read(&listing, path, error)) {
        return false;
    }
    add_matches(&listing.files, is_index, "", &lists);
    if (lists.count) {
        return choose(reading, path, &lists, list, error);
    }
    add_matches(&listing.files, may_be_list, "", &lists);
    /* Common Voice's clips/ holds millions of files, and no transcript. */
    if (strings_contain(&listing.folders, "clips") && lists.count &&
        string_ends_with(lists.items[0], ".tsv")) {
        return choose(reading, path, &lists, list, error);
    }
    Corpus *corpus = reading->corpus;
    Corpus before = *corpus;
    AUTO(walk_free) Walk walk = {.side.reading = reading, .root = path};
    is_new(&walk, path);
    if (!visit(&walk, path, "", &listing, 0, error)) {
        return false;
    }
    for (size_t i = 0; i < walk.indexes.count; i++) {
        strings_add(&lists, walk.indexes.items[i]);
    }
    if (walk.side.paired) {
        return settle_on_side_files(&walk, &lists, error);
    }
    corpus->utterances.count = before.utterances.count;
    corpus->bad_rows.count = before.bad_rows.count;
    return lists.count ? choose(reading, path, &lists, list, error)
                       : fail_empty(&walk, &listing, error);
}
