/* A list of manifests, one path to a line, as FunASR takes in place of a manifest. */
#pragma once

#include "data/readers/list.h"

/* May peek, but skips nothing. */
bool roster_recognise(const List *list);

/* Reads to the end, and appends the paths of the manifests in the reading's split: a run of
 * ceil(lines / splits) of them, as FunASR cuts it. Each other one counts as a passed row. */
bool roster_read(List *list, Strings *manifests, Error *error);
