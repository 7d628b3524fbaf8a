#include "formats/kaldi_list.h"

#include <string.h>
#include <unistd.h>

#include "base/utf8.h"
#include "formats/extent.h"
#include "formats/kaldi_archive.h"

enum { MOST_BYTES = 1 << 30 };

#define SPACES " \t"

static bool load_text(const char *path, Buffer *text, Error *error)
{
    Extent file;
    if (!kaldi_check_not_piped(path, error) || !extent_open(path, &file, error)) {
        return false;
    }
    bool ok = extent_load(file, MOST_BYTES, text, error);
    close(file.descriptor);
    if (ok && (strlen(text->data) != text->length || !utf8_valid(text->data, text->length))) {
        ok = FAIL(error, "not a list in UTF-8 text");
    }
    return ok || FAIL_WITHIN(error, "%s", path);
}

static bool add_line(KaldiList *list, KaldiLine line, Error *error)
{
    size_t place = string_map_number(&list->places, line.key, strlen(line.key));
    if (place < list->lines.count) {
        return FAIL(error, "%s is also on line %d", line.key, list->lines.items[place].number);
    }
    array_push(&list->lines, line);
    return true;
}

static bool read_line(KaldiList *list, char *text, int number, bool inverted, Error *error)
{
    const char *first = strsep(&text, SPACES);
    if (!text) {
        return FAIL(error, "nothing follows %s", first);
    }
    if (!inverted) {
        return add_line(list, (KaldiLine){first, string_trim(text), number}, error);
    }
    for (const char *word; (word = strtok_r(text, SPACES, &text));) {
        if (!add_line(list, (KaldiLine){word, first, number}, error)) {
            return false;
        }
    }
    return true;
}

static bool read_list(const char *path, bool inverted, KaldiList *list, Error *error)
{
    list->path = string_copy(path);
    if (!load_text(path, &list->text, error)) {
        return false;
    }
    char *rest = list->text.data + utf8_mark_length(list->text.data);
    for (int number = 1; *rest; number++) {
        char *line = rest;
        char *end = line + strcspn(line, "\r\n");
        rest = end + (string_starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        line = string_trim(line);
        if (line[0] && !read_line(list, line, number, inverted, error)) {
            return FAIL_WITHIN(error, "%s:%d", path, number);
        }
    }
    return true;
}

bool kaldi_list_read(const char *path, KaldiList *list, Error *error)
{
    return read_list(path, false, list, error);
}

bool kaldi_list_read_inverted(const char *path, KaldiList *list, Error *error)
{
    return read_list(path, true, list, error);
}

void kaldi_list_free(KaldiList *list)
{
    free(list->path);
    buffer_free(&list->text);
    free(list->lines.items);
    string_map_free(&list->places);
    *list = (KaldiList){0};
}

const KaldiLine *kaldi_list_find(const KaldiList *list, const char *key, Error *error)
{
    int32_t place = string_map_get(&list->places, key, strlen(key));
    if (place < 0) {
        error_set(error, "%s: no line for %s", list->path, key);
        return NULL;
    }
    return &list->lines.items[place];
}
