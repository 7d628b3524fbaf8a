#include "models/espnet/espnet.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
TextDecoder *espnet_rnn_decoder(const Blueprint *b, int w)
{
    abort();
}
