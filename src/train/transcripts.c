#include "train/transcripts.h"

#include <inttypes.h>
#include <string.h>

#include "base/files.h"
#include "base/path.h"

#define FOLDER ".report"

static char *path_of(const RunFolder *folder, int64_t step)
{
    AUTO_FREE char *name = string_format(FOLDER "/" STEP_PREFIX "%" PRId64, step);
    return run_folder_file(folder, name);
}

bool transcripts_keep(const RunFolder *folder, int64_t step, const Buffer *texts, Error *error)
{
    AUTO_FREE char *parent = run_folder_file(folder, FOLDER);
    AUTO_FREE char *path = path_of(folder, step);
    return folder_make(parent, error) && file_write(path, texts->data, texts->length, error);
}

bool transcripts_exist(const RunFolder *folder, int64_t step)
{
    AUTO_FREE char *path = path_of(folder, step);
    return path_is_regular_file(path);
}

void transcripts_prune(const RunFolder *folder, const int64_t *steps, size_t count)
{
    AUTO_FREE char *parent = run_folder_file(folder, FOLDER);
    AUTO(strings_free) Strings names = {0};
    Error ignored;
    folder_list(parent, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(parent, names.items[i]);
        bool wanted = !string_starts_with(names.items[i], STEP_PREFIX);
        for (size_t j = 0; j < count; j++) {
            AUTO_FREE char *kept = path_of(folder, steps[j]);
            wanted |= string_equal(path_name(kept), names.items[i]);
        }
        if (!wanted) {
            tree_remove(path, &ignored);
        }
    }
}

Attempt transcripts_recall(const RunFolder *folder, int64_t step, const Comparison *set,
                           size_t first, const Scores *expected)
{
    enum { MOST_BYTES = 1 << 30 };
    AUTO_FREE char *path = path_of(folder, step);
    AUTO(buffer_free) Buffer texts = {0};
    Attempt attempt = {0};
    Error ignored;
    if (!path_is_regular_file(path) || !file_read(path, MOST_BYTES, &texts, &ignored)) {
        return attempt;
    }
    size_t each = set->model->parts_voices ? MAX_VOICES : 1;
    for (size_t at = 0, i = 0; at < texts.length && i < (first + set->count) * each; i++) {
        if (i >= first * each) {
            strings_add(&attempt.texts, texts.data + at);
        }
        at += strlen(texts.data + at) + 1;
    }
    if (attempt.texts.count == set->count * each) {
        comparison_score(set, &attempt);
    }
    if (!attempt.scores || error_rate(&attempt.total.words) != expected->of[MEASURE_WER] ||
        error_rate(&attempt.total.characters) != expected->of[MEASURE_CER]) {
        attempt_free(&attempt);
    }
    return attempt;
}
