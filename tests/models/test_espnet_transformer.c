/* What the Transformer and the Conformer promise besides ESPnet's values. */
#include <string.h>

#include "base/random.h"
#include "models/espnet/network.h"
#include "ops/differences.h"
#include "ops/slices.h"

enum { BINS = 9, CLASSES = 7, WIDTH = 8, HEADS = 2 };

#define LEGACY                                                 \
    "\"transformer_encoder_pos_enc_layer_type\": \"rel_pos\"," \
    "\"transformer_encoder_selfattn_layer_type\": \"rel_selfattn\""

#define DECODER "\"transformer_decoder_selfattn_layer_type\": "

typedef struct Built {
    Parameters set;
    SpeechEncoder *encoder;
    TextDecoder *decoder;
} Built;

/* `members` are those of a JSON object. */
static bool declare(Built *built, const char *members, Error *error)
{
    AUTO_FREE char *text = string_format(
        "{\"adim\": %d, \"aheads\": %d, \"elayers\": 1, \"eunits\": 6, \"dlayers\": 2, "
        "\"dunits\": 5, %s}",
        WIDTH, HEADS, members);
    AUTO_JSON json_object *json = json_parse(text, strlen(text), error);
    ConfigReader reader = {0};
    Section arguments = {&reader, json};
    *built = (Built){0};
    Blueprint blueprint = {&built->set, &arguments, BINS, CLASSES};
    built->encoder = espnet_conformer_encoder(&blueprint);
    built->decoder = espnet_transformer_decoder(&blueprint);
    return config_reader_finish(&reader, error);
}

static void build(Built *built, Graph *g, const char *members)
{
    Error error;
    assert_ok(declare(built, members, &error), &error);
    parameters_allocate(&built->set, g);
    parameters_initialise(&built->set, 1, false);
    g->training = g->recording = false;
}

static void built_free(Built *built)
{
    built->encoder->close(built->encoder);
    built->decoder->close(built->decoder);
    parameters_free(&built->set);
}

static Encoded encode(const Built *built, Graph *g, Tensor *features, Pictures *pictures)
{
    const Sequences *whole = sequences_new(g, 1, &features->rows, NULL);
    return built->encoder->run(built->encoder, g, features, whole, pictures);
}

static void a_batch_gives_the_bytes_of_each_utterance_alone(void **state)
{
    Graph *g = *state;
    AUTO(built_free) Built built;
    build(&built, g, LEGACY ", \"use_cnn_module\": true, \"dropout_rate\": 0.5");
    const int32_t lengths[] = {30, 7, 290};
    const int frames[] = {6, 1, 71};
    const Sequences *batch = sequences_new(g, COUNT_OF(lengths), lengths, NULL);
    Tensor *features = wave(g, batch->rows, BINS, 1);
    features->trains = false;
    Encoded all = built.encoder->run(built.encoder, g, features, batch, NULL);
    assert_int_equal(built.encoder->length(built.encoder, 6), 0);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        assert_int_equal(built.encoder->length(built.encoder, lengths[i]), frames[i]);
        Tensor *own =
            encode(&built, g, slice_rows(g, features, batch->starts[i], lengths[i]), NULL).frames;
        assert_int_equal(own->rows, frames[i]);
        Matrix part = matrix_rows(matrix_of(all.frames), all.sequences->starts[i], frames[i]);
        assert_memory_equal(own->data, part.data, tensor_bytes(own));
    }
}

static void scale_branches(const Built *built, float factor)
{
    for (size_t i = 0; i < built->set.list.count; i++) {
        const Parameter *parameter = built->set.list.items[i];
        if (strstr(parameter->name, ".linear_out.") || strstr(parameter->name, ".w_2.")) {
            for (size_t j = 0; j < tensor_elements(&parameter->tensor); j++) {
                ((float *)parameter->tensor.data)[j] *= factor;
            }
        }
    }
}

static bool are_near(const Tensor *a, const Tensor *b)
{
    bool near = true;
    for (size_t i = 0; i < tensor_elements(a); i++) {
        near &= fabsf(((const float *)a->data)[i] - ((const float *)b->data)[i]) < 1e-5f;
    }
    return near;
}

static void stochastic_depth_skips_a_layer_or_makes_up_for_that(void **state)
{
    enum { STEPS = 200 };
    Graph *g = *state;
    AUTO(built_free) Built built;
    build(&built, g, "\"stochastic_depth_rate\": 0.75, \"macaron_style\": true");
    Tensor *features = wave(g, 20, BINS, 1);
    Tensor *trained[STEPS];
    g->training = true;
    for (g->step_key = 0; g->step_key < STEPS; g->step_key++) {
        trained[g->step_key] = encode(&built, g, features, NULL).frames;
    }
    g->training = false;
    scale_branches(&built, 4);
    const Tensor *kept = encode(&built, g, features, NULL).frames;
    scale_branches(&built, 0);
    const Tensor *skipped = encode(&built, g, features, NULL).frames;
    int skips = 0;
    for (int step = 0; step < STEPS; step++) {
        assert_true(are_near(trained[step], kept) != are_near(trained[step], skipped));
        skips += are_near(trained[step], skipped);
    }
    assert_in_range(skips, 130, 170);
}

static void check_row(const Built *built, Graph *g, const Encoded *all, const BeamRow *row,
                      const float *logits)
{
    Scope scope = scope_open(g);
    int32_t frames = all->sequences->lengths[row->utterance];
    Encoded own = {slice_rows(g, all->frames, all->sequences->starts[row->utterance], frames),
                   sequences_new(g, 1, &frames, NULL)};
    AUTO(tokens_free) Tokens inputs = {0};
    array_push(&inputs, CLASSES - 1);
    for (size_t i = 0; i < row->tokens->count; i++) {
        array_push(&inputs, row->tokens->items[i]);
    }
    int32_t count = (int32_t)inputs.count;
    const TextDecoder *decoder = built->decoder;
    Tensor *states =
        decoder->teach(decoder, g, &own, inputs.items, sequences_new(g, 1, &count, NULL), NULL);
    const float *taught = linear(g, &decoder->output, slice_rows(g, states, count - 1, 1))->data;
    for (int i = 0; i < CLASSES; i++) {
        assert_near(logits[i], taught[i], 1e-5);
    }
    scope_close(g, scope, NULL);
}

/* The rows fork, swap and die, outgrow the cache in number and in length, and start afresh. */
static void check_stepper(Graph *g, const char *kind)
{
    enum { STEPS = 45, RESTART = 40, MOST_ROWS = 8 };
    AUTO(built_free) Built built;
    AUTO_FREE char *members =
        string_format(DECODER "\"%s\", \"dropout_rate\": 0.5, \"ldconv_usebias\": true", kind);
    build(&built, g, members);
    Encoded encoded = {wave(g, 14, WIDTH, 1), sequences_new(g, 2, (int32_t[]){5, 9}, NULL)};
    Stepper *stepper = built.decoder->begin(built.decoder, g, &encoded);
    int32_t texts[STEPS][MOST_ROWS][STEPS];
    Random random = {.key = 1};
    for (int step = 0, before = 0; step < STEPS; step++) {
        int length = step % RESTART;
        int each = length == 0 ? 1 : 1 + (int)random_below(&random, MOST_ROWS / 2);
        BeamRow rows[MOST_ROWS];
        Tokens tokens[MOST_ROWS];
        for (int i = 0; i < 2 * each; i++) {
            tokens[i] = (Tokens){.items = texts[step][i], .count = length};
            rows[i] = (BeamRow){i / each, -1, &tokens[i]};
            if (length > 0) {
                rows[i].parent = i / each * before + (int)random_below(&random, before);
                memcpy(texts[step][i], texts[step - 1][rows[i].parent], sizeof texts[step][i]);
                texts[step][i][length - 1] = (int32_t)random_below(&random, CLASSES);
            }
        }
        Scope scope = scope_open(g);
        const float *logits = stepper->step(stepper, g, rows, 2 * each)->data;
        for (int i = 0; i < 2 * each; i++) {
            check_row(&built, g, &encoded, &rows[i], logits + (ptrdiff_t)i * CLASSES);
        }
        scope_close(g, scope, NULL);
        before = each;
    }
    stepper->close(stepper, g);
}

static void the_stepper_gives_the_logits_of_teaching(void **state)
{
    check_stepper(*state, "selfattn");
    check_stepper(*state, "lightconv2d");
    check_stepper(*state, "dynamicconv2d");
}

/* Each of two equal utterances has a key of its own, and the decoder's only dropout is the
 * filters' and the other attention's, which has a single frame and is taken out. */
static bool twins_agree(Graph *g, const char *kind, uint64_t step_key, float *first_value)
{
    AUTO(built_free) Built built;
    AUTO_FREE char *members =
        string_format(DECODER "\"%s\", \"transformer_attn_dropout_rate\": 0.5", kind);
    build(&built, g, members);
    scale_branches(&built, 0);
    g->training = true;
    g->step_key = step_key;
    Encoded encoded = {wave(g, 2, WIDTH, 1), sequences_new(g, 2, (int32_t[]){1, 1}, NULL)};
    const Sequences *twins = sequences_new(g, 2, (int32_t[]){3, 3}, (uint64_t[]){1, 2});
    const int32_t tokens[] = {CLASSES - 1, 2, 3, CLASSES - 1, 2, 3};
    Tensor *y = built.decoder->teach(built.decoder, g, &encoded, tokens, twins, NULL);
    *first_value = *(const float *)y->data;
    return are_near(slice_rows(g, y, 0, 3), slice_rows(g, y, 3, 3));
}

static void light_filters_drop_once_a_step_and_dynamic_ones_for_each_row(void **state)
{
    float values[2];
    assert_true(twins_agree(*state, "lightconv2d", 1, &values[0]));
    assert_true(twins_agree(*state, "lightconv2d", 2, &values[1]));
    assert_true(values[0] != values[1]);
    assert_false(twins_agree(*state, "dynamicconv2d", 1, &values[0]));
}

static void check_picture(const Picture *picture, const char *name, int rows, int cols, bool causal)
{
    assert_string_equal(picture->name, name);
    assert_true(picture->panels == HEADS && picture->rows == rows && picture->cols == cols);
    for (int row = 0; row < HEADS * rows; row++) {
        double sum = 0;
        for (int col = 0; col < cols; col++) {
            float weight = picture->values[row * cols + col];
            assert_true(causal && col > row % rows ? weight == 0 : weight > 0);
            sum += weight;
        }
        assert_near(sum, 1, 1e-5);
    }
}

static void each_attention_draws_its_weights(void **state)
{
    Graph *g = *state;
    AUTO(built_free) Built built;
    build(&built, g, LEGACY);
    AUTO(pictures_free) Pictures pictures = {0};
    Encoded encoded = encode(&built, g, wave(g, 47, BINS, 1), &pictures);
    const int32_t tokens[] = {CLASSES - 1, 2, 3, 1, 4, 2};
    int32_t count = COUNT_OF(tokens);
    built.decoder->teach(built.decoder, g, &encoded, tokens, sequences_new(g, 1, &count, NULL),
                         &pictures);
    assert_int_equal(pictures.count, 5);
    check_picture(&pictures.items[0], "encoder.encoders.0.self_attn", 11, 11, false);
    check_picture(&pictures.items[1], "decoder.decoders.0.self_attn", count, count, true);
    check_picture(&pictures.items[4], "decoder.decoders.1.src_attn", count, 11, false);
}

static void dynamic_filters_draw_their_weights(void **state)
{
    Graph *g = *state;
    AUTO(built_free) Built built;
    build(&built, g, DECODER "\"dynamicconv2d\", \"wshare\": 2");
    AUTO(pictures_free) Pictures pictures = {0};
    Encoded encoded = encode(&built, g, wave(g, 47, BINS, 1), NULL);
    const int32_t tokens[] = {CLASSES - 1, 2, 3, 1, 4, 2};
    int32_t count = COUNT_OF(tokens);
    built.decoder->teach(built.decoder, g, &encoded, tokens, sequences_new(g, 1, &count, NULL),
                         &pictures);
    assert_int_equal(pictures.count, 6);
    check_picture(&pictures.items[0], "decoder.decoders.0.self_attn_time", count, count, true);
    const Picture *across = &pictures.items[4];
    assert_string_equal(across->name, "decoder.decoders.1.self_attn_freq");
    assert_true(across->panels == 1 && across->rows == count && across->cols == 13);
}

static void what_cannot_be_built_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const refused[][2] = {
        {"adim", "7"},
        {"dropout_rate", "1"},
        {"transformer_input_layer", "\"embed\""},
        {"transformer_encoder_selfattn_layer_type", "\"lightconv\""},
        {"transformer_encoder_selfattn_layer_type", "\"rel_selfattn\""},
        {"transformer_encoder_pos_enc_layer_type", "\"rel_pos\""},
        {"transformer_decoder_selfattn_layer_type", "\"light-dynamicconv2d\""},
        {"transformer_decoder_selfattn_layer_type", "\"rel_selfattn\""},
        {"wshare", "3, " DECODER "\"lightconv\""},
        {"ldconv_decoder_kernel_length", "\"3\", " DECODER "\"lightconv\""},
        {"ldconv_decoder_kernel_length", "\"3-3\", " DECODER "\"lightconv\""},
        {"ldconv_decoder_kernel_length", "\"3_257\", " DECODER "\"lightconv\""},
        {"ldconv_decoder_kernel_length", "\"3_4\", " DECODER "\"dynamicconv2d\""},
        {"cnn_module_kernel", "4, \"use_cnn_module\": true"},
        {"intermediate_ctc_layer", "\"2\""},
        {"intermediate_ctc_layer", "\"1,1\""},
        {"intermediate_ctc_layer", "\"1,\""},
        {"self_conditioning", "true, \"mtlalpha\": 0"},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        AUTO_FREE char *members = string_format("\"%s\": %s", refused[i][0], refused[i][1]);
        AUTO(built_free) Built built;
        Error error;
        assert_fails(declare(&built, members, &error), &error, refused[i][0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_CPU_GRAPH(a_batch_gives_the_bytes_of_each_utterance_alone),
        WITH_CPU_GRAPH(stochastic_depth_skips_a_layer_or_makes_up_for_that),
        WITH_CPU_GRAPH(the_stepper_gives_the_logits_of_teaching),
        WITH_CPU_GRAPH(light_filters_drop_once_a_step_and_dynamic_ones_for_each_row),
        WITH_CPU_GRAPH(each_attention_draws_its_weights),
        WITH_CPU_GRAPH(dynamic_filters_draw_their_weights),
        cmocka_unit_test(what_cannot_be_built_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
