/* ESPnet's data.json. As there, a relative path starts at the working directory. */
#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "base/utf8.h"
#include "data/data_json.h"
#include "data/readers/list.h"
#include "data/stored.h"

/* The file opens with a brace and "utts". */
static bool recognise(const List *list)
{
    const char *text = line_content(lines_peek(list->lines, 0));
    if (text[0] != '{') {
        return false;
    }
    text = line_content(text + 1);
    for (size_t ahead = 1; !text[0] && lines_peek(list->lines, ahead); ahead++) {
        text = line_content(lines_peek(list->lines, ahead));
    }
    return string_starts_with(text, "\"utts\"");
}

static const TokenNames *keep_names(Corpus *corpus, const DataJson *data)
{
    TokenNames *named = arena_allocate(&corpus->strings, data->named.count, sizeof *named);
    for (size_t id = 0; id < data->named.count; id++) {
        for (size_t i = 0; i < COUNT_OF(named->names); i++) {
            const char *name = data->named.items[id].names[i];
            named[id].names[i] = name ? corpus_keep_text(corpus, name) : NULL;
        }
    }
    return named;
}

static const StoredInput *keep_inputs(List *list, const DataUtterance *row)
{
    Corpus *corpus = list->corpus;
    const char *root = list->reading->options->audio_root;
    StoredInput *kept = arena_allocate(&corpus->strings, row->input_count, sizeof *kept);
    for (int i = 0; i < row->input_count; i++) {
        const DataInput *input = &row->inputs[i];
        bool has_channels = input->axes == DATA_JSON_MAX_AXES;
        const char *written = corpus_keep_text(corpus, input->feat);
        AUTO_FREE char *rooted = root ? path_join(root, written) : NULL;
        kept[i] = (StoredInput){.feat = rooted ? corpus_keep_text(corpus, rooted) : written,
                                .filetype = corpus_keep_label(corpus, input->filetype),
                                .frames = input->shape[0],
                                .bins = input->shape[has_channels ? 2 : 1],
                                .channels = has_channels ? input->shape[1] : 0,
                                .written = written};
    }
    return kept;
}

static const DataOutput *keep_outputs(List *list, const DataUtterance *row)
{
    DataOutput *kept = stored_keep_tokens(list->corpus, row->outputs, row->output_count);
    for (int i = 0; i < row->output_count; i++) {
        const char *written = row->outputs[i].text;
        AUTO_FREE char *text = written ? utf8_repair(written, strlen(written)) : NULL;
        kept[i].text = text ? list_keep_text(list, text) : NULL;
    }
    return kept;
}

static void add_row(List *list, const DataUtterance *row, const TokenNames *named, int named_count)
{
    Corpus *corpus = list->corpus;
    StoredRow stored = {.id = corpus_keep_text(corpus, row->id),
                        .category = corpus_keep_label(corpus, row->category),
                        .inputs = keep_inputs(list, row),
                        .outputs = keep_outputs(list, row),
                        .input_count = row->input_count,
                        .output_count = row->output_count,
                        .named_count = named_count,
                        .named = named};
    Utterance *utterance = list_add(list, (int)MIN(row->line, INT_MAX), &WHOLE_FILE);
    list_set_path(list, stored.inputs->feat, stored.inputs->written, utterance);
    utterance->stored = arena_copy(&corpus->strings, &stored, sizeof stored);
    utterance->text = row_text(utterance, 0) ? row_text(utterance, 0) : "";
    utterance->speaker = list_keep_label(list, row->speaker);
    /* The shape of sound may be that of its samples, at any rate, or of the features to come. */
    if (row_has_features(utterance)) {
        utterance->seconds = (double)stored.inputs->frames / STORED_FRAMES_A_SECOND;
    }
}

static bool read_rows(List *list, Error *error)
{
    if (!path_is_regular_file(list->path)) {
        return FAIL(error, "%s: ESPnet's data.json cannot come from a pipe; save it as a file",
                    list->path);
    }
    AUTO(data_json_free) DataJson data = {0};
    if (!data_json_read(list->path, &data, error)) {
        return false;
    }
    reading_ignores_columns(list->reading, list->path);
    const TokenNames *named = keep_names(list->corpus, &data);
    for (size_t i = 0; i < data.utterances.count; i++) {
        if (reading_takes_row(list->reading)) {
            add_row(list, &data.utterances.items[i], named, (int)data.named.count);
        }
    }
    if (reading_is_split(list->reading)) {
        size_t bytes = data.arena.bytes + data.utterances.capacity * sizeof(DataUtterance);
        list->corpus->scratch = MAX(list->corpus->scratch, bytes);
    }
    return true;
}

const ListFormat ESPNET_FORMAT = {recognise, read_rows};
