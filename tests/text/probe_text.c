/* Lets the live comparisons reach text/. Each line of input is a JSON value, and gets one back.
 *
 *   probe_text encode FOLDER | decode FOLDER | save FOLDER TO | normalize NAME [FOLDER] | score |
 *              score-mixed | language
 *
 * `encode` also takes a list of parts, [TEXT, IS_MARKUP], and `decode` takes
 * {"ids": IDS, "skip_special": BOOL}. */
#include <stdio.h>

#include "formats/json.h"
#include "text/bpe.h"
#include "text/error_rate.h"
#include "text/languages.h"
#include "text/normalizer.h"

typedef struct Probe {
    const char *command;
    Bpe *bpe;
    Normalizer *normalizer;
} Probe;

static void print_string(const char *text)
{
    AUTO_JSON json_object *value = text ? json_object_new_string(text) : NULL;
    puts(json_object_to_json_string(value));
}

static bool encode_parts(const Bpe *bpe, json_object *list, Tokens *tokens, Error *error)
{
    size_t count = json_object_array_length(list);
    AUTO_FREE BpePart *parts = allocate(count, sizeof *parts);
    for (size_t i = 0; i < count; i++) {
        json_object *part = json_object_array_get_idx(list, i);
        parts[i] = (BpePart){json_object_get_string(json_object_array_get_idx(part, 0)),
                             json_object_get_boolean(json_object_array_get_idx(part, 1))};
    }
    return bpe_encode_parts(bpe, parts, count, tokens, error);
}

static bool encode(const Bpe *bpe, json_object *input, Error *error)
{
    AUTO(tokens_free) Tokens tokens = {0};
    if (!(json_is_container(input)
              ? encode_parts(bpe, input, &tokens, error)
              : bpe_encode(bpe, json_object_get_string(input), &tokens, error))) {
        return false;
    }
    printf("[");
    for (size_t i = 0; i < tokens.count; i++) {
        printf("%s%d", i ? "," : "", tokens.items[i]);
    }
    puts("]");
    return true;
}

static void decode(const Bpe *bpe, json_object *input)
{
    json_object *skip = json_member(input, "skip_special");
    json_object *ids = skip ? json_member(input, "ids") : input;
    AUTO(tokens_free) Tokens tokens = {0};
    for (size_t i = 0; i < json_object_array_length(ids); i++) {
        array_push(&tokens, json_object_get_int(json_object_array_get_idx(ids, i)));
    }
    AUTO_FREE char *text =
        skip ? bpe_decode_markup(bpe, tokens.items, tokens.count, json_object_get_boolean(skip))
             : bpe_decode(bpe, tokens.items, tokens.count);
    print_string(text);
}

static void print_edits(const Edits *edits, const char *after)
{
    printf("[%lld,%lld,%lld,%lld,%.17g]%s", (long long)edits->length,
           (long long)edits->substitutions, (long long)edits->deletions,
           (long long)edits->insertions, error_rate(edits), after);
}

static void score_pair(json_object *pair, bool mixed)
{
    Score score = {0};
    score_add(&score, json_object_get_string(json_object_array_get_idx(pair, 0)),
              json_object_get_string(json_object_array_get_idx(pair, 1)));
    if (mixed) {
        print_edits(&score.mixed, "\n");
        return;
    }
    printf("[");
    print_edits(&score.words, ",");
    print_edits(&score.characters, "]\n");
}

static bool answer(const Probe *probe, json_object *input, Error *error)
{
    if (string_equal(probe->command, "encode")) {
        return encode(probe->bpe, input, error);
    }
    if (string_equal(probe->command, "decode")) {
        decode(probe->bpe, input);
    } else if (string_equal(probe->command, "normalize")) {
        AUTO_FREE char *text = normalize(probe->normalizer, json_object_get_string(input));
        print_string(text);
    } else if (string_starts_with(probe->command, "score")) {
        score_pair(input, string_equal(probe->command, "score-mixed"));
    } else if (string_equal(probe->command, "language")) {
        print_string(language_code(json_object_get_string(input)));
    } else {
        return FAIL(error, "unknown command");
    }
    return true;
}

static bool run(Probe *probe, int argc, char **argv, Error *error)
{
    if (argc > 2 && string_equal(probe->command, "normalize")) {
        probe->normalizer = normalizer_new(argv[2], argv[3], error);
    } else if (argc > 2) {
        probe->bpe = bpe_load(argv[2], error);
    }
    if (argc > 2 && !probe->normalizer && !probe->bpe) {
        return false;
    }
    if (argc > 3 && string_equal(probe->command, "save")) {
        return bpe_save(probe->bpe, argv[3], error);
    }
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        AUTO_JSON json_object *input = json_parse(line, (size_t)length, error);
        if (!input || !answer(probe, input, error)) {
            return false;
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    Probe probe = {.command = argv[1]};
    Error error = {0};
    bool ok = run(&probe, argc, argv, &error);
    if (!ok) {
        fprintf(stderr, "%s\n", error.message);
    }
    bpe_free(probe.bpe);
    normalizer_free(probe.normalizer);
    return !ok;
}
