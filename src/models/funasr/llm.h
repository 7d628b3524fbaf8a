/* A language model as transformers describes and names it: qwen3, qwen2 or llama. */
#pragma once

#include "base/tokens.h"
#include "formats/json.h"
#include "nn/declare.h"
#include "nn/qwen.h"

typedef struct Llm {
    Qwen network;
    int width;
    int vocabulary;
    int positions; /* the most that it takes */
    Tokens ends;   /* the tokens at which FunASR stops generating; there may be none */

    char *output_name;
    json_object *config;
    json_object *generation; /* NULL if the folder has no generation_config.json */
} Llm;

/* Reads the folder's config.json, and declares the tensors within `module`, as `model.layers.0...`
 * and `lm_head.weight`. A tied output is the embedding's alias: a file may lack it, and
 * weights_list has it. Only the layers are passing blocks, so nothing needs block_use. A setting
 * that the network lacks is an error. Free the Llm even then. */
bool llm_declare(Llm *llm, const char *folder, const Module *module, Error *error);

/* Writes config.json and any generation_config.json, as they were read, into a folder that exists.
 */
bool llm_save(const Llm *llm, const char *folder, Error *error);
void llm_free(Llm *llm);
