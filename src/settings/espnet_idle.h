/* The flags that have no effect beside certain others, and that ESPnet passes over in silence. */
#pragma once

#include "settings/espnet_flags_table.h"

typedef struct IdleRule {
    const char *flags;
    unsigned modules; /* in which it holds; 0 is all */

    /* With neither of these two it always holds there. Each names flags, as "a|b". */
    const char *with;    /* that one has only `values`, for all the encoders */
    const char *without; /* none of them has any of `values` */
    const char *values;  /* NULL is all but the default */
} IdleRule;

extern const IdleRule IDLE_RULES[];
extern const size_t IDLE_RULE_COUNT;

/* As "without --use-wpe true"; empty if the module is enough. The caller frees it. */
char *idle_rule_condition(const IdleRule *rule);

/* The first rule that holds for the flag, or NULL. */
const IdleRule *idle_rule_for(json_object *arguments, EspnetModule module, const EspnetFlag *flag);

/* Appends a sentence for each rule that idles flags which are not at their defaults. */
void idle_flags_note(json_object *arguments, EspnetModule module, Strings *notices);
