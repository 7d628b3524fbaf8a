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

static bool check_supported(const DataUtterance *row, Error *error)
{
    if (row->input_count > 1) {
        return FAIL(error, "it has %d inputs; several encoders are not supported",
                    row->input_count);
    }
    if (row->output_count > 1) {
        return FAIL(error, "it has %d outputs; several speakers or targets are not supported",
                    row->output_count);
    }
    return row->inputs[0].axes < DATA_JSON_MAX_AXES ||
           FAIL(error, "its input has %d axes; several microphones are not supported",
                row->inputs[0].axes);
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

static void add_row(List *list, const DataUtterance *row, const TokenNames *named, int named_count)
{
    const DataInput *input = &row->inputs[0];
    DataOutput output = row->output_count ? row->outputs[0] : (DataOutput){0};
    const char *root = list->reading->options->audio_root;
    AUTO_FREE char *feat = root ? path_join(root, input->feat) : string_copy(input->feat);
    StoredRow stored = {.id = row->id,
                        .feat = feat,
                        .filetype = input->filetype,
                        .category = row->category,
                        .frames = input->shape[0],
                        .bins = input->shape[1],
                        .tokens = output.tokens,
                        .token_count = output.token_count,
                        .classes = output.classes,
                        .length = output.length,
                        .lacks_text = !output.text};
    const char *written = output.text ? output.text : "";
    AUTO_FREE char *text = utf8_repair(written, strlen(written));
    Utterance *utterance =
        list_add(list, (int)MIN(row->line, INT_MAX), &(Excerpt){.channel = CHANNEL_UNNAMED});
    list_set_path(list, feat, input->feat, utterance);
    utterance->text = list_keep_text(list, text);
    utterance->speaker = list_keep_label(list, row->speaker);
    StoredRow *kept = stored_keep(list->corpus, &stored);
    kept->named = named;
    kept->named_count = named_count;
    utterance->stored = kept;
    /* The shape of sound may be that of its samples, at any rate, or of the features to come. */
    if (row_has_features(utterance)) {
        utterance->seconds = (double)stored.frames / STORED_FRAMES_A_SECOND;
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
        const DataUtterance *row = &data.utterances.items[i];
        if (!check_supported(row, error)) {
            return FAIL_WITHIN(error, "%s:%lld: utterance %s", list->path, (long long)row->line,
                               row->id);
        }
        if (reading_takes_row(list->reading)) {
            add_row(list, row, named, (int)data.named.count);
        }
    }
    if (reading_is_split(list->reading)) {
        size_t bytes = data.arena.bytes + data.utterances.capacity * sizeof(DataUtterance);
        list->corpus->scratch = MAX(list->corpus->scratch, bytes);
    }
    return true;
}

const ListFormat ESPNET_FORMAT = {recognise, read_rows};
