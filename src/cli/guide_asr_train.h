/* What people are told of asr_train's flags. */
#pragma once

#include <stdio.h>

#include "cli/guide.h"

Guide guide_asr_train(void);

/* ESPnet's flags as Markdown tables. */
void guide_asr_train_tables(FILE *out);
