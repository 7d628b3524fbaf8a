/* ESPnet's e2e_asr_mulenc: each input has an RNN encoder, a CTC head and an attention, and one
 * decoder weighs their contexts with a further attention. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "models/espnet/hybrid.h"
#include "models/espnet/losses.h"
#include "models/espnet/rnn_decoder.h"
#include "models/espnet/rnn_encoder.h"
#include "models/espnet/search.h"

enum { MOST_WEIGHT = 1000000 };

typedef struct Branch {
    SpeechEncoder *encoder;
    bool thins_features;
    CtcHead ctc;
    int loss; /* the gauges of its head alone, if CTC is trained */
    int errors;
    char loss_name[24];
    char errors_name[24];
} Branch;

typedef struct MultiEncoder {
    Branch branches[MAX_INPUTS];
    double training_weights[MAX_INPUTS]; /* of the CTC heads; they add up to 1 */
    double decoding_weights[MAX_INPUTS];
} MultiEncoder;

static Branch *branch_at(const Espnet *espnet, int index)
{
    return &((MultiEncoder *)espnet->own)->branches[index];
}

/* The arguments as one encoder has them, with its item of each list. The caller puts `json`. */
static Section arguments_of(const Section *all, int index, int count)
{
    Section own = {all->reader, json_object_new_object()};
    snprintf(own.prefix, sizeof own.prefix, "encoder %d's ", index + 1);
    json_object_object_foreach(all->json, key, value)
    {
        bool listed = json_length(value) == (size_t)count;
        json_object *item = listed ? json_object_array_get_idx(value, index) : value;
        json_object_object_add(own.json, key, json_object_get(item));
    }
    return own;
}

/* False if there is nothing to scale. */
static bool scale_to_one(double *weights, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++) {
        sum += weights[i];
    }
    for (int i = 0; i < count && sum > 0; i++) {
        weights[i] /= sum;
    }
    return sum > 0;
}

static void read_weights(const Section *all, const Section *streams, int count, const char *key,
                         double *weights)
{
    for (int i = 0; i < count; i++) {
        weights[i] = section_real(&streams[i], key, 1, 0, MOST_WEIGHT);
    }
    if (!scale_to_one(weights, count)) {
        section_fail(all, key, "needs a weight above 0");
    }
}

static void declare_encoders(Espnet *espnet, const Blueprint *blueprint, const Section *streams)
{
    SpeechEncoder **link = &espnet->encoder;
    for (int i = 0; i < espnet->input_count; i++) {
        Blueprint own = *blueprint;
        own.input_size = espnet->input_sizes[i];
        RnnShape shape = rnn_shape_of_encoder(&streams[i]);
        rnn_read_strides(&streams[i], &shape);
        branch_at(espnet, i)->thins_features = shape.strides[0] > 1;
        AUTO_FREE char *prefix = string_format("enc.%d", i);
        *link = branch_at(espnet, i)->encoder = rnn_encoder_declare(&own, prefix, &shape);
        link = &(*link)->next;
    }
}

/* A shared head also has the first encoder's dropout for all. */
static void declare_heads(Espnet *espnet, const Blueprint *blueprint, const Section *streams)
{
    MultiEncoder *own = espnet->own;
    bool shared = section_flag(blueprint->arguments, "share_ctc", false);
    block_declare(blueprint->set);
    Module all = torch_module(blueprint->set, "ctc");
    int width = espnet->encoder->width;
    for (int i = 0; i < espnet->input_count; i++) {
        if (shared && i > 0) {
            own->branches[i].ctc = own->branches[0].ctc;
            continue;
        }
        Module module = module_within(&all, "%d", i);
        Linear output = declare_linear(&module, "ctc_lo", width, espnet->classes, true);
        float rate = (float)section_real(&streams[i], "dropout_rate", 0, 0, 0.99);
        own->branches[i].ctc = ctc_head_new(output, BLANK, rate);
    }
}

_Static_assert(sizeof(Terms) / sizeof(int) + (size_t)2 * MAX_INPUTS <= MAX_LOSSES,
               "each encoder has room for two gauges");

static void declare_gauges(Espnet *espnet)
{
    Model *model = &espnet->model;
    for (int i = 0; i < espnet->input_count; i++) {
        Branch *branch = branch_at(espnet, i);
        snprintf(branch->loss_name, sizeof branch->loss_name, "ctc%d_loss", i + 1);
        snprintf(branch->errors_name, sizeof branch->errors_name, "ctc%d_cer", i + 1);
        branch->loss = espnet_add_gauge(model, branch->loss_name);
        branch->errors = espnet_add_gauge(model, branch->errors_name);
    }
}

static void declare(Espnet *espnet, const Blueprint *blueprint)
{
    const Section *arguments = blueprint->arguments;
    int count = espnet->input_count;
    MultiEncoder *own = espnet->own = allocate(1, sizeof *own);
    Section streams[MAX_INPUTS];
    for (int i = 0; i < count; i++) {
        streams[i] = arguments_of(arguments, i, count);
    }
    declare_encoders(espnet, blueprint, streams);
    declare_heads(espnet, blueprint, streams);
    espnet->decoder = rnn_decoder_for_streams(blueprint, espnet->encoder->width, streams, count);
    espnet_declare_losses(espnet, arguments);
    espnet_choose_fills(espnet, arguments);
    if (espnet->terms.ctc != ABSENT) {
        declare_gauges(espnet);
        read_weights(arguments, streams, count, "weights_ctc_train", own->training_weights);
        read_weights(arguments, streams, count, "weights_ctc_dec", own->decoding_weights);
    }
    for (int i = 0; i < count; i++) {
        json_object_put(streams[i].json);
    }
}

/* The first encoder is closed as any model's is. */
static void close_method(Espnet *espnet)
{
    for (int i = 1; espnet->own && i < espnet->input_count; i++) {
        SpeechEncoder *encoder = branch_at(espnet, i)->encoder;
        encoder->close(encoder);
    }
}

/* enc.1.X is a plain model's enc.X, ctc.1.X its ctc.X, and att.1.X its att.0.X. */
static char *plain_name(const Espnet *espnet, const char *name)
{
    static const char *const MODULES[][2] = {
        {"enc.", "enc"}, {"ctc.", "ctc"}, {"att.", "att.0"}, {"dec.att.", "dec.att.0"}};
    for (size_t i = 0; i < COUNT_OF(MODULES); i++) {
        if (string_starts_with(name, MODULES[i][0])) {
            char *rest;
            long number = strtol(name + strlen(MODULES[i][0]), &rest, 10);
            return number < espnet->input_count ? string_format("%s%s", MODULES[i][1], rest) : NULL;
        }
    }
    return string_copy(name);
}

static void count(const Espnet *espnet, Example *example)
{
    hybrid_count(espnet, example);
    for (int i = 0; espnet->terms.ctc != ABSENT && i < espnet->input_count; i++) {
        const Branch *branch = branch_at(espnet, i);
        espnet_set_count(example, branch->loss, 1);
        espnet_set_count(example, branch->errors, example->counts[espnet->terms.ctc_errors]);
    }
}

static Streams encode(const Espnet *espnet, Graph *g, const Streams *features, Pictures *pictures)
{
    Streams encoded = {.count = features->count};
    for (int i = 0; i < encoded.count; i++) {
        const SpeechEncoder *encoder = branch_at(espnet, i)->encoder;
        const Encoded *input = &features->items[i];
        encoded.items[i] = encoder->run(encoder, g, input->frames, input->sequences, pictures);
    }
    return encoded;
}

/* The model's figures take the head's by its weight, and its own gauges take them whole. */
static void add_head_losses(const Espnet *espnet, Graph *g, int index, const Scored *scored,
                            const Loss *losses)
{
    const MultiEncoder *own = espnet->own;
    const Branch *branch = &own->branches[index];
    float weight = (float)own->training_weights[index];
    CtcTerm term = {&branch->ctc, weight, losses[espnet->terms.ctc], &losses[branch->errors],
                    &losses[branch->loss]};
    float wrong = (float)add_ctc_term(espnet, g, term, scored);
    add_to_total(g, weight * wrong, losses[espnet->terms.ctc_errors]);
}

static void add_losses(const Espnet *espnet, Graph *g, const Streams *encoded,
                       const Example *examples, const Loss *losses)
{
    Scored scored[MAX_INPUTS] = {0};
    for (int i = 0; i < encoded->count; i++) {
        scored[i] = gather_scored(g, &encoded->items[i], examples);
    }
    if (scored[0].count == 0) {
        return;
    }
    if (espnet->terms.attention != ABSENT) {
        add_attention_losses(espnet, g, scored, losses);
    }
    for (int i = 0; espnet->terms.ctc != ABSENT && i < encoded->count; i++) {
        add_head_losses(espnet, g, i, &scored[i], losses);
    }
}

static void draw(const Espnet *espnet, Graph *g, const Streams *encoded, const Example *example,
                 Pictures *attention, Pictures *ctc)
{
    const Tokens *labels = &example->labels;
    Scored scored[MAX_INPUTS];
    for (int i = 0; i < encoded->count; i++) {
        scored[i] = (Scored){encoded->items[i], &labels, 1};
    }
    if (attention && espnet->terms.attention != ABSENT) {
        draw_attention(espnet, g, scored, attention);
    }
    for (int i = 0; ctc && espnet->terms.ctc != ABSENT && i < encoded->count; i++) {
        draw_ctc(g, &branch_at(espnet, i)->ctc, &encoded->items[i], ctc);
        Picture *picture = &ctc->items[ctc->count - 1];
        free(picture->name);
        picture->name = string_format("ctc%d", i + 1);
    }
}

static bool parse_weights(const Strings *words, int count, double *weights, Error *error)
{
    if (words->count != (size_t)count) {
        return FAIL_USAGE(error, "--weights-ctc-dec needs a weight for each of the %d encoders",
                          count);
    }
    for (int i = 0; i < count; i++) {
        char *end;
        weights[i] = strtod(words->items[i], &end);
        if (*end || end == words->items[i] || !(weights[i] >= 0 && weights[i] <= MOST_WEIGHT)) {
            return FAIL_USAGE(error, "--weights-ctc-dec takes numbers from 0 to %d, and not %s",
                              MOST_WEIGHT, words->items[i]);
        }
    }
    return scale_to_one(weights, count) ||
           FAIL_USAGE(error, "--weights-ctc-dec needs a weight above 0");
}

/* Among equals the earlier stays ahead. */
static void add_search_head(Search *search, SearchHead head)
{
    int place = search->head_count++;
    for (; place > 0 && head.weight > search->heads[place - 1].weight; place--) {
        search->heads[place] = search->heads[place - 1];
    }
    search->heads[place] = head;
}

static void warn_of_espnets_faults(const Espnet *espnet)
{
    const char *joining = json_object_get_string(json_member(espnet->arguments, "han_type"));
    if (string_equal(joining, "noatt")) {
        notice("warning: as in ESPnet, --han-type noatt gives every token the context of the "
               "first; dot and add follow the speech");
    }
    for (int i = 0; i < espnet->input_count; i++) {
        if (branch_at(espnet, i)->thins_features) {
            notice("warning: encoder %d's --subsample starts with a factor above 1, with which "
                   "ESPnet's asr_recog.py fails on several encoders; Stapes decodes it",
                   i + 1);
        }
    }
}

static bool open_search(Espnet *espnet, const Settings *settings, Error *error)
{
    MultiEncoder *own = espnet->own;
    Search *search = espnet->search;
    const Strings *given = &settings->weights_ctc_dec;
    if (!hybrid_open_search(espnet, settings, error)) {
        return false;
    }
    if (settings->command == COMMAND_TRAIN) {
        warn_of_espnets_faults(espnet);
    }
    if (search->rules.ctc_weight == 0) {
        return given->count == 0 ||
               FAIL_USAGE(error, "--weights-ctc-dec has no effect on a search without CTC");
    }
    if (given->count > 0 &&
        !parse_weights(given, espnet->input_count, own->decoding_weights, error)) {
        return false;
    }
    search->head_count = 0;
    for (int i = 0; i < espnet->input_count; i++) {
        double weight = own->decoding_weights[i];
        if (weight > 0) {
            add_search_head(search, (SearchHead){&own->branches[i].ctc, i, weight});
        }
        if (weight > 0 && own->training_weights[i] == 0) {
            notice("warning: encoder %d has no weight in --weights-ctc-train, so CTC is not "
                   "trained on it; give it 0 in --weights-ctc-dec too",
                   i + 1);
        }
    }
    return true;
}

const Method MULTI_ENCODER_METHOD = {
    .declare = declare,
    .close = close_method,
    .plain_name = plain_name,
    .count = count,
    .settle_counts = hybrid_settle_counts,
    .encode = encode,
    .add_losses = add_losses,
    .draw = draw,
    .open_search = open_search,
    .decode = hybrid_decode,
};
