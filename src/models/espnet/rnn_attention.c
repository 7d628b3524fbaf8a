#include "models/espnet/rnn_attention.h"

#include <math.h>
#include <stdio.h>

#include "nn/declare.h"

enum { MOST_WIDTH = 1 << 16, MOST_HEADS = 256, MOST_DEPTH = 256, MOST_REACH = 1 << 14 };

typedef enum Filter {
    FILTER_NONE,
    FILTER_PLAIN,
    FILTER_DEEP,    /* over several steps */
    FILTER_SUMMARY, /* into an LSTM */
    FILTER_GRADED,  /* each head reaches further than the one before */
} Filter;

typedef struct Type {
    Scoring scoring;
    Trace trace;
    Filter filter;
    bool several_heads;
    bool scaled_by_width; /* otherwise the scores are doubled */
} Type;

static const char type_names[] =
    "noatt|dot|add|location|coverage|coverage_location|location2d|location_recurrent|"
    "multi_head_dot|multi_head_add|multi_head_loc|multi_head_multi_res_loc";

static const Type types[] = {
    {SCORING_NONE},
    {SCORING_DOT},
    {SCORING_ADDITIVE},
    {SCORING_ADDITIVE, TRACE_LATEST, FILTER_PLAIN},
    {SCORING_ADDITIVE, TRACE_COVERAGE},
    {SCORING_ADDITIVE, TRACE_COVERAGE, FILTER_PLAIN},
    {SCORING_ADDITIVE, TRACE_LATEST, FILTER_DEEP},
    {SCORING_ADDITIVE, TRACE_LATEST, FILTER_SUMMARY},
    {SCORING_DOT, .several_heads = true, .scaled_by_width = true},
    {SCORING_ADDITIVE, .several_heads = true, .scaled_by_width = true},
    {SCORING_ADDITIVE, TRACE_LATEST, FILTER_PLAIN, .several_heads = true},
    {SCORING_ADDITIVE, TRACE_LATEST, FILTER_GRADED, .several_heads = true, .scaled_by_width = true},
};

enum { DEFAULT_TYPE = 1 };

const AttentionKeys ATTENTION_KEYS = {"atype", "adim",        "aheads",
                                      "awin",  "aconv_chans", "aconv_filts"};

typedef struct Plan {
    Type type;
    Module module;
    int frame_width;
    int state_width;
    int width;
    int heads;
    int depth;
    int cues;
    int reach;
} Plan;

/* Among several heads, a layer's name ends in its head's number. */
typedef struct Name {
    char text[32];
} Name;

static Name name_of(const Plan *plan, const char *layer, int head)
{
    Name name;
    snprintf(name.text, sizeof name.text, plan->type.several_heads ? "%s.%d" : "%s", layer, head);
    return name;
}

static Linear declare_layer(const Plan *plan, const char *layer, int head, int inputs, int outputs,
                            bool bias)
{
    Name name = name_of(plan, layer, head);
    return declare_linear(&plan->module, name.text, inputs, outputs, bias);
}

/* A layer that additive attention's kernel applies itself. */
static Linear declare_inner_layer(const Plan *plan, const char *layer, int head, int inputs,
                                  int outputs, bool bias)
{
    Linear inner = declare_layer(plan, layer, head, inputs, outputs, bias);
    inner.weight->parameter->spec.linear = false;
    return inner;
}

static void declare_projections(const Plan *plan, int number, RnnHead *head)
{
    int width = plan->width;
    if (plan->type.several_heads) {
        head->query = declare_layer(plan, "mlp_q", number, plan->state_width, width, true);
        head->key = declare_layer(plan, "mlp_k", number, plan->frame_width, width, false);
        head->value = declare_layer(plan, "mlp_v", number, plan->frame_width, width, false);
    } else {
        bool dot = plan->type.scoring == SCORING_DOT;
        head->key = declare_layer(plan, "mlp_enc", number, plan->frame_width, width, true);
        head->query = declare_layer(plan, "mlp_dec", number, plan->state_width, width, dot);
    }
}

static void declare_cues(const Plan *plan, int number, RnnHead *head)
{
    Filter filter = plan->type.filter;
    if (filter == FILTER_NONE) {
        /* Its bias is the same in every place, so it can go with the query, which has none. */
        Linear coverage = declare_inner_layer(plan, "wvec", number, 1, plan->width, true);
        head->additive.cue_weight = coverage.weight;
        head->query.bias = coverage.bias;
        return;
    }
    head->reach = filter == FILTER_GRADED ? plan->reach * (number + 1) / plan->heads : plan->reach;
    Conv form = {.time.taps = plan->depth, .band.taps = 2 * head->reach + 1};
    Name name = name_of(plan, "loc_conv", number);
    head->filter = declare_conv(&plan->module, name.text, form, 1, plan->cues, false).linear;
    if (filter == FILTER_SUMMARY) {
        head->summary =
            declare_rnn(&plan->module, "att_lstm", "", CELL_LSTM, plan->cues, plan->width, false);
    } else {
        head->additive.cue_weight =
            declare_inner_layer(plan, "mlp_att", number, plan->cues, plan->width, false).weight;
    }
}

static RnnHead declare_head(const Plan *plan, int number)
{
    RnnHead head = {0};
    if (plan->type.scoring != SCORING_NONE) {
        declare_projections(plan, number, &head);
    }
    if (plan->type.trace != TRACE_NONE) {
        declare_cues(plan, number, &head);
    }
    if (plan->type.scoring == SCORING_ADDITIVE) {
        head.additive.vector = declare_inner_layer(plan, "gvec", number, plan->width, 1, true);
    }
    return head;
}

/* A size that the type has no use for may be anything, as the default of aconv_chans is. */
static int read_size(const Section *arguments, const char *key, bool used, int fallback, int least,
                     int most)
{
    if (!used) {
        section_pass(arguments, key);
        return 1;
    }
    return section_int(arguments, key, fallback, least, most);
}

RnnAttention espnet_rnn_attention(const Blueprint *blueprint, const AttentionKeys *keys, int number,
                                  int frame_width, int state_width)
{
    const Section *arguments = blueprint->arguments;
    Type type = types[section_choice(arguments, keys->type, DEFAULT_TYPE, type_names)];
    bool filters = type.filter != FILTER_NONE;
    Module all = torch_module(blueprint->set, "att");
    Plan plan = {type, module_within(&all, "%d", number), frame_width, state_width};
    plan.width =
        read_size(arguments, keys->width, type.scoring != SCORING_NONE, 320, 1, MOST_WIDTH);
    plan.heads = read_size(arguments, keys->heads, type.several_heads, 4, 1, MOST_HEADS);
    plan.depth = read_size(arguments, keys->depth, type.filter == FILTER_DEEP, 5, 1, MOST_DEPTH);
    plan.cues = read_size(arguments, keys->cues, filters, REQUIRED, 1, ADDITIVE_MOST_CUES);
    plan.reach = read_size(arguments, keys->reach, filters, 100, 0, MOST_REACH);

    RnnAttention attention = {type.scoring, type.trace, plan.depth, .head_count = plan.heads};
    attention.sharpness = type.scaled_by_width ? 1 / sqrtf((float)plan.width) : 2;
    attention.heads = allocate(plan.heads, sizeof *attention.heads);
    for (int i = 0; i < plan.heads; i++) {
        attention.heads[i] = declare_head(&plan, i);
    }
    if (type.several_heads) {
        attention.output =
            declare_linear(&plan.module, "mlp_o", plan.heads * plan.width, frame_width, false);
    }
    return attention;
}
