/* Complex numbers in double precision, and the matrices of them that each frequency bin has. */
#pragma once

#include "backends/cuda/kernels/teams.cuh"

struct Complex {
    double re;
    double im;
};

DEVICE Complex operator+(Complex a, Complex b)
{
    return {a.re + b.re, a.im + b.im};
}

DEVICE Complex operator-(Complex a, Complex b)
{
    return {a.re - b.re, a.im - b.im};
}

DEVICE Complex operator*(Complex a, double b)
{
    return {a.re * b, a.im * b};
}

DEVICE Complex operator*(Complex a, Complex b)
{
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

DEVICE Complex conjugate(Complex a)
{
    return {a.re, -a.im};
}

DEVICE Complex reciprocal(Complex a)
{
    return conjugate(a) * (1 / (a.re * a.re + a.im * a.im));
}

/* sum + a b, written so that it compiles to four fused operations. */
DEVICE Complex plus_product(Complex sum, Complex a, Complex b)
{
    return {sum.re + a.re * b.re - a.im * b.im, sum.im + a.re * b.im + a.im * b.re};
}

DEVICE Complex get_pair(const Matrix &matrix, int row, int index)
{
    return {get(matrix, row, 2 * index), get(matrix, row, 2 * index + 1)};
}

DEVICE void put_pair(const Gradient &to, int row, int index, Complex value)
{
    put(to, row, 2 * index, value.re);
    put(to, row, 2 * index + 1, value.im);
}

/* One sequence in one bin, and a place in its matrix. */
struct Cell {
    int sequence;
    int bin;
    int row;
    int col;
};

DEVICE Complex &entry(const BinMatrices &matrices, Cell at, int row, int col)
{
    return *(Complex *)bin_entry(matrices, at.sequence, row, col, at.bin);
}

DEVICE void put_entry(const BinGradient &to, Cell at, Complex value)
{
    Complex &target = entry(to.matrices, at, at.row, at.col);
    target = to.add ? target + value : value;
}

DEVICE Complex trace(const BinMatrices &square, Cell at)
{
    Complex sum = {};
    for (int i = 0; i < square.rows; i++) {
        sum = sum + entry(square, at, i, i);
    }
    return sum;
}

/* The cells of so many sequences, rows, columns and bins, numbered with the bins innermost. */
struct Cells {
    int count;
    int rows;
    int cols;
    int bins;

    HOST_DEVICE size_t total() const
    {
        return (size_t)count * rows * cols * bins;
    }

    /* Past the last, its sequence is `count` or more. */
    DEVICE Cell operator[](size_t index) const
    {
        size_t place = index / bins;
        return {(int)(place / cols / rows), (int)(index % bins), (int)(place / cols % rows),
                (int)(place % cols)};
    }
};

HOST_DEVICE inline Cells cells_of(const BinMatrices &matrices)
{
    return {matrices.count, matrices.rows, matrices.cols, matrices.bins};
}

/* A thread for each entry; none if the matrices are absent. */
inline Grid over_entries(const BinMatrices &matrices)
{
    return over_items(matrices.data ? cells_of(matrices).total() : 0);
}

DEVICE bool my_entry(const BinMatrices &matrices, Cell &at)
{
    at = cells_of(matrices)[my_item()];
    return at.sequence < matrices.count;
}
