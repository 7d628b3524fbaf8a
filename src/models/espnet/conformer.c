#include "models/espnet/espnet.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
SpeechEncoder *espnet_conformer_encoder(const Blueprint *b)
{
    abort();
}
