#include "data/stored.h"

#include <string.h>
#include <unistd.h>

#include "formats/checksum.h"

bool row_has_clip(const Utterance *utterance)
{
    return !utterance->stored || string_equal(utterance->stored->filetype, "sound");
}

bool row_has_features(const Utterance *utterance)
{
    return utterance->stored && !filetype_is_sound(utterance->stored->filetype);
}

bool row_file_is_there(const Utterance *utterance)
{
    const char *path = utterance->audio.path;
    if (access(path, R_OK) == 0) {
        return true;
    }
    /* A key, an offset or a range follows the file's name. */
    for (const char *end = path; !row_has_clip(utterance) && (end = strpbrk(end, ":[")); end++) {
        AUTO_FREE char *file = string_slice(path, end - path);
        if (access(file, R_OK) == 0) {
            return true;
        }
    }
    return false;
}

double stored_seconds(SignalShape shape)
{
    return (double)shape.rows / (shape.rate ? shape.rate : STORED_FRAMES_A_SECOND);
}

bool stored_inspect(FeatureFiles *files, const StoredRow *row, AudioFacts *facts,
                    SignalShape *shape, Error *error)
{
    if (filetype_is_sound(row->filetype)) {
        AudioClip clip = {0};
        AUTO_FREE char *path =
            feature_files_find_sound(files, row->feat, row->filetype, &clip.member, error);
        clip.path = path;
        return path && audio_inspect(&clip, facts, error);
    }
    AUTO(features_free) Features features = {0};
    if (!features_load(files, row->feat, row->filetype, &features, error)) {
        return false;
    }
    /* One checksum alone would find chance copies in a large corpus. */
    size_t count = feature_floats(features.shape);
    size_t half = count / 2;
    uint64_t first = checksum_bytes(0, features.values, half * sizeof(float));
    uint64_t second = checksum_bytes(0, features.values + half, (count - half) * sizeof(float));
    *shape = features.shape;
    *facts = (AudioFacts){stored_seconds(*shape), .fingerprint = first << 32 | second};
    return true;
}

StoredRow *stored_keep(Corpus *corpus, const StoredRow *row)
{
    StoredRow copy = *row;
    copy.id = corpus_keep_text(corpus, row->id);
    copy.feat = corpus_keep_text(corpus, row->feat);
    copy.filetype = corpus_keep_label(corpus, row->filetype);
    copy.category = corpus_keep_label(corpus, row->category);
    copy.named = NULL;
    copy.named_count = 0;
    size_t bytes = row->token_count * sizeof *row->tokens;
    copy.tokens = bytes ? arena_copy(&corpus->strings, row->tokens, bytes) : NULL;
    return arena_copy(&corpus->strings, &copy, sizeof copy);
}

uint32_t stored_checksum(uint32_t checksum, const StoredRow *row)
{
    const char *texts[] = {row->id, row->filetype, row->category ? row->category : ""};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        checksum = checksum_bytes(checksum, texts[i], strlen(texts[i]) + 1);
    }
    int sizes[] = {row->frames, row->bins, row->token_count, row->classes, row->length};
    checksum = checksum_bytes(checksum, sizes, sizeof sizes);
    size_t bytes = row->token_count * sizeof *row->tokens;
    return bytes ? checksum_bytes(checksum, row->tokens, bytes) : checksum;
}
