/* Qwen's decoder and its kin against what transformers computed, and the reading of config.json. */
#include <math.h>
#include <string.h>

#include "base/files.h"
#include "base/path.h"
#include "models/llm_results.h"
#include "models/rig.h"
#include "models/weights.h"
#include "tensor/workbench.h"

#define QWEN FIXTURES "/qwen"

static const char *const KINDS[] = {"qwen3", "qwen2", "llama"};

static Results results_of(Graph *g, const char *folder)
{
    Error error;
    AUTO(lone_llm_close) LoneLlm lone = {0};
    AUTO_JSON json_object *job = json_read_object(QWEN "/job.json", &error);
    assert_ok(job && lone_llm_open(&lone, g, folder, &error), &error);
    Results results = {0};
    json_object *prompts = json_member(job, "prompts");
    results_add_llm_search(&results, &lone.llm, g, prompts, (int)real_at(job, "steps"));
    results_add_llm_pass(&results, &lone, g, prompts);
    assert_ok(graph_check(g, &error), &error);
    return results;
}

static void assert_is_transformers(const Results *ours, const char *kind)
{
    Error error;
    AUTO_FREE char *path = string_format(QWEN "/%s/expected.safetensors", kind);
    TensorFile *file = tensor_file_open(path, &error);
    assert_ok(file, &error);
    assert_int_equal(ours->tensors.count, tensor_file_count(file));
    for (size_t i = 0; i < ours->tensors.count; i++) {
        const StoredTensor *tensor = &ours->tensors.items[i];
        const StoredTensor *stored = tensor_file_find(file, tensor->name);
        assert_ok(weights_check_shape(stored, tensor->name, tensor->shape, &error), &error);
        AUTO_FREE float *theirs = weights_read(file, stored, &error);
        size_t count = shape_elements(&tensor->shape);
        double norm = norm_of(theirs, count);
        for (size_t j = 0; j < count; j++) {
            theirs[j] -= ours->values.items[i][j];
        }
        if (!(norm_of(theirs, count) <= 1e-4 * norm)) {
            fail_msg("%s: %s is off by %g of %g", kind, tensor->name, norm_of(theirs, count), norm);
        }
    }
    tensor_file_close(file);
}

static void logits_gradients_and_tokens_are_transformers(void **state)
{
    Graph *g = *state;
    for (size_t k = 0; k < COUNT_OF(KINDS); k++) {
        AUTO_FREE char *folder = path_join(QWEN, KINDS[k]);
        g->recompute = false;
        AUTO(results_free) Results kept = results_of(g, folder);
        assert_is_transformers(&kept, KINDS[k]);
        g->recompute = true;
        AUTO(results_free) Results recomputed = results_of(g, folder);
        assert_int_equal(recomputed.tensors.count, kept.tensors.count);
        for (size_t i = 0; i < kept.tensors.count; i++) {
            assert_memory_equal(recomputed.values.items[i], kept.values.items[i],
                                shape_elements(&kept.tensors.items[i].shape) * sizeof(float));
        }
    }
}

/* The bytes that a recorded pass leaves for the backward one, besides its input and its result. */
static size_t kept_by_pass(Graph *g, const Llm *llm, int32_t rows)
{
    Tensor *x = variable(g, rows, llm->width, NULL);
    TransformerInputs inputs = {sequences_new(g, 1, &rows, NULL)};
    size_t before = pool_bytes_in_use(g->device->pool);
    size_t result = tensor_bytes(qwen(g, &llm->network, x, &inputs));
    size_t kept = pool_bytes_in_use(g->device->pool) - before - result;
    graph_reset(g);
    return kept;
}

/* What so many more rows add, which leaves out a sanitizer's guard on each tensor. */
static size_t kept_for_rows(Graph *g, const Llm *llm, int32_t rows)
{
    size_t before = kept_by_pass(g, llm, rows);
    return kept_by_pass(g, llm, 2 * rows) - before;
}

static void a_layer_keeps_only_its_products(void **state)
{
    enum { ROWS = 64, WIDTH = 12, HIDDEN = 20, HEADS = 4, SIZE = 8, KEYS = 2 * SIZE, LAYERS = 2 };
    Graph *g = *state;
    Error error;
    AUTO(lone_llm_close) LoneLlm lone = {0};
    assert_ok(lone_llm_open(&lone, g, QWEN "/qwen3", &error), &error);
    size_t products = 2 * WIDTH + 2 * HEADS * SIZE + 2 * KEYS + 2 * HIDDEN;
    size_t statistics = 2 * (2 + HEADS + KEYS / SIZE) + HEADS; /* of the norms and the softmax */
    size_t row_bytes = (LAYERS * (products + statistics) + SIZE + 2) * sizeof(float);
    assert_in_range(kept_for_rows(g, &lone.llm, ROWS), 1, ROWS * row_bytes);
    g->recompute = true;
    row_bytes = (LAYERS * WIDTH + SIZE + 2) * sizeof(float);
    assert_in_range(kept_for_rows(g, &lone.llm, ROWS), 1, ROWS * row_bytes);
}

/* A scratch copy of a fixture, with changes to its config.json. */
static const char *changed(const char *kind, const char *changes)
{
    Error error;
    AUTO_FREE char *from = path_join(QWEN, kind);
    const char *folder = scratch_path("changed");
    assert_ok(tree_remove(folder, &error) && folder_make(folder, &error) &&
                  folder_link(from, folder, &error),
              &error);
    model_edit(folder, "config.json", changes);
    return folder;
}

static void older_spellings_mean_the_same(void **state)
{
    const char *folder = changed(
        "qwen3", "{\"rope_parameters\": null, \"rope_scaling\": null, \"rope_theta\": 50, "
                 "\"layer_types\": null, \"use_sliding_window\": true, \"sliding_window\": 2, "
                 "\"max_window_layers\": 2, \"torch_dtype\": \"bfloat16\", \"a_note\": 1}");
    AUTO(results_free) Results results = results_of(*state, folder);
    assert_is_transformers(&results, "qwen3");
}

static void save_for_torch(const LoneLlm *lone, const char *folder)
{
    Error error;
    AUTO_FREE char *path = path_join(folder, "model.pt");
    assert_ok(folder_make(folder, &error) && llm_save(&lone->llm, folder, &error) &&
                  weights_save_for_torch(&lone->model, path, &error),
              &error);
    AUTO_FREE float *twin = read_values(path, "lm_head.weight");
    assert_non_null(twin);
    const Tensor *embedding = lone->llm.network.embedding;
    assert_memory_equal(twin, embedding->data, tensor_bytes(embedding));

    AUTO(buffer_free) Buffer file = {0};
    assert_ok(file_read(path, 1 << 20, &file, &error), &error);
    const char *first = memmem(file.data, file.length, twin, tensor_bytes(embedding));
    assert_non_null(first);
    size_t rest = (size_t)(file.data + file.length - first) - 1;
    assert_null(memmem(first + 1, rest, twin, tensor_bytes(embedding)));
}

/* The fixture's file lacks the twin. */
static void a_tied_output_is_stored_once_and_must_be_the_embedding(void **state)
{
    Graph *g = *state;
    Error error;
    AUTO(lone_llm_close) LoneLlm lone = {0};
    assert_ok(lone_llm_open(&lone, g, QWEN "/qwen3", &error), &error);
    save_for_torch(&lone, scratch_path("saved"));
    lone_llm_close(&lone);
    AUTO(results_free) Results results = results_of(g, scratch_path("saved"));
    assert_is_transformers(&results, "qwen3");

    assert_fails(
        lone_llm_open(&lone, g, changed("qwen3", "{\"tie_word_embeddings\": false}"), &error),
        &error, "lm_head.weight is missing");
    lone_llm_close(&lone);
    assert_fails(
        lone_llm_open(&lone, g, changed("qwen2", "{\"tie_word_embeddings\": true}"), &error),
        &error, "but they differ");
}

static void the_ends_are_the_configurations_if_it_has_any(void **state)
{
    const char *const changes[] = {"{\"eos_token_id\": 5}", "{\"eos_token_id\": null}"};
    const int32_t ends[][2] = {{5}, {6, 7}};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        Error error;
        AUTO(lone_llm_close) LoneLlm lone = {0};
        const char *folder = changed("qwen3", changes[i]);
        scratch_file("changed/generation_config.json", "{\"eos_token_id\": [6, 7]}");
        assert_ok(lone_llm_open(&lone, *state, folder, &error), &error);
        assert_int_equal(lone.llm.ends.count, i + 1);
        assert_memory_equal(lone.llm.ends.items, ends[i], (i + 1) * sizeof(int32_t));
    }
}

static void what_is_lacking_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"{\"model_type\": \"qwen3_moe\"}", "config.json: model_type is \"qwen3_moe\""},
        {"{\"model_type\": null}", "model_type is missing"},
        {"{\"hidden_size\": null}", "hidden_size is missing"},
        {"{\"hidden_act\": \"gelu\"}", "hidden_act"},
        {"{\"num_attention_heads\": 0}", "num_attention_heads"},
        {"{\"num_key_value_heads\": 3}", "no multiple of num_key_value_heads 3"},
        {"{\"head_dim\": 7}", "head_dim is 7"},
        {"{\"head_dim\": 16}", "q_proj.weight has the shape"},
        {"{\"rope_scaling\": {\"type\": \"linear\", \"factor\": 2}}", "rope_scaling.type"},
        {"{\"rope_parameters\": {\"rope_type\": \"yarn\"}}", "rope_parameters.rope_type"},
        {"{\"rope_parameters\": {\"mrope_section\": [1, 3]}}", "rope_parameters.mrope_section"},
        {"{\"partial_rotary_factor\": 0.5}", "partial_rotary_factor"},
        {"{\"layer_types\": [\"full_attention\", \"sliding_attention\"]}", "sliding_attention"},
        {"{\"layer_types\": null, \"use_sliding_window\": true, \"sliding_window\": 4, "
         "\"max_window_layers\": 1}",
         "use_sliding_window"},
        {"{\"quantization_config\": {\"bits\": 4}}", "quantization_config"},
        {"{\"repetition_penalty\": 1.1}", "repetition_penalty"},
        {"{\"eos_token_id\": [1, 9999]}", "eos_token_id"},
        {"{\"eos_token_id\": \"1\"}", "eos_token_id"},
        {"{\"pad_token_id\": 9999}", "pad_token_id"},
        {"{\"vocab_size\": 4000000, \"hidden_size\": 4096}", "vocab_size"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error error;
        AUTO(lone_llm_close) LoneLlm lone = {0};
        assert_fails(lone_llm_open(&lone, *state, changed("qwen3", cases[i][0]), &error), &error,
                     cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GRAPH(logits_gradients_and_tokens_are_transformers),
        WITH_CPU_GRAPH(logits_gradients_and_tokens_are_transformers),
        WITH_CPU_GRAPH(a_layer_keeps_only_its_products),
        WITH_CPU_GRAPH(older_spellings_mean_the_same),
        WITH_CPU_GRAPH(a_tied_output_is_stored_once_and_must_be_the_embedding),
        WITH_GRAPH(the_ends_are_the_configurations_if_it_has_any),
        WITH_GRAPH(what_is_lacking_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
