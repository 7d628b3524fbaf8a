/* The rows of ESPnet's data.json, whose inputs are features or sound. */
#pragma once

#include "audio/features.h"
#include "data/corpus.h"

/* What a frame of stored features counts as, since nothing records its real length. */
enum { STORED_FRAMES_A_SECOND = 100 };

/* Whether the row's `audio` is a clip that audio_open takes. */
bool row_has_clip(const Utterance *utterance);
/* Whether it holds features rather than any kind of sound. */
bool row_has_features(const Utterance *utterance);

/* Whether the file that holds the row's input can be opened. */
bool row_file_is_there(const Utterance *utterance);

/* Of what features_load gave. */
double stored_seconds(SignalShape shape);

/* Reads a row without a clip to its end. Features have no rate and no channels. */
bool stored_inspect(FeatureFiles *files, const StoredRow *row, AudioFacts *facts,
                    SignalShape *shape, Error *error);

/* A copy that lasts as long as the corpus. */
StoredRow *stored_keep(Corpus *corpus, const StoredRow *row);
uint32_t stored_checksum(uint32_t checksum, const StoredRow *row);
