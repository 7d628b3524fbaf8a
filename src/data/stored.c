#include "data/stored.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "formats/checksum.h"

int row_input_count(const Utterance *utterance)
{
    return utterance->stored ? utterance->stored->input_count : 1;
}

int row_output_count(const Utterance *utterance)
{
    return utterance->stored ? utterance->stored->output_count : 1;
}

const char *row_text(const Utterance *utterance, int output)
{
    if (output >= row_output_count(utterance)) {
        return NULL;
    }
    return utterance->stored ? utterance->stored->outputs[output].text : utterance->text;
}

static bool is_clip(const Utterance *utterance, int input)
{
    return !utterance->stored || string_equal(utterance->stored->inputs[input].filetype, "sound");
}

bool row_has_clip(const Utterance *utterance)
{
    return is_clip(utterance, 0);
}

bool row_input_has_features(const Utterance *utterance, int input)
{
    return utterance->stored && !filetype_is_sound(utterance->stored->inputs[input].filetype);
}

bool row_has_features(const Utterance *utterance)
{
    return row_input_has_features(utterance, 0);
}

static bool input_is_there(const Utterance *utterance, int input)
{
    const char *path = input ? utterance->stored->inputs[input].feat : utterance->audio.path;
    if (access(path, R_OK) == 0) {
        return true;
    }
    /* A key, an offset or a range follows the file's name. */
    for (const char *end = path; !is_clip(utterance, input) && (end = strpbrk(end, ":[")); end++) {
        AUTO_FREE char *file = string_slice(path, end - path);
        if (access(file, R_OK) == 0) {
            return true;
        }
    }
    return false;
}

bool row_file_is_there(const Utterance *utterance)
{
    for (int input = 0; input < row_input_count(utterance); input++) {
        if (!input_is_there(utterance, input)) {
            return false;
        }
    }
    return true;
}

void row_blame_input(const Utterance *utterance, int input, Error *error)
{
    if (input == 0 || !utterance->stored) {
        audio_blame(&utterance->audio, error);
    } else {
        error_prefix(error, "%s", utterance->stored->inputs[input].feat);
    }
}

double stored_seconds(SignalShape shape)
{
    return (double)shape.rows / (shape.rate ? shape.rate : STORED_FRAMES_A_SECOND);
}

static bool inspect_features(FeatureFiles *files, const StoredInput *input, InputFacts *facts,
                             Error *error)
{
    AUTO(features_free) Features features = {0};
    if (!features_load(files, input->feat, input->filetype, &features, error)) {
        return false;
    }
    /* One checksum alone would find chance copies in a large corpus. */
    size_t count = feature_floats(features.shape);
    size_t half = count / 2;
    uint64_t first = checksum_bytes(0, features.values, half * sizeof(float));
    uint64_t second = checksum_bytes(0, features.values + half, (count - half) * sizeof(float));
    facts->shape = features.shape;
    facts->audio =
        (AudioFacts){stored_seconds(features.shape), .fingerprint = first << 32 | second};
    return true;
}

bool row_inspect(FeatureFiles *files, const Utterance *utterance, int input, bool decode,
                 InputFacts *facts, Error *error)
{
    const StoredRow *row = utterance->stored;
    if (row_input_has_features(utterance, input)) {
        return inspect_features(files, &row->inputs[input], facts, error);
    }
    AudioClip clip = utterance->audio;
    AUTO_FREE char *path =
        row ? feature_files_find_sound(files, row->inputs[input].feat, row->inputs[input].filetype,
                                       &clip.member, error)
            : string_copy(clip.path);
    clip.path = path;
    AudioFacts *audio = &facts->audio;
    bool whole = decode || !is_clip(utterance, input);
    if (!clip.path || !(whole ? audio_inspect : audio_outline)(&clip, audio, error)) {
        return false;
    }
    facts->shape =
        (SignalShape){(size_t)llround(audio->seconds * audio->rate), 1, .rate = audio->rate,
                      .channels = audio->channels > 1 ? audio->channels : 0};
    return true;
}

DataOutput *stored_keep_tokens(Corpus *corpus, const DataOutput *outputs, int count)
{
    DataOutput *kept = count ? arena_copy(&corpus->strings, outputs, count * sizeof *kept) : NULL;
    for (int i = 0; i < count; i++) {
        size_t bytes = outputs[i].token_count * sizeof *outputs[i].tokens;
        kept[i].tokens = bytes ? arena_copy(&corpus->strings, outputs[i].tokens, bytes) : NULL;
    }
    return kept;
}

StoredRow *stored_keep(Corpus *corpus, const StoredRow *row)
{
    StoredInput *inputs =
        arena_copy(&corpus->strings, row->inputs, row->input_count * sizeof *inputs);
    for (int i = 0; i < row->input_count; i++) {
        inputs[i].feat = corpus_keep_text(corpus, inputs[i].feat);
        inputs[i].written = corpus_keep_text(corpus, inputs[i].written);
        inputs[i].filetype = corpus_keep_label(corpus, inputs[i].filetype);
    }
    DataOutput *outputs = stored_keep_tokens(corpus, row->outputs, row->output_count);
    for (int i = 0; i < row->output_count; i++) {
        outputs[i].text = outputs[i].text ? corpus_keep_text(corpus, outputs[i].text) : NULL;
    }
    StoredRow copy = {.id = corpus_keep_text(corpus, row->id),
                      .category = corpus_keep_label(corpus, row->category),
                      .inputs = inputs,
                      .outputs = outputs,
                      .input_count = row->input_count,
                      .output_count = row->output_count};
    return arena_copy(&corpus->strings, &copy, sizeof copy);
}

static uint32_t checksum_text(uint32_t checksum, const char *text)
{
    return checksum_bytes(checksum, text ? text : "", text ? strlen(text) + 1 : 1);
}

static uint32_t checksum_output(uint32_t checksum, const DataOutput *output)
{
    int sizes[] = {output->token_count, output->classes, output->length};
    checksum = checksum_bytes(checksum, sizes, sizeof sizes);
    size_t bytes = output->token_count * sizeof *output->tokens;
    return bytes ? checksum_bytes(checksum, output->tokens, bytes) : checksum;
}

static uint32_t checksum_shape(uint32_t checksum, const StoredInput *input)
{
    int sizes[] = {input->frames, input->bins, input->channels};
    return checksum_bytes(checksum, sizes, (input->channels ? 3 : 2) * sizeof *sizes);
}

/* The first input's path and the first output's text are the utterance's own. */
uint32_t stored_checksum(uint32_t checksum, const StoredRow *row)
{
    checksum = checksum_text(checksum, row->id);
    checksum = checksum_text(checksum, row->inputs->filetype);
    checksum = checksum_text(checksum, row->category);
    checksum = checksum_shape(checksum, row->inputs);
    checksum = checksum_output(checksum, row->output_count ? row->outputs : &(DataOutput){0});
    for (int i = 1; i < row->input_count; i++) {
        checksum = checksum_text(checksum, row->inputs[i].written);
        checksum = checksum_text(checksum, row->inputs[i].filetype);
        checksum = checksum_shape(checksum, &row->inputs[i]);
    }
    for (int i = 1; i < row->output_count; i++) {
        checksum = checksum_output(checksum_text(checksum, row->outputs[i].text), &row->outputs[i]);
    }
    return checksum;
}
