/* A language model as transformers describes and names it. */
#pragma once

#include "base/tokens.h"
#include "nn/declare.h"
#include "nn/qwen.h"

typedef struct Llm {
    Qwen network;
    int width;
    int vocabulary;
    int positions; /* the most that it takes */
    Tokens ends;   /* the tokens at which transformers stops generating */
} Llm;

/* Reads the folder's config.json, and declares the tensors within `module`, as `model.layers.0...`
 * and `lm_head.weight`. A setting that the network lacks is an error. */
bool llm_declare(Llm *llm, const char *folder, const Module *module, Error *error);
void llm_free(Llm *llm);
