/* ESPnet's --preprocess-conf: steps that each utterance passes through as it is loaded. */
#pragma once

#include "audio/features.h"
#include "formats/json.h"

/* One serves many threads at once. */
typedef struct Preprocess Preprocess;

/* Makes a list of steps ready, and reads the lists and statistics that it names, whose relative
 * paths start at the working directory. The "stats" of a global cmvn may also be the sums
 * themselves, as cmvn_sums_to_json gives them. An unknown step or key is an error, which starts
 * with `name`. It keeps a reference to the list. preprocess_free accepts NULL. */
Preprocess *preprocess_new(const char *name, json_object *steps, Error *error);
void preprocess_free(Preprocess *preprocess);

/* The list in a YAML file. */
json_object *preprocess_read_steps(const char *path, Error *error);
/* A file that ESPnet reads too. */
bool preprocess_write_steps(const char *path, json_object *steps, Error *error);

/* Whether it takes part only in training. */
bool preprocess_step_is_random(json_object *step);
bool preprocess_step_is_global_cmvn(json_object *step);

/* Replaces the features of the utterance `id` with the result, which depends on nothing but the
 * arguments. Outside training the random steps are left out, and the key is not used. Errors name
 * the file and the step. The caller frees the features even after a failure. */
bool preprocess_apply(const Preprocess *preprocess, const char *id, bool training, uint64_t key,
                      Features *features, Error *error);

/* Only a change of speed makes the last two differ. */
typedef enum PreprocessCase {
    PREPROCESS_EVALUATION,
    PREPROCESS_SHORTEST_IN_TRAINING,
    PREPROCESS_LONGEST_IN_TRAINING,
} PreprocessCase;

/* Turns an input's shape into the result's, computing nothing. It fails if a step does not fit
 * what reaches it, or has a list that lacks the utterance. A NULL id stands for any. */
bool preprocess_shape(const Preprocess *preprocess, const char *id, PreprocessCase which,
                      SignalShape *shape, Error *error);
