/* A language model's network itself, for a search that keeps its states in its own way. */
#pragma once

#include "models/espnet/search.h"
#include "nn/predictor.h"

/* Puts the weights on the device until they are unloaded. The outputs are logits. */
const Predictor *language_model_load(LanguageModel *model, Graph *g);
void language_model_unload(LanguageModel *model);
