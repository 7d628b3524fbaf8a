#include "nn/light_convolution.h"

#include <string.h>

#include "ops/convolution.h"
#include "ops/dynamic_filter.h"
#include "ops/gates.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/pointwise.h"
#include "ops/slices.h"

/* All utterances of a step have the same light filters, so those draw from the step's key. */
static Tensor *drop_for_all(Graph *g, Tensor *x, float rate)
{
    bool live = g->training && rate > 0;
    return dropout(g, x, rate, live ? sequences_new(g, 1, &x->rows, &g->step_key) : NULL);
}

/* A cache's rows that a causal filter reads for the latest ones, with zeros before the first. */
static Tensor *recent_rows(Graph *g, Tensor *cache, FilterPattern pattern, const Sequences **recent)
{
    const Sequences *held = pattern.sources;
    AUTO_FREE int32_t *lengths = allocate(held->count, sizeof *lengths);
    ARRAY(int32_t) rows = {0};
    for (int i = 0; i < held->count; i++) {
        lengths[i] = pattern.form.before + pattern.rows->lengths[i];
        for (int row = held->lengths[i] - lengths[i]; row < held->lengths[i]; row++) {
            array_push(&rows, row < 0 ? -1 : held->starts[i] + row);
        }
    }
    *recent = sequences_new(g, held->count, lengths, NULL);
    Tensor *gathered = gather_rows(g, cache, rows.items, (int)rows.count);
    free(rows.items);
    return gathered;
}

/* A depthwise convolution, whose channels take the heads' filters in turn. */
static Tensor *light_in_time(Graph *g, const LightConvolution *c, Tensor *x, FilterPattern pattern)
{
    FilterForm form = pattern.form;
    Axis axis = {form.before + 1 + form.after, 1, 1, form.before, form.after};
    Tensor *logits = drop_for_all(g, c->time.logits, c->dropout);
    Tensor *filters = softmax(g, c->causal ? slice_cols(g, logits, 0, axis.taps) : logits);
    AUTO_FREE int32_t *heads = allocate(x->cols, sizeof *heads);
    for (int i = 0; i < x->cols; i++) {
        heads[i] = i % form.heads;
    }
    Linear weights = {gather_rows(g, filters, heads, x->cols), c->bias};
    const Sequences *sequences = pattern.rows;
    if (pattern.sources != pattern.rows) {
        x = recent_rows(g, x, pattern, &sequences);
        axis.before = 0;
    }
    return conv(g, &(Conv){weights, axis, .depthwise = true}, x, &sequences, ACTIVATION_NONE);
}

/* The caller frees them. */
static float *values_of(Graph *g, Tensor *x)
{
    float *values = allocate(tensor_elements(x), sizeof *values);
    graph_download(g, values, add_scaled(g, NULL, x, 1)->data, tensor_elements(x) * sizeof *values);
    return values;
}

/* As the weights of an attention, which they are. */
static void draw_in_time(Graph *g, const LightConvolution *c, Tensor *weights, FilterForm form,
                         Pictures *pictures)
{
    int rows = weights->rows;
    const char *suffix = c->across.from_row.weight ? "_time" : "";
    float *picture = pictures_add_beside(pictures, c->expand.weight->parameter->name, suffix,
                                         form.heads, rows, rows);
    AUTO_FREE float *values = values_of(g, weights);
    for (size_t head = 0; head < (size_t)form.heads; head++) {
        for (int row = 0; row < rows; row++) {
            UsedTaps used = used_taps(&form, 0, row, rows);
            memcpy(picture + (head * rows + row) * rows + used.source,
                   values + (size_t)row * weights->cols + head * form.taps + used.first,
                   used.count * sizeof *values);
        }
    }
}

static Tensor *dynamic_in_time(Graph *g, const LightConvolution *c, Tensor *gated, Tensor *sources,
                               FilterPattern pattern, Pictures *pictures)
{
    Scope scope = scope_open(g);
    Tensor *logits = dropout(g, linear(g, &c->time.from_row, gated), c->dropout, pattern.rows);
    Tensor *weights = scope_close(g, scope, filter_softmax(g, logits, pattern));
    if (pictures) {
        draw_in_time(g, c, weights, pattern.form, pictures);
    }
    return dynamic_filter(g, sources, weights, c->bias, pattern);
}

static Tensor *filter_across(Graph *g, const LightConvolution *c, Tensor *gated,
                             const Sequences *sequences, Pictures *pictures)
{
    Tensor *weights = c->across.logits ? drop_for_all(g, softmax(g, c->across.logits), c->dropout)
                                       : linear(g, &c->across.from_row, gated);
    if (pictures && !c->across.logits) {
        AUTO_FREE float *values = values_of(g, weights);
        float *picture = pictures_add_beside(pictures, c->expand.weight->parameter->name, "_freq",
                                             1, weights->rows, weights->cols);
        memcpy(picture, values, tensor_elements(weights) * sizeof *values);
    }
    FilterForm form = {1, c->taps, c->taps / 2, c->taps / 2, .across = true};
    return dynamic_filter(g, gated, weights, NULL, (FilterPattern){form, sequences, sequences});
}

static Tensor *convolve(Graph *g, const LightConvolution *c, Tensor *gated, const Scene *scene)
{
    AttentionPattern pattern = scene->pattern;
    Tensor *sources = scene->cache ? cache_append(g, scene->cache->keys, gated, pattern) : gated;
    FilterForm form = {c->heads, c->taps, (c->taps - 1) / 2, c->causal ? 0 : c->taps / 2};
    FilterPattern in_time = {form, pattern.queries, pattern.keys};
    Scope scope = scope_open(g);
    Tensor *y = c->time.logits ? light_in_time(g, c, sources, in_time)
                               : dynamic_in_time(g, c, gated, sources, in_time, scene->pictures);
    if (c->across.logits || c->across.from_row.weight) {
        Tensor *both[] = {y, filter_across(g, c, gated, pattern.queries, scene->pictures)};
        y = join_cols(g, both, COUNT_OF(both));
    }
    return scope_close(g, scope, y);
}

Tensor *light_convolution(Graph *g, const LightConvolution *c, const LayerNorm *norm, Tensor *x,
                          const Scene *scene, Junction junction)
{
    REQUIRE(g, !scene->history && !scene->whole_rows && (c->causal || !scene->cache));
    Scope scope = scope_open(g);
    Tensor *h = glu(g, linear(g, &c->expand, branch_norm(g, norm, x)));
    h = convolve(g, c, h, scene);
    return scope_close(g, scope, join_branch(g, junction, x, &c->output, h));
}
