#include "beam_case.h"

static double number(json_object *object, const char *key)
{
    return json_object_get_double(json_member(object, key));
}

BeamRules case_rules(json_object *rules)
{
    return (BeamRules){
        .style = (BeamStyle)number(rules, "style"),
        .size = (int)number(rules, "beam_size"),
        .nbest = (int)number(rules, "nbest"),
        .ctc_weight = number(rules, "ctc_weight"),
        .language_weight = number(rules, "lm_weight"),
        .penalty = number(rules, "penalty"),
        .max_length_ratio = number(rules, "maxlenratio"),
        .min_length_ratio = number(rules, "minlenratio"),
        .normalise = number(rules, "normalise") != 0,
    };
}

float *case_floats(json_object *list)
{
    size_t count = json_object_array_length(list);
    float *values = allocate(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)json_object_get_double(json_object_array_get_idx(list, i));
    }
    return values;
}
