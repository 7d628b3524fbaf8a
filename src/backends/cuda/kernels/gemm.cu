/* Matrix products: cuBLAS, with its operands narrowed before it and the epilogue after. */
#include "backends/cuda/kernels/functions.cuh"

KERNEL convert_kernel(Matrix from, Matrix to)
{
    Place place;
    if (my_place(to.rows, to.cols, place)) {
        store(to, place, load(from, place));
    }
}

KERNEL epilogue_kernel(const __grid_constant__ GemmArgs args, bool has_product)
{
    Place place;
    if (!my_place(args.c.rows, args.c.cols, place)) {
        return;
    }
    Pack sum = (has_product ? load(args.c, place) : splat(0)) + load_or(args.bias, place, 0);
    if (args.pre_activation.data) {
        store(args.pre_activation, place, sum);
        /* As it was rounded, since that is what the output is remade from. */
        sum = load(args.pre_activation, place);
    }
    store(args.c, place,
          activated_for(args.c.dtype, args.activation, sum) + load_or(args.residual, place, 0));
}

/* An operand, seen as `lines` runs along the depth: the rows of a, or the columns of b. */
struct Operand {
    Matrix matrix;
    bool lines_are_rows;
    int lines;
    int depth;

    /* How many lines fit into so much scratch memory, if they need any. */
    int lines_at_a_time(DType precision, size_t bytes) const
    {
        size_t fitting = bytes / sizeof(uint16_t) / ROUND_UP((size_t)depth, PACK) / PACK * PACK;
        return matrix.dtype == precision ? lines : (int)MAX(fitting, (size_t)PACK);
    }

    Matrix part(Stream *stream, Carver scratch, int first, int count) const
    {
        Matrix from = lines_are_rows ? window(matrix, first, 0, count, depth)
                                     : window(matrix, 0, first, depth, count);
        if (from.dtype == stream->precision) {
            return from;
        }
        Matrix to = scratch.matrix(from.rows, from.cols, stream->precision);
        if (scratch_holds(stream, scratch)) {
            launch(stream, convert_kernel, over_packs(to.rows, to.cols), from, to);
        }
        return to;
    }
};

/* cuBLAS has only old and slow kernels for a size that is no multiple of eight, so a long one, such
 * as a vocabulary, goes in two parts. */
static int next_part(int most, int left)
{
    constexpr int LONG = 1024;
    int part = MIN(most, left);
    return part > LONG ? part / PACK * PACK : part;
}

/* The two operands have half of the scratch memory each. */
static void multiply(Stream *stream, const GemmArgs *args, int start, int depth, bool add)
{
    Matrix c = args->c;
    Matrix a_run = args->transpose_a ? window(args->a, start, 0, depth, c.rows)
                                     : window(args->a, 0, start, c.rows, depth);
    Matrix b_run = args->transpose_b ? window(args->b, 0, start, c.cols, depth)
                                     : window(args->b, start, 0, depth, c.cols);
    Operand a = {a_run, !args->transpose_a, c.rows, depth};
    Operand b = {b_run, args->transpose_b, c.cols, depth};
    size_t half = stream->scratch_bytes / 2;
    int rows = a.lines_at_a_time(stream->precision, half);
    int cols = b.lines_at_a_time(stream->precision, half);
    Products product = {{}, {}, {}, args->transpose_a, args->transpose_b, add, 1};
    for (int col = 0, width = 0; col < c.cols; col += width) {
        width = next_part(cols, c.cols - col);
        product.b = b.part(stream, Carver{(char *)stream->scratch, half}, col, width);
        for (int row = 0; row < c.rows; row += rows) {
            int height = MIN(rows, c.rows - row);
            product.a = a.part(stream, scratch_of(stream), row, height);
            product.c = window(c, row, col, height, width);
            blas_multiply(stream, &product);
        }
    }
}

static void gemm(Stream *stream, const GemmArgs *args)
{
    if (args->c.rows == 0 || args->c.cols == 0) {
        return;
    }
    /* A weight's gradient is as deep as the batch is long. It is narrowed in runs that leave room
     * for a fair number of lines. */
    constexpr int FAIR_LINES = 256;
    int depth = gemm_depth(args);
    bool narrowed = args->a.dtype != stream->precision || args->b.dtype != stream->precision;
    int run = narrowed ? (int)(stream->scratch_bytes / 2 / sizeof(uint16_t) / FAIR_LINES) : depth;
    /* The depth matters only along the rows of a, and a sum in bf16 would be rounded twice. */
    bool splits_depth = !args->transpose_a && args->c.dtype == DTYPE_F32;
    for (int start = 0, part = 0; start < depth; start += part) {
        part = splits_depth ? next_part(run, depth - start) : MIN(run, depth - start);
        multiply(stream, args, start, part, args->add || start > 0);
    }
    bool finished = depth > 0 && !args->bias && args->activation == ACTIVATION_NONE &&
                    !args->pre_activation.data && !args->residual.data;
    if (!finished && !args->add) {
        launch(stream, epilogue_kernel, over_packs(args->c.rows, args->c.cols), *args, depth > 0);
    }
}

void install_gemm(Kernels *kernels)
{
    kernels->gemm = gemm;
}
