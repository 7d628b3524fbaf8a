/* What an exported Hugging Face folder needs for CTranslate2's converter and faster-whisper. */
#pragma once

#include "models/whisper/whisper.h"

/* An ExportFormat's. Saves the model, with what the base model's documents lacked. */
bool hugging_face_write(const Model *model, const Settings *settings, const char *folder,
                        Error *error);

/* Tells what faster-whisper must be given, or cannot do. */
void hugging_face_advise(const Model *model);
