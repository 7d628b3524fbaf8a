/* What the recurrent encoders promise besides ESPnet's values. */
#include <string.h>

#include "models/espnet/network.h"
#include "ops/differences.h"
#include "ops/slices.h"

enum { BINS = 6 };

typedef struct Built {
    Parameters set;
    SpeechEncoder *encoder;
} Built;

static bool declare(Built *built, const char *type, const char *subsample, Error *error)
{
    AUTO_FREE char *text =
        string_format("{\"etype\": \"%s\", \"subsample\": \"%s\", \"elayers\": 2, \"eunits\": 5, "
                      "\"eprojs\": 7, \"dropout_rate\": 0.5}",
                      type, subsample);
    AUTO_JSON json_object *json = json_parse(text, strlen(text), error);
    ConfigReader reader = {0};
    Section arguments = {&reader, json};
    *built = (Built){0};
    built->encoder = espnet_rnn_encoder(&(Blueprint){&built->set, &arguments, BINS});
    return config_reader_finish(&reader, error);
}

static void built_free(Built *built)
{
    built->encoder->close(built->encoder);
    parameters_free(&built->set);
}

/* Also shows that dropout is off outside training. */
static void a_batch_gives_the_bytes_of_each_utterance_alone(void **state)
{
    static const struct {
        const char *type;
        const char *subsample;
        int factor;
        int frames[3];
    } kinds[] = {{"vggblstm", "1_2_2", 4, {3, 1, 6}},
                 {"bgrup", "2_1_2", 4, {3, 1, 6}},
                 {"lstmp", "1_1_3_5", 3, {3, 0, 7}},
                 {"gru", "1_2", 1, {9, 1, 22}}};
    const int32_t lengths[] = {9, 1, 22};
    Graph *g = *state;
    g->training = g->recording = false;
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        AUTO(built_free) Built built;
        Error error;
        assert_ok(declare(&built, kinds[k].type, kinds[k].subsample, &error), &error);
        parameters_allocate(&built.set, g);
        parameters_initialise(&built.set, 1, false);
        const SpeechEncoder *encoder = built.encoder;
        assert_int_equal(encoder->factor, kinds[k].factor);
        const Sequences *batch = sequences_new(g, COUNT_OF(lengths), lengths, NULL);
        Tensor *features = wave(g, batch->rows, BINS, 1);
        features->trains = false;
        Encoded all = encoder->run(encoder, g, features, batch, NULL);
        for (int i = 0; i < (int)COUNT_OF(lengths); i++) {
            int frames = kinds[k].frames[i];
            assert_int_equal(encoder->length(encoder, lengths[i]), frames);
            assert_int_equal(all.sequences->lengths[i], frames);
            Tensor *own = slice_rows(g, features, batch->starts[i], lengths[i]);
            own =
                encoder->run(encoder, g, own, sequences_new(g, 1, &lengths[i], NULL), NULL).frames;
            assert_int_equal(own->rows, frames);
            Matrix part = matrix_rows(matrix_of(all.frames), all.sequences->starts[i], frames);
            assert_memory_equal(own->data, part.data, tensor_bytes(own));
        }
    }
}

static void bad_factors_and_types_are_refused(void **state)
{
    (void)state;
    const char *const factors[] = {"", "0", "1_-2", "1_2x", "1__2", "1,2", "999_999"};
    Error error;
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        AUTO(built_free) Built built;
        assert_fails(declare(&built, "blstmp", factors[i], &error), &error, "subsample");
    }
    AUTO(built_free) Built built;
    assert_fails(declare(&built, "rnn", "1", &error), &error, "etype");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_CPU_GRAPH(a_batch_gives_the_bytes_of_each_utterance_alone),
        cmocka_unit_test(bad_factors_and_types_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
