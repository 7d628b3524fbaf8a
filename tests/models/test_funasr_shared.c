/* What FunASR's models share, in a model that has nothing else. The expected values are FunASR's,
 * from make_encoder_fixtures.py. */
#include <math.h>
#include <string.h>

#include "backends/backends.h"
#include "base/path.h"
#include "data/plain_corpus.h"
#include "formats/yaml.h"
#include "models/funasr/funasr.h"
#include "models/rig.h"
#include "models/weights.h"
#include "tensor/tape.h"

#define FOLDER FIXTURES "/funasr/encoder"
#define EXPECTED FOLDER "/expected.safetensors"

enum { WIDTH = 24, BINS = 8, COUNT = 3 };

static const size_t CLIP_SAMPLES[COUNT] = {4000, 450, 2000};
static Error error;

typedef struct Bare {
    Settings settings;
    Funasr *funasr;
    Device *device;
    Graph *g;
    Example examples[COUNT];
} Bare;

static void close_model(Model *model)
{
    funasr_close((Funasr *)model);
}

static bool bare_open(Bare *bare, const char *path)
{
    static const Family family = {.close = close_model};
    *bare = (Bare){0};
    settings_init(&bare->settings, COMMAND_TRAIN);
    Funasr *funasr = bare->funasr = allocate(1, sizeof *funasr);
    funasr->model.family = &family;
    if (!funasr_open(funasr, path, &bare->settings, &error)) {
        return false;
    }
    ConfigReader reader = {.training = true};
    Section top = {&reader, funasr->config};
    funasr_pass_trainer_keys(&top, &bare->settings);
    section_pass(&top, "tokenizer_conf");
    funasr_read_features(funasr, &top, &bare->settings);
    funasr_declare_encoder(funasr, &top, "encoder", &bare->settings);
    section_close(&top);
    return config_reader_finish(&reader, &error) &&
           (!funasr->model.weights || weights_check(&funasr->model, &error));
}

static void bare_load(Bare *bare, const char *back_end)
{
    Backend backend;
    assert_ok(backend_open(&(BackendRequest){back_end, .threads = 1}, &backend, &error), &error);
    bare->device = device_new(&backend);
    bare->g = graph_new(bare->device);
    assert_ok(model_load(&bare->funasr->model, bare->g, 0, &error), &error);
    AUTO_FREE float *samples = read_values(EXPECTED, "samples");
    for (int i = 0; i < COUNT; i++) {
        bare->examples[i].key = i;
        funasr_featurize(&bare->funasr->model, &(Samples){samples, CLIP_SAMPLES[i]}, false,
                         &bare->examples[i]);
    }
}

static void bare_close(Bare *bare)
{
    for (int i = 0; i < COUNT; i++) {
        example_free(&bare->examples[i]);
    }
    model_close(&bare->funasr->model);
    if (bare->g) {
        graph_free(bare->g);
        device_free(bare->device);
    }
    settings_free(&bare->settings);
}

static void assert_close_to(const float *actual, const char *name, size_t count)
{
    AUTO_FREE float *expected = read_values(EXPECTED, name);
    double size = norm_of(expected, count);
    for (size_t i = 0; i < count; i++) {
        expected[i] -= actual[i];
    }
    assert_near(norm_of(expected, count), 0, 1e-4 * size);
}

static Tensor *encode(Bare *bare)
{
    Frames frames = frames_upload(bare->g, bare->examples, COUNT, bare->funasr->feature_width, 0);
    return funasr_encode(bare->funasr, bare->g, frames);
}

static void backward(Bare *bare, Tensor *y)
{
    AUTO_FREE float *seed = read_values(EXPECTED, "seed");
    device_upload(bare->device, gradient_target(bare->g, y).matrix.data, seed, tensor_bytes(y));
    tape_backward(bare->g, 0);
    assert_ok(graph_check(bare->g, &error), &error);
}

static float *gradient_values(Bare *bare, const Parameter *parameter)
{
    const Tensor *tensor = &parameter->tensor;
    float *values = allocate(tensor_elements(tensor), sizeof *values);
    parameter_download(bare->device, parameter, values, tensor->gradient, tensor->rows);
    return values;
}

static void assert_encodes_as_expected(const char *path)
{
    AUTO(bare_close) Bare bare;
    assert_ok(bare_open(&bare, path), &error);
    bare_load(&bare, "cpu");
    Tensor *y = encode(&bare);
    AUTO_FREE float *encoded = download(bare.g, y);
    assert_close_to(encoded, "encoded", tensor_elements(y));
}

/* A second pass adds to the first's gradients. */
static void features_outputs_and_gradients_are_the_peers(void **back_end)
{
    AUTO(bare_close) Bare bare;
    assert_ok(bare_open(&bare, FOLDER), &error);
    bare_load(&bare, *back_end);
    assert_close_to(bare.examples[0].features, "features", (size_t)bare.examples[0].frames * WIDTH);
    bare.g->training = bare.g->recording = true;
    for (int pass = 0; pass < 2; pass++) {
        bare.g->recompute = pass == 1;
        Tensor *y = encode(&bare);
        AUTO_FREE float *encoded = download(bare.g, y);
        assert_close_to(encoded, "encoded", tensor_elements(y));
        backward(&bare, y);
        graph_reset(bare.g);
    }
    const Parameters *set = &bare.funasr->model.parameters;
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        size_t count = tensor_elements(&parameter->tensor);
        AUTO_FREE float *gradient = gradient_values(&bare, parameter);
        for (size_t at = 0; at < count; at++) {
            gradient[at] /= 2;
        }
        assert_close_to(gradient, parameter->name, count);
    }
}

static void a_frozen_encoder_keeps_only_its_input_and_output(void **state)
{
    (void)state;
    AUTO(bare_close) Bare bare;
    assert_ok(bare_open(&bare, FOLDER), &error);
    parameters_freeze(&bare.funasr->model.parameters, "encoder");
    bare_load(&bare, "cpu");
    bare.g->training = bare.g->recording = true;
    const Tensor *y = encode(&bare);
    assert_int_equal(bare.g->tape.count, 0);
    int held = 0;
    for (size_t i = 0; i < bare.g->tensors.count; i++) {
        held += bare.g->tensors.items[i]->data && bare.g->tensors.items[i]->rows == y->rows;
    }
    assert_int_equal(held, 2);
}

/* The fixture's folder, with the members that a JSON object has merged into its configuration. */
static const char *changed_copy(const char *changes)
{
    const char *folder = scratch_path("changed");
    assert_ok(tree_remove(folder, &error) && folder_make(folder, &error) &&
                  folder_link(FOLDER, folder, &error),
              &error);
    const char *path = scratch_path("changed/config.yaml");
    AUTO_JSON json_object *config = yaml_read_mapping(path, &error);
    AUTO_JSON json_object *parsed = json_parse(changes, strlen(changes), &error);
    assert_ok(config && parsed, &error);
    json_object_iter outer, inner;
    json_object_object_foreachC (parsed, outer) {
        json_object *section = json_member(config, outer.key);
        if (!json_is_container(section)) {
            json_object_object_add(config, outer.key, json_object_get(outer.val));
            continue;
        }
        json_object_object_foreachC (outer.val, inner) {
            json_object_object_add(section, inner.key, json_object_get(inner.val));
        }
    }
    assert_ok(yaml_write(path, config, &error), &error);
    return folder;
}

static void dropout_draws_the_same_when_a_block_runs_again(void **state)
{
    (void)state;
    const char *changes =
        "{\"encoder_conf\": {\"dropout_rate\": 0.2, \"attention_dropout_rate\": 0.2}}";
    const char *folder = changed_copy(changes);
    float *gradients[2];
    for (int pass = 0; pass < 2; pass++) {
        AUTO(bare_close) Bare bare;
        assert_ok(bare_open(&bare, folder), &error);
        bare_load(&bare, "cpu");
        bare.g->training = bare.g->recording = true;
        bare.g->recompute = pass == 1;
        backward(&bare, encode(&bare));
        gradients[pass] = gradient_values(&bare, bare.funasr->model.parameters.list.items[0]);
    }
    const char *first = "encoder.encoders0.0.self_attn.linear_out.weight";
    AUTO_FREE float *undropped = read_values(EXPECTED, first);
    assert_memory_equal(gradients[0], gradients[1], 16 * sizeof(float));
    assert_true(fabs(norm_of(gradients[0], 256) / norm_of(undropped, 256) - 1) > 0.01);
    free(gradients[0]);
    free(gradients[1]);
    assert_encodes_as_expected(folder);
}

/* The fixture masks fewer than 5 bins and 4 frames, once each. */
static void a_band_is_masked_in_every_stacked_frame(void **state)
{
    (void)state;
    AUTO(bare_close) Bare bare;
    assert_ok(bare_open(&bare, FOLDER), &error);
    AUTO_FREE float *samples = read_values(EXPECTED, "samples");
    int most_bins = 0;
    int most_frames = 0;
    for (uint64_t key = 0; key < 40; key++) {
        AUTO(example_free) Example example = {.key = key};
        funasr_featurize(&bare.funasr->model, &(Samples){samples, CLIP_SAMPLES[0]}, true, &example);
        int frames = 0;
        for (const float *row = example.features;
             row < example.features + (size_t)example.frames * WIDTH; row += WIDTH) {
            int bins = 0;
            for (int i = 0; i < WIDTH; i++) {
                assert_int_equal(row[i] == 0, row[i % BINS] == 0);
                bins += i < BINS && row[i] == 0;
            }
            frames += bins == BINS;
            most_bins = MAX(most_bins, bins % BINS);
        }
        most_frames = MAX(most_frames, frames);
    }
    assert_int_equal(most_bins, 4);
    assert_int_equal(most_frames, 3);
}

static void assert_refused(const char *path, const char *cause)
{
    AUTO(bare_close) Bare bare;
    assert_fails(bare_open(&bare, path), &error, cause);
}

static void what_cannot_be_honoured_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"encoder_conf\": {\"tp_blocks\": 2}}",
         "tp_encoders.1.self_attn.linear_out.weight is mi"},
        {"{\"encoder_conf\": {\"tp_blocks\": 0}}",
         "tp_encoders.0.feed_forward.w_1.bias has no pla"},
        {"{\"encoder_conf\": {\"kernel_size\": 7}}", "fsmn_block.weight has the shape [16, 1, 5]"},
        {"{\"encoder_conf\": {\"sanm_shfit\": 3}}", "encoder_conf.sanm_shfit is 3"},
        {"{\"encoder_conf\": {\"attention_heads\": 3}}", "attention_heads does not divide"},
        {"{\"encoder_conf\": {\"normalize_before\": false}}", "normalize_before is false"},
        {"{\"encoder_conf\": {\"lora_list\": [\"q\"]}}", "encoder_conf.lora_list is"},
        {"{\"encoder\": \"SANMEncoder\"}", "encoder is \"SANMEncoder\""},
        {"{\"frontend\": \"WhisperFrontend\"}", "frontend is \"WhisperFrontend\""},
        {"{\"frontend_conf\": {\"window\": \"hann\"}}", "frontend_conf.window is \"hann\""},
        {"{\"frontend_conf\": {\"n_mels\": 10}}", "has 24 columns, but n_mels times lfr_m is 30"},
        {"{\"normalize\": \"UtteranceMVN\"}", "normalize is \"UtteranceMVN\""},
        {"{\"specaug_conf\": {\"apply_time_warp\": true}}", "apply_time_warp must be false"},
        {"{\"specaug_conf\": {\"lfr_rate\": 6}}", "lfr_rate plus 1 does not divide"},
        {"{\"specaug_conf\": {\"time_mask_width_range\": [2, 4]}}", "is not a range from 0"},
        {"{\"excludes\": \"ctc\"}", "excludes is \"ctc\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(changed_copy(cases[i][0]), cases[i][1]);
    }
    const char *folder = changed_copy("{}");
    assert_ok(tree_remove(scratch_path("changed/am.mvn"), &error), &error);
    assert_refused(folder, "cmvn_file cannot be read");
    assert_ok(tree_remove(scratch_path("changed/model.pt"), &error), &error);
    assert_refused(folder, "has no model.pt");
}

static void each_way_of_naming_the_files_gives_the_same_model(void **state)
{
    (void)state;
    assert_true(funasr_is(FOLDER "/model.pt.ep3", "SenseVoiceSmall"));
    assert_encodes_as_expected(FOLDER "/model.pt.ep3"); /* wrapped twice, and in bf16 */

    const char *folder =
        changed_copy("{\"init_param\": \"/elsewhere/model.pt\", \"frontend_conf\": "
                     "{\"cmvn_file\": \"/elsewhere/am.mvn\"}}");
    assert_encodes_as_expected(folder);
    scratch_file("changed/configuration.json",
                 "{\"file_path_metas\": {\"config\": \"config.yaml\"}}");
    assert_encodes_as_expected(folder);
    assert_ok(tree_remove(scratch_path("changed/configuration.json"), &error), &error);
    assert_encodes_as_expected(folder);
}

static const char *save(const Bare *bare)
{
    const char *folder = scratch_path("saved");
    assert_ok(tree_remove(folder, &error) && folder_make(folder, &error) &&
                  funasr_save(bare->funasr, folder, &error),
              &error);
    return folder;
}

static void a_saved_folder_needs_nothing_of_its_base(void **state)
{
    (void)state;
    const char *base =
        changed_copy("{\"init_param\": \"/elsewhere/model.pt\", \"tokenizer_conf\": {\"vocab\": "
                     "\"/elsewhere/v\"},"
                     " \"dataset_conf\": {\"tokenizer_conf\": \"${tokenizer_conf}\"}}");
    scratch_file("changed/words", "unused here");
    scratch_file("changed/configuration.json",
                 "{\"file_path_metas\": {\"tokenizer_conf\": {\"vocab\": \"words\"}, "
                 "\"frontend_conf\": {\"cmvn_file\": \"am.mvn\"}}}");
    AUTO(bare_close) Bare bare;
    assert_ok(bare_open(&bare, base), &error);
    bare_load(&bare, "cpu");
    assert_ok(tree_remove(base, &error), &error);
    const char *moved = scratch_path("moved");
    assert_ok(folder_replace(save(&bare), moved, &error), &error);

    assert_encodes_as_expected(moved);
    assert_true(folder_has(moved, "words"));
    AUTO(buffer_free) Buffer config = {0};
    assert_ok(file_read(scratch_path("moved/config.yaml"), 1 << 20, &config, &error), &error);
    assert_null(strchr(config.data, '/'));
    AUTO_JSON json_object *paths =
        json_read_object(scratch_path("moved/configuration.json"), &error);
    AUTO_FREE char *map = json_line(json_member(paths, "file_path_metas"));
    assert_contains(map, "\"dataset_conf\": {\"tokenizer_conf\": {\"vocab\": \"words\"}}");
}

static void an_architecture_is_normalised_by_its_training_rows(void **state)
{
    (void)state;
    const char *path = scratch_path("architecture.yaml");
    assert_ok(file_copy(FOLDER "/config.yaml", path, &error), &error);
    AUTO(corpus_free) Corpus corpus = {0};
    AUTO(bare_close) Bare bare;
    assert_ok(bare_open(&bare, path) && corpus_read(&corpus, NEMO_FIXTURES "/clips.json", &error) &&
                  funasr_measure_features(bare.funasr, &corpus, &error),
              &error);
    bare_load(&bare, "cpu");
    AUTO(bare_close) Bare saved;
    assert_ok(bare_open(&saved, save(&bare)), &error);

    double sum = 0, squares = 0, count = 0;
    for (size_t i = 0; i < corpus.utterances.count; i++) {
        AUTO(samples_free) Samples samples = {0};
        assert_ok(audio_load(&corpus.utterances.items[i].audio, 16000, &samples, &error), &error);
        AUTO(example_free) Example before = {0};
        AUTO(example_free) Example after = {0};
        funasr_featurize(&bare.funasr->model, &samples, false, &before);
        funasr_featurize(&saved.funasr->model, &samples, false, &after);
        size_t values = (size_t)after.frames * WIDTH;
        assert_memory_equal(before.features, after.features, values * sizeof(float));
        for (size_t at = 0; at < values; at++, count++) {
            sum += after.features[at];
            squares += after.features[at] * after.features[at];
        }
    }
    assert_near(sum / count, 0, 0.05);
    assert_near(squares / count, 1, 0.05);
}

static void assert_unopened(const char *name, const char *cause)
{
    AUTO(settings_free) Settings settings;
    settings_init(&settings, COMMAND_TRAIN);
    assert_fails(model_open(name, &settings, &error), &error, cause);
}

static void another_class_is_refused_by_name_and_no_other_family_claims_it(void **state)
{
    (void)state;
    const char *folder = changed_copy("{\"model\": \"Paraformer\"}");
    scratch_file("changed/config.json", "{}");
    assert_unopened(folder, "model is Paraformer");
    assert_unopened(scratch_path("changed/config.yaml"), "model is Paraformer");
    assert_unopened(scratch_path("changed/model.pt"), "model is Paraformer");
    scratch_file("changed/config.yaml", "model: [");
    assert_unopened(folder, "config.yaml:");
    assert_false(
        funasr_is(scratch_file("options.yaml", "model: SenseVoiceSmall"), "SenseVoiceSmall"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACK_ENDS(features_outputs_and_gradients_are_the_peers),
        cmocka_unit_test(a_frozen_encoder_keeps_only_its_input_and_output),
        cmocka_unit_test(dropout_draws_the_same_when_a_block_runs_again),
        cmocka_unit_test(a_band_is_masked_in_every_stacked_frame),
        cmocka_unit_test(what_cannot_be_honoured_is_refused_by_name),
        cmocka_unit_test(each_way_of_naming_the_files_gives_the_same_model),
        cmocka_unit_test(a_saved_folder_needs_nothing_of_its_base),
        cmocka_unit_test(an_architecture_is_normalised_by_its_training_rows),
        cmocka_unit_test(another_class_is_refused_by_name_and_no_other_family_claims_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
