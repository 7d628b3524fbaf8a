/* Prints a list's utterances as JSON lines, and its bad rows on standard error. */
#include <stdio.h>

#include "data/corpus.h"
#include "formats/json.h"

/* The count and the sum of squares of the samples at 16 kHz. */
static void describe_audio(const Utterance *utterance, json_object *row)
{
    AUTO(samples_free) Samples samples = {0};
    Error error;
    if (!audio_load(&utterance->audio, 16000, &samples, &error)) {
        json_set_string(row, "error", error.message);
    }
    double energy = 0;
    for (size_t i = 0; i < samples.count; i++) {
        energy += (double)samples.items[i] * samples.items[i];
    }
    json_set_int(row, "samples", (int64_t)samples.count);
    json_set_real(row, "energy", energy);
}

static void print_utterance(const Utterance *utterance, bool decode)
{
    AUTO_JSON json_object *row = json_object_new_object();
    json_set_string(row, "audio_filepath", utterance->written);
    json_set_string(row, "text", utterance->text);
    json_set_string(row, "lang", utterance->language);
    json_set_string(row, "speaker", utterance->speaker);
    json_set_int(row, "channel", utterance->audio.one_channel ? utterance->audio.channel : -1);
    json_set_real(row, "seconds", utterance->seconds);
    json_set_real(row, "offset", utterance->audio.offset);
    json_set_real(row, "duration", utterance->audio.duration);
    if (decode) {
        describe_audio(utterance, row);
    }
    AUTO_FREE char *line = json_line(row);
    puts(line);
}

int main(int count, char **arguments)
{
    bool only_count = count == 3 && string_equal(arguments[2], "--count");
    bool decode = count == 3 && string_equal(arguments[2], "--decode");
    if (count != 2 && !only_count && !decode) {
        fputs("usage: probe_corpus LIST [--count | --decode]\n", stderr);
        return 2;
    }
    AUTO(corpus_free) Corpus corpus = {0};
    Error error;
    if (!corpus_read_all(&corpus, &arguments[1], 1, &(CorpusOptions){0}, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    if (only_count) {
        printf("%zu\n", corpus.utterances.count);
    }
    for (size_t i = 0; !only_count && i < corpus.utterances.count; i++) {
        print_utterance(&corpus.utterances.items[i], decode);
    }
    for (size_t i = 0; i < corpus.bad_rows.count; i++) {
        const BadRow *row = &corpus.bad_rows.items[i];
        fprintf(stderr, "%s:%d: %s\n", row->list, row->line, row->cause);
    }
    return corpus.bad_rows.count > 0;
}
