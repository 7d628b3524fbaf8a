/* Curves over a run's steps, as SVG that stretches to any width while its text keeps its size. */
#pragma once

#include "base/strings.h"

typedef struct Mean {
    double steps; /* these two are sums */
    double values;
    int64_t count;
} Mean;

enum { HUE_OF_TRAINING = -1 };

/* However many values it is given, it keeps a few hundred means of equally many. */
typedef struct Series {
    char *name;
    int hue; /* from 0, or HUE_OF_TRAINING */
    bool dashed;
    ARRAY(Mean) means;
    int halvings;
} Series;

/* In the order of the steps. What is not finite is left out. */
void series_add(Series *series, int64_t step, double value);

typedef ARRAY(Series) Plot;

/* The series of that name, which is added if it is new. The pointer lasts until the next call. */
Series *plot_series(Plot *plot, const char *name, int hue, bool dashed);
void plot_free(Plot *plot);

typedef struct PlotFrame {
    const char *title;
    int64_t last_step;
    int64_t best_step; /* is marked, unless it is negative */
    bool percent;      /* the values are shares */
    bool may_be_logarithmic;
} PlotFrame;

/* A figure with a legend, or nothing if there are no values. */
void plot_write(Buffer *html, const Plot *plot, PlotFrame frame);
