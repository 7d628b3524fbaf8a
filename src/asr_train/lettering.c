#include "asr_train/lettering.h"

#include <math.h>
#include <string.h>

enum { BASELINE = 3, SPACING = 3, SPACE_WIDTH = 2, CURVE_PIECES = 4 };

/* Each glyph is its character and then strokes, with spaces between them. A point is two
 * hexadecimal digits, across and up: the baseline is at 3, small letters reach a, and capitals d.
 * A point after ~ only pulls the line, as the control of a quadratic curve. */
/* clang-format off */
static const char *const GLYPHS[] = {
    " ",                            "!0d06 03",                     "\"0d0a 3d3a",
    "#3d13 6d43 0a7a 0676",         "$6b~5c3c~0c~0838~68~6434~1405 3e32",
    "%1d~3d~39~09~0d1d 7d13 77~97~93~63~6777",
    "&832a~1d3d~6d~5a28~07~0333~6378",                              "'0d0a",
    "(3e~0b~0431",                  ")0e~3b~3401",                  "*3d37 0c68 6c08",
    "+3a34 0767",                   ",141301",                      "-0747",
    ".03 04",                       "/4d02",                        "03d~6d~63~03~0d3d",
    "11b3d33 0363",                 "20b~1d3d~6d~69460363",         "30c~1d3d~6d~6828~68~6333~1304",
    "4535d0666",                    "55d1d08~1939~69~6333~1304",
    "65d~0d07~0333~63~6939~1907",   "70d6d23",
    "838~08~0d~6d~6838~08~03~63~6838",
    "913~6369~6d3d~0d~0737~5769",   ":03 04 09 0a",                 ";141301 19 1a",
    "<6a0764",                      "=0969 0565",                   ">0a6704",
    "?0c~1d3d~5d~5a3826 23",        "@69~3a~2555656965~95~9d~0d~0252",
    "A034d83 1676",                 "B030d3d~6d~683808 38~78~733303",
    "C7c~6d4d~0d~0343~6374",        "D030d3d~7d~733303",            "E6d0d0363 0858",
    "F6d0d03 0858",                 "G7c~6d4d~0d~0343~63747848",    "H030d 737d 0878",
    "I0d2d 1d13 0323",              "J4d46~4323~0305",              "K030d 6d07 2963",
    "L0d0363",                      "M030d458d83",                  "N030d737d",
    "O4d~8d~83~03~0d4d",            "P030d3d~6d~673707",            "Q4d~8d~83~03~0d4d 5582",
    "R030d3d~6d~683808 3863",       "S6c~5d3d~0d~0938~67~6333~1304",
    "T0d8d 4d43",                   "U0d07~03~73777d",              "V0d438d",
    "W0d235b83ad",                  "X0d73 7d03",                   "Y0d488d 4843",
    "Z0d7d0373",                    "[3e0e0131",                    "\\0d42",
    "]0e3e3101",                    "^093d69",                      "_0161",
    "`0d2b",                        "a1a3a~5a5853 5737~07~0323~4355",
    "b0d03 08~1a3a~6a~6333~1305",   "c59~4a3a~0a~0333~4354",        "d6d63 68~5a3a~0a~0333~5365",
    "e0767~6a3a~0a~0333~5364",      "f4d~1d1b13 0a4a",
    "g6a63~6030~2011 68~5a3a~0a~0434~5466",                         "h0d03 08~1a3a~5a5853",
    "i0a03 0d",                     "j2a22~2000 2d",                "k0d03 5a06 2753",
    "l0d03",                        "m0a03 08~1a2a~4a4843 48~5a6a~8a8883",
    "n0a03 08~1a3a~5a5853",         "o3a~6a~63~03~0a3a",            "p0a00 08~1a3a~6a~6333~1305",
    "q6a60 68~5a3a~0a~0333~5365",   "r0a03 08~1a4a",
    "s59~4a2a~0a~07~56~5323~1304",  "t1c15~1343 0a4a",              "u0a05~0323~4355 5a53",
    "v0a336a",                      "w0a234963 638a",               "x0a53 5a03",
    "y0a33 6a21~2000",              "z0a5a0353",                    "{4e~2e2b~2808~2824~2141",
    "|0e00",                        "}0e~2e2b~2848~2824~2101",      "~07~1a~5568",
};
/* clang-format on */

static const char BOX[] = "030d6d6303";

static const char *strokes_of(unsigned char byte)
{
    if ((byte & 0xC0) == 0x80) { /* it continues a character */
        return NULL;
    }
    return byte >= ' ' && byte <= '~' ? GLYPHS[byte - ' '] + 1 : BOX;
}

static int digit_value(char digit)
{
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

static Point point_at(const char *digits)
{
    return (Point){digit_value(digits[0]), digit_value(digits[1])};
}

static int advance_of(const char *strokes)
{
    int width = *strokes ? 0 : SPACE_WIDTH;
    for (; *strokes; strokes += 2) {
        strokes += strspn(strokes, " ~");
        width = MAX(width, digit_value(*strokes));
    }
    return width + SPACING;
}

int lettering_width(const char *text)
{
    int width = 0;
    for (; *text; text++) {
        const char *strokes = strokes_of(*text);
        width += strokes ? advance_of(strokes) : 0;
    }
    return MAX(width - SPACING, 0);
}

static Point between(Point from, Point to, double part)
{
    return (Point){from.x + part * (to.x - from.x), from.y + part * (to.y - from.y)};
}

/* Reads one stroke, and returns what follows it. */
static const char *trace(const char *stroke, Points *path)
{
    array_push(path, point_at(stroke));
    for (stroke += 2; *stroke && *stroke != ' '; stroke += 2) {
        if (*stroke != '~') {
            array_push(path, point_at(stroke));
            continue;
        }
        Point start = path->items[path->count - 1];
        Point control = point_at(++stroke);
        /* Between two controls, the line passes half way. */
        Point end =
            stroke[2] == '~' ? between(control, point_at(stroke + 3), 0.5) : point_at(stroke + 2);
        for (int piece = 1; piece <= CURVE_PIECES; piece++) {
            double part = (double)piece / CURVE_PIECES;
            array_push(path,
                       between(between(start, control, part), between(control, end, part), part));
        }
    }
    return stroke + (*stroke == ' ');
}

void lettering_draw(Canvas *canvas, Point place, const char *text, Lettering style)
{
    /* On whole pixels, upright and level strokes are sharp. */
    place = (Point){round(place.x), round(place.y)};
    int start = -(lettering_width(text) * (int)style.anchor / 2);
    for (; *text; text++) {
        const char *strokes = strokes_of(*text);
        for (const char *next = strokes; next && *next;) {
            AUTO(points_free) Points path = {0};
            next = trace(next, &path);
            for (size_t i = 0; i < path.count; i++) {
                double along = start + path.items[i].x;
                double up = path.items[i].y - BASELINE - LETTER_HEIGHT / 2.0;
                path.items[i] = style.upwards ? (Point){place.x - up, place.y - along}
                                              : (Point){place.x + along, place.y - up};
            }
            canvas_stroke(canvas, path.items, path.count, style.bold ? 1.7 : 1.15, style.colour);
        }
        start += strokes ? advance_of(strokes) : 0;
    }
}
