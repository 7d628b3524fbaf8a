/* The process's environment, which Stapes only reads. */
#pragma once

/* A variable's value. An empty one counts as unset, and gives `otherwise`, which may be NULL. */
const char *environment_value(const char *name, const char *otherwise);

/* No shell expands the tilde in a config file, or in --exp=~/run. The caller frees the path. */
char *expand_home(const char *path);
