/* The file that eval --hyps writes. */
#pragma once

#include "models/model.h"
#include "text/normalizer.h"

/* One row's JSON, with its newline. The caller frees it. */
char *hypothesis_line(const Model *model, const Normalizer *normalizer, const Utterance *utterance,
                      const Transcript *transcript);
