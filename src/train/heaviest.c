#include "train/heaviest.h"

#include <math.h>
#include <string.h>

Clip clip_of(const Model *model, const Utterance *utterance, double speed)
{
    speed = example_is_fetched(model, utterance) ? 1 : speed;
    double samples = ceil(utterance->seconds * model->sample_rate / speed);
    size_t heard = (size_t)fmin(samples, (double)model->window_samples);
    return (Clip){utterance, model->family->feature_shape(model, heard)};
}

Example clip_outline(const Clip *clip)
{
    Example example = {clip->utterance, .seconds = clip->utterance->seconds,
                       .frames = clip->features.frames, .channels = clip->features.channels};
    for (size_t i = 0; i < COUNT_OF(example.other_inputs); i++) {
        example.other_inputs[i].frames = clip->features.other_frames[i];
    }
    return example;
}

size_t clips_bytes(const Clip *clips, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const FeatureShape *shape = &clips[i].features;
        bytes += ((size_t)shape->frames * shape->bins + shape->other_floats) * sizeof(float);
    }
    return bytes;
}

/* Layers grow with the frames or the tokens, attention with a square, and lattices with a product.
 * The largest single clip decides how far splitting can help. */
static void weigh(const Clip *clips, size_t count, double weights[HEAVY_MEASURES])
{
    for (size_t i = 0; i < count; i++) {
        double frames = clips[i].features.frames;
        const StoredRow *stored = clips[i].utterance->stored;
        double text = 1 + (stored ? 0 : (double)strlen(clips[i].utterance->text));
        for (int output = 0; stored && output < stored->output_count; output++) {
            text += stored->outputs[output].token_count;
        }
        weights[0] += frames;
        weights[1] += text;
        weights[2] += frames * frames;
        weights[3] += frames * text;
        weights[4] = fmax(weights[4], frames);
        weights[5] = fmax(weights[5], text);
        weights[6] = fmax(weights[6], frames * text);
    }
}

static void clips_set(Clips *to, const Clip *clips, size_t count)
{
    array_reserve(to, count);
    memcpy(to->items, clips, count * sizeof *clips);
    to->count = count;
}

void heaviest_offer(Heaviest *heaviest, const Clip *clips, size_t count)
{
    double weights[HEAVY_MEASURES] = {0};
    weigh(clips, count, weights);
    heaviest->offers++;
    for (size_t measure = 0; measure < HEAVY_MEASURES; measure++) {
        Leader *places = &heaviest->leaders[measure * HEAVY_PLACES];
        Leader *last = places;
        for (Leader *leader = places; leader < places + HEAVY_PLACES; leader++) {
            last = leader->weight < last->weight ? leader : last;
        }
        if (weights[measure] > last->weight) {
            last->weight = weights[measure];
            last->number = heaviest->offers;
            clips_set(&last->clips, clips, count);
        }
    }
}

void heaviest_finish(Heaviest *heaviest, Sketches *sketches)
{
    for (size_t i = 0; i < COUNT_OF(heaviest->leaders); i++) {
        const Leader *leader = &heaviest->leaders[i];
        bool fresh = leader->number > 0;
        for (size_t before = 0; before < i; before++) {
            fresh &= heaviest->leaders[before].number != leader->number;
        }
        if (fresh) {
            array_push(sketches, leader->clips);
        } else {
            free(leader->clips.items);
        }
    }
    *heaviest = (Heaviest){0};
}

void sketches_add(Sketches *sketches, const Clip *clips, size_t count)
{
    Clips copy = {0};
    clips_set(&copy, clips, count);
    array_push(sketches, copy);
}

void sketches_free(Sketches *sketches)
{
    for (size_t i = 0; i < sketches->count; i++) {
        free(sketches->items[i].items);
    }
    free(sketches->items);
    *sketches = (Sketches){0};
}
