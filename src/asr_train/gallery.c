#include "asr_train/gallery.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "asr_train/chart.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/path.h"
#include "base/utf8.h"
#include "formats/npy.h"
#include "formats/png_file.h"
#include "models/espnet/family.h"

#define EPOCH_MARK ".ep."
#define HAN "han"
#define WORD_MARK "\u2581"

/* A layer's name must fit beside a row's, within the 255 bytes of a file's name. */
enum { MOST_NAME_BYTES = 128, MOST_PNG_BYTES = 1 << 28 };

typedef enum Kind { KIND_ATTENTION, KIND_CTC } Kind;

const char *const GALLERY_FOLDERS[GALLERY_FOLDER_COUNT] = {"att_ws", "ctc_prob"};
static const char *const TAG_ENDINGS[GALLERY_FOLDER_COUNT] = {"", "_ctc"};

typedef struct Sitting {
    const RunView *run;
    EventFile *events;
    Strings classes; /* as the pictures spell them */
} Sitting;

void gallery_name_row(const Utterance *row, Strings *names)
{
    AUTO_FREE char *id = row->stored ? string_copy(row->stored->id) : path_stem(row->written);
    AUTO_FREE char *safe = utf8_repair(id, strlen(id));
    safe[utf8_valid_length(safe, strnlen(safe, MOST_NAME_BYTES))] = '\0';
    for (char *next = safe; *next; next++) {
        if ((unsigned char)*next < ' ' || strchr("/\\:*?\"<>|", *next) ||
            (next == safe && *next == '.')) {
            *next = '_';
        }
    }
    char *name = string_copy(*safe ? safe : "_");
    for (int number = 2; strings_contain(names, name); number++) {
        free(name);
        name = string_format("%s-%d", safe, number);
    }
    array_push(names, name);
}

/* NULL if there is none. */
static const char *last_epoch_mark(const char *name)
{
    const char *last = NULL;
    for (const char *next = name; (next = strstr(next, EPOCH_MARK)); next++) {
        last = next;
    }
    return last;
}

/* Of the name of a picture that is of one among several encoders or voices, as "att2" and "ctc1"
 * are, or of the attention over encoders. 0 if the text does not start with one. */
static size_t part_length(const char *text)
{
    bool numbered = (string_starts_with(text, "att") || string_starts_with(text, "ctc")) &&
                    isdigit((unsigned char)text[3]);
    return numbered ? 4 : string_starts_with(text, HAN) ? strlen(HAN) : 0;
}

/* A file is SUBJECT.ep.EPOCH[.PART].png or .npy. Returns what follows the epoch. */
static const char *after_epoch(const char *mark)
{
    const char *digits = mark + strlen(EPOCH_MARK);
    return digits + strspn(digits, "0123456789");
}

int64_t gallery_epoch_of(const char *name)
{
    const char *mark = last_epoch_mark(name);
    if (!mark) {
        return 0;
    }
    const char *ending = after_epoch(mark);
    size_t part = *ending == '.' ? part_length(ending + 1) : 0;
    ending += part ? 1 + part : 0;
    bool known = string_equal(ending, ".png") || string_equal(ending, ".npy");
    return known ? strtoll(mark + strlen(EPOCH_MARK), NULL, 10) : 0;
}

/* The font has only ASCII, so any other token goes by its number. */
static void spell_classes(const Strings *tokens, Strings *spelled)
{
    array_reserve(spelled, tokens->count);
    for (size_t i = 0; i < tokens->count; i++) {
        const char *token =
            string_equal(tokens->items[i], "<space>") ? WORD_MARK : tokens->items[i];
        bool marked = string_starts_with(token, WORD_MARK);
        token += marked ? strlen(WORD_MARK) : 0;
        bool plain = utf8_ascii_length(token, strlen(token)) == strlen(token);
        array_push(spelled, plain ? string_format("%s%.16s", marked ? "_" : "", token)
                                  : string_format("#%zu", i));
    }
}

/* `part` may be empty. */
static bool show(EventFile *events, Kind kind, const char *subject, const char *part, int64_t step,
                 const Buffer *png, Error *error)
{
    AUTO_FREE char *tag = *part ? string_format("%s_%s", subject, part)
                                : string_format("%s%s", subject, TAG_ENDINGS[kind]);
    return !events || event_file_add_png(events, tag, step, clock_wall_seconds(), png, error);
}

static Canvas chart_of(const Sitting *sitting, Kind kind, const char *title, const Picture *picture,
                       const Tokens *labels)
{
    if (kind == KIND_CTC) {
        return chart_posteriors((Captions){title, "encoder frame", "probability"}, picture,
                                &sitting->classes);
    }
    bool of_taps = string_ends_with(picture->name, "_freq"); /* a filter across the channels */
    if (string_starts_with(picture->name, "encoder")) {
        return chart_heat((Captions){title, of_taps ? "tap" : "input frame", "output frame"},
                          picture, NULL);
    }
    AUTO(strings_free) Strings outputs = {0};
    for (size_t i = 0; i < labels->count; i++) {
        strings_add(&outputs, sitting->classes.items[labels->items[i]]);
    }
    strings_add(&outputs, "<eos>");
    const char *across = of_taps                            ? "tap"
                         : strstr(picture->name, "self")    ? "input token"
                         : string_equal(picture->name, HAN) ? "encoder"
                                                            : "encoder frame";
    return chart_heat((Captions){title, across, "output token"}, picture, &outputs);
}

static bool hang(const Sitting *sitting, Kind kind, const char *row_name, const Picture *picture,
                 const Tokens *labels, Error *error)
{
    const RunState *state = sitting->run->state;
    const char *part = picture->name[part_length(picture->name)] ? "" : picture->name;
    bool of_layer = *picture->name && !*part;
    AUTO_FREE char *folder = path_join(sitting->run->folder, GALLERY_FOLDERS[kind]);
    AUTO_FREE char *subject =
        of_layer ? string_format("%s.%s", row_name, picture->name) : string_copy(row_name);
    AUTO_FREE char *stem = string_format("%s/%s" EPOCH_MARK "%" PRId64 "%s%s", folder, subject,
                                         state->epoch, *part ? "." : "", part);
    AUTO_FREE char *png_path = string_format("%s.png", stem);
    AUTO_FREE char *npy_path = string_format("%s.npy", stem);
    AUTO_FREE char *title =
        string_format("%s%s%s, epoch %" PRId64, subject, *part ? ", " : "", part, state->epoch);
    Shape shape = picture->panels == 1
                      ? (Shape){2, {picture->rows, picture->cols}}
                      : (Shape){3, {picture->panels, picture->rows, picture->cols}};

    AUTO(canvas_free) Canvas canvas = chart_of(sitting, kind, title, picture, labels);
    AUTO(buffer_free) Buffer png = {0};
    return folder_make(folder, error) && canvas_save(&canvas, png_path, &png, error) &&
           (of_layer || npy_write(npy_path, &shape, picture->values, error)) &&
           show(sitting->events, kind, subject, part, state->step, &png, error);
}

static bool draw_row(const Sitting *sitting, const Utterance *row, const char *name, bool attention,
                     bool ctc, Error *error)
{
    const RunView *run = sitting->run;
    Example example = example_load(run->model, row, 0, (ExampleRecipe){.labels = true});
    Pictures pictures[GALLERY_FOLDER_COUNT] = {0};
    bool ok = true;
    if (example.problem || !example.features) {
        notice("%s:%d gets no picture: %s", row->list, row->line,
               example.problem ? example.problem : "it is too long for one pass");
    } else {
        ok = espnet_draw(run->model, run->graph, &example,
                         attention ? &pictures[KIND_ATTENTION] : NULL,
                         ctc ? &pictures[KIND_CTC] : NULL, error);
    }
    for (Kind kind = KIND_ATTENTION; kind <= KIND_CTC; kind++) {
        for (size_t i = 0; ok && i < pictures[kind].count; i++) {
            const Picture *picture = &pictures[kind].items[i];
            ok = hang(sitting, kind, name, picture,
                      picture->of_second_text ? &example.second_labels : &example.labels, error);
        }
        pictures_free(&pictures[kind]);
    }
    example_free(&example);
    return ok || FAIL_WITHIN(error, "the pictures of %s:%d", row->list, row->line);
}

bool gallery_draw(const RunView *run, json_object *arguments, EventFile *events, Error *error)
{
    int64_t attention = json_object_get_int64(json_member(arguments, "num_save_attention"));
    int64_t ctc = json_object_get_int64(json_member(arguments, "num_save_ctc"));
    int64_t count = MIN(MAX(attention, ctc), (int64_t)run->validation->utterances.count);
    Sitting sitting = {run, events};
    spell_classes(espnet_token_names(run->model), &sitting.classes);
    AUTO(strings_free) Strings names = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < count; i++) {
        const Utterance *row = &run->validation->utterances.items[i];
        gallery_name_row(row, &names);
        ok = draw_row(&sitting, row, names.items[i], i < attention, i < ctc, error);
    }
    strings_free(&sitting.classes);
    return ok;
}

static bool replay_file(EventFile *events, Kind kind, const char *folder, const char *name,
                        int64_t step, Error *error)
{
    AUTO_FREE char *path = path_join(folder, name);
    const char *mark = last_epoch_mark(name);
    const char *rest = after_epoch(mark) + 1;
    AUTO_FREE char *subject = string_slice(name, mark - name);
    AUTO_FREE char *part = string_slice(rest, part_length(rest));
    AUTO(buffer_free) Buffer png = {0};
    Error cause;
    if (!file_read(path, MOST_PNG_BYTES, &png, &cause) ||
        !png_measure(&png, &(int){0}, &(int){0})) {
        notice("warning: %s cannot be read as a picture, so TensorBoard goes without it", path);
        return true;
    }
    return show(events, kind, subject, part, step, &png, error);
}

bool gallery_replay(const RunView *run, EventFile *events, Error *error)
{
    bool ok = true;
    for (Kind kind = KIND_ATTENTION; ok && kind <= KIND_CTC; kind++) {
        AUTO_FREE char *folder = path_join(run->folder, GALLERY_FOLDERS[kind]);
        AUTO(strings_free) Strings names = {0};
        ok = !path_is_folder(folder) || folder_list(folder, &names, error);
        for (size_t i = 0; i < run->state->validations.count; i++) {
            const Validation *validation = &run->state->validations.items[i];
            for (size_t j = 0; ok && validation->epochs > 0 && j < names.count; j++) {
                const char *name = names.items[j];
                if (gallery_epoch_of(name) == validation->epochs &&
                    string_ends_with(name, ".png")) {
                    ok = replay_file(events, kind, folder, name, validation->step, error);
                }
            }
        }
    }
    return ok;
}
