#include <stdio.h>
#include <string.h>

#include "base/counted.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "data/corpus.h"
#include "text/unicode.h"
#include "text/vocabulary.h"

enum { MOST_ROWS_NAMED = 10, LARGEST_FILE = 256 << 20 };

static const double FRAMES_A_SECOND = 12.5; /* of a FastConformer or a Citrinet */

static bool check_size(const Settings *settings, Error *error)
{
    bool given = settings_given(settings, &settings->vocab_size);
    if (!string_equal(settings->type, "char")) {
        return given || FAIL_USAGE(error, "--type %s needs --vocab-size", settings->type);
    }
    if (given) {
        notice("--vocab-size has no effect with --type char, which takes every character");
    }
    return true;
}

static bool read_texts(const Settings *settings, Corpus *corpus, Error *error)
{
    for (size_t i = 0; i < settings->data.count; i++) {
        if (!corpus_read_all(corpus, &settings->data.items[i], 1, &settings->reading, error)) {
            return false;
        }
    }
    size_t bad = corpus->bad_rows.count;
    for (size_t i = 0; i < MIN(bad, MOST_ROWS_NAMED); i++) {
        const BadRow *row = &corpus->bad_rows.items[i];
        notice("%s:%d: %s", row->list, row->line, row->cause);
    }
    if (bad) {
        notice("warning: left out %s of %zu", counted(bad, "bad row").text,
               bad + corpus->utterances.count);
    }
    return true;
}

static Vocabulary *train(const Settings *settings, const Corpus *corpus, Error *error)
{
    size_t count = corpus->utterances.count;
    AUTO_FREE const char **texts = allocate(count, sizeof *texts);
    for (size_t i = 0; i < count; i++) {
        texts[i] = corpus->utterances.items[i].text;
    }
    Vocabulary *vocabulary =
        vocabulary_train(settings->type, (int)settings->vocab_size, texts, count, error);
    if (!vocabulary) {
        error_prefix(error, "%s", error->usage ? "--vocab-size" : settings->data.items[0]);
    }
    return vocabulary;
}

/* A model is of no use without its own tokenizer, so only the same bytes may be written again. */
static bool may_write(const char *folder, int file, const Buffer *bytes, Error *error)
{
    AUTO_FREE char *path = path_join(folder, TOKENIZER_FILE_NAMES[file]);
    AUTO(buffer_free) Buffer old = {0};
    if (!path_exists(path)) {
        return true;
    }
    return file_read(path, LARGEST_FILE, &old, error) &&
           ((old.length == bytes->length && memcmp(old.data, bytes->data, old.length) == 0) ||
            FAIL_USAGE(error, "%s belongs to another tokenizer; remove it or choose another --out",
                       path));
}

static bool write_files(const Vocabulary *vocabulary, const char *folder, Error *error)
{
    Buffer files[TOKENIZER_FILES] = {0};
    bool ok = true;
    for (int file = 0; ok && file < TOKENIZER_FILES; file++) {
        vocabulary_file(vocabulary, file, &files[file]);
        ok = may_write(folder, file, &files[file], error);
    }
    ok = ok && folder_make(folder, error);
    /* The model comes last: a folder that has it is complete. */
    for (int file = TOKENIZER_FILES - 1; file >= 0; file--) {
        AUTO_FREE char *path = path_join(folder, TOKENIZER_FILE_NAMES[file]);
        ok = ok && file_write(path, files[file].data, files[file].length, error);
        buffer_free(&files[file]);
    }
    return ok;
}

typedef struct Usage {
    size_t words;
    size_t tokens;
    size_t uncomposed; /* texts that NFC would change */
    size_t timed;      /* rows that declare a duration; the rest is about those */
    size_t timed_tokens;
    size_t too_dense;
    double seconds;
} Usage;

static void measure(Usage *usage, const Vocabulary *vocabulary, const Utterance *utterance)
{
    AUTO(strings_free) Strings words = {0};
    AUTO(tokens_free) Tokens tokens = {0};
    AUTO_FREE char *composed =
        unicode_transform(utterance->text, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    unicode_split(utterance->text, &words);
    vocabulary_encode(vocabulary, utterance->text, &tokens, NULL);
    usage->words += words.count;
    usage->tokens += tokens.count;
    usage->uncomposed += !string_equal(composed, utterance->text);
    if (utterance->seconds > 0) {
        /* CTC needs a frame for each token, and one between equal ones. */
        size_t frames = tokens.count;
        for (size_t i = 1; i < tokens.count; i++) {
            frames += tokens.items[i] == tokens.items[i - 1];
        }
        usage->timed++;
        usage->timed_tokens += tokens.count;
        usage->too_dense += frames > utterance->seconds * FRAMES_A_SECOND;
        usage->seconds += utterance->seconds;
    }
}

static void summarise(const Vocabulary *vocabulary, const Corpus *corpus, const char *folder)
{
    Usage usage = {0};
    for (size_t i = 0; i < corpus->utterances.count; i++) {
        measure(&usage, vocabulary, &corpus->utterances.items[i]);
    }
    if (usage.uncomposed) {
        notice("warning: %zu of %zu texts are not in Unicode's composed form (NFC); they are kept "
               "as they are, so one letter may have two spellings",
               usage.uncomposed, corpus->utterances.count);
    }
    print_line(stdout, "%d %s pieces from %s, in %s", vocabulary_size(vocabulary),
               vocabulary_type(vocabulary), counted(corpus->utterances.count, "text").text, folder);
    printf("%.2f tokens a word\n", (double)usage.tokens / usage.words);
    if (usage.timed) {
        printf("%.2f tokens a second; %zu of %zu clips have too many for CTC at %g frames a "
               "second\n",
               usage.timed_tokens / usage.seconds, usage.too_dense, usage.timed, FRAMES_A_SECOND);
    }
}

ExitStatus command_tokenizer(Settings *settings, const Strings *operands, Error *error)
{
    (void)operands;
    AUTO(corpus_free) Corpus corpus = {0};
    if (!check_size(settings, error) || !read_texts(settings, &corpus, error)) {
        return EXIT_FAILED;
    }
    Vocabulary *vocabulary = train(settings, &corpus, error);
    bool ok = vocabulary && write_files(vocabulary, settings->out, error);
    if (ok) {
        summarise(vocabulary, &corpus, settings->out);
    }
    vocabulary_free(vocabulary);
    return ok ? EXIT_DONE : EXIT_FAILED;
}
