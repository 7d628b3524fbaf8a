/* whisper.cpp's model file: sizes, mel filters, the text tokens' bytes, and the tensors. */
#pragma once

#include "models/whisper/whisper.h"

#define GGML_FILE "ggml-model.bin"

/* An ExportFormat's. Matrices are f16 unless --dtype is f32; positions and vectors are always f32.
 * Refuses a model that whisper.cpp would not run as it is meant. */
bool ggml_write(const Model *model, const Settings *settings, const char *folder, Error *error);

/* Tells what whisper.cpp must be given, because the file has no place for it. */
void ggml_advise(const Model *model);
