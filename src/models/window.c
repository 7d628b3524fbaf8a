#include "models/window.h"

#include <math.h>
#include <string.h>

#include "audio/augment.h"
#include "audio/quiet.h"
#include "base/random.h"
#include "data/stored.h"
#include "models/model.h"

/* docs/benchmarks.md tells how these were chosen. The first two count for each full window. */
#define SINGLES 0.5
#define SILENCES 0.02
#define TIMED_SHARE 0.8
#define TIMED_SHARE_OF_SINGLES 0.2
#define CUT_SHARE 0.7 /* of the timed windows that the next clip would overrun */
#define PROMPTED_SHARE 0.2
#define GAPPED_SHARE 0.5

/* The rest of a window is for clips that last a little longer than their rows say. */
#define PLANNED_SHARE 0.98

/* A window without speech has noise at a level between these, in dB below full scale. */
enum { LOUDEST_NOISE = 35, FAINTEST_NOISE = 100 };

PackingRules window_rules(const Model *model, int tokens)
{
    double seconds = (double)model->window_samples / model->sample_rate;
    return (PackingRules){PLANNED_SHARE * seconds, tokens, SINGLES, SILENCES};
}

/* Reads one sample more than `most`, if there is one. */
static bool read_with_pause(const Model *model, double pause, size_t most, Piece *piece,
                            Error *error)
{
    AudioClip clip = piece->utterance->audio;
    pause = model->trim_silence ? 0 : fmin(pause, clip.offset);
    clip.offset -= pause;
    clip.duration += pause;
    piece->lead = (size_t)round(pause * model->sample_rate);
    piece->samples.count = 0;
    return example_read(model, &clip, most, &piece->samples, error);
}

bool piece_load(const Model *model, double pause, Piece *piece, Error *error)
{
    size_t most = model->window_samples;
    Samples *samples = &piece->samples;
    if (!example_check_kind(model, piece->utterance, true, error)) {
        return false;
    }
    /* The pause must not cost the row, nor be blamed on it. */
    bool with_pause = pause > 0 && read_with_pause(model, pause, most, piece, error) &&
                      samples->count > piece->lead && samples->count <= most;
    if (!with_pause && !read_with_pause(model, 0, most, piece, error)) {
        return false;
    }
    if (samples->count > most) {
        piece->too_long = true;
        return audio_measure(&piece->utterance->audio, &piece->seconds, error);
    }
    piece->seconds = (double)(samples->count - piece->lead) / model->sample_rate;
    if (model->trim_silence) {
        trim_silence(samples);
    }
    return true;
}

static size_t spare_samples(const Model *model, const Window *window)
{
    size_t spare = model->window_samples;
    for (size_t i = 0; i < window->pieces.count; i++) {
        spare -= window->pieces.items[i].samples.count;
    }
    return spare;
}

bool window_has_room(const Model *model, const Window *window, const Piece *piece)
{
    return piece->samples.count <= spare_samples(model, window);
}

/* The segments of a recording keep one speed. A piece that would outgrow the window keeps its own.
 */
static void perturb_speeds(const Model *model, Window *window)
{
    double factor = 1;
    for (size_t i = 0; i < window->pieces.count; i++) {
        Piece *piece = &window->pieces.items[i];
        factor = piece->continues ? factor : example_speed(piece->key);
        size_t room = piece->samples.count + spare_samples(model, window);
        Error keeps_its_speed;
        if ((double)piece->samples.count / factor + 1 < (double)room &&
            speed_change(&piece->samples, factor, &keeps_its_speed)) {
            piece->lead = (size_t)((double)piece->lead / factor);
        }
    }
}

static void add_zeros(Samples *samples, size_t count)
{
    memset(samples->items + samples->count, 0, count * sizeof *samples->items);
    samples->count += count;
}

/* A single clip starts at once, as it does when it is transcribed. */
static void lay_out(const Model *model, Window *window, Random *random)
{
    size_t count = window->pieces.count;
    size_t widest_gap =
        MIN(spare_samples(model, window) / count, (size_t)(LONGEST_PAUSE * model->sample_rate));
    bool gapped = random_uniform(random) < GAPPED_SHARE && count > 1;
    for (size_t i = 0; i < count; i++) {
        Piece *piece = &window->pieces.items[i];
        if (gapped && !piece->continues && piece->lead == 0) {
            add_zeros(&window->samples, random_below(random, widest_gap + 1));
        }
        piece->start = window->samples.count + piece->lead;
        samples_append(&window->samples, piece->samples.items, piece->samples.count);
        piece->end = window->samples.count;
        samples_free(&piece->samples);
    }
}

/* Fills the window with the start of a clip that is too long for the rest of it. If that cannot be
 * read, its own window will tell. */
static void cut_off(const Model *model, Window *window)
{
    size_t room = model->window_samples - window->samples.count;
    Piece next = {window->after};
    Error told_elsewhere;
    if ((window->pause_after + next.utterance->seconds) * model->sample_rate > (double)room &&
        next.utterance->text[0] && row_has_clip(next.utterance) &&
        read_with_pause(model, window->pause_after, room, &next, &told_elsewhere) &&
        next.samples.count > room && next.lead < room) {
        window->cut = window->samples.count + next.lead;
        samples_append(&window->samples, next.samples.items, room);
    }
    samples_free(&next.samples);
}

/* From white to nearly brown, and as long as a clip or as the window. */
static void make_noise(const Model *model, Window *window, Random *random)
{
    double share = fmin(2 * random_uniform(random), 1);
    double decibels = LOUDEST_NOISE + (FAINTEST_NOISE - LOUDEST_NOISE) * random_uniform(random);
    double memory = 1 - pow(0.01, random_uniform(random));
    double level = pow(10, -decibels / 20) * sqrt(3 * (1 - memory * memory));
    double value = 0;
    window->samples.count = (size_t)(share * (double)model->window_samples);
    for (size_t i = 0; i < window->samples.count; i++) {
        value = memory * value + level * (2 * random_uniform(random) - 1);
        window->samples.items[i] = (float)value;
    }
}

static void arrange_speech(const Model *model, Window *window, Random *random)
{
    double timed_share = window->pieces.count > 1 ? TIMED_SHARE : TIMED_SHARE_OF_SINGLES;
    window->timed = random_uniform(random) < timed_share && !window->crowded;
    bool cut = random_uniform(random) < CUT_SHARE;
    bool prompted = random_uniform(random) < PROMPTED_SHARE && window->before_count > 0;
    window->before_count = prompted ? 1 + random_below(random, window->before_count) : 0;
    lay_out(model, window, random);
    if (window->timed && cut && window->after) {
        cut_off(model, window);
    }
}

Example window_make(const Model *model, Window *window, ExampleRecipe recipe)
{
    Example example = {.key = window->key};
    Random random = {.key = random_key(window->key, RANDOM_PACKING, 0)};
    if (recipe.perturb_speed) {
        perturb_speeds(model, window);
    }
    array_reserve(&window->samples, model->window_samples);
    if (window->pieces.count > 0) {
        example.utterance = window->pieces.items[0].utterance;
        arrange_speech(model, window, &random);
    } else {
        make_noise(model, window, &random);
    }
    example.seconds = (double)window->samples.count / model->sample_rate;
    model->family->packer->fill(model, window, recipe.augment, &example);
    free(window->pieces.items);
    samples_free(&window->samples);
    *window = (Window){0};
    return example;
}
