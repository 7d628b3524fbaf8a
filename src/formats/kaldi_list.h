/* Kaldi's lists, whose lines hold a key and a value: feats.scp, utt2spk and their like. */
#pragma once

#include "base/string_map.h"
#include "base/strings.h"

typedef struct KaldiLine {
    const char *key;
    const char *value; /* the trimmed rest of the line */
    int number;        /* from 1 */
} KaldiLine;

/* All zeros is empty. */
typedef struct KaldiList {
    char *path;
    Buffer text;
    ARRAY(KaldiLine) lines;
    StringMap places; /* from a key to its place in `lines` */
} KaldiList;

/* A key without a value, or a repeated one, is an error that names the file and the line. Free the
 * list even after a failure. */
bool kaldi_list_read(const char *path, KaldiList *list, Error *error);
/* Reads spk2utt as the utt2spk that it implies. */
bool kaldi_list_read_inverted(const char *path, KaldiList *list, Error *error);
void kaldi_list_free(KaldiList *list);

/* NULL, with an error that names the file, if there is none. Many threads may look at once. */
const KaldiLine *kaldi_list_find(const KaldiList *list, const char *key, Error *error);
