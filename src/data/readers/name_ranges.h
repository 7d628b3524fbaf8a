/* Names with ranges of numbers in them, such as "audio_{0..127}.tar". */
#pragma once

#include "base/strings.h"

/* Appends each name that the pattern stands for. A range may also stand between (), [], <>, or
 * _OP_ and _CL_, and a leading zero pads its numbers. The name of a file that exists, or one
 * without a range, stands for itself. */
bool name_ranges_expand(const char *pattern, Strings *names, Error *error);
