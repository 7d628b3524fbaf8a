/* A temporary folder that is all the file system that an input can reach. The linker sends the
 * program's calls that take a path here: to reading, nothing else exists, and a write anywhere else
 * is a finding. No other program can be started, and no library loaded. The folder is also the home
 * and the hub's cache. */
#pragma once

/* Call once. The folder goes when the program ends well. libFuzzer may write its findings under
 * `artifact_prefix`, which is absolute or NULL. */
void sandbox_open(const char *artifact_prefix);

/* Between these two it is the working directory, and starts empty. A descriptor that is left open
 * is a finding. */
void sandbox_enter(void);
void sandbox_leave(void);
