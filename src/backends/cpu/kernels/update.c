/* Passes over whole flat buffers: the gradient's norm, and the optimiser's step. */
#include "backends/cpu/kernels/kernels.h"

enum {
    CHUNK_FLOATS = 4096,
    MOST_CHUNKS = 256, /* of a reduction; they grow beyond CHUNK_FLOATS instead */
    REDUCE_CHAINS = 16,
};

typedef struct Reduction {
    const ReduceArgs *args;
    size_t chunk_floats;
    double *partials;
} Reduction;

/* Where `kind` is a constant, the inner loop compiles to vectors of doubles. */
INLINE double reduce_chunk(const float *values, size_t count, ReduceKind kind)
{
    double chains[REDUCE_CHAINS] = {0};
    size_t i = 0;
    for (; i + REDUCE_CHAINS <= count; i += REDUCE_CHAINS) {
        UNROLLED
        for (int chain = 0; chain < REDUCE_CHAINS; chain++) {
            chains[chain] = reduce_join(kind, chains[chain], reduce_term(kind, values[i + chain]));
        }
    }
    double sum = 0;
    for (; i < count; i++) {
        sum = reduce_join(kind, sum, reduce_term(kind, values[i]));
    }
    for (int chain = 0; chain < REDUCE_CHAINS; chain++) {
        sum = reduce_join(kind, sum, chains[chain]);
    }
    return sum;
}

static void reduce_chunks(const void *context, int begin, int end)
{
    const Reduction *reduction = context;
    const ReduceArgs *args = reduction->args;
    for (int chunk = begin; chunk < end; chunk++) {
        size_t start = chunk * reduction->chunk_floats;
        size_t count = MIN(reduction->chunk_floats, args->count - start);
        const float *values = args->values + start;
        reduction->partials[chunk] = args->kind == SUM_OF_SQUARES
                                         ? reduce_chunk(values, count, SUM_OF_SQUARES)
                                         : reduce_chunk(values, count, args->kind);
    }
}

static void reduce(Stream *stream, const ReduceArgs *args)
{
    double partials[MOST_CHUNKS] = {0};
    size_t chunk_floats = (args->count / MOST_CHUNKS / CHUNK_FLOATS + 1) * CHUNK_FLOATS;
    int chunks = (int)CEIL_DIV(args->count, chunk_floats);
    Reduction reduction = {args, chunk_floats, partials};
    run_ranges(stream, chunks, chunk_floats / 4.0, reduce_chunks, &reduction);
    double sum = 0;
    for (int chunk = 0; chunk < chunks; chunk++) {
        sum = reduce_join(args->kind, sum, partials[chunk]);
    }
    *args->total = reduce_join(args->kind, *args->total, sum);
}

static void adamw_chunks(const void *context, int begin, int end)
{
    const AdamwArgs args = *(const AdamwArgs *)context;
    Vector gradient_scale = splat((float)args.gradient_scale);
    Vector penalty = splat((float)args.penalty);
    Vector beta1 = splat((float)args.beta1);
    Vector beta2 = splat((float)args.beta2);
    Vector share1 = splat((float)(1 - args.beta1));
    Vector share2 = splat((float)(1 - args.beta2));
    Vector epsilon = splat((float)args.epsilon);
    Vector root_correction = splat((float)(1 / sqrt(args.correction2)));
    Vector rate = splat((float)(args.rate / args.correction1));
    /* As a float, 1 - rate decay would be 1 for the small rates of fine-tuning. */
    Vector shrink = splat((float)(args.rate * args.decay));
    size_t limit = MIN((size_t)end * CHUNK_FLOATS, args.count);
    for (size_t i = (size_t)begin * CHUNK_FLOATS; i < limit; i += LANES) {
        int left = (int)MIN(limit - i, LANES);
        Vector w = load_some(args.weights + i, left);
        Vector g = multiply_add(penalty, w, load_some(args.gradients + i, left) * gradient_scale);
        Vector m = multiply_add(beta1, load_some(args.first_moments + i, left), share1 * g);
        Vector v = multiply_add(beta2, load_some(args.second_moments + i, left), share2 * g * g);
        Vector step = rate * m / multiply_add(square_root(v), root_correction, epsilon);
        store_some(args.weights + i, w - multiply_add(shrink, w, step), left);
        store_some(args.first_moments + i, m, left);
        store_some(args.second_moments + i, v, left);
    }
}

static void adamw(Stream *stream, const AdamwArgs *args)
{
    run_ranges(stream, (int)CEIL_DIV(args->count, CHUNK_FLOATS), CHUNK_FLOATS, adamw_chunks, args);
}

static void adadelta_chunks(const void *context, int begin, int end)
{
    const AdadeltaArgs args = *(const AdadeltaArgs *)context;
    Vector gradient_scale = splat((float)args.gradient_scale);
    Vector penalty = splat((float)args.penalty);
    Vector rho = splat((float)args.rho);
    Vector share = splat((float)(1 - args.rho));
    Vector epsilon = splat((float)args.epsilon);
    Vector descent = splat((float)-args.rate);
    size_t limit = MIN((size_t)end * CHUNK_FLOATS, args.count);
    for (size_t i = (size_t)begin * CHUNK_FLOATS; i < limit; i += LANES) {
        int left = (int)MIN(limit - i, LANES);
        Vector w = load_some(args.weights + i, left);
        Vector g = multiply_add(penalty, w, load_some(args.gradients + i, left) * gradient_scale);
        Vector v = multiply_add(rho, load_some(args.squared_gradients + i, left), share * g * g);
        Vector u = load_some(args.squared_steps + i, left);
        Vector d = g / square_root(v + epsilon) * square_root(u + epsilon);
        store_some(args.weights + i, multiply_add(descent, d, w), left);
        store_some(args.squared_gradients + i, v, left);
        store_some(args.squared_steps + i, multiply_add(rho, u, share * d * d), left);
    }
}

static void adadelta(Stream *stream, const AdadeltaArgs *args)
{
    run_ranges(stream, (int)CEIL_DIV(args->count, CHUNK_FLOATS), CHUNK_FLOATS, adadelta_chunks,
               args);
}

static void noise_chunks(const void *context, int begin, int end)
{
    const AddNoiseArgs *args = context;
    size_t limit = MIN((size_t)end * CHUNK_FLOATS, args->count);
    for (size_t i = (size_t)begin * CHUNK_FLOATS; i < limit; i++) {
        args->values[i] += args->deviation * noise_at(args->key, args->first + i);
    }
}

static void add_noise(Stream *stream, const AddNoiseArgs *args)
{
    run_ranges(stream, (int)CEIL_DIV(args->count, CHUNK_FLOATS), 64.0 * CHUNK_FLOATS, noise_chunks,
               args);
}

typedef struct NovogradStep {
    const NovogradArgs *args;
    float gradient_factor;
} NovogradStep;

static void novograd_chunks(const void *context, int begin, int end)
{
    const NovogradStep *step = context;
    const NovogradArgs args = *step->args;
    Vector factor = splat(step->gradient_factor);
    Vector beta1 = splat((float)args.beta1);
    Vector decay = splat((float)args.decay);
    Vector descent = splat((float)-args.rate);
    size_t limit = MIN((size_t)end * CHUNK_FLOATS, args.count);
    for (size_t i = (size_t)begin * CHUNK_FLOATS; i < limit; i += LANES) {
        int left = (int)MIN(limit - i, LANES);
        Vector w = load_some(args.weights + i, left);
        Vector g = multiply_add(decay, w, load_some(args.gradients + i, left) * factor);
        Vector m = multiply_add(beta1, load_some(args.first_moments + i, left), g);
        store_some(args.weights + i, multiply_add(descent, m, w), left);
        store_some(args.first_moments + i, m, left);
    }
}

static void novograd(Stream *stream, const NovogradArgs *args)
{
    double squares = args->squares * args->gradient_scale * args->gradient_scale;
    double v = *args->second_moment;
    v = v == 0 ? squares : args->beta2 * v + (1 - args->beta2) * squares;
    *args->second_moment = (float)v;
    NovogradStep step = {args, (float)(args->gradient_scale / (sqrt(v) + args->epsilon))};
    run_ranges(stream, (int)CEIL_DIV(args->count, CHUNK_FLOATS), CHUNK_FLOATS / 2.0,
               novograd_chunks, &step);
}

void LEVELED(install_update)(Kernels *kernels)
{
    kernels->reduce = reduce;
    kernels->adamw = adamw;
    kernels->adadelta = adadelta;
    kernels->add_noise = add_noise;
    kernels->novograd = novograd;
}
