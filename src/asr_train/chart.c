#include "asr_train/chart.h"

#include <math.h>

#include "asr_train/lettering.h"
#include "report/ticks.h"

enum { INK = 0x222222, FAINT_INK = 0x555555, GRID = 0xe6e6e6, GREY = 0xa0a0a0, WHITE = 0xffffff };

/* In pixels. */
enum {
    LEFT_MARGIN = 84,
    RIGHT_MARGIN = 24,
    TOP_MARGIN = 48,
    BOTTOM_MARGIN = 56,
    TICK = 4,
    GAP = 8,
    LINE_HEIGHT = 14,
    TICK_DISTANCE = 56, /* at the least */
    SWATCH = 24,
    SCALE_WIDTH = 68, /* of a heat map's key, with its numbers */
};

enum { MOST_MARKED_POINTS = 60, PANELS_IN_A_ROW = 4 };

/* A class that never reaches this would lie on the axis. */
static const float LEAST_VISIBLE = 0.004f;

static const Colour HUES[] = {0x1f63b5, 0xd9590b, 0x1d8a4a, 0xb52a6f,
                              0x6c48b8, 0x0d8a96, 0x9a7209, 0xc42f2f};

/* The values at its two ends, and their pixels. */
typedef struct Axis {
    double from;
    double to;
    int start;
    int end;
} Axis;

/* `y` starts at the top. */
typedef struct Plot {
    Canvas *canvas;
    Axis x;
    Axis y;
} Plot;

static double place_on(Axis axis, double value)
{
    return axis.start + (value - axis.from) / (axis.to - axis.from) * (axis.end - axis.start);
}

static Point place_in(const Plot *plot, Point point)
{
    return (Point){place_on(plot->x, point.x), place_on(plot->y, point.y)};
}

static double tick_step(Axis axis, bool whole)
{
    return round_step(fabs(axis.to - axis.from) * TICK_DISTANCE / (axis.end - axis.start), whole);
}

static void mark_row(const Plot *plot, double value, const char *text)
{
    int y = (int)lround(place_on(plot->y, value));
    canvas_fill(plot->canvas, plot->x.start - TICK, y, TICK, 1, FAINT_INK);
    lettering_draw(plot->canvas, (Point){plot->x.start - GAP, y}, text,
                   (Lettering){FAINT_INK, ANCHOR_END});
}

static void mark_column(const Plot *plot, double value, const char *text)
{
    int x = (int)lround(place_on(plot->x, value));
    canvas_fill(plot->canvas, x, plot->y.end, 1, TICK + 1, FAINT_INK);
    lettering_draw(plot->canvas, (Point){x, plot->y.end + 2 * GAP}, text,
                   (Lettering){FAINT_INK, ANCHOR_MIDDLE});
}

static void mark_columns(const Plot *plot)
{
    int64_t step = (int64_t)tick_step(plot->x, true);
    for (int64_t i = (int64_t)ceil(plot->x.from / (double)step) * step; (double)i <= plot->x.to;
         i += step) {
        AUTO_FREE char *text = string_format("%.0f", (double)i);
        mark_column(plot, (double)i, text);
    }
}

/* Rules a line at each tick up to `highest`. */
static void rule_rows(const Plot *plot, double highest)
{
    double step = tick_step(plot->y, false);
    for (int64_t i = (int64_t)ceil(plot->y.to / step); (double)i * step <= highest; i++) {
        double value = (double)i * step;
        AUTO_FREE char *text = string_format("%g", value);
        canvas_fill(plot->canvas, plot->x.start, (int)lround(place_on(plot->y, value)),
                    plot->x.end - plot->x.start, 1, GRID);
        mark_row(plot, value, text);
    }
}

static void draw_axes(const Plot *plot, Captions captions, int left_margin)
{
    Axis x = plot->x;
    Axis y = plot->y;
    canvas_fill(plot->canvas, x.start, y.start, 1, y.end - y.start, FAINT_INK);
    canvas_fill(plot->canvas, x.start, y.end, x.end - x.start, 1, FAINT_INK);
    mark_columns(plot);
    lettering_draw(plot->canvas, (Point){(x.start + x.end) / 2.0, y.end + 5 * GAP}, captions.across,
                   (Lettering){INK, ANCHOR_MIDDLE});
    lettering_draw(plot->canvas, (Point){x.start - left_margin + 2 * GAP, (y.start + y.end) / 2.0},
                   captions.up, (Lettering){INK, ANCHOR_MIDDLE, .upwards = true});
}

static Canvas titled_canvas(const char *title, int width, int height)
{
    Canvas canvas = canvas_new(width, height);
    lettering_draw(&canvas, (Point){LEFT_MARGIN, 2.5 * GAP}, title, (Lettering){INK, .bold = true});
    return canvas;
}

static void draw_line(const Plot *plot, const Points *points, double pen, Colour colour)
{
    AUTO(points_free) Points places = {0};
    for (size_t i = 0; i < points->count; i++) {
        array_push(&places, place_in(plot, points->items[i]));
    }
    canvas_stroke(plot->canvas, places.items, places.count, pen, colour);
}

static Colour colour_of(const Curve *curve)
{
    return colour_between(HUES[curve->hue % COUNT_OF(HUES)], WHITE, curve->pale ? 0.55 : 0);
}

static void fit_axes(Plot *plot, const Curve *curves, size_t count)
{
    Point least = {INFINITY, INFINITY};
    Point most = {-INFINITY, -INFINITY};
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < curves[i].points->count; j++) {
            Point point = curves[i].points->items[j];
            least = (Point){fmin(least.x, point.x), fmin(least.y, point.y)};
            most = (Point){fmax(most.x, point.x), fmax(most.y, point.y)};
        }
    }
    if (least.x > most.x) {
        least = most = (Point){0, 0};
    }
    double across = fmax(0.03 * (most.x - least.x), 0.25);
    /* A level curve needs some room too. */
    double up = fmax(0.05 * (most.y - least.y), fmax(1e-3 * fabs(most.y), 1e-3));
    plot->x.from = least.x - across;
    plot->x.to = most.x + across;
    plot->y.from = most.y + up;
    plot->y.to = least.y - up;
}

static void draw_curve(const Plot *plot, const Curve *curve, Point legend)
{
    Colour colour = colour_of(curve);
    draw_line(plot, curve->points, 2, colour);
    for (size_t i = 0; curve->points->count <= MOST_MARKED_POINTS && i < curve->points->count;
         i++) {
        Point place = place_in(plot, curve->points->items[i]);
        canvas_stroke(plot->canvas, &place, 1, 6, colour);
    }
    canvas_stroke(plot->canvas, (Point[]){legend, {legend.x + SWATCH, legend.y}}, 2, 3, colour);
    legend.x += SWATCH + GAP;
    lettering_draw(plot->canvas, legend, curve->name, (Lettering){INK});
}

Canvas chart_curves(Captions captions, const Curve *curves, size_t count)
{
    int legend_width = 0;
    for (size_t i = 0; i < count; i++) {
        int width = curves[i].points->count ? lettering_width(curves[i].name) : 0;
        legend_width = MAX(legend_width, 2 * SWATCH + GAP + width);
    }
    Canvas canvas;
    Plot plot = {&canvas, {.start = LEFT_MARGIN, .end = 700}, {.start = TOP_MARGIN, .end = 460}};
    canvas = titled_canvas(captions.title, plot.x.end + legend_width + RIGHT_MARGIN,
                           plot.y.end + BOTTOM_MARGIN);
    fit_axes(&plot, curves, count);
    rule_rows(&plot, plot.y.from);
    draw_axes(&plot, captions, LEFT_MARGIN);
    Point legend = {plot.x.end + SWATCH, plot.y.start + GAP};
    for (size_t i = 0; i < count; i++) {
        if (curves[i].points->count) {
            draw_curve(&plot, &curves[i], legend);
            legend.y += LINE_HEIGHT + GAP;
        }
    }
    return canvas;
}

/* From dark to light, so that it also reads in grey. What is not a number is dark. */
static Colour heat_of(double part)
{
    static const Colour STOPS[] = {0x1b1240, 0x33498f, 0x238a8d, 0x63c563, 0xfdea45};
    const int last = COUNT_OF(STOPS) - 1;
    double place = fmin(fmax(part, 0), 1) * last;
    int stop = MIN((int)place, last - 1);
    return colour_between(STOPS[stop], STOPS[stop + 1], place - stop);
}

static float highest_of(const float *values, int rows, int cols, int stride)
{
    float highest = 0;
    for (int row = 0; row < rows; row++) {
        for (int col = 0; col < cols; col++) {
            highest = fmaxf(highest, values[(size_t)row * stride + col]);
        }
    }
    return highest;
}

static void draw_key(const Plot *plot, double highest)
{
    int left = plot->x.end + GAP;
    int height = plot->y.end - plot->y.start;
    for (int y = 0; y < height; y++) {
        canvas_fill(plot->canvas, left, plot->y.start + y, GAP, 1, heat_of(1 - (double)y / height));
    }
    AUTO_FREE char *text = string_format("%.2g", highest);
    Lettering style = {FAINT_INK};
    lettering_draw(plot->canvas, (Point){left + GAP + TICK, plot->y.start + TICK}, text, style);
    lettering_draw(plot->canvas, (Point){left + GAP + TICK, plot->y.end - TICK}, "0", style);
}

/* A pixel that covers several cells shows the highest, so that no narrow peak is lost. */
static void draw_cells(const Plot *plot, const float *values, int rows, int cols)
{
    int width = plot->x.end - plot->x.start;
    int height = plot->y.end - plot->y.start;
    int across = MIN(cols, width);
    int down = MIN(rows, height);
    float highest = highest_of(values, rows, cols, cols);
    for (int i = 0; i < down; i++) {
        int row = i * rows / down;
        int top = i * height / down;
        for (int j = 0; j < across; j++) {
            int col = j * cols / across;
            int left = j * width / across;
            float value = highest_of(values + (size_t)row * cols + col, (i + 1) * rows / down - row,
                                     (j + 1) * cols / across - col, cols);
            canvas_fill(plot->canvas, plot->x.start + left, plot->y.start + top,
                        (j + 1) * width / across - left, (i + 1) * height / down - top,
                        heat_of(value / highest));
        }
    }
    draw_key(plot, highest);
}

static void mark_rows(const Plot *plot, int rows, const Strings *names)
{
    int step = names ? 1 : (int)tick_step(plot->y, true);
    for (int row = 0; row < rows; row += step) {
        AUTO_FREE char *number = string_format("%d", row);
        mark_row(plot, row, names ? names->items[row] : number);
    }
}

Canvas chart_heat(Captions captions, const Picture *picture, const Strings *row_names)
{
    enum { LEAST_HEIGHT = 320, MOST_HEIGHT = 900 };
    int rows = picture->rows;
    bool named = row_names && row_names->count >= (size_t)rows && rows * LINE_HEIGHT <= MOST_HEIGHT;
    int margin = LEFT_MARGIN - 2 * GAP;
    for (int row = 0; named && row < rows; row++) {
        margin = MAX(margin, lettering_width(row_names->items[row]) + 5 * GAP);
    }
    int width = picture->panels == 1 ? 640 : 320;
    int height = MAX(named ? rows * LINE_HEIGHT : 0, LEAST_HEIGHT);
    int across = margin + width + SCALE_WIDTH;
    int down = LINE_HEIGHT + height + BOTTOM_MARGIN;
    Canvas canvas =
        titled_canvas(captions.title, across * MIN(picture->panels, PANELS_IN_A_ROW),
                      TOP_MARGIN - GAP + down * CEIL_DIV(picture->panels, PANELS_IN_A_ROW));
    for (int panel = 0; panel < picture->panels; panel++) {
        int left = panel % PANELS_IN_A_ROW * across + margin;
        int top = panel / PANELS_IN_A_ROW * down + TOP_MARGIN - GAP + LINE_HEIGHT;
        Plot plot = {&canvas,
                     {-0.5, picture->cols - 0.5, left, left + width},
                     {-0.5, rows - 0.5, top, top + height}};
        draw_axes(&plot, captions, margin);
        mark_rows(&plot, rows, named ? row_names : NULL);
        draw_cells(&plot, picture->values + (size_t)panel * rows * picture->cols, rows,
                   picture->cols);
        if (picture->panels > 1) {
            AUTO_FREE char *name = string_format("head %d", panel + 1);
            lettering_draw(&canvas, (Point){left + width / 2.0, top - GAP - 2}, name,
                           (Lettering){INK, ANCHOR_MIDDLE});
        }
    }
    return canvas;
}

static Colour class_colour(int token)
{
    return token == 0 ? GREY : HUES[token % COUNT_OF(HUES)];
}

/* Names the likeliest class but the blank, wherever that changes. */
static void name_peaks(const Plot *plot, const Picture *picture, const Strings *names)
{
    enum { LEVELS = 3 };
    double ends[LEVELS] = {0}; /* of the last name on each level */
    int before = 0;
    for (int frame = 0; frame < picture->rows; frame++) {
        const float *values = picture->values + (size_t)frame * picture->cols;
        int best = 0;
        for (int token = 1; token < picture->cols; token++) {
            best = values[token] > values[best] ? token : best;
        }
        if (best != 0 && best != before) {
            double x = place_on(plot->x, frame);
            double half = lettering_width(names->items[best]) / 2.0;
            int level = 0;
            while (level < LEVELS - 1 && x - half < ends[level] + TICK) {
                level++;
            }
            ends[level] = x + half;
            Point place = {x, place_on(plot->y, 1) - LINE_HEIGHT * (level + 1)};
            lettering_draw(plot->canvas, place, names->items[best],
                           (Lettering){class_colour(best), ANCHOR_MIDDLE});
        }
        before = best;
    }
}

Canvas chart_posteriors(Captions captions, const Picture *picture, const Strings *class_names)
{
    Canvas canvas = titled_canvas(captions.title, 1280, 440);
    Plot plot = {&canvas,
                 {-0.5, picture->rows - 0.5, LEFT_MARGIN, canvas.width - RIGHT_MARGIN},
                 {1.16, -0.02, TOP_MARGIN - GAP, canvas.height - BOTTOM_MARGIN}};
    rule_rows(&plot, 1.001);
    draw_axes(&plot, captions, LEFT_MARGIN);
    for (int token = 0; token < picture->cols; token++) {
        const float *values = picture->values + token;
        if (highest_of(values, picture->rows, 1, picture->cols) < LEAST_VISIBLE) {
            continue;
        }
        AUTO(points_free) Points points = {0};
        for (int frame = 0; frame < picture->rows; frame++) {
            array_push(&points, (Point){frame, fmax(values[(size_t)frame * picture->cols], 0)});
        }
        draw_line(&plot, &points, token == 0 ? 1.2 : 1.8, class_colour(token));
    }
    name_peaks(&plot, picture, class_names);
    Point legend = {plot.x.end - lettering_width("blank"), 2.5 * GAP};
    lettering_draw(&canvas, legend, "blank", (Lettering){INK});
    canvas_fill(&canvas, (int)legend.x - GAP - SWATCH, (int)legend.y, SWATCH, 2, GREY);
    return canvas;
}
