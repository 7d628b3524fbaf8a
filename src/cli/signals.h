/* The signals that ask a run to save and stop. */
#pragma once

#include <stdbool.h>

/* Called within the handler. `at_once` is a second Ctrl-C, which then ends the program. */
typedef void SignalRelay(bool at_once);

/* Catches them from now on. The relay is optional. */
void signals_catch(bool announce, SignalRelay *to);

bool signals_ask_to_stop(void);
