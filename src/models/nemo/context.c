/* Attention contexts: [left, right] in frames, with -1 for no limit, or a list of those. */
#include <string.h>

#include "base/random.h"
#include "models/nemo/nemo.h"

#define SIZES "att_context_size"
#define CHANCES "att_context_probs"

enum { MOST_FRAMES = 1 << 20 };

typedef enum Style { STYLE_SLIDING, STYLE_CHUNKED, STYLE_LOCAL } Style;

static bool read_side(json_object *pair, size_t index, int *side)
{
    json_object *value = json_length(pair) == 2 ? json_object_array_get_idx(pair, index) : NULL;
    *side = json_object_get_int(value);
    return json_object_is_type(value, json_type_int) && *side >= -1 && *side <= MOST_FRAMES;
}

static bool read_reach(json_object *pair, Style style, Reach *reach, Error *error)
{
    int left;
    int right;
    if (!read_side(pair, 0, &left) || !read_side(pair, 1, &right)) {
        return FAIL(error, "it takes two numbers of frames, as in [70,1], or a list of such pairs");
    }
    if (style == STYLE_LOCAL && (left != right || left < 1)) {
        return FAIL(error, "it takes two equal sides above 0 with rel_pos_local_attn");
    }
    if (style != STYLE_CHUNKED || right < 0) {
        *reach = (Reach){left < 0 && right < 0 ? 0 : 1, left, right};
        return true;
    }
    int chunk = right + 1;
    *reach = (Reach){chunk, left < 0 ? -1 : left / chunk, 0};
    return left < 0 || left % chunk == 0 ||
           FAIL(error, "it has a left side of %d frames, which is no multiple of its chunk of %d",
                left, chunk);
}

static bool read_list(Encoder *encoder, json_object *sizes, Style style, bool training,
                      Error *error)
{
    bool nested = json_length(sizes) > 0 && json_length(json_object_array_get_idx(sizes, 0)) > 0;
    size_t count = nested ? json_length(sizes) : 1;
    for (size_t i = 0; i < count; i++) {
        Context context = {.chance = 1.0 / (double)count};
        json_object *pair = nested ? json_object_array_get_idx(sizes, i) : sizes;
        if (sizes && !read_reach(pair, style, &context.reach, error)) {
            return false;
        }
        array_push(&encoder->contexts, context);
    }
    /* NeMo would not restore such a model. */
    return !training || style != STYLE_CHUNKED || count > 1 ||
           encoder->contexts.items[0].reach.ahead == 0 ||
           FAIL(error, "it needs a right side of 0 or more with chunked_limited attention");
}

static void read_chances(Encoder *encoder, const Section *section)
{
    json_object *chances = section_get(section, CHANCES);
    if (json_length(chances) == 0) {
        return;
    }
    double sum = 0;
    bool valid = json_length(chances) == encoder->contexts.count;
    for (size_t i = 0; valid && i < encoder->contexts.count; i++) {
        double chance = json_object_get_double(json_object_array_get_idx(chances, i));
        encoder->contexts.items[i].chance = chance;
        sum += chance;
        valid = chance >= 0;
    }
    if (!valid || sum < 0.999 || sum > 1.001) {
        section_fail(section, CHANCES, "must give each context a chance, adding up to 1");
    }
}

void nemo_read_contexts(Encoder *encoder, const Section *section, bool local,
                        const Settings *settings)
{
    Style style =
        section_choice(section, "att_context_style", STYLE_SLIDING, "regular|chunked_limited");
    style = local ? STYLE_LOCAL : style;
    ConfigReader *reader = section->reader;
    const char *request = settings->att_context;
    Error error;
    if (request && !reader->failed) { /* the model that is saved keeps it */
        json_object *sizes = json_parse(request, strlen(request), &error);
        json_object_object_add(section->json, SIZES, sizes ? sizes : json_object_new_array());
        json_object_object_del(section->json, CHANCES);
    }
    if (read_list(encoder, section_get(section, SIZES), style, reader->training, &error)) {
        read_chances(encoder, section);
    } else if (request) {
        error_prefix(&error, "--att-context %s", request);
        section_fail_usage(section, error.message);
    } else {
        section_fail(section, SIZES, "is wrong: %s", error.message);
    }
}

Reach nemo_context(const Encoder *encoder, const Graph *g)
{
    const Context *context = encoder->contexts.items;
    const Context *last = context + encoder->contexts.count - 1;
    Random random = {.key = random_key(g->step_key, RANDOM_CONTEXT, 0)};
    double draw = random_uniform(&random);
    while (g->training && context < last && draw >= context->chance) {
        draw -= context->chance;
        context++;
    }
    return context->reach;
}
