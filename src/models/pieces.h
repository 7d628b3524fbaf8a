/* Transcribing a recording that outlasts the model's window, in constant memory. */
#pragma once

#include "models/model.h"

/* Cuts the audio of an example that has no features at quiet places, into pieces of at most
 * `seconds`, which must fit the window. The family's own `featurize` and `transcribe` take each as
 * a clip of the same row, and the results are joined. For a model with one head. */
bool transcribe_in_pieces(const Model *model, Graph *g, const Example *example, double seconds,
                          Transcript *whole, Error *error);
