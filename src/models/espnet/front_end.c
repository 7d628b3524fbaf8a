/* The module Frontend, and a batch's way through it. */
#include "models/espnet/front_end.h"

#include "base/random.h"
#include "ops/gates.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/slices.h"

/* What a pass does to the spectra. Without either, one channel goes on as it is. */
typedef struct Route {
    bool dereverberates;
    bool beamforms;
} Route;

struct ArrayFrontEnd {
    int bins;
    int voices;
    int thinning; /* the first factor of --subsample */
    Route whole;
    bool may_bypass;
    Lags past;
    MaskNetwork reverberation;
    MaskNetwork sources;
    Reference reference;
    MelStage mels;
};

enum { MOST_LAG = 1 << 10, ITERATIONS_WITHOUT_A_MASK = 2 };

static void declare_wpe(ArrayFrontEnd *front_end, const Blueprint *blueprint)
{
    const Section *arguments = blueprint->arguments;
    front_end->past = (Lags){section_int(arguments, "wpe_delay", 3, 0, MOST_LAG),
                             section_int(arguments, "wpe_taps", 5, 1, STACK_MOST)};
    if (!section_flag(arguments, "use_dnn_mask_for_wpe", false)) {
        return;
    }
    if (front_end->voices > 1) {
        section_fail(arguments, "use_dnn_mask_for_wpe",
                     "cannot be trained for two speakers, in ESPnet either: WPE's network learns "
                     "in steps without the beamformer, which alone parts the voices");
    }
    Module module = torch_module(blueprint->set, "frontend.wpe.mask_est");
    masks_declare(&front_end->reverberation, &module, arguments, 'w', front_end->bins, 1);
}

static void declare_beamformer(ArrayFrontEnd *front_end, const Blueprint *blueprint, int masks)
{
    const Section *arguments = blueprint->arguments;
    Module module = torch_module(blueprint->set, "frontend.beamformer");
    Module network = module_within(&module, "mask");
    masks_declare(&front_end->sources, &network, arguments, 'b', front_end->bins, masks);
    Reference *reference = &front_end->reference;
    reference->channel = section_int(arguments, "ref_channel", -1, -INT_MAX, STACK_MOST - 1);
    if (reference->channel < 0) {
        int width = section_int(arguments, "badim", 320, 1, RNN_MOST_UNITS);
        reference->hidden = declare_linear(&module, "ref.mlp_psd", front_end->bins, width, true);
        reference->score = declare_linear(&module, "ref.gvec", width, 1, true);
    }
}

/* The encoder reads the same arguments, and says what is wrong with them. */
static int thinning_of(const Section *arguments)
{
    ConfigReader reader = {0};
    Section quiet = {&reader, arguments->json};
    RnnShape shape = rnn_shape_of_encoder(&quiet);
    rnn_read_strides(&quiet, &shape);
    config_reader_finish(&reader, &(Error){0});
    return MAX(shape.strides[0], 1);
}

ArrayFrontEnd *array_front_end_declare(const Espnet *espnet, Blueprint *blueprint)
{
    const Section *arguments = blueprint->arguments;
    ArrayFrontEnd *front_end = allocate(1, sizeof *front_end);
    front_end->bins = espnet->input_sizes[0];
    front_end->voices = espnet->voices;
    front_end->thinning = thinning_of(arguments);
    Route whole = front_end->whole = (Route){section_flag(arguments, "use_wpe", false),
                                             section_flag(arguments, "use_beamformer", true)};
    int masks = section_int(arguments, "bnmask", 2, 1, MOST_MASKS);
    front_end->may_bypass = masks <= 2;
    if (espnet->voices > 1 && (!whole.beamforms || masks != espnet->voices + 1)) {
        section_fail(arguments, "num_spkrs",
                     "is %d, so --use-frontend needs --use-beamformer true and --bnmask %d",
                     espnet->voices, espnet->voices + 1);
    } else if (whole.beamforms && masks > espnet->voices + 1) {
        section_fail(arguments, "bnmask", "is %d, which parts %d voices, but --num-spkrs is %d",
                     masks, masks - 1, espnet->voices);
    }
    if (whole.dereverberates) {
        declare_wpe(front_end, blueprint);
    }
    if (whole.beamforms) {
        declare_beamformer(front_end, blueprint, masks);
    }
    mel_stage_declare(&front_end->mels, blueprint, front_end->bins, !espnet->model.weights);
    blueprint->input_size = front_end->mels.filters->cols;
    return front_end;
}

void array_front_end_close(ArrayFrontEnd *front_end)
{
    if (front_end) {
        mel_stage_free(&front_end->mels);
        free(front_end);
    }
}

bool array_front_end_takes(const ArrayFrontEnd *front_end, int channels, Error *error)
{
    int taps = front_end->whole.dereverberates ? front_end->past.taps : 1;
    if (channels > STACK_MOST / taps) {
        return FAIL(error, "it has %d channels, and the front end takes at most %d%s", channels,
                    STACK_MOST / taps, taps > 1 ? " with these --wpe-taps" : "");
    }
    if (channels > 0 && front_end->reference.channel >= channels) {
        return FAIL(error, "its channels are numbered from 0 to %d, and --ref-channel is %d",
                    channels - 1, front_end->reference.channel);
    }
    return channels > 1 || front_end->voices == 1 ||
           FAIL(error, "it has one channel, in which a beamformer cannot part two voices");
}

/* Whether a parameter trains whose name begins with `prefix`; or, if not `within`, otherwise. */
static bool any_trains(const Parameters *set, const char *prefix, bool within)
{
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        if (parameter->tensor.trains && string_starts_with(parameter->name, prefix) == within) {
            return true;
        }
    }
    return false;
}

/* A training step takes one stage or neither, but two voices always need the beamformer. In front
 * of a frozen recogniser, only a stage that learns is worth a step. */
static Route draw_route(const ArrayFrontEnd *front_end, Random *random)
{
    const Parameters *set = front_end->mels.filters->parameter->block->set;
    bool all_serve = any_trains(set, "frontend.", false);
    Route routes[3] = {0};
    int count = all_serve && front_end->may_bypass;
    if (front_end->whole.dereverberates && (all_serve || any_trains(set, "frontend.wpe.", true))) {
        routes[count++] = (Route){true, front_end->voices > 1};
    }
    if (front_end->whole.beamforms &&
        (all_serve || any_trains(set, "frontend.beamformer.", true))) {
        routes[count++] = (Route){false, true};
    }
    return routes[random_below(random, MAX(count, 1))];
}

/* A batch, as groups of utterances that have equally many channels. Those without an axis of
 * channels, which pass both stages by, are the last group if there are any. */
typedef struct Groups {
    Spectrum *items;
    int count;
    int arrays;      /* the groups but that one */
    int32_t *starts; /* each example's first row, among the rows of all groups */
    int rows;
} Groups;

static void groups_free(Groups *groups)
{
    free(groups->items);
    free(groups->starts);
}

static void upload_group(Graph *g, const ArrayFrontEnd *front_end, const Example *examples,
                         int count, int channels, Groups *groups)
{
    AUTO_FREE Example *members = allocate(count, sizeof *members);
    int size = 0;
    for (int i = 0; i < count; i++) {
        if (examples[i].channels == channels) {
            members[size++] = examples[i];
            groups->starts[i] = groups->rows;
            groups->rows += CEIL_DIV(examples[i].frames, front_end->thinning);
        }
    }
    if (size == 0) {
        return;
    }
    Scope scope = scope_open(g);
    Frames all = frames_upload(g, members, size, MAX(channels, 1) * front_end->bins * 2, 0);
    Spectrum x = {all.x, all.sequences, MAX(channels, 1)};
    x.frames = scope_close(g, scope, thin_frames(g, x.frames, front_end->thinning, &x.sequences));
    groups->items[groups->count++] = x;
    groups->arrays += channels > 0;
}

static Groups upload_groups(Graph *g, const ArrayFrontEnd *front_end, const Example *examples,
                            int count)
{
    Groups groups = {allocate(count, sizeof(Spectrum)), .starts = allocate(count, sizeof(int32_t))};
    int most = 0;
    for (int i = 0; i < count; i++) {
        Error error;
        if (!array_front_end_takes(front_end, examples[i].channels, &error)) {
            const Utterance *row = examples[i].utterance;
            graph_fail(g, "%s:%d: %s", row->list, row->line, error.message);
        }
        most = MAX(most, examples[i].channels);
    }
    for (int channels = most; channels >= 0; channels--) {
        upload_group(g, front_end, examples, count, channels, &groups);
    }
    return groups;
}

/* What a mask network has heard, which is read one channel of one group after another. */
typedef struct Heard {
    Tensor *rows; /* NULL without a network */
    int next;
} Heard;

static Heard listen(Graph *g, const MaskNetwork *network, const Groups *groups)
{
    bool runs = network->count > 0 && (groups->arrays > 0 || g->ranks);
    return (Heard){runs ? masks_listen(g, network, groups->items, groups->arrays) : NULL};
}

static Tensor *next_channel(Graph *g, Heard *heard, Spectrum x)
{
    heard->next += x.frames->rows;
    return slice_rows(g, heard->rows, heard->next - x.frames->rows, x.frames->rows);
}

/* The mean over the channels of their power, each under its mask if there is a network. */
static Tensor *expected_power(Graph *g, const MaskNetwork *network, Heard *heard, Spectrum x)
{
    Scope scope = scope_open(g);
    Tensor *mean = NULL;
    for (int channel = 0; channel < x.channels; channel++) {
        Tensor *own = power(g, channel_of(g, x, channel));
        if (heard->rows) {
            Tensor *halves[] = {own, linear(g, network->outputs, next_channel(g, heard, x))};
            own = glu(g, join_cols(g, halves, COUNT_OF(halves)));
        }
        mean = scope_close(g, scope, add_scaled(g, mean, own, 1.0f / (float)x.channels));
    }
    return mean;
}

static void apply_wpe(Graph *g, const ArrayFrontEnd *front_end, Groups *groups)
{
    const MaskNetwork *network = &front_end->reverberation;
    Heard heard = listen(g, network, groups);
    for (int i = 0; i < groups->arrays; i++) {
        Spectrum given = groups->items[i];
        Spectrum *dry = &groups->items[i];
        Scope scope = scope_open(g);
        for (int pass = 0; pass < (heard.rows ? 1 : ITERATIONS_WITHOUT_A_MASK); pass++) {
            Tensor *variances = scope_close(g, scope, expected_power(g, network, &heard, *dry));
            dry->frames =
                scope_close(g, scope, dereverberate(g, given, variances, front_end->past));
        }
    }
}

static Tensor *complement(Graph *g, Tensor *mask)
{
    AUTO_FREE float *values = allocate(mask->cols, sizeof *values);
    for (int bin = 0; bin < mask->cols; bin++) {
        values[bin] = 1;
    }
    Tensor *ones = tensor_new(g, 1, mask->cols);
    tensor_write(g, ones, 0, 1, values);
    AUTO_FREE int32_t *that_row = allocate(mask->rows, sizeof *that_row);
    return add_scaled(g, gather_rows(g, ones, that_row, mask->rows), mask, -1);
}

/* Fills `masks` with each one's mean over the channels, and returns their number. The last is the
 * noise's, which is what the voice's leaves if the network has no other. */
static int find_masks(Graph *g, const MaskNetwork *network, Heard *heard, Spectrum x,
                      Tensor **masks)
{
    Heard start = *heard;
    for (int i = 0; i < network->count; i++) {
        Scope scope = scope_open(g);
        *heard = start;
        Tensor *sum = NULL;
        for (int channel = 0; channel < x.channels; channel++) {
            sum = linear_fused(g, &network->outputs[i], next_channel(g, heard, x),
                               (Epilogue){ACTIVATION_SIGMOID, sum});
            scope_close(g, scope, sum);
        }
        masks[i] = scope_close(g, scope, add_scaled(g, NULL, sum, 1.0f / (float)x.channels));
    }
    if (network->count == 1) {
        masks[1] = complement(g, masks[0]);
    }
    return MAX(network->count, 2);
}

/* The power of each voice in turn, in the rows of all groups. Without the beamformer it is that of
 * the channel which lies a share `pick` of the way through them. */
static Tensor *take_route(Graph *g, const ArrayFrontEnd *front_end, const Groups *given,
                          Route route, double pick)
{
    Scope scope = scope_open(g);
    Groups groups = *given;
    groups.items = arena_copy(&g->arena, given->items, given->count * sizeof *given->items);
    if (route.dereverberates) {
        apply_wpe(g, front_end, &groups);
    }
    Heard heard = route.beamforms ? listen(g, &front_end->sources, &groups) : (Heard){0};
    int count = front_end->voices * groups.count;
    AUTO_FREE Tensor **powers = allocate(count, sizeof(Tensor *));
    for (int i = 0; i < groups.count; i++) {
        Spectrum x = groups.items[i];
        Tensor *masks[MOST_MASKS];
        bool beamforms = route.beamforms && i < groups.arrays;
        int sources = beamforms ? find_masks(g, &front_end->sources, &heard, x, masks) : 0;
        for (int voice = 0; voice < front_end->voices; voice++) {
            powers[voice * groups.count + i] =
                power(g, beamforms ? beamform(g, &front_end->reference, x, masks, sources, voice)
                                   : channel_of(g, x, (int)(pick * x.channels)));
        }
    }
    return scope_close(g, scope, count == 1 ? powers[0] : join_rows(g, powers, count));
}

static Tensor *enhance(Graph *g, const ArrayFrontEnd *front_end, const Groups *groups)
{
    Route whole = front_end->whole;
    /* The memory plan rehearses no step in particular, and must hold for all that may be drawn. */
    bool planning = g->training && g->device->rehearsing && g->step_key == 0;
    if (planning && front_end->reverberation.count > 0 && whole.beamforms) {
        Tensor *dry = take_route(g, front_end, groups, (Route){.dereverberates = true}, 0);
        return add(g, dry, take_route(g, front_end, groups, (Route){.beamforms = true}, 0));
    }
    if (planning || !g->training) {
        return take_route(g, front_end, groups, whole, 0);
    }
    Random random = {.key = random_key(g->step_key, RANDOM_MICROPHONES, 0)};
    Route route = draw_route(front_end, &random);
    return take_route(g, front_end, groups, route, random_uniform(&random));
}

/* Those of take_route's result. */
static const Sequences *voices_of(Graph *g, const Groups *groups, int utterances, int voices)
{
    AUTO_FREE int32_t *lengths = allocate((size_t)voices * utterances, sizeof *lengths);
    int count = 0;
    for (int i = 0; i < voices * groups->count; i++) {
        const Sequences *own = groups->items[i % groups->count].sequences;
        for (int j = 0; j < own->count; j++) {
            lengths[count++] = own->lengths[j];
        }
    }
    return sequences_new(g, count, lengths, NULL);
}

Streams array_front_end_run(Graph *g, const ArrayFrontEnd *front_end, const Example *examples,
                            const Sequences *sequences)
{
    int count = sequences->count;
    Scope scope = scope_open(g);
    AUTO(groups_free) Groups groups = upload_groups(g, front_end, examples, count);
    Tensor *x = scope_close(g, scope, enhance(g, front_end, &groups));
    const Sequences *grouped = voices_of(g, &groups, count, front_end->voices);
    x = scope_close(g, scope, mel_stage_run(g, &front_end->mels, x, grouped));

    /* Back into the examples' order. ESPnet thins the frames out before the front end, and our
     * encoder after it; so each frame is repeated for the encoder to take it once. */
    AUTO_FREE int32_t *sources = allocate(sequences->rows, sizeof *sources);
    Streams streams = {.count = front_end->voices};
    for (int voice = 0; voice < streams.count; voice++) {
        for (int i = 0; i < count; i++) {
            for (int frame = 0; frame < sequences->lengths[i]; frame++) {
                sources[sequences->starts[i] + frame] =
                    voice * groups.rows + groups.starts[i] + frame / front_end->thinning;
            }
        }
        streams.items[voice] = (Encoded){gather_rows(g, x, sources, sequences->rows), sequences};
    }
    return streams;
}
