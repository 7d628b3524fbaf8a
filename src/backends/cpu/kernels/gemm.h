/* What gemm's four paths share. All give the same bytes. */
#pragma once

#include "backends/cpu/kernels/product.h"

#define gemm_finish LEVELED(gemm_finish)
#define gemm_pack_panel LEVELED(gemm_pack_panel)
#define gemm_write_memo LEVELED(gemm_write_memo)
#define gemm_can_read_memo LEVELED(gemm_can_read_memo)
#define gemm_from_memo LEVELED(gemm_from_memo)
#define gemm_has_few_rows LEVELED(gemm_has_few_rows)
#define gemm_few_rows LEVELED(gemm_few_rows)
#define gemm_needs_no_packing LEVELED(gemm_needs_no_packing)
#define gemm_unpacked LEVELED(gemm_unpacked)

/* Applies the epilogue to a rectangle of c that holds a b, while it is still in cache. */
void gemm_finish(const GemmArgs *args, int row, int col, int rows, int cols);

/* Lays out TILE_COLS of the product's columns, from `col`, as [depth, TILE_COLS]. */
void gemm_pack_panel(Matrix b, bool transposed, int col, float *to);

/* Some tens of rows against weights that many products share. */
void gemm_write_memo(Stream *stream, const GemmArgs *args);
bool gemm_can_read_memo(const GemmArgs *args);
void gemm_from_memo(Stream *stream, const GemmArgs *args);

/* A few rows against weights that are stored [out, in], as in decoding. */
bool gemm_has_few_rows(const GemmArgs *args);
void gemm_few_rows(Stream *stream, const GemmArgs *args);

/* A few rows against weights that are stored [in, out]. */
bool gemm_needs_no_packing(const GemmArgs *args);
void gemm_unpacked(Stream *stream, const GemmArgs *args);
