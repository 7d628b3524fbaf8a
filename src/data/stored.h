/* The rows of ESPnet's data.json, whose inputs are features or sound. A row of any other corpus has
 * one input and one output. */
#pragma once

#include "audio/features.h"
#include "data/corpus.h"

/* What a frame of stored features counts as, since nothing records its real length. */
enum { STORED_FRAMES_A_SECOND = 100 };

int row_input_count(const Utterance *utterance);
int row_output_count(const Utterance *utterance);
/* An output's text, or NULL, which is not the same as an empty one. */
const char *row_text(const Utterance *utterance, int output);

/* Whether the row's `audio`, its first input, is a clip that audio_open takes. */
bool row_has_clip(const Utterance *utterance);
/* Whether it holds features rather than any kind of sound. */
bool row_has_features(const Utterance *utterance);
bool row_input_has_features(const Utterance *utterance, int input);

/* Whether the files that hold the row's inputs can be opened. */
bool row_file_is_there(const Utterance *utterance);

/* Puts an input's name before an error's message. */
void row_blame_input(const Utterance *utterance, int input, Error *error);

/* Of what features_load gave. */
double stored_seconds(SignalShape shape);

/* What an input's file holds. Features have only seconds and a fingerprint among the facts. */
typedef struct InputFacts {
    AudioFacts audio;
    SignalShape shape;
} InputFacts;

/* Reads an input to its end; but of a clip only the header, unless it is to be decoded. */
bool row_inspect(FeatureFiles *files, const Utterance *utterance, int input, bool decode,
                 InputFacts *facts, Error *error);

/* Copies that last as long as the corpus. The first leaves the texts where they are. */
DataOutput *stored_keep_tokens(Corpus *corpus, const DataOutput *outputs, int count);
StoredRow *stored_keep(Corpus *corpus, const StoredRow *row);

uint32_t stored_checksum(uint32_t checksum, const StoredRow *row);
