/* Saying in plain words what is going wrong with a run. docs/diagnoses.md gives the rules. */
#pragma once

#include "settings/settings.h"
#include "train/symptoms.h"

/* What the metrics do not tell. */
typedef struct Circumstances {
    const Settings *settings; /* for the advice */
    const char *decoder;      /* the head that a line's bare error rates are of; may be NULL */
    bool weighs_heads;        /* an option sets their shares of the loss */
    bool starts_untrained;
    Measure monitor;
    int64_t warmup;
    int64_t last_step;
} Circumstances;

typedef struct Diagnosis {
    char *message; /* NULL if there is nothing to say; the caller frees it */
    /* It is said only because the run ends here. The metrics leave it out, so that a run that is
     * extended has those of one that went straight on. */
    bool parting;
} Diagnosis;

/* As of the latest checkup, or for AILMENT_WAITING the latest pace, which ended at `step`. Whether
 * it has been told makes no difference. */
Diagnosis diagnose(Ailment ailment, const Symptoms *symptoms, const Circumstances *run,
                   int64_t step);
