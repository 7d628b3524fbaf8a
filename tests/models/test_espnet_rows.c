/* What an ESPnet model makes of rows, without its network. */
#include "data/plain_corpus.h"
#include "support/support.h"

#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "models/espnet/dictionary.h"

#define CLIPS FIXTURES "/nemo/clips.json"
#define MASKS "{type: time_mask, T: 20, n_mask: 4, replace_with_zero: true}"

static const char CHARACTERS[] = "<unk> 1\n<noise> 2\n<space> 3\na 4\nb 5\né 6\n";

typedef struct Rig {
    Espnet espnet;
    Settings settings;
    Corpus corpus;
    Error error;
} Rig;

static Buffer notices;

static void keep_notice(const char *line)
{
    buffer_printf(&notices, "%s\n", line);
}

static void rig_free(Rig *rig)
{
    espnet_close_hearing(&rig->espnet);
    espnet_close_text(&rig->espnet);
    json_object_put(rig->espnet.arguments);
    settings_free(&rig->settings);
    corpus_free(&rig->corpus);
    buffer_free(&notices);
}

static bool open_parts(Rig *rig, const char *folder)
{
    rig->espnet.input_count = rig->espnet.voices = 1;
    return espnet_open_text(&rig->espnet, &rig->settings, &rig->error) &&
           espnet_open_hearing(&rig->espnet, folder, &rig->settings, &rig->error);
}

/* The dictionary and the steps are the files' contents, or NULL. */
static bool open_new(Rig *rig, const char *list, const char *dictionary, const char *steps)
{
    settings_init(&rig->settings, COMMAND_TRAIN);
    strings_add(&rig->settings.train, list);
    json_object *arguments = rig->espnet.arguments = json_object_new_object();
    rig->settings.regimen.arguments = json_object_get(arguments);
    AUTO_FREE char *yaml = string_format("process: [%s]\n", steps ? steps : "");
    json_set_string(arguments, "dict", dictionary ? scratch_file("units", dictionary) : NULL);
    json_set_string(arguments, "preprocess_conf", steps ? scratch_file("steps.yaml", yaml) : NULL);
    return open_parts(rig, NULL) && corpus_read(&rig->corpus, list, &rig->error) &&
           espnet_adapt_hearing(&rig->espnet, &rig->corpus, &rig->settings, &rig->error);
}

/* Saves the model, moves it, and takes away the steps that it was made with. */
static bool open_moved(Rig *rig, const Rig *trained)
{
    const char *folder = scratch_path("saved");
    const char *moved = scratch_path("moved");
    settings_init(&rig->settings, COMMAND_EVAL);
    rig->espnet.input_sizes[0] = trained->espnet.input_sizes[0];
    json_object_deep_copy(trained->espnet.arguments, &rig->espnet.arguments, NULL);
    return folder_make(folder, &rig->error) &&
           espnet_save_hearing(&trained->espnet, folder, rig->espnet.arguments, &rig->error) &&
           espnet_save_dictionary(&trained->espnet, folder, &rig->error) &&
           folder_replace(folder, moved, &rig->error) &&
           tree_remove(scratch_path("steps.yaml"), &rig->error) && open_parts(rig, moved);
}

/* One row of 20 frames of 6 features. */
static const char *stored_list(int declared_bins, int classes)
{
    AUTO_FREE char *text = string_format(
        "{\"utts\": {\"utterance\": {\"input\": [{\"feat\": \"feats.ark:6\", \"shape\": [20, %d]}],"
        "\"output\": [{\"tokenid\": \"4 3 5\", \"shape\": [3, %d]}]}}}",
        declared_bins, classes);
    return scratch_file("data.json", text);
}

static Example hear(const Rig *rig, const Utterance *row, const Samples *samples, bool augment)
{
    Example example = {row, .key = 1};
    espnet_featurize(&rig->espnet.model, samples, augment, &example);
    return example;
}

static Example load(const Rig *rig, const Utterance *row, bool augment)
{
    Error error;
    if (row->stored) {
        Example example = {row, .key = 1};
        assert_ok(espnet_fetch(&rig->espnet.model, augment, &example, &error), &error);
        return example;
    }
    AUTO(samples_free) Samples samples = {0};
    assert_ok(audio_load(&row->audio, rig->espnet.model.sample_rate, &samples, &error), &error);
    return hear(rig, row, &samples, augment);
}

static bool same_features(const Rig *a, const Rig *b, bool b_augments)
{
    AUTO(example_free) Example first = load(a, a->corpus.utterances.items, false);
    AUTO(example_free) Example second = load(b, a->corpus.utterances.items, b_augments);
    size_t bytes = (size_t)first.frames * a->espnet.input_sizes[0] * sizeof(float);
    return first.frames == second.frames && memcmp(first.features, second.features, bytes) == 0;
}

static bool admits(Rig *rig, const Utterance *row)
{
    AUTO(admission_free) Admission admission = {.training = true};
    return espnet_admit_row(&rig->espnet, row, &admission, &rig->error) == ROW_USABLE;
}

static void made_features_are_normalised_over_the_training_rows(void **state)
{
    (void)state;
    AUTO(rig_free) Rig rig = {0};
    assert_ok(open_new(&rig, CLIPS, NULL, NULL), &rig.error);
    assert_int_equal(rig.espnet.input_sizes[0], 80);
    double frames = 0;
    double sums[80] = {0};
    double squares[80] = {0};
    for (size_t row = 0; row < rig.corpus.utterances.count; row++) {
        AUTO(example_free) Example example = load(&rig, &rig.corpus.utterances.items[row], true);
        frames += example.frames;
        for (int i = 0; i < example.frames * 80; i++) {
            sums[i % 80] += example.features[i];
            squares[i % 80] += example.features[i] * example.features[i];
        }
    }
    for (int bin = 0; bin < 80; bin++) {
        assert_near(sums[bin] / frames, 0, 1e-5);
        assert_near(squares[bin] / frames, 1, 1e-5);
    }
}

static void digital_silence_is_as_loud_as_the_least_bit(void **state)
{
    (void)state;
    AUTO(rig_free) Rig plain = {0};
    assert_ok(open_new(&plain, CLIPS, NULL, NULL), &plain.error);
    float zeros[3200] = {0};
    float faint[COUNT_OF(zeros)];
    for (uint32_t i = 0, draw = 1; i < COUNT_OF(faint); i++, draw = draw * 1664525 + 1013904223) {
        faint[i] = (draw >> 31 ? 1.0f : -1.0f) / 32768;
    }
    const Utterance *row = plain.corpus.utterances.items;
    AUTO(example_free)
    Example silent = hear(&plain, row, &(Samples){zeros, COUNT_OF(zeros)}, false);
    AUTO(example_free) Example quiet = hear(&plain, row, &(Samples){faint, COUNT_OF(faint)}, false);
    double difference = 0;
    for (int i = 0; i < silent.frames * 80; i++) {
        difference += (silent.features[i] - quiet.features[i]) / (silent.frames * 80.0);
    }
    assert_near(difference, 0, 0.2);
}

static void a_moved_model_hears_the_same(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {CLIPS, MASKS},
        {CLIPS, "{type: fbank, fs: 8000, n_mels: 7, n_fft: 256, n_shift: 128}, " MASKS},
        {NULL, "{type: cmvn, stats: cmvn.npy, filetype: npy}, {type: delta}, " MASKS},
        {NULL, MASKS},
    };
    const int sizes[] = {80, 7, 18, 6};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(rig_free) Rig rig = {0};
        AUTO(rig_free) Rig moved = {0};
        const char *list = cases[i][0] ? cases[i][0] : stored_list(6, 8);
        assert_ok(open_new(&rig, list, CHARACTERS, cases[i][1]), &rig.error);
        assert_int_equal(rig.espnet.input_sizes[0], sizes[i]);
        assert_ok(open_moved(&moved, &rig), &moved.error);
        assert_true(same_features(&rig, &moved, false));
        assert_false(same_features(&rig, &rig, true));
        bool warned = notices.data && strstr(notices.data, "is neither there nor beside");
        assert_int_equal(warned, i == COUNT_OF(cases) - 1);
    }
}

static void the_shape_allows_for_the_slowest_speed(void **state)
{
    (void)state;
    AUTO(rig_free) Rig rig = {0};
    const char *slow = "{type: speed_perturbation, lower: 0.5, upper: 0.5, keep_length: false}";
    assert_ok(open_new(&rig, CLIPS, NULL, slow), &rig.error);
    float samples[1600] = {1};
    Utterance row = {.audio.path = "a.wav", .text = "", .seconds = 0.1};
    AUTO(example_free) Example example = hear(&rig, &row, &(Samples){samples, 1600}, true);
    assert_int_equal(example.frames, 21);
    assert_int_equal(espnet_feature_shape(&rig.espnet.model, 1600).frames, 21);
    assert_int_equal(espnet_batch_item(&rig.espnet.model, &row).frames, 11);
}

static void a_declared_width_may_be_the_files_the_results_or_wrong(void **state)
{
    (void)state;
    const int widths[] = {6, 18, 5};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        AUTO(rig_free) Rig rig = {0};
        assert_ok(open_new(&rig, stored_list(widths[i], 8), CHARACTERS, "{type: delta}"),
                  &rig.error);
        assert_int_equal(rig.espnet.input_sizes[0], 18);
        Utterance row = rig.corpus.utterances.items[0];
        assert_ok(admits(&rig, &row), &rig.error);
        assert_int_equal(espnet_batch_item(&rig.espnet.model, &row).features, widths[i]);

        StoredRow narrow = *row.stored;
        narrow.inputs = &(StoredInput){"feats.ark:6[:,0:1]", "mat", .frames = 20, .bins = 2};
        row.stored = &narrow;
        assert_fails(admits(&rig, &row), &rig.error,
                     "6 features a frame after preprocessing, and the model takes 18");
    }
}

static void pieces_hold_every_channel_of_every_input_once(void **state)
{
    (void)state;
    AUTO(inputs_free) Inputs whole = {0};
    whole.of[0] = features_new((SignalShape){5000, 1, .rate = 1000, .channels = 3});
    whole.of[1] = features_new((SignalShape){10000, 1, .rate = 2000});
    for (int input = 0; input < 2; input++) {
        for (size_t i = 0; i < feature_floats(whole.of[input].shape); i++) {
            whole.of[input].values[i] = (float)i;
        }
    }
    size_t done[2] = {0};
    for (size_t begin = 0; begin < whole.of->shape.rows;) {
        AUTO(inputs_free) Inputs piece = espnet_cut_piece(&whole, begin, 2);
        assert_in_range(piece.of->shape.rows, 500, 2000);
        assert_int_equal(piece.of->shape.channels, 3);
        for (int input = 0; input < 2; input++) {
            size_t count = feature_floats(piece.of[input].shape);
            assert_memory_equal(piece.of[input].values, whole.of[input].values + done[input],
                                count * sizeof(float));
            done[input] += count;
        }
        begin += piece.of->shape.rows;
    }
    assert_int_equal(done[0], 15000);
    assert_int_equal(done[1], 10000);
}

static void sound_and_stored_features_do_not_mix(void **state)
{
    (void)state;
    AUTO(rig_free) Rig stored = {0};
    AUTO(rig_free) Rig hearing = {0};
    assert_ok(open_new(&stored, stored_list(6, 8), CHARACTERS, NULL), &stored.error);
    assert_ok(open_new(&hearing, CLIPS, CHARACTERS, NULL), &hearing.error);
    assert_fails(admits(&stored, hearing.corpus.utterances.items), &stored.error,
                 "trained on stored features");
    assert_fails(admits(&hearing, stored.corpus.utterances.items), &hearing.error,
                 "makes its own from sound");
    AUTO(example_free) Example example = load(&stored, hearing.corpus.utterances.items, false);
    assert_contains(example.problem, "trained on stored features");
}

static void a_data_json_needs_its_own_dictionary(void **state)
{
    (void)state;
    AUTO(rig_free) Rig other = {0};
    AUTO(rig_free) Rig none = {0};
    assert_fails(open_new(&other, stored_list(6, 9), CHARACTERS, NULL), &other.error,
                 "data.json:1: its tokens are of 9 classes, and the dictionary gives 8");
    assert_fails(open_new(&none, stored_list(6, 8), NULL, NULL), &none.error, "--dict must name");
}

static void a_made_dictionary_is_sorted_as_the_recipes_sort(void **state)
{
    (void)state;
    AUTO(rig_free) Rig rig = {0};
    AUTO(rig_free) Rig moved = {0};
    const char *list = scratch_file("list.csv", FIXTURES "/espnet/features/speech.flac,é B's  7\n");
    assert_ok(open_new(&rig, list, NULL, NULL), &rig.error);
    assert_ok(open_moved(&moved, &rig), &moved.error);
    AUTO(buffer_free) Buffer text = {0};
    assert_ok(file_read(scratch_path("moved/units.txt"), 1000, &text, &rig.error), &rig.error);
    assert_string_equal(text.data, "<unk> 1\n' 2\n7 3\n<space> 4\nB 5\ns 6\né 7\n");
    assert_int_equal(moved.espnet.classes, 9);
}

static void texts_are_spelled_with_symbols_and_unknown_characters(void **state)
{
    (void)state;
    AUTO(rig_free) Rig rig = {0};
    assert_ok(open_new(&rig, CLIPS, CHARACTERS, NULL), &rig.error);
    Utterance row = {.audio.path = "a.wav", .text = "aé \t<noise>bü", .seconds = 1};
    AUTO(tokens_free) Tokens tokens = {0};
    espnet_voice_tokens(&rig.espnet, &row, 0, &tokens);
    static const int32_t expected[] = {4, 6, 3, 2, 5, 1};
    assert_int_equal(tokens.count, COUNT_OF(expected));
    assert_memory_equal(tokens.items, expected, sizeof expected);
    assert_ok(admits(&rig, &row), &rig.error);
    espnet_report_texts(&rig.espnet);
    assert_contains(notices.data, "lacks 1 character of the training text, in 1 row, such as \"ü");
}

static void each_kind_of_dictionary_gives_words(void **state)
{
    (void)state;
    static const struct {
        const char *dictionary;
        const char *text;
        const char *refusal;
    } CASES[] = {
        {"<unk> 1\n<space> 2\na 3\nb 4\n", "ab a<unk>", NULL},
        {"<unk> 1\n▁ 2\n▁the 3\nre 4\n", "there the<unk>", "SentencePiece's pieces"},
        {"<unk> 1\nsil 2\nsh 3\nb 4\n", "sil sh b sil sil sh <unk> sil", "phones or words"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO(rig_free) Rig rig = {0};
        assert_ok(open_new(&rig, CLIPS, CASES[i].dictionary, NULL), &rig.error);
        static const int32_t tokens[] = {2, 3, 0, 4, 2, 2, 3, 1, 2, 5};
        AUTO_FREE char *text = espnet_text_of(&rig.espnet, tokens, COUNT_OF(tokens));
        assert_string_equal(text, CASES[i].text);
        if (CASES[i].refusal) {
            assert_fails(admits(&rig, rig.corpus.utterances.items), &rig.error, CASES[i].refusal);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(made_features_are_normalised_over_the_training_rows),
        cmocka_unit_test(digital_silence_is_as_loud_as_the_least_bit),
        cmocka_unit_test(a_moved_model_hears_the_same),
        cmocka_unit_test(the_shape_allows_for_the_slowest_speed),
        cmocka_unit_test(a_declared_width_may_be_the_files_the_results_or_wrong),
        cmocka_unit_test(pieces_hold_every_channel_of_every_input_once),
        cmocka_unit_test(sound_and_stored_features_do_not_mix),
        cmocka_unit_test(a_data_json_needs_its_own_dictionary),
        cmocka_unit_test(a_made_dictionary_is_sorted_as_the_recipes_sort),
        cmocka_unit_test(texts_are_spelled_with_symbols_and_unknown_characters),
        cmocka_unit_test(each_kind_of_dictionary_gives_words),
    };
    log_set_sink((LogSink){.notice = keep_notice});
    return chdir(FIXTURES "/espnet/features") || cmocka_run_group_tests(tests, NULL, NULL);
}
