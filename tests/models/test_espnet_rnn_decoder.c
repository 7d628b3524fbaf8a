/* What the RNN decoder promises besides ESPnet's values. */
#include <string.h>

#include "models/espnet/network.h"
#include "ops/differences.h"
#include "ops/slices.h"

enum { UTTERANCES = 3, LONGEST = 5, CLASSES = 9, END = CLASSES - 1, WIDTH = 7, HEADS = 2 };

static const char *const attentions[] = {
    "noatt",
    "dot",
    "add",
    "location",
    "coverage",
    "coverage_location",
    "location2d",
    "location_recurrent",
    "multi_head_dot",
    "multi_head_add",
    "multi_head_loc",
    "multi_head_multi_res_loc",
};

static const int32_t frame_counts[UTTERANCES] = {9, 1, 14};

typedef struct Text {
    int utterance;
    int length;
    int32_t tokens[LONGEST];
} Text;

/* Those of an utterance are together. They part at different steps, and some never do. */
static const Text texts[] = {{0, 4, {3, 4, 5, 6}}, {0, 4, {3, 4, 7, 2}}, {0, 3, {5, 5, 1}},
                             {1, 1, {4}},          {2, 4, {7, 3, 3, 6}}, {2, 2, {7, 6}}};

enum { TEXTS = COUNT_OF(texts) };

/* One for each utterance. */
static const Text *const batch[UTTERANCES] = {&texts[2], &texts[3], &texts[4]};

typedef struct Built {
    Parameters set;
    TextDecoder *decoder;
} Built;

/* `more` is members of a JSON object, each after a comma. */
static bool declare(Built *built, const char *attention, const char *more, Error *error)
{
    AUTO_FREE char *text = string_format(
        "{\"atype\": \"%s\", \"dlayers\": 2, \"dunits\": 6, \"adim\": 5, \"awin\": 3, "
        "\"aheads\": %d, \"aconv_chans\": 4, \"aconv_filts\": 3%s}",
        attention, HEADS, more);
    AUTO_JSON json_object *json = json_parse(text, strlen(text), error);
    ConfigReader reader = {0};
    Section arguments = {&reader, json};
    *built = (Built){0};
    built->decoder =
        espnet_rnn_decoder(&(Blueprint){&built->set, &arguments, .classes = CLASSES}, WIDTH);
    return config_reader_finish(&reader, error);
}

/* With `trained`, all other parameters are frozen. */
static void build(Built *built, Graph *g, const char *attention, const char *more,
                  const char *trained)
{
    Error error;
    assert_ok(declare(built, attention, more, &error), &error);
    built->set.deviation = 1;
    for (size_t i = 0; trained && i < built->set.list.count; i++) {
        Parameter *parameter = built->set.list.items[i];
        parameter->tensor.trains = string_equal(parameter->name, trained);
    }
    parameters_allocate(&built->set, g);
    parameters_initialise(&built->set, 1, false);
}

static void built_free(Built *built)
{
    built->decoder->close(built->decoder);
    parameters_free(&built->set);
}

/* The frames of some utterances, which do not train. */
static Encoded encode(Graph *g, int first, int count)
{
    const Sequences *all = sequences_new(g, UTTERANCES, frame_counts, NULL);
    const Sequences *some = sequences_new(g, count, frame_counts + first, NULL);
    Tensor *frames = wave(g, all->rows, WIDTH, 1);
    frames->trains = false;
    return (Encoded){slice_rows(g, frames, all->starts[first], some->rows), some};
}

/* The logits for the texts of consecutive utterances. */
static Tensor *teach(Graph *g, const TextDecoder *decoder, const Text *const *some, int count,
                     Pictures *pictures)
{
    AUTO(tokens_free) Tokens tokens = {0};
    int32_t lengths[UTTERANCES];
    uint64_t keys[UTTERANCES];
    for (int i = 0; i < count; i++) {
        array_push(&tokens, END);
        for (int t = 0; t < some[i]->length; t++) {
            array_push(&tokens, some[i]->tokens[t]);
        }
        lengths[i] = some[i]->length + 1;
        keys[i] = 100 + some[i]->utterance;
    }
    Encoded encoded = encode(g, some[0]->utterance, count);
    const Sequences *sequences = sequences_new(g, count, lengths, keys);
    Tensor *states = decoder->teach(decoder, g, &encoded, tokens.items, sequences, pictures);
    return linear(g, &decoder->output, states);
}

static const void *row_of(const Tensor *x, int row)
{
    return matrix_rows(matrix_of(x), row, 1).data;
}

static bool share_prefix(const Text *a, const Text *b, int length)
{
    return a->utterance == b->utterance &&
           memcmp(a->tokens, b->tokens, length * sizeof *a->tokens) == 0;
}

/* A beam with a row for each prefix of the texts. */
typedef struct Beam {
    BeamRow rows[TEXTS];
    Tokens prefixes[TEXTS];
    int count;
    int row_of[TEXTS];
} Beam;

/* Every other step lists the rows backwards. */
static void advance(Beam *beam, int position)
{
    const Text *owners[TEXTS];
    beam->count = 0;
    for (int n = 0; n < TEXTS; n++) {
        int i = position % 2 ? TEXTS - 1 - n : n;
        const Text *text = &texts[i];
        if (text->length < position) {
            continue;
        }
        if (beam->count == 0 || !share_prefix(owners[beam->count - 1], text, position)) {
            int row = beam->count++;
            owners[row] = text;
            beam->prefixes[row] = (Tokens){(int32_t *)text->tokens, position};
            beam->rows[row] =
                (BeamRow){text->utterance, position ? beam->row_of[i] : -1, &beam->prefixes[row]};
        }
        beam->row_of[i] = beam->count - 1;
    }
}

static void search(Graph *g, Stepper *stepper, Tensor *const *expected)
{
    Beam beam = {0};
    for (int position = 0; position < LONGEST; position++) {
        advance(&beam, position);
        Scope scope = scope_open(g);
        Tensor *logits = stepper->step(stepper, g, beam.rows, beam.count);
        for (int i = 0; i < TEXTS; i++) {
            if (texts[i].length >= position) {
                assert_memory_equal(row_of(logits, beam.row_of[i]), row_of(expected[i], position),
                                    sizeof(float[CLASSES]));
            }
        }
        scope_close(g, scope, NULL);
    }
}

static void a_search_gives_the_bytes_of_teaching_and_keeps_no_memory(void **state)
{
    Graph *g = *state;
    g->training = g->recording = false;
    for (size_t k = 0; k < 2 * COUNT_OF(attentions); k++) {
        AUTO(built_free) Built built;
        build(&built, g, attentions[k / 2],
              k % 2 ? ", \"dtype\": \"gru\", \"context_residual\": true" : "", NULL);
        Tensor *expected[TEXTS];
        for (int i = 0; i < TEXTS; i++) {
            expected[i] = teach(g, built.decoder, &(const Text *){&texts[i]}, 1, NULL);
        }
        Encoded encoded = encode(g, 0, UTTERANCES);
        Stepper *stepper = built.decoder->begin(built.decoder, g, &encoded);
        size_t before = pool_bytes_in_use(g->device->pool);
        search(g, stepper, expected);
        search(g, stepper, expected); /* it starts afresh */
        stepper->close(stepper, g);
        assert_int_equal(pool_bytes_in_use(g->device->pool), before);
    }
}

static void a_picture_has_each_heads_weights_at_each_step(void **state)
{
    Graph *g = *state;
    g->training = g->recording = false;
    for (size_t k = 0; k < COUNT_OF(attentions); k++) {
        AUTO(built_free) Built built;
        build(&built, g, attentions[k], "", NULL);
        AUTO(pictures_free) Pictures pictures = {0};
        teach(g, built.decoder, batch, 1, &pictures);
        assert_int_equal(pictures.count, 1);
        const Picture *picture = pictures.items;
        assert_string_equal(picture->name, "");
        assert_int_equal(picture->panels, strstr(attentions[k], "multi_head") ? HEADS : 1);
        assert_int_equal(picture->rows, batch[0]->length + 1);
        assert_int_equal(picture->cols, frame_counts[0]);
        const float *value = picture->values;
        for (int row = 0; row < picture->panels * picture->rows; row++) {
            double sum = 0;
            for (int col = 0; col < picture->cols; col++) {
                sum += *value++;
            }
            assert_near(sum, 1, 1e-5);
        }
    }
}

static void check_draws(Graph *g, const char *rate)
{
    AUTO(built_free) Built built;
    build(&built, g, "location", rate, NULL);
    g->training = g->recording = false;
    const Tensor *plain = teach(g, built.decoder, &batch[2], 1, NULL);
    size_t bytes = tensor_bytes(plain);
    int changed = 0;
    for (g->step_key = 0; g->step_key < 8; g->step_key++) {
        g->training = false;
        assert_memory_equal(teach(g, built.decoder, &batch[2], 1, NULL)->data, plain->data, bytes);
        g->training = true;
        const Tensor *together = teach(g, built.decoder, batch, UTTERANCES, NULL);
        const Tensor *alone = teach(g, built.decoder, &batch[2], 1, NULL);
        assert_memory_equal(row_of(together, together->rows - alone->rows), alone->data, bytes);
        changed += memcmp(alone->data, plain->data, bytes) != 0;
    }
    assert_true(changed >= 4);
}

static void draws_are_only_for_training_and_ignore_the_rest_of_the_batch(void **state)
{
    check_draws(*state, ", \"dropout_rate_decoder\": 0.5");
    check_draws(*state, ", \"sampling_probability\": 0.5");
}

static void train_once(Graph *g, const Built *built)
{
    g->training = g->recording = true;
    Tensor *logits = teach(g, built->decoder, batch, UTTERANCES, NULL);
    backward_from(g, logits, wave(g, logits->rows, logits->cols, 2)->data);
    graph_reset(g);
}

static void a_tensor_that_trains_alone_and_is_recomputed_has_the_same_gradient(void **state)
{
    const char *draws = ", \"dropout_rate_decoder\": 0.2, \"sampling_probability\": 0.5";
    Graph *g = *state;
    for (size_t k = 0; k < COUNT_OF(attentions); k++) {
        AUTO(built_free) Built all;
        build(&all, g, attentions[k], draws, NULL);
        g->recompute = false;
        train_once(g, &all);
        for (size_t i = 0; i < all.set.list.count; i++) {
            const Parameter *expected = all.set.list.items[i];
            AUTO(built_free) Built one;
            build(&one, g, attentions[k], draws, expected->name);
            g->recompute = i % 2;
            train_once(g, &one);
            assert_memory_equal(one.set.list.items[i]->tensor.gradient, expected->tensor.gradient,
                                tensor_bytes(&expected->tensor));
        }
    }
}

/* The hidden layer of every token would be 50 MiB, and the filter's windows 10 MiB. */
static void the_tape_keeps_nothing_as_large_as_the_keys_for_each_token(void **state)
{
    enum { FRAMES = 256, TOKENS = 50 };
    Graph *g = *state;
    AUTO(built_free) Built built;
    build(&built, g, "location", ", \"adim\": 1024, \"aconv_filts\": 100", NULL);
    Encoded encoded = {wave(g, FRAMES, WIDTH, 1), sequences_new(g, 1, &(int32_t){FRAMES}, NULL)};
    const Sequences *text = sequences_new(g, 1, &(int32_t){TOKENS}, NULL);
    size_t before = pool_bytes_in_use(g->device->pool);
    built.decoder->teach(built.decoder, g, &encoded, (int32_t[TOKENS]){END}, text, NULL);
    assert_in_range(pool_bytes_in_use(g->device->pool) - before, 1 << 20, 2 << 20);
    graph_reset(g);
}

static void a_filter_needs_channels_and_other_attentions_do_not(void **state)
{
    (void)state;
    Error error;
    AUTO(built_free) Built plain;
    assert_ok(declare(&plain, "coverage", ", \"aconv_chans\": -1", &error), &error);
    AUTO(built_free) Built filtered;
    assert_false(declare(&filtered, "location", ", \"aconv_chans\": -1", &error));
    assert_non_null(strstr(error.message, "aconv_chans"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_CPU_GRAPH(a_search_gives_the_bytes_of_teaching_and_keeps_no_memory),
        WITH_CPU_GRAPH(a_picture_has_each_heads_weights_at_each_step),
        WITH_CPU_GRAPH(draws_are_only_for_training_and_ignore_the_rest_of_the_batch),
        WITH_CPU_GRAPH(a_tensor_that_trains_alone_and_is_recomputed_has_the_same_gradient),
        WITH_CPU_GRAPH(the_tape_keeps_nothing_as_large_as_the_keys_for_each_token),
        cmocka_unit_test(a_filter_needs_channels_and_other_attentions_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
