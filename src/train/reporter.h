/* Keeps report.html current in the run folder. Nothing here can fail a run: what cannot be written
 * is a warning. */
#pragma once

#include "train/trainer.h"

/* Only rank 0 has one. NULL does nothing. */
typedef struct Reporter Reporter;

/* Once the trainer is set up. Writes the page as the run stands. */
Reporter *reporter_open(const Trainer *trainer);

/* After the state has gained a validation. `texts` has the first head's transcripts of every set's
 * rows, in order, each with its terminator. */
void reporter_note_validation(Reporter *reporter, const Buffer *texts);

/* Between steps. Writes the page, unless the last one is only seconds old. */
void reporter_refresh(Reporter *reporter);

/* Writes it a last time. `ending` is NULL if the run failed. */
void reporter_close(Reporter *reporter, const Ending *ending);
