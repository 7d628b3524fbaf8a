/* whisper.cpp's model file: sizes, mel filters, the text tokens' bytes, and the tensors. */
#pragma once

#include "models/whisper/whisper.h"

/* Takes the weights from the parameters' `supply`. `matrices` is f16 or f32; positions and vectors
 * are always f32. Refuses a model that whisper.cpp would not run as it is meant. */
bool ggml_write(const Whisper *whisper, DType matrices, const char *path, Error *error);

/* Tells what whisper.cpp must be given, because the file has no place for it. */
void ggml_advise(const Model *model);
