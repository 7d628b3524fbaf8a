/* The optimisers. Their tensors are flat, and a thread has eight neighbours of one. */
#include "backends/cuda/kernels/teams.cuh"

constexpr int MOST_PARTS = 1024;
constexpr int VALUES_FOR_A_PART = 4 * THREADS * PACK;

/* The columns of a flat tensor that begin at `first`. */
DEVICE Place flat_place(size_t first, size_t count)
{
    return {0, 0, (int)MIN(count - first, (size_t)PACK)};
}

struct Join {
    ReduceKind kind;

    DEVICE double operator()(double a, double b) const
    {
        return reduce_join(kind, a, b);
    }
};

/* One block adds its sum to the total at once; several leave theirs in `parts`. */
KERNEL reduce_kernel(ReduceArgs args, double *parts)
{
    Join join = {args.kind};
    double sum = 0;
    for (size_t first = my_item() * PACK; first < args.count;
         first += (size_t)gridDim.x * THREADS * PACK) {
        Pack values = load(as_row(args.values + first), flat_place(first, args.count));
        EACH (i) {
            sum = join(sum, reduce_term(args.kind, values[i]));
        }
    }
    sum = BlockTeam::join(sum, join);
    if (threadIdx.x == 0 && gridDim.x == 1) {
        *args.total = join(*args.total, sum);
    } else if (threadIdx.x == 0) {
        parts[blockIdx.x] = sum;
    }
}

KERNEL add_parts_kernel(const double *parts, int count, Join join, double *total)
{
    double sum = 0;
    for (int i = threadIdx.x; i < count; i += THREADS) {
        sum = join(sum, parts[i]);
    }
    sum = BlockTeam::join(sum, join);
    if (threadIdx.x == 0) {
        *total = join(*total, sum);
    }
}

/* Uses the start of the scratch memory. */
static void reduce(Stream *stream, const ReduceArgs *args)
{
    int count = (int)MIN(CEIL_DIV(args->count, VALUES_FOR_A_PART), (size_t)MOST_PARTS);
    double *parts = (double *)stream->scratch;
    launch(stream, reduce_kernel, BlockTeam::grid(count), *args, parts);
    if (count > 1) {
        launch(stream, add_parts_kernel, BlockTeam::grid(1), parts, count, Join{args->kind},
               args->total);
    }
}

/* AdamW's factors, worked out in doubles on the host. */
struct AdamwFactors {
    float gradient;
    float first[2];  /* of the old moment, and of the new term */
    float second[2]; /* likewise */
    float root;      /* corrects the second moment's */
    float epsilon;
    float step;
    float decay;
    float penalty;
};

KERNEL adamw_kernel(const __grid_constant__ AdamwArgs args, AdamwFactors by)
{
    size_t at = my_item() * PACK;
    if (at >= args.count) {
        return;
    }
    Place place = flat_place(at, args.count);
    Matrix weights = as_row(args.weights + at);
    Matrix first_moments = as_row(args.first_moments + at);
    Matrix second_moments = as_row(args.second_moments + at);
    Pack w = load(weights, place);
    Pack g = load(as_row(args.gradients + at), place) * by.gradient + w * by.penalty;
    Pack m = load(first_moments, place) * by.first[0] + g * by.first[1];
    Pack v = load(second_moments, place) * by.second[0] + g * by.second[1] * g;
    EACH (i) {
        w[i] -= by.decay * w[i] + by.step * m[i] / (sqrtf(v[i]) * by.root + by.epsilon);
    }
    store(weights, place, w);
    store(first_moments, place, m);
    store(second_moments, place, v);
}

static void adamw(Stream *stream, const AdamwArgs *args)
{
    AdamwFactors by = {(float)args->gradient_scale,
                       {(float)args->beta1, (float)(1 - args->beta1)},
                       {(float)args->beta2, (float)(1 - args->beta2)},
                       (float)(1 / sqrt(args->correction2)),
                       (float)args->epsilon,
                       (float)(args->rate / args->correction1),
                       (float)(args->rate * args->decay),
                       (float)args->penalty};
    launch(stream, adamw_kernel, over_items(CEIL_DIV(args->count, PACK)), *args, by);
}

KERNEL adadelta_kernel(const __grid_constant__ AdadeltaArgs args, float share)
{
    size_t at = my_item() * PACK;
    if (at >= args.count) {
        return;
    }
    Place place = flat_place(at, args.count);
    Matrix weights = as_row(args.weights + at);
    Matrix steps = as_row(args.squared_steps + at);
    Matrix gradients = as_row(args.squared_gradients + at);
    Pack w = load(weights, place);
    Pack g = load(as_row(args.gradients + at), place) * (float)args.gradient_scale +
             w * (float)args.penalty;
    Pack v = load(gradients, place) * (float)args.rho + g * share * g;
    Pack u = load(steps, place);
    Pack d;
    EACH (i) {
        d[i] = g[i] / sqrtf(v[i] + (float)args.epsilon) * sqrtf(u[i] + (float)args.epsilon);
    }
    store(weights, place, w - d * (float)args.rate);
    store(gradients, place, v);
    store(steps, place, u * (float)args.rho + d * share * d);
}

static void adadelta(Stream *stream, const AdadeltaArgs *args)
{
    launch(stream, adadelta_kernel, over_items(CEIL_DIV(args->count, PACK)), *args,
           (float)(1 - args->rho));
}

KERNEL add_noise_kernel(const __grid_constant__ AddNoiseArgs args)
{
    size_t at = my_item();
    if (at < args.count) {
        args.values[at] += args.deviation * noise_at(args.key, args.first + at);
    }
}

static void add_noise(Stream *stream, const AddNoiseArgs *args)
{
    launch(stream, add_noise_kernel, over_items(args->count), *args);
}

/* Also gives the factor on the gradients. */
KERNEL novograd_moment_kernel(const __grid_constant__ NovogradArgs args, double *number)
{
    double squares = args.squares * args.gradient_scale * args.gradient_scale;
    double v = *args.second_moment;
    v = v == 0 ? squares : args.beta2 * v + (1 - args.beta2) * squares;
    *args.second_moment = (float)v;
    *number = args.gradient_scale / (sqrt(v) + args.epsilon);
}

KERNEL novograd_kernel(const __grid_constant__ NovogradArgs args, const double *factor)
{
    size_t at = my_item() * PACK;
    if (at >= args.count) {
        return;
    }
    Place place = flat_place(at, args.count);
    Matrix weights = as_row(args.weights + at);
    Matrix moments = as_row(args.first_moments + at);
    Pack w = load(weights, place);
    Pack m = load(moments, place) * (float)args.beta1 +
             load(as_row(args.gradients + at), place) * (float)*factor + w * (float)args.decay;
    store(weights, place, w - m * (float)args.rate);
    store(moments, place, m);
}

static void novograd(Stream *stream, const NovogradArgs *args)
{
    double *number = (double *)stream->scratch;
    launch(stream, novograd_moment_kernel, Grid{dim3(1), dim3(1), 0}, *args, number);
    launch(stream, novograd_kernel, over_items(CEIL_DIV(args->count, PACK)), *args, number);
}

void install_update(Kernels *kernels)
{
    kernels->reduce = reduce;
    kernels->adamw = adamw;
    kernels->adadelta = adadelta;
    kernels->add_noise = add_noise;
    kernels->novograd = novograd;
}
