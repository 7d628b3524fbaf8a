#include "formats/mvn_file.h"

#include <math.h>
#include <string.h>

#include "base/counted.h"
#include "base/files.h"
#include "base/utf8.h"

enum { MOST_BYTES = 16 << 20 };

#define BLANKS " \t\r\n"

/* "" at the end. */
static const char *next_word(char **rest)
{
    char *word = *rest + strspn(*rest, BLANKS);
    *rest = word + strcspn(word, BLANKS);
    if (**rest) {
        *(*rest)++ = '\0';
    }
    return word;
}

/* Reads a component's sizes and settings, and then the numbers between its brackets. */
static bool read_vector(char **rest, const char *component, MvnVector *vector, Error *error)
{
    if (vector->count > 0) {
        return FAIL(error, "it has more than one %s", component);
    }
    double value;
    const char *word = next_word(rest);
    while (parse_real(word, &value) || string_equal(word, "<LearnRateCoef>")) {
        word = next_word(rest);
    }
    if (!string_equal(word, "[")) {
        return FAIL(error, "%s has no list of numbers", component);
    }
    while (!string_equal(word = next_word(rest), "]")) {
        if (!word[0]) {
            return FAIL(error, "it ends in the middle of %s", component);
        }
        if (!parse_real(word, &value) || !isfinite((float)value)) {
            return FAIL(error, "%s holds %.40s, which is not a finite number", component, word);
        }
        array_push(vector, (float)value);
    }
    return true;
}

static bool parse(char *rest, Mvn *mvn, Error *error)
{
    MvnVector splice = {0};
    bool ok = true;
    for (const char *word; ok && (word = next_word(&rest))[0];) {
        if (string_equal(word, "<AddShift>")) {
            ok = mvn->scales.count == 0 ? read_vector(&rest, word, &mvn->shifts, error)
                                        : FAIL(error, "its <AddShift> follows its <Rescale>");
        } else if (string_equal(word, "<Rescale>")) {
            ok = read_vector(&rest, word, &mvn->scales, error);
        } else if (string_equal(word, "<Splice>")) { /* FunASR stacks by its own settings */
            ok = read_vector(&rest, word, &splice, error);
        } else if (!string_equal(word, "<Nnet>") && !string_equal(word, "</Nnet>") &&
                   !string_equal(word, "<!EndOfComponent>")) {
            ok = FAIL(error, "expected <AddShift> or <Rescale> as text, and not %.40s", word);
        }
    }
    free(splice.items);
    return ok && ((mvn->shifts.count > 0 && mvn->shifts.count == mvn->scales.count) ||
                  FAIL(error, "it has %s in <AddShift> and %zu in <Rescale>",
                       counted(mvn->shifts.count, "number").text, mvn->scales.count));
}

bool mvn_read(const char *path, Mvn *mvn, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    if (!file_read(path, MOST_BYTES, &text, error)) {
        return false;
    }
    buffer_append_string(&text, "\n");
    if (strlen(text.data) < text.length) {
        return FAIL(error, "%s: it is not text; Kaldi's nnet-copy --binary=false makes it so",
                    path);
    }
    return parse(text.data + utf8_mark_length(text.data), mvn, error) ||
           FAIL_WITHIN(error, "%s", path);
}

static void format_vector(Buffer *text, const char *component, const MvnVector *vector)
{
    buffer_printf(text, "%s %zu %zu\n<LearnRateCoef> 0 [", component, vector->count, vector->count);
    for (size_t i = 0; i < vector->count; i++) {
        buffer_printf(text, " %.9g", vector->items[i]);
    }
    buffer_append_string(text, " ]\n");
}

bool mvn_write(const char *path, const Mvn *mvn, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    buffer_printf(&text, "<Nnet>\n<Splice> %zu %zu\n[ 0 ]\n", mvn->shifts.count, mvn->shifts.count);
    format_vector(&text, "<AddShift>", &mvn->shifts);
    format_vector(&text, "<Rescale>", &mvn->scales);
    buffer_append_string(&text, "</Nnet>\n");
    return file_write(path, text.data, text.length, error);
}

void mvn_free(Mvn *mvn)
{
    free(mvn->shifts.items);
    free(mvn->scales.items);
    *mvn = (Mvn){0};
}
