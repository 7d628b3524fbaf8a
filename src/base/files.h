/* Reading, and writing that survives a crash. Every error names the path. */
#pragma once

#include "base/strings.h"

/* Appends a whole file to `contents`. A file of more than `limit` bytes is an error. */
bool file_read(const char *path, size_t limit, Buffer *contents, Error *error);

/* A file that appears under its name whole and synced, or not at all. The first failed write is
 * kept and reported by output_commit, which must end every output that was opened. */
typedef struct Output Output;

Output *output_open(const char *path, Error *error);
void output_write(Output *output, const void *bytes, size_t size);
/* For a writer that cannot get at what it should write. */
void output_fail(Output *output, const Error *cause);
/* Lets long work stop early; output_commit gives the cause. */
bool output_has_failed(const Output *output);
bool output_commit(Output *output, Error *error);
/* Ends an output without keeping it. */
void output_abandon(Output *output);

/* These two go through an Output. */
bool file_write(const char *path, const void *bytes, size_t size, Error *error);
bool file_copy(const char *from, const char *to, Error *error);

/* Hands a file to `take` piece by piece, in constant memory. */
typedef void FilePiece(void *context, const void *bytes, size_t size);
bool file_stream(const char *path, FilePiece *take, void *context, Error *error);

/* Shows `take` all that is written to the output from now on. NULL ends that. */
void output_watch(Output *output, FilePiece *take, void *context);

/* Makes a folder and its parents; one that exists is fine. */
bool folder_make(const char *path, Error *error);

/* Fills an empty list with the names in a folder, sorted. */
bool folder_list(const char *path, Strings *names, Error *error);

/* Moves the finished folder `from` to `to`, removing what was there. Where the file system can
 * exchange two names, `to` never goes missing. Elsewhere a kill may leave it under another name,
 * and folder_mend on its parent, which need not exist, brings it back. */
bool folder_replace(const char *from, const char *to, Error *error);
bool folder_mend(const char *parent, Error *error);

/* Moves a finished file or folder to a name that is free, or a folder onto an empty one. Anything
 * else that is there stays, and is an error. */
bool tree_move_new(const char *from, const char *to, Error *error);

/* Gives the folder `to` whatever it lacks of the contents of `from`: as hard links, or as copies
 * where the file system has none. */
bool folder_link(const char *from, const char *to, Error *error);

/* Removes a file or a folder with its contents, following no link. A missing one is fine. */
bool tree_remove(const char *path, Error *error);
