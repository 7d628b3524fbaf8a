#include "data/readers/roster.h"

#include <string.h>

#include "base/path.h"

static bool names_manifest(const char *name)
{
    return string_ends_with(name, ".jsonl") || string_ends_with(name, ".json") ||
           string_ends_with(name, ".jsonl.gz") || string_ends_with(name, ".json.gz");
}

/* As a row's audio is found, but whatever --audio-root says. The caller frees it. */
static char *locate(const List *list, const char *name)
{
    AUTO_FREE char *folder = path_parent(list->path);
    CorpusOptions plain = {0};
    List finder = {.reading = &(Reading){.options = &plain}, .folder = folder};
    char *path = list_find(&finder, name);
    free(finder.missing_here);
    return path;
}

bool roster_recognise(const List *list)
{
    AUTO_FREE char *line = string_copy(lines_peek(list->lines, 0));
    const char *name = string_trim(line);
    if (!names_manifest(name)) {
        return false;
    }
    /* A table's row may end in such a name too. */
    AUTO_FREE char *path = locate(list, name);
    return !strpbrk(name, "\t,;|{") || path_exists(path);
}

bool roster_read(List *list, Strings *manifests, Error *error)
{
    AUTO(strings_free) Strings all = {0};
    for (const char *line; (line = lines_filled(list->lines)); lines_skip(list->lines, 1)) {
        AUTO_FREE char *name = string_copy(line);
        array_push(&all, locate(list, string_trim(name)));
        if (!path_exists(all.items[all.count - 1])) {
            return FAIL(error, "%s:%d: there is no list %s", list->path, lines_number(list->lines),
                        all.items[all.count - 1]);
        }
    }
    const Reading *reading = list->reading;
    Sieve split = reading_is_split(reading) ? reading->split : (Sieve){0, 1};
    size_t run = MAX(CEIL_DIV(all.count, split.count), 1);
    if (CEIL_DIV(all.count, run) < split.count) {
        reading_notice(reading, "%s: its lists go %zu to a split, and so fill only %zu of the %zu",
                       list->path, run, CEIL_DIV(all.count, run), split.count);
    }
    for (size_t i = 0; i < all.count; i++) {
        if (i / run == split.index) {
            strings_add(manifests, all.items[i]);
        } else {
            list->corpus->passed++;
        }
    }
    return true;
}
