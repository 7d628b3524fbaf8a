/* Packed windows: where their clips lie, and what Whisper is taught of them. The fixture's window
 * is 1 s and 40 tokens. */
#include <math.h>
#include <string.h>

#include "models/rig.h"
#include "models/whisper/decode.h"

#define PACKED "language=de pack=on"
#define PREFIX "<|startoftranscript|><|de|><|transcribe|>"

enum { RATE = 16000, DRAWS = 400 };

typedef struct Spoken {
    const char *text;
    double start;
    double end;
} Spoken;

/* Of a window that is already laid out. It has no sound, which the labels do not depend on. */
static Example fill(const Rig *rig, Window window, const Spoken *spoken, size_t count)
{
    Utterance rows[4];
    Piece pieces[4];
    for (size_t i = 0; i < count; i++) {
        rows[i] = (Utterance){.text = spoken[i].text};
        pieces[i] = (Piece){&rows[i], .start = (size_t)(spoken[i].start * RATE),
                            .end = (size_t)(spoken[i].end * RATE)};
    }
    window.pieces.items = pieces;
    window.pieces.count = count;
    window.samples.items = &(float){0};
    Example example = {rig->examples[0].utterance};
    WHISPER_PACKER.fill(rig->model, &window, false, &example);
    return example;
}

static void assert_labels(const Rig *rig, Example example, const char *given, const char *learned)
{
    const int32_t *labels = example.labels.items;
    size_t rest = example.labels.count - example.given;
    const Bpe *tokenizer = rig->whisper->tokenizer;
    AUTO_FREE char *before = bpe_decode_markup(tokenizer, labels, example.given, false);
    AUTO_FREE char *after = bpe_decode_markup(tokenizer, labels + example.given, rest, false);
    assert_string_equal(before, given);
    assert_string_equal(after, learned);
    assert_near(example.counts[0], (double)rest, 0);
    assert_true(example.labels.count <= 40);
    example_free(&example);
}

static void labels_take_the_forms_that_whisper_knows(void **state)
{
    (void)state;
    AUTO(rig_close) Rig rig;
    rig_open(&rig, "cpu", WHISPER_MODEL, PACKED);
    const Spoken three[] = {{"the cat", 0.051, 0.289}, {"", 0.3, 0.4}, {"is", 0.4, 0.405}};
    assert_labels(&rig, fill(&rig, (Window){0}, three, 3), "",
                  PREFIX "<|notimestamps|> the cat is");
    assert_labels(&rig, fill(&rig, (Window){.timed = true}, three, 3), "",
                  PREFIX "<|0.06|> the cat<|0.28|><|0.40|> is<|0.42|>");
    assert_labels(&rig, fill(&rig, (Window){.timed = true, .cut = RATE / 2}, three, 1), "",
                  PREFIX "<|0.06|> the cat<|0.28|><|0.50|>");
    assert_labels(&rig, fill(&rig, (Window){.timed = true}, &(Spoken){"is", 0, 1}, 1), "",
                  PREFIX "<|0.00|> is<|1.00|>");
    assert_labels(&rig, fill(&rig, (Window){0}, NULL, 0), "", "<|startoftranscript|><|nospeech|>");
}

static void a_space_is_taught_only_where_it_could_be_decoded(void **state)
{
    (void)state;
    AUTO(rig_close) Rig rig;
    rig_open(&rig, "cpu", WHISPER_MODEL, PACKED);
    /* " cat" begins with a lone space, which is suppressed as a first token. */
    const Spoken cats[] = {{"cat", 0, 0.2}, {"cat", 0.2, 0.4}};
    assert_labels(&rig, fill(&rig, (Window){0}, cats, 2), "", PREFIX "<|notimestamps|>cat cat");

    AUTO(rig_close) Rig chinese;
    rig_open(&chinese, "cpu", WHISPER_MODEL, "language=zh pack=on");
    const Spoken words[] = {{"你好。", 0, 0.2}, {"好", 0.2, 0.4}};
    assert_labels(&chinese, fill(&chinese, (Window){0}, words, 2), "",
                  "<|startoftranscript|><|zh|><|transcribe|><|notimestamps|>你好。好");
}

static void a_prompt_takes_what_room_is_left_and_no_more_than_half(void **state)
{
    (void)state;
    AUTO(rig_close) Rig rig;
    rig_open(&rig, "cpu", WHISPER_MODEL, PACKED);
    Window window = {
        .before = {&(Utterance){.text = "is"}, &(Utterance){.text = "abcdefgijklmopqrsuvwxyz"}},
        .before_count = 2};
    assert_labels(&rig, fill(&rig, window, &(Spoken){"the"}, 1),
                  "<|startofprev|>fgijklmopqrsuvwxyz is", PREFIX "<|notimestamps|> the");
    Window timed = {.before = {&(Utterance){.text = "is", .seconds = 0.6},
                               &(Utterance){.text = "on", .seconds = 0.3},
                               &(Utterance){.text = "the", .seconds = 0.2}},
                    .before_count = 3,
                    .timed = true};
    assert_labels(&rig, fill(&rig, timed, &(Spoken){"the", 0, 0.1}, 1),
                  "<|startofprev|><|0.00|> the<|0.20|><|0.20|> on<|0.50|><|0.00|> is<|0.60|>",
                  PREFIX "<|0.00|> the<|0.10|>");
    const Spoken long_one = {"is 1234567890123456789012345678901"};
    assert_labels(&rig, fill(&rig, window, &long_one, 1), "<|startofprev|>z is",
                  PREFIX "<|notimestamps|> is 1234567890123456789012345678901");
    /* With a space before it, this one would not fit at all. */
    const Spoken longest[] = {{"123456789012345678901234567890123456"}};
    assert_labels(&rig, fill(&rig, window, longest, 1), "",
                  PREFIX "<|notimestamps|>123456789012345678901234567890123456");
}

static double summed_loss(Rig *rig, Example *examples, int count)
{
    StepJob job = rig_job(rig);
    job.examples = examples;
    job.count = job.pass_size = count;
    double labels = 0;
    for (int i = 0; i < count; i++) {
        labels += examples[i].counts[0];
    }
    return rig_step(job).loss * labels;
}

/* The same input is scored whole, and then with the prompt as a window of its own, whose one wrong
 * target is taken off again by a window that is given all but that. */
static void a_prompt_is_heard_but_not_learned(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL, PACKED);
    Window window = {.before = {&(Utterance){.text = "is the other"}}, .before_count = 1};
    AUTO(example_free) Example prompted = fill(&rig, window, &(Spoken){"the cat"}, 1);
    Example whole = prompted;
    whole.given = 0;
    whole.counts[0] = (double)whole.labels.count;
    Example prompt = whole;
    prompt.labels.count = prompted.given + 1;
    prompt.counts[0] = (double)prompt.labels.count;
    Example its_end = prompt;
    its_end.given = prompted.given;
    its_end.counts[0] = 1;
    double of_prompt = summed_loss(&rig, &prompt, 1) - summed_loss(&rig, &its_end, 1);
    double learned = summed_loss(&rig, &prompted, 1);
    assert_true(of_prompt > 1);
    assert_near(learned, summed_loss(&rig, &whole, 1) - of_prompt, 1e-4 * learned);
    assert_near(summed_loss(&rig, (Example[]){prompted, its_end, prompted}, 3),
                2 * learned + summed_loss(&rig, &its_end, 1), 1e-4 * learned);
}

/* With targets t and probabilities p, the divergence is linear in log p, so two shares tell a
 * third.
 */
static void smoothing_is_for_packed_training_alone(void **state)
{
    (void)state;
    static const char *const options[] = {"label-smoothing=0", "", "label-smoothing=0.2"};
    double cross[COUNT_OF(options)];
    double validation[COUNT_OF(options)];
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        AUTO(rig_close) Rig rig;
        AUTO_FREE char *all = string_format(PACKED " %s", options[i]);
        rig_open(&rig, "cpu", WHISPER_MODEL, all);
        double share = 0.1 * (double)i;
        double others = rig.whisper->config.vocabulary - 1;
        double entropy = i ? -(1 - share) * log(1 - share) - share * log(share / others) : 0;
        cross[i] = rig_step(rig_job(&rig)).loss + entropy;

        AUTO(transcript_free) Transcript transcript = {0};
        Error error;
        assert_ok(
            whisper_transcribe(rig.model, rig.g, rig.examples, 1, &(Loss){0}, &transcript, &error),
            &error);
        double totals[GRAPH_TOTALS];
        graph_collect(rig.g, totals);
        validation[i] = totals[0];
        assert_near(validation[i], validation[0], 0);
    }
    assert_true(validation[0] > 0 && fabs(cross[2] - cross[0]) > 1e-2);
    assert_near(cross[1], (cross[0] + cross[2]) / 2, 1e-4);
}

typedef struct Seen {
    int timed;
    int cut;
    int prompted;
    int gapped;
    int other_speeds;
} Seen;

static Seen seen;

/* Piece i is made of the level i + 1, with a pause of -1 before it. */
static void check_layout(const Model *model, const Window *window, bool augment, Example *example)
{
    (void)augment;
    (void)example;
    const float *samples = window->samples.items;
    size_t end = 0;
    for (size_t i = 0; i < window->pieces.count; i++) {
        const Piece *piece = &window->pieces.items[i];
        enum { EDGE = 80 }; /* a quarter of a timestamp's step, for the resampler's ringing */
        assert_true(end <= piece->start - piece->lead && piece->end <= window->samples.count);
        assert_near(samples[piece->start + EDGE], (double)i + 1, 0.05);
        assert_near(samples[piece->end - EDGE], (double)i + 1, 0.05);
        if (piece->continues) {
            assert_int_equal(piece->start - piece->lead, end);
            assert_near(samples[piece->start - EDGE], -1, 0.05);
        }
        seen.gapped += piece->start - piece->lead > end;
        seen.other_speeds += piece->end - piece->start != 4000;
        end = piece->end;
    }
    assert_int_equal(window->cut, window->cut ? end : 0);
    assert_true(window->timed || !window->cut);
    assert_int_equal(window->samples.count, window->cut ? model->window_samples : end);
    assert_true(end <= model->window_samples);
    seen.timed += window->timed;
    seen.cut += window->cut > 0;
    seen.prompted += window->before_count > 0;
}

static void times_stay_true_through_speeds_gaps_and_cuts(void **state)
{
    (void)state;
    AUTO(rig_close) Rig rig;
    rig_open(&rig, "cpu", WHISPER_MODEL, PACKED);
    Family spy = {.packer = &(Packer){.fill = check_layout}};
    Model model = *rig.model;
    model.family = &spy;
    const Utterance *row = rig.examples[0].utterance;
    for (uint64_t key = 0; key < DRAWS; key++) {
        Window window = {key, .before = {row}, .before_count = 1, .after = row};
        for (int i = 0; i < 3; i++) {
            Piece piece = {row, key * 3 + i, .continues = i == 1, .lead = i == 1 ? 3000 : 0};
            for (size_t at = 0; at < piece.lead + 4000; at++) {
                array_push(&piece.samples, at < piece.lead ? -1 : (float)i + 1);
            }
            assert_true(window_has_room(&model, &window, &piece));
            array_push(&window.pieces, piece);
        }
        assert_false(window_has_room(&model, &window, window.pieces.items));
        window_make(&model, &window, (ExampleRecipe){.perturb_speed = true});
    }
    assert_in_range(seen.timed, DRAWS / 10, DRAWS * 9 / 10);
    assert_in_range(seen.cut, DRAWS / 20, seen.timed - DRAWS / 20);
    assert_in_range(seen.prompted, DRAWS / 20, DRAWS * 9 / 10);
    assert_true(seen.gapped > DRAWS / 2 && seen.other_speeds > DRAWS);
}

static void a_segment_brings_the_real_pause_before_it(void **state)
{
    (void)state;
    AUTO(rig_close) Rig rig;
    rig_open(&rig, "cpu", WHISPER_MODEL, PACKED);
    Error error;
    AUTO(samples_free) Samples stretch = {0};
    assert_ok(
        audio_load(&(AudioClip){WHISPER_FIXTURES "/tones.flac", 0.7, 0.45}, RATE, &stretch, &error),
        &error);
    Piece piece = {rig.examples[1].utterance}; /* 0.25 s, from 0.9 s on */
    assert_ok(piece_load(rig.model, 0.2, &piece, &error), &error);
    assert_int_equal(piece.lead, RATE / 5);
    assert_near(piece.seconds, 0.25, 1e-9);
    assert_int_equal(piece.samples.count, stretch.count);
    assert_memory_equal(piece.samples.items, stretch.items, stretch.count * sizeof(float));

    piece.utterance = rig.examples[2].utterance; /* 0.9 s, which the pause would make too long */
    assert_ok(piece_load(rig.model, 0.2, &piece, &error), &error);
    assert_true(piece.lead == 0 && !piece.too_long);
    assert_near(piece.seconds, 0.9, 1e-9);
    samples_free(&piece.samples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_take_the_forms_that_whisper_knows),
        cmocka_unit_test(a_space_is_taught_only_where_it_could_be_decoded),
        cmocka_unit_test(a_prompt_takes_what_room_is_left_and_no_more_than_half),
        ON_BOTH_BACK_ENDS(a_prompt_is_heard_but_not_learned),
        cmocka_unit_test(smoothing_is_for_packed_training_alone),
        cmocka_unit_test(times_stay_true_through_speeds_gaps_and_cuts),
        cmocka_unit_test(a_segment_brings_the_real_pause_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
