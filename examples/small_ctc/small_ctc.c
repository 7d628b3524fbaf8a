/* A small CTC recogniser of characters (Graves et al., 2006) on a Transformer encoder (Vaswani et
 * al., 2017), in a folder of config.json and model.safetensors. docs/extending.md follows it. */
#include <math.h>

#include "audio/augment.h"
#include "audio/front_end.h"
#include "base/path.h"
#include "base/random.h"
#include "models/coverage.h"
#include "models/ctc_head.h"
#include "models/layers.h"
#include "models/section.h"
#include "models/transcriber.h"
#include "models/weights.h"
#include "models/words.h"
#include "nn/positions.h"
#include "nn/subsampling.h"
#include "nn/transformer.h"
#include "text/unicode.h"

#define NAME "small_ctc"
#define CONFIG "config.json"
#define WEIGHTS "model.safetensors"

enum { RATE = 16000, HOP = 160, BINS = 80, WINDOW_SECONDS = 30, MOST_LAYERS = 64 };

typedef struct SmallCtc {
    Model model;
    json_object *config;
    FrontEnd *front_end;
    Vocabulary *vocabulary;
    Coverage coverage;

    Subsampling subsampling;
    TransformerLayer layers[MOST_LAYERS];
    Transformer encoder;
    CtcHead head;
} SmallCtc;

/* The network */

static void declare_network(SmallCtc *net, const StackForm *form)
{
    Parameters *set = &net->model.parameters;
    int width = form->width;

    Module stem = torch_module(set, "subsampling");
    Conv halving = {.time = axis_centred(3, 2, 1)};
    Subsampling *s = &net->subsampling;
    *s = (Subsampling){layer_declare(set), .conv_count = 2, .bins = BINS, .factor = 4};
    s->convs[0] = declare_conv(&stem, "conv1", halving, BINS, width, true);
    s->convs[1] = declare_conv(&stem, "conv2", halving, width, width, true);
    s->output = declare_linear(&stem, "output", width, width, true);

    Module encoder = torch_module(set, "encoder");
    net->encoder = (Transformer){net->layers, form->layers};
    for (int i = 0; i < form->layers; i++) {
        Module module = module_within(&encoder, "layers.%d", i);
        TransformerLayer *layer = &net->layers[i];
        *layer = (TransformerLayer){layer_declare(set), .dropout = form->dropout};
        layer->self_norm = declare_norm(&module, "attention_norm", form);
        layer->self = declare_attention(&module, "attention", form);
        layer->feed_forward_norm = declare_norm(&module, "feed_forward_norm", form);
        layer->feed_forward = declare_feed_forward(&module, "feed_forward", form);
    }

    block_declare(set);
    net->encoder.final_norm = declare_norm(&encoder, "norm", form);
    Module head = torch_module(set, "head");
    int blank = vocabulary_size(net->vocabulary);
    net->head = ctc_head_new(declare_linear(&head, "output", width, blank + 1, true), blank, 0);
}

/* [frames, BINS] to [frames / 4, width] */
static Frames encode(const SmallCtc *net, Graph *g, const Example *examples, int count)
{
    Frames f = frames_upload(g, examples, count, BINS, 0);
    f.x = subsample(g, &net->subsampling, f.x, &f.sequences);
    f.x = add_sinusoids(g, f.x, sqrtf((float)net->model.width), NULL, f.sequences, 0);
    f.x = transformer(g, &net->encoder, f.x, &(TransformerInputs){f.sequences});
    return f;
}

static void score(const SmallCtc *net, Graph *g, Frames frames, const Example *examples, Loss loss)
{
    Labelled some = labelled_gather(g, frames, examples);
    Labels labels = labels_join(g, some.texts, some.count, net->head.blank);
    ctc_head_loss(g, &net->head, some.frames, labels, loss);
}

static void add_losses(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses)
{
    const SmallCtc *net = (const SmallCtc *)model;
    score(net, g, encode(net, g, examples, count), examples, losses[0]);
}

/* Decoding */

static char *spell(const void *vocabulary, const int32_t *tokens, size_t count)
{
    return vocabulary_decode(vocabulary, tokens, count);
}

static bool decode(const Model *model, Graph *g, const ClipBatch *clips, const Loss *losses,
                   Error *error)
{
    const SmallCtc *net = (const SmallCtc *)model;
    Frames frames = encode(net, g, clips->examples, clips->count);
    if (losses) {
        score(net, g, frames, clips->examples, losses[0]);
    }
    AUTO_FREE Walk *walks = allocate(clips->count, sizeof *walks);
    ctc_head_walk(g, &net->head, frames, walks);
    WordSource source = {net->vocabulary, spell, (double)net->subsampling.factor * HOP / RATE};
    for (int i = 0; i < clips->count; i++) {
        transcript_from_walk(clips->transcripts[i], &walks[i], source, clips->examples[i].seconds);
        walk_free(&walks[i]);
    }
    return graph_check(g, error);
}

static bool transcribe(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses, Transcript *transcripts, Error *error)
{
    static const Transcriber GREEDY = {TIMING_WORDS, decode, .piece_seconds = 20};
    return transcribe_batch(&GREEDY, model, g, examples, count, losses, transcripts, error);
}

/* Features and labels */

static const FrontEndSettings LOG_MEL = {.rate = RATE,
                                         .window_size = 400,
                                         .hop = HOP,
                                         .fft_size = 512,
                                         .bins = BINS,
                                         .window = WINDOW_HANN,
                                         .highest = RATE / 2.0,
                                         .power = 2,
                                         .log = true,
                                         .guard = 1e-6,
                                         .norm = FEATURE_NORM_ALL_BINS};

static FeatureShape feature_shape(const Model *model, size_t samples)
{
    return (FeatureShape){front_end_frames(((const SmallCtc *)model)->front_end, samples), BINS};
}

static void featurize(const Model *model, const Samples *samples, bool augment, Example *example)
{
    static const SpecAugment MASKS = {
        .frequency_masks = 2, .frequency_width = 10, .time_masks = 2, .time_share = 0.05};
    example->frames = feature_shape(model, samples->count).frames;
    example->features = allocate((size_t)example->frames * BINS, sizeof(float));
    front_end_apply(((const SmallCtc *)model)->front_end, samples, NULL, example->features);
    if (augment) {
        uint64_t key = random_key(example->key, RANDOM_SPEC_AUGMENT, 0);
        spec_augment(&MASKS, key, example->features, example->frames, BINS);
    }
}

static bool labels_fit(const Model *model, Tokens *labels, int features, Error *cause)
{
    const SmallCtc *net = (const SmallCtc *)model;
    return ctc_labels_fit(labels, subsampled_length(&net->subsampling, features), cause);
}

static void label(const Model *model, Example *example)
{
    const SmallCtc *net = (const SmallCtc *)model;
    vocabulary_encode(net->vocabulary, example->utterance->text, &example->labels, NULL);
    Error cause;
    if (labels_fit(model, &example->labels, example->frames, &cause)) {
        example->counts[0] = 1; /* the loss is a mean over utterances */
    } else {
        example->misfit = string_copy(cause.message);
    }
}

static Verdict admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause)
{
    SmallCtc *net = (SmallCtc *)model;
    if (!admission->training) {
        return ROW_USABLE;
    }
    return coverage_admit(&net->coverage, model, net->vocabulary, labels_fit, utterance, admission,
                          cause);
}

static bool admit_set(Model *model, Error *error)
{
    SmallCtc *net = (SmallCtc *)model;
    return coverage_judge(&net->coverage, net->vocabulary, "left out", error);
}

/* Files */

/* A folder is a trained model, and a JSON file is an architecture. */
static json_object *read_config(const char *path, Error *error)
{
    AUTO_FREE char *file = path_is_folder(path) ? path_join(path, CONFIG) : string_copy(path);
    return string_ends_with(file, ".json") ? json_read_object(file, error) : NULL;
}

static bool recognises(const char *path)
{
    Error unread;
    AUTO_JSON json_object *config = read_config(path, &unread);
    return string_equal(json_object_get_string(json_member(config, "model_type")), NAME);
}

static bool read_architecture(SmallCtc *net, const Settings *settings, Error *error)
{
    static const LayerStyle NAMES = {"query", "key", "value", "output", "expand", "contract"};
    ConfigReader reader = {0};
    Section top = {&reader, net->config};
    StackForm form = {&NAMES, .activation = ACTIVATION_GELU};
    form.layers = section_int(&top, "layers", REQUIRED, 1, MOST_LAYERS);
    form.heads = section_int(&top, "heads", REQUIRED, 1, 64);
    form.width = net->model.width = section_int(&top, "width", REQUIRED, 2, 4096);
    form.hidden = 4 * form.width;
    form.dropout = section_dropout(&top, "dropout", 0.1, true, settings);
    if (form.width % (2 * form.heads) != 0) {
        section_fail(&top, "width", "is not a multiple of twice the heads");
    }
    AUTO(strings_free) Strings characters = {0};
    for (const char *rest = section_text(&top, "characters", ""); *rest;) {
        strings_add(&characters, unicode_character(unicode_next(&rest)).text);
    }
    section_only(&top, "model_type", NAME);
    section_close(&top);
    if (!config_reader_finish(&reader, error)) {
        return false;
    }
    net->vocabulary = vocabulary_of_characters(&characters, error);
    if (net->vocabulary) {
        declare_network(net, &form);
    }
    return net->vocabulary != NULL;
}

static bool open_model(Model *model, const char *path, Settings *settings, Error *error)
{
    SmallCtc *net = (SmallCtc *)model;
    net->front_end = front_end_new(&LOG_MEL, NULL, NULL);
    net->config = read_config(path, error);
    if (!net->config || !read_architecture(net, settings, error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    if (!path_is_folder(path)) {
        return true;
    }
    AUTO_FREE char *weights = path_join(path, WEIGHTS);
    model->weights = tensor_file_open(weights, error);
    return model->weights != NULL;
}

static void close_model(Model *model)
{
    SmallCtc *net = (SmallCtc *)model;
    json_object_put(net->config);
    front_end_free(net->front_end);
    vocabulary_free(net->vocabulary);
    coverage_free(&net->coverage);
}

static bool save(const Model *model, const char *folder, Error *error)
{
    AUTO_FREE char *config = path_join(folder, CONFIG);
    AUTO_FREE char *weights = path_join(folder, WEIGHTS);
    return json_write(config, ((const SmallCtc *)model)->config, error) &&
           weights_save(model, weights, error);
}

static void describe(const Model *model, json_object *facts)
{
    const SmallCtc *net = (const SmallCtc *)model;
    json_set_int(facts, "width", model->width);
    json_set_int(facts, "encoder_layers", net->encoder.layer_count);
    json_set_int(facts, "vocab_size", net->head.blank);
}

const Family SMALL_CTC_FAMILY = {
    .name = NAME,
    .options = "dropout",
    .size = sizeof(SmallCtc),
    .traits = {.sample_rate = RATE,
               .window_samples = (size_t)WINDOW_SECONDS * RATE,
               .losses = {{"ctc", 1}},
               .loss_count = 1,
               .heads = {"ctc"},
               .head_count = 1},
    .recognises = recognises,
    .open = open_model,
    .close = close_model,
    .save = save,
    .describe = describe,
    .admit = admit,
    .admit_set = admit_set,
    .feature_shape = feature_shape,
    .featurize = featurize,
    .label = label,
    .add_losses = add_losses,
    .transcribe = transcribe,
};
