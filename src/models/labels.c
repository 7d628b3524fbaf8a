#include "models/labels.h"

#include "base/counted.h"

bool labels_have_frames(const Tokens *labels, int least, int frames, Error *cause)
{
    return frames >= least ||
           FAIL(cause, "its %s %s %s, and its audio gives %d", counted(labels->count, "token").text,
                labels->count == 1 ? "needs" : "need", counted(least, "frame").text, frames);
}

Labelled labelled_gather(Graph *g, Frames all, const Example *examples)
{
    int count = all.sequences->count;
    AUTO_FREE bool *kept = allocate(count, sizeof *kept);
    Labelled some = {.texts = arena_allocate(&g->arena, count, sizeof(const Tokens *))};
    for (int i = 0; i < count; i++) {
        kept[i] = example_is_labelled(&examples[i]);
        if (kept[i]) {
            some.texts[some.count++] = &examples[i].labels;
        }
    }
    some.frames = frames_select(g, all, kept);
    return some;
}

Labels labels_join(Graph *g, const Tokens *const *texts, int count, int32_t blank)
{
    int32_t *lengths = arena_allocate(&g->arena, count, sizeof *lengths);
    AUTO(tokens_free) Tokens tokens = {0};
    for (int i = 0; i < count; i++) {
        tokens_append(&tokens, texts[i]->items, texts[i]->count);
        lengths[i] = (int32_t)texts[i]->count;
    }
    array_push(&tokens, blank); /* so that there is a list even with no labels */
    const int32_t *kept = arena_copy(&g->arena, tokens.items, tokens.count * sizeof *kept);
    return (Labels){kept, lengths, .blank = blank};
}

void smoothed_cross_entropy(Graph *g, const Linear *output, Tensor *x, Targets targets,
                            double smoothing, Loss loss)
{
    int classes = output->weight->rows;
    AUTO_FREE float *spread = NULL;
    if (smoothing > 0) {
        spread = allocate(classes, sizeof *spread);
        smooth_evenly(&targets, smoothing, spread, classes);
    }
    cross_entropy(g, output, x, targets, loss);
}
