/* A language model on its own, in a folder with config.json, and model.safetensors or model.pt. */
#pragma once

#include "models/funasr/llm.h"
#include "models/results.h"

/* All zeros is closed. */
typedef struct LoneLlm {
    Model model;
    Llm llm;
} LoneLlm;

/* Close it even if this fails. */
bool lone_llm_open(LoneLlm *lone, Graph *g, const char *folder, Error *error);
void lone_llm_close(LoneLlm *lone);

/* `prompts` is a list of lists of tokens. Adds their `logits`; the `loss` of each token but the
 * first, and gradient.NAME. */
void results_add_llm_pass(Results *results, const LoneLlm *lone, Graph *g, json_object *prompts);

/* Continues all the prompts at once, past any end: `greedy`, [prompts, steps]; the logits behind
 * that, `cached`, [steps, prompts, vocabulary]; and the same without a cache, `uncached`. */
void results_add_llm_search(Results *results, const Llm *llm, Graph *g, json_object *prompts,
                            int steps);
