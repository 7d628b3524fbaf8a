/* What `stapes asr_train` asks of the trainer beyond the options of `stapes train`. All zeros asks
 * nothing. */
#pragma once

#include "data/batchset.h"
#include "formats/json.h"

/* A figure is a key of a validation's line in metrics.jsonl, such as "loss", "acc" or "ctc_cer"; or
 * "train_" and a key of the steps' lines, for its mean since the last epoch's end. Higher is better
 * for those with "acc" in their names, and lower for the others. */
typedef struct Regimen {
    /* Every flag with its value, as model.json has them. With these the model is built from them,
     * and the trainer validates and saves at each epoch's end as well as by its intervals, but not
     * before the first step. The settings own the object and the texts. */
    json_object *arguments;
    json_object *config; /* what config.yaml is to hold */

    bool has_batches;         /* in place of --batch-size and --bd, for one validation set too */
    BatchRules batches;       /* the trainer sets its key, and shortest_first by the next */
    int64_t sortagrad;        /* epochs that take the batches shortest first; -1 for all */
    bool batch_for_each_rank; /* as under DDP: a pass joins as many batches as there are ranks */

    bool gradient_noise;

    /* These are judged at each epoch's end. */
    char *criterion;     /* the figure that picks the best model */
    double eps_decay;    /* if not 0, multiplies --eps after an epoch that is worse than the best */
    bool return_to_best; /* such an epoch also brings back the best weights */
    char *stop_on;       /* the figure that --patience watches, in epochs */
} Regimen;

void regimen_free(Regimen *regimen);
