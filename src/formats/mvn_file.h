/* FunASR's am.mvn: a network in Kaldi's text form, whose <AddShift> and <Rescale> normalise each
 * column of the features. Errors name the path. */
#pragma once

#include "base/strings.h"

typedef ARRAY(float) MvnVector;

/* All zeros is empty. */
typedef struct Mvn {
    MvnVector shifts;
    MvnVector scales; /* as many */
} Mvn;

/* Fills an empty one, which the caller frees even after a failure. */
bool mvn_read(const char *path, Mvn *mvn, Error *error);
/* So that it reads back exactly. */
bool mvn_write(const char *path, const Mvn *mvn, Error *error);
void mvn_free(Mvn *mvn);
