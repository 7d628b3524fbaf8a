/* How a model departs from OpenAI's. whisper.cpp and faster-whisper have much of those built in,
 * and read only the rest from a model's files. */
#pragma once

#include "models/whisper/whisper.h"

/* Appends a clause to a list, with a semicolon between two. */
PRINTF_LIKE(2) void stock_add_departure(Buffer *departures, const char *format, ...);

/* Lists all that both would compute or spell otherwise than the model means it. */
void stock_list_departures(const Whisper *whisper, Buffer *departures);

/* Of the text tokens that OpenAI's models suppress as no speech, and those that this one does. */
typedef struct SuppressionChange {
    int allowed;  /* by this model alone */
    int barred;   /* likewise */
    char *sample; /* some of the allowed, each after a space. The caller frees it */
} SuppressionChange;

SuppressionChange stock_compare_suppression(const Whisper *whisper);
