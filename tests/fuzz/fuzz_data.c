/* The targets for src/data and src/audio. */
#include <math.h>
#include <ogg/ogg.h>
#include <string.h>

#include "base/utf8.h"
#include "data/stored.h"
#include "fuzz/bundle.h"
#include "fuzz/fuzz.h"
#include "settings/config.h"

/* A few bytes of FLAC, or a rate of 1 Hz, rightly give hours of samples. */
enum { RATE = 16000, MOST_SECONDS = 4 };

static Error error;

static void read_clip(const AudioClip *clip)
{
    double seconds;
    if (!fuzz_passed(audio_measure(clip, &seconds, &error), &error)) {
        return;
    }
    EXPECT(isfinite(seconds) && seconds >= 0);
    AUTO(samples_free) Samples samples = {0};
    if (seconds <= MOST_SECONDS) {
        fuzz_passed(audio_inspect(clip, &(AudioFacts){0}, &error), &error);
        fuzz_passed(audio_load(clip, RATE, &samples, &error), &error);
        return;
    }
    AudioReader *reader = audio_open(clip, RATE, &error);
    if (fuzz_passed(reader, &error)) {
        fuzz_passed(audio_read(reader, RATE, &samples, &error), &error);
    }
    audio_close(reader);
}

static void read_features(const Utterance *row)
{
    FeatureFiles *files = feature_files_new();
    fuzz_passed(row_inspect(files, row, 0, true, &(InputFacts){0}, &error), &error);
    feature_files_free(files);
}

static void read_corpus(char *path, const CorpusOptions *options)
{
    AUTO(corpus_free) Corpus corpus = {0};
    if (!fuzz_passed(corpus_read_all(&corpus, &path, 1, options, &error), &error)) {
        EXPECT(!corpus.utterances.count && !corpus.bad_rows.count);
    }
    for (size_t i = 0; i < corpus.utterances.count; i++) {
        const Utterance *row = &corpus.utterances.items[i];
        EXPECT(utf8_valid(row->text, strlen(row->text)));
        EXPECT(row->list[0] && row->audio.path[0]);
        EXPECT(isfinite(row->seconds) && row->seconds >= 0);
        EXPECT(isfinite(row->audio.offset) && row->audio.offset >= 0);
        EXPECT(isfinite(row->audio.duration) && row->audio.duration >= 0);
        for (int voice = 0; row->stored && voice < row->stored->output_count; voice++) {
            const DataOutput *output = &row->stored->outputs[voice];
            for (int t = 0; t < output->token_count; t++) {
                EXPECT(output->tokens[t] > 0 && output->tokens[t] < output->classes);
            }
        }
        if (i == 0 && row_has_clip(row)) {
            read_clip(&row->audio);
        } else if (i == 0 && row_has_features(row)) {
            read_features(row);
        }
    }
    for (size_t i = 0; i < corpus.bad_rows.count; i++) {
        EXPECT(corpus.bad_rows.items[i].list[0] && corpus.bad_rows.items[i].cause[0]);
    }
}

/* The first file or folder is DATA. If that is "eval.yaml", it gives the flags and DATA instead. */
void fuzz_corpus(const Buffer *input)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "list", &names);
    if (!names.count) {
        return;
    }
    if (!string_equal(names.items[0], "eval.yaml")) {
        read_corpus(names.items[0], &(CorpusOptions){0});
        return;
    }
    AUTO(settings_free) Settings settings;
    settings_init(&settings, COMMAND_EVAL);
    if (config_read(&settings, names.items[0], &error) && settings.data.count) {
        read_corpus(settings.data.items[0], &settings.reading);
    }
}

/* libsndfile 1.2.0 loses what libvorbis allocated for a bad header, and gives us nothing to free.
 */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libvorbis.so";
}

static void mend_ogg_checksums(Buffer *file)
{
    enum { FIXED_BYTES = 27 };
    for (size_t at = 0; at + FIXED_BYTES <= file->length;) {
        unsigned char *start = (unsigned char *)file->data + at;
        size_t header = FIXED_BYTES + start[FIXED_BYTES - 1];
        size_t body = 0;
        for (size_t i = FIXED_BYTES; i < header && at + i < file->length; i++) {
            body += start[i];
        }
        at += header + body;
        if (memcmp(start, "OggS", strlen("OggS")) != 0 || at > file->length) {
            return;
        }
        ogg_page_checksum_set(&(ogg_page){start, (long)header, start + header, (long)body});
    }
}

/* The file "clip": whole, a stretch of one of its channels, and one that is far enough to seek. */
void fuzz_audio(const Buffer *input)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "clip", &names);
    AUTO(buffer_free) Buffer file = bundle_read("clip");
    mend_ogg_checksums(&file);
    bundle_write("clip", file.data, file.length);
    read_clip(&(AudioClip){.path = "clip"});
    read_clip(&(AudioClip){"clip", 0.01, 0.02, .one_channel = true, .channel = input->length % 2});
    read_clip(&(AudioClip){"clip", 11, 0.01});
}
