#pragma once

#include "data/corpus.h"

/* One path, with no options. */
static inline bool corpus_read(Corpus *corpus, const char *path, Error *error)
{
    return corpus_read_all(corpus, &(char *){(char *)path}, 1, &(CorpusOptions){0}, error);
}
