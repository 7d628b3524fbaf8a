/* TensorBoard's event files: scalars and pictures. */
#pragma once

#include <stdint.h>

#include "base/strings.h"

typedef struct EventFile EventFile;

/* Starts the file afresh. TensorBoard looks only at names that contain "tfevents". */
EventFile *event_file_create(const char *path, Error *error);
/* Makes the folder, and starts a file there in place of any earlier ones with this suffix. */
EventFile *event_file_replace(const char *folder, const char *suffix, Error *error);
void event_file_close(EventFile *file);

/* The event is in the file when this returns. `wall_time` is in seconds since 1970. */
bool event_file_add(EventFile *file, const char *tag, int64_t step, double wall_time, double value,
                    Error *error);
bool event_file_add_png(EventFile *file, const char *tag, int64_t step, double wall_time,
                        const Buffer *png, Error *error);
