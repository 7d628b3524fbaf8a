/* Times the CPU kernels on the shapes of whisper-tiny, FastConformer and Qwen3, against the
 * multiply-add peak that is measured with the same instructions and threads. Every figure is the
 * best of its repeats. The peak is the best seen so far, and is tried again between repeats,
 * because a processor's clock drifts. */
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "backends/cpu/cpu.h"
#include "base/clock.h"
#include "base/random.h"

enum { WIDTH = 384, HEADS = 6, FRAMES = 1500, VOCABULARY = 51865, MOST_SEQUENCES = 16 };
enum { QWEN_WIDTH = 2048, QWEN_KEY_WIDTH = 1024, QWEN_HEADS = 16 };
enum { FIRST_PEAK_TRIES = 100 };

#define SLAB_BYTES ((size_t)1 << 30)
/* Decoding finds its operands in no cache, so those jobs cycle through copies that fill this. */
#define COLD_BYTES ((size_t)256 << 20)

typedef enum Kind { KIND_GEMM, KIND_ATTENTION, KIND_ATTENTION_BACKWARD } Kind;

typedef struct Job {
    Kind kind;
    const char *form; /* for gemm: N or T for a and for b, and then G for a GELU layer's epilogue
                       * or M for a memo; for attention, a part of the name */
    int sizes[3];     /* rows, columns and depth; or sequences, queries and keys */
    bool cold;
    bool relative;
    Reach reach;
    bool qwen; /* its grouped heads */
} Job;

static const Job jobs[] = {
    {KIND_GEMM, "NT", {6000, 384, 384}},
    {KIND_GEMM, "NN", {6000, 384, 384}},
    {KIND_GEMM, "TN", {384, 384, 6000}},
    {KIND_GEMM, "NT", {6000, 1536, 384}},
    {KIND_GEMM, "NTG", {6000, 1536, 384}},
    {KIND_GEMM, "NN", {6000, 384, 1536}},
    {KIND_GEMM, "TN", {1536, 384, 6000}},
    {KIND_GEMM, "NT", {6000, 384, 1536}},
    {KIND_GEMM, "NN", {6000, 1536, 384}},
    {KIND_GEMM, "TN", {384, 1536, 6000}},
    {KIND_GEMM, "NT", {12000, 384, 240}},
    {KIND_GEMM, "TN", {384, 240, 12000}},
    {KIND_GEMM, "NT", {6000, 384, 1152}},
    {KIND_GEMM, "NN", {6000, 1152, 384}},
    {KIND_GEMM, "TN", {384, 1152, 6000}},
    {KIND_GEMM, "NT", {128, VOCABULARY, 384}},
    {KIND_GEMM, "NN", {128, 384, VOCABULARY}},
    {KIND_GEMM, "TN", {VOCABULARY, 384, 128}},
    {KIND_GEMM, "NT", {200, 1536, 384}, .cold = true},
    {KIND_GEMM, "NT", {30, 1536, 384}, .cold = true},
    {KIND_GEMM, "NT", {1, VOCABULARY, 384}, .cold = true},
    {KIND_GEMM, "NT", {8, VOCABULARY, 384}, .cold = true},
    {KIND_GEMM, "NT", {16, VOCABULARY, 384}, .cold = true},
    {KIND_GEMM, "NT", {1, 384, 384}, .cold = true},
    {KIND_GEMM, "NT", {1, 384, 1536}, .cold = true},
    {KIND_GEMM, "NT", {8, 1536, 384}, .cold = true},
    {KIND_ATTENTION, "", {4, FRAMES, FRAMES}},
    {KIND_ATTENTION_BACKWARD, "", {4, FRAMES, FRAMES}},
    {KIND_ATTENTION, "", {4, 32, FRAMES}},
    {KIND_ATTENTION_BACKWARD, "", {4, 32, FRAMES}},
    {KIND_ATTENTION, "", {1, 1, FRAMES}, .cold = true},
    {KIND_ATTENTION, "", {8, 1, FRAMES}, .cold = true},
    /* The steps of a prediction network's LSTM, forward and backward. */
    {KIND_GEMM, "NTM", {5, 2560, 640}},
    {KIND_GEMM, "NNM", {5, 640, 2560}},
    {KIND_GEMM, "NTM", {16, 2560, 640}},
    {KIND_GEMM, "NNM", {16, 640, 2560}},
    {KIND_GEMM, "NTM", {32, 2560, 640}},
    {KIND_GEMM, "NNM", {32, 640, 2560}},
    /* The same of ESPnet's usual encoder. */
    {KIND_GEMM, "NTM", {30, 1280, 320}},
    {KIND_GEMM, "NNM", {30, 320, 1280}},
    {KIND_ATTENTION, " relative", {5, 150, 150}, .relative = true},
    {KIND_ATTENTION_BACKWARD, " relative", {5, 150, 150}, .relative = true},
    {KIND_ATTENTION, " streaming", {1, 14, 84}, .relative = true, .reach = {14, 5, 0}},
    {KIND_ATTENTION, " local", {1, 20000, 20000}, .relative = true, .reach = {1, 128, 128}},
    {KIND_ATTENTION, " qwen", {8, 64, 64}, .reach = {1, -1, 0}, .qwen = true},
    {KIND_ATTENTION_BACKWARD, " qwen", {8, 64, 64}, .reach = {1, -1, 0}, .qwen = true},
    {KIND_ATTENTION, " qwen", {2, 600, 600}, .reach = {1, -1, 0}, .qwen = true},
    {KIND_ATTENTION_BACKWARD, " qwen", {2, 600, 600}, .reach = {1, -1, 0}, .qwen = true},
    {KIND_ATTENTION, " qwen", {8, 1, 200}, .cold = true, .qwen = true},
};

typedef struct Bench {
    Backend backend;
    const char *only;
    int64_t repeats;
    bool json;
    double peak; /* operations a second */
    float *slab;
    size_t used;
} Bench;

/* A job's arguments, and the work in one call. */
typedef struct Call {
    GemmArgs gemm;
    AttentionBackwardArgs attention;
    int32_t spans[4][MOST_SEQUENCES];
    double operations;
    size_t streamed_floats; /* the weights, or the keys and values */
    int copies;
} Call;

static Matrix take(Bench *bench, int rows, int cols, int copies)
{
    float *data = bench->slab + bench->used;
    size_t count = (size_t)rows * cols * copies;
    bench->used += ROUND_UP(count, 64);
    /* Real digits matter, because a processor runs faster on zeros; but a short cycle will do. */
    const size_t cycle = 100003;
    Random random = {.key = bench->used};
    for (size_t i = 0; i < count; i++) {
        data[i] = i < cycle ? (float)(2 * random_uniform(&random) - 1) : data[i - cycle];
    }
    return (Matrix){data, rows, cols, cols, DTYPE_F32};
}

static int copies_for(const Job *job, size_t floats)
{
    return job->cold ? (int)CEIL_DIV(COLD_BYTES, floats * sizeof(float)) : 1;
}

static void prepare_gemm(Bench *bench, const Job *job, Call *call)
{
    int rows = job->sizes[0];
    int cols = job->sizes[1];
    int depth = job->sizes[2];
    call->operations = 2.0 * rows * cols * depth;
    call->streamed_floats = (size_t)cols * depth;
    call->copies = copies_for(job, call->streamed_floats);
    GemmArgs *args = &call->gemm;
    args->transpose_a = job->form[0] == 'T';
    args->transpose_b = job->form[1] == 'T';
    args->a = args->transpose_a ? take(bench, depth, rows, 1) : take(bench, rows, depth, 1);
    args->b = args->transpose_b ? take(bench, cols, depth, call->copies)
                                : take(bench, depth, cols, call->copies);
    args->c = take(bench, rows, cols, 1);
    if (job->form[2] == 'G') {
        args->bias = take(bench, 1, cols, 1).data;
        args->activation = ACTIVATION_GELU;
        args->pre_activation = take(bench, rows, cols, 1);
    } else if (job->form[2] == 'M') {
        args->memo.data =
            take(bench, 1, (int)(gemm_memo_bytes(depth, cols) / sizeof(float)), 1).data;
        bench->backend.kernels.gemm(bench->backend.stream, args);
        args->memo.written = true;
    }
}

static Spans equal_spans(int count, int length, int32_t *starts, int32_t *lengths)
{
    for (int i = 0; i < count; i++) {
        starts[i] = i * length;
        lengths[i] = length;
    }
    return (Spans){count, length, starts, lengths};
}

/* The pairs of a query and a key that are in reach, and the least and greatest distance of one. */
static double count_pairs(const Job *job, int *least, int *most)
{
    int keys = job->sizes[2];
    double pairs = 0;
    for (int position = keys - job->sizes[1]; position < keys; position++) {
        KeyRange seen = keys_in_reach(job->reach, position, keys);
        *most = MAX(*most, position - seen.begin);
        *least = MIN(*least, position - (seen.end - 1));
        pairs += seen.end - seen.begin;
    }
    return job->sizes[0] * pairs;
}

static void prepare_terms(Bench *bench, Call *call, int least, int most)
{
    RelativeTerms *terms = &call->attention.forward.relative;
    terms->most = most;
    terms->table = take(bench, most - least + 1, WIDTH, 1);
    terms->content_bias = take(bench, HEADS, WIDTH / HEADS, 1);
    terms->position_bias = take(bench, HEADS, WIDTH / HEADS, 1);
    call->attention.dtable.matrix = take(bench, terms->table.rows, WIDTH, 1);
}

static void prepare_attention(Bench *bench, const Job *job, Call *call)
{
    const Backend *backend = &bench->backend;
    int queries = job->sizes[0] * job->sizes[1];
    int keys = job->sizes[0] * job->sizes[2];
    int width = job->qwen ? QWEN_WIDTH : WIDTH;
    int key_width = job->qwen ? QWEN_KEY_WIDTH : WIDTH;
    bool backward = job->kind == KIND_ATTENTION_BACKWARD;
    int products = job->relative ? (backward ? 8 : 3) : (backward ? 5 : 2);
    int least = 0;
    int most = 0;
    call->operations = products * 2.0 * count_pairs(job, &least, &most) * width;
    call->streamed_floats = (size_t)2 * keys * key_width;
    call->copies = copies_for(job, call->streamed_floats);
    AttentionArgs *args = &call->attention.forward;
    *args = (AttentionArgs){
        .heads = job->qwen ? QWEN_HEADS : HEADS, .scale = 0.125f, .reach = job->reach};
    if (job->relative) {
        prepare_terms(bench, call, least, most);
    }
    args->queries = equal_spans(job->sizes[0], job->sizes[1], call->spans[0], call->spans[1]);
    args->keys = equal_spans(job->sizes[0], job->sizes[2], call->spans[2], call->spans[3]);
    args->q = take(bench, queries, width, 1);
    args->k = take(bench, keys, key_width, call->copies);
    args->v = take(bench, keys, key_width, call->copies);
    args->y = take(bench, queries, width, 1);
    args->log_sums = take(bench, queries, args->heads, 1).data;
    size_t bytes = MAX(backend->kernels.attention_workspace(backend->stream, args, false),
                       backend->kernels.attention_workspace(backend->stream, args, true));
    args->workspace = take(bench, 1, (int)(bytes / sizeof(float)), 1).data;
    if (backward) {
        backend->kernels.attention(backend->stream, args);
        call->attention.dy = take(bench, queries, width, 1);
        call->attention.dq.matrix = take(bench, queries, width, 1);
        call->attention.dk.matrix = take(bench, keys, key_width, 1);
        call->attention.dv.matrix = take(bench, keys, key_width, 1);
    }
}

static void to_next_copy(Matrix *matrix)
{
    matrix->data = (float *)matrix->data + (ptrdiff_t)matrix->rows * matrix->cols;
}

static double seconds_per_call(const Backend *backend, Kind kind, Call call)
{
    double start = clock_seconds();
    for (int copy = 0; copy < call.copies; copy++) {
        if (kind == KIND_GEMM) {
            backend->kernels.gemm(backend->stream, &call.gemm);
            to_next_copy(&call.gemm.b);
        } else if (kind == KIND_ATTENTION) {
            backend->kernels.attention(backend->stream, &call.attention.forward);
            to_next_copy(&call.attention.forward.k);
            to_next_copy(&call.attention.forward.v);
        } else {
            backend->kernels.attention_backward(backend->stream, &call.attention);
        }
    }
    return (clock_seconds() - start) / call.copies;
}

static void measure_peak(Bench *bench)
{
    double start = clock_seconds();
    double operations = cpu_spin(&bench->backend);
    bench->peak = fmax(bench->peak, operations / (clock_seconds() - start));
}

static void run_job(Bench *bench, const Job *job)
{
    const char *const kernels[] = {"gemm ", "attention", "attention_backward"};
    AUTO_FREE char *name = string_format("%s%s %dx%dx%d", kernels[job->kind], job->form,
                                         job->sizes[0], job->sizes[1], job->sizes[2]);
    if (bench->only && !strstr(name, bench->only)) {
        return;
    }
    Call call = {0};
    bench->used = 0;
    (job->kind == KIND_GEMM ? prepare_gemm : prepare_attention)(bench, job, &call);
    double seconds = INFINITY;
    for (int repeat = 0; repeat < bench->repeats; repeat++) {
        measure_peak(bench);
        seconds = fmin(seconds, seconds_per_call(&bench->backend, job->kind, call));
    }
    double peak = bench->peak;
    double rate = call.operations / seconds;
    double gigabytes = 1e-9 * sizeof(float) * call.streamed_floats / seconds;
    if (bench->json) {
        printf("{\"backend\": \"%s\", \"name\": \"%s\", \"seconds\": %.4g, \"gflops\": %.1f, "
               "\"peak_gflops\": %.1f, \"share\": %.3f",
               bench->backend.description, name, seconds, rate / 1e9, peak / 1e9, rate / peak);
        printf(job->cold ? ", \"gb_per_second\": %.1f}\n" : "}\n", gigabytes);
    } else {
        printf("%-40s %9.3f %8.1f %7.1f %5.0f%%", name, seconds * 1e3, rate / 1e9, peak / 1e9,
               100 * rate / peak);
        printf(job->cold ? " %6.1f\n" : "\n", gigabytes);
    }
}

static bool parse_count(const char *text, int64_t *count, Error *error)
{
    return (parse_integer(text, count) && *count >= 1 && *count <= INT16_MAX) ||
           FAIL(error, "'%s' is not a count", text);
}

static bool open_bench(int argc, char **argv, Bench *bench, Error *error)
{
    static const struct option options[] = {
        {"level", required_argument, NULL, 'l'},   {"threads", required_argument, NULL, 't'},
        {"repeats", required_argument, NULL, 'r'}, {"only", required_argument, NULL, 'o'},
        {"json", no_argument, NULL, 'j'},          {0},
    };
    const char *level = NULL;
    int64_t threads = 0;
    int option;
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1 && option != '?') {
        if (option == 'l') {
            level = optarg;
        } else if (option == 'o') {
            bench->only = optarg;
        } else if (option == 'j') {
            bench->json = true;
        } else if (!parse_count(optarg, option == 't' ? &threads : &bench->repeats, error)) {
            return false;
        }
    }
    if (option == '?' || optind < argc) {
        return FAIL(error, "usage: bench_kernels [--level NAME] [--threads N] [--repeats N] "
                           "[--only PART_OF_NAME] [--json]");
    }
    if (!cpu_open(&(BackendRequest){"cpu", (int)threads, level}, &bench->backend, error)) {
        return false;
    }
    bench->slab = bench->backend.reserve(bench->backend.stream, SLAB_BYTES);
    return bench->slab || FAIL(error, "out of memory");
}

int main(int argc, char **argv)
{
    Bench bench = {.repeats = 10};
    Error error;
    if (!open_bench(argc, argv, &bench, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    if (!bench.json) {
        printf("%-40s %9s %8s %7s %6s %6s\n", bench.backend.description, "ms", "GFLOP/s", "peak",
               "share", "GB/s");
    }
    for (int i = 0; i < FIRST_PEAK_TRIES; i++) {
        measure_peak(&bench);
    }
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        run_job(&bench, &jobs[i]);
    }
    bench.backend.unreserve(bench.backend.stream, bench.slab, SLAB_BYTES);
    bench.backend.close(bench.backend.stream);
    return 0;
}
