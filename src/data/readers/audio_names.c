#include "data/readers/audio_names.h"

#include <string.h>
#include <strings.h>

int audio_extension_rank(const char *name)
{
    static const char *const EXTENSIONS[] = {"wav", "wave", "flac", "sph", "aif",  "aiff", "caf",
                                             "w64", "opus", "ogg",  "oga", "mp3",  "mp2",  "m4a",
                                             "m4b", "aac",  "wma",  "amr", "g722", "mka",  "webm",
                                             "mp4", "mkv",  "mov",  "avi", "3gp"};
    const char *dot = strrchr(name, '.');
    for (int i = 0; dot && i < (int)COUNT_OF(EXTENSIONS); i++) {
        size_t length = strlen(EXTENSIONS[i]);
        if (strncasecmp(dot + 1, EXTENSIONS[i], length) == 0) {
            const char *rest = dot + 1 + length;
            if (!rest[strspn(rest, " \t\"\xC2\xA0")]) {
                return i;
            }
        }
    }
    return -1;
}

bool cell_names_audio(const char *cell)
{
    return audio_extension_rank(cell) >= 0;
}

bool cells_name_audio(const Strings *cells)
{
    for (size_t i = 0; i < cells->count; i++) {
        if (cell_names_audio(cells->items[i])) {
            return true;
        }
    }
    return false;
}
