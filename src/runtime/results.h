/* Results as JSON, which the commands print and the library returns. */
#pragma once

#include "models/transcript.h"
#include "text/error_rate.h"

/* `path` is the recording's, or NULL. */
json_object *transcript_to_json(const char *path, const Transcript *transcript);

json_object *score_to_json(const Score *score, const char *normalizer);
