/* Paths as text. The caller frees every `char *` result. */
#pragma once

#include <stdbool.h>

/* `name` within `folder`, or `name` alone if it is absolute. */
char *path_join(const char *folder, const char *name);

/* The folder that holds `path`: "." for a bare name. */
char *path_parent(const char *path);

/* What follows the last slash, within `path` itself. */
const char *path_name(const char *path);

/* The last name without its extension. */
char *path_stem(const char *path);

/* From the root, without "." parts or a final slash. Links stay as they are, and the path need not
 * exist. */
char *path_absolute(const char *path);

/* These follow links. */
bool path_exists(const char *path);
bool path_is_folder(const char *path);
bool path_is_regular_file(const char *path); /* no pipe or device, which might never answer */
bool folder_has(const char *folder, const char *name);

/* This program's own file. */
char *path_of_program(void);
/* A plug-in beside the program or the library, as it is built, or where it is installed. NULL if
 * there is none. */
char *path_of_plugin(const char *name);
