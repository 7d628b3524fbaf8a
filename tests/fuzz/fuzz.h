/* The fuzz targets. Each takes one input in an empty sandbox, and aborts if a promise is broken. */
#pragma once

#include "base/strings.h"

/* `input` is terminated, and may hold zeros. */
typedef void FuzzFunction(const Buffer *input);

FuzzFunction fuzz_archive, fuzz_audio, fuzz_corpus, fuzz_dcp, fuzz_features, fuzz_hub, fuzz_json,
    fuzz_llm, fuzz_model, fuzz_mvn, fuzz_preprocess, fuzz_run, fuzz_safetensors, fuzz_text,
    fuzz_tokenizer, fuzz_torch, fuzz_yaml;

typedef struct FuzzTarget {
    const char *name;
    FuzzFunction *run;
} FuzzTarget;

extern const FuzzTarget FUZZ_TARGETS[];
extern const size_t FUZZ_TARGET_COUNT;

/* Runs one input in the sandbox, which must be open. */
void fuzz_one(const FuzzTarget *target, const void *bytes, size_t size);

#define EXPECT(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* Gives `ok`, having checked that a failure came with a cause. It clears the error. */
bool fuzz_passed(bool ok, Error *error);
