/* What the library's tests share. */
#pragma once

#include "audio/audio.h"
#include "formats/json.h"
#include "stapes.h"
#include "support/support.h"

#define NEMO FIXTURES "/nemo/"
#define TONES NEMO "tones.flac"

#define assert_succeeds(call) check_outcome((call), NULL, false, __FILE__, __LINE__)
#define assert_failure(call, part) check_outcome((call), (part), false, __FILE__, __LINE__)
#define assert_misuse(call, part) check_outcome((call), (part), true, __FILE__, __LINE__)
void check_outcome(StapesError *error, const char *part, bool usage, const char *file, int line);

/* From names and values in turn. */
#define SETTINGS(...) settings_of((const char *[]){__VA_ARGS__, NULL})
StapesSettings *settings_of(const char *const *words);

/* It frees the settings, and adds one thread. */
StapesModel *load(const char *name, StapesSettings *settings);

Samples tones_at(int rate);

/* What NeMo itself heard with a fixture model, trimmed. The caller frees it. */
char *nemos_text(const char *model, const char *key, size_t index);
