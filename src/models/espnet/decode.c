#include "models/espnet/espnet.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"

bool espnet_open_search(Espnet *espnet, Settings *settings, Error *error)
{
    abort();
}
void espnet_close_search(Espnet *espnet)
{
    abort();
}
bool espnet_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses, Transcript *transcripts, Error *error)
{
    abort();
}
