/* What an exported Hugging Face folder needs for CTranslate2's converter and faster-whisper. */
#pragma once

#include "models/whisper/whisper.h"

/* Adds to the config's documents what the base model's lacked, before they are saved. */
void hugging_face_complete(const Whisper *whisper);

/* Tells what faster-whisper must be given, or cannot do. */
void hugging_face_advise(const Model *model);
