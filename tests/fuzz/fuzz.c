#include "fuzz/fuzz.h"

#include <stdio.h>
#include <string.h>

#include "fuzz/sandbox.h"

const FuzzTarget FUZZ_TARGETS[] = {
    {"json", fuzz_json},         {"yaml", fuzz_yaml},
    {"torch", fuzz_torch},       {"safetensors", fuzz_safetensors},
    {"archive", fuzz_archive},   {"tokenizer", fuzz_tokenizer},
    {"text", fuzz_text},         {"model", fuzz_model},
    {"corpus", fuzz_corpus},     {"audio", fuzz_audio},
    {"run", fuzz_run},           {"hub", fuzz_hub},
    {"features", fuzz_features}, {"preprocess", fuzz_preprocess},
    {"mvn", fuzz_mvn},           {"dcp", fuzz_dcp},
    {"llm", fuzz_llm},
};
const size_t FUZZ_TARGET_COUNT = COUNT_OF(FUZZ_TARGETS);

void fuzz_one(const FuzzTarget *target, const void *bytes, size_t size)
{
    /* With no room to spare, so that a read past the terminator is seen. */
    AUTO_FREE char *copy = allocate(size + 1, 1);
    if (size) {
        memcpy(copy, bytes, size);
    }
    sandbox_enter();
    target->run(&(Buffer){copy, size, size + 1});
    sandbox_leave();
}

void fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
    abort();
}

bool fuzz_passed(bool ok, Error *error)
{
    EXPECT(ok || error->message[0]);
    error->message[0] = '\0';
    return ok;
}

/* libFuzzer calls these two, and ignores arguments that start with two dashes. */
int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const FuzzTarget *chosen;

static const char *find_argument(char **arguments, const char *prefix)
{
    for (; *arguments; arguments++) {
        if (string_starts_with(*arguments, prefix)) {
            return *arguments + strlen(prefix);
        }
    }
    return NULL;
}

/* Without a target, it lists them. */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count;
    const char *name = find_argument(*arguments, "--target=");
    for (size_t i = 0; i < FUZZ_TARGET_COUNT; i++) {
        if (!name) {
            puts(FUZZ_TARGETS[i].name);
        } else if (string_equal(name, FUZZ_TARGETS[i].name)) {
            chosen = &FUZZ_TARGETS[i];
        }
    }
    if (!chosen) {
        exit(name ? 2 : 0);
    }
    sandbox_open(find_argument(*arguments, "-artifact_prefix="));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_one(chosen, bytes, size);
    return 0;
}
