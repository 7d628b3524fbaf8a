#pragma once

#include "models/model.h"

/* FunASR's two models share their folder, features and encoder, and the family name "funasr". */
#define FUNASR_OPTIONS                                                                \
    "architecture|language|hotwords|itn|context-header|dropout|max-tokens|tokenizer|" \
    "extend-vocab"
extern const Family SENSEVOICE_FAMILY;
extern const Family NANO_FAMILY;
/* Finds FunASR's models on the hub, and refuses its other classes by name. */
extern const Family OTHER_FUNASR_FAMILY;
