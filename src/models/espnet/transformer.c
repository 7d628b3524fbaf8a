#include "models/espnet/espnet.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
SpeechEncoder *espnet_transformer_encoder(const Blueprint *b)
{
    abort();
}
TextDecoder *espnet_transformer_decoder(const Blueprint *b)
{
    abort();
}
