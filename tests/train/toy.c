#include "train/toy.h"

#include <math.h>
#include <string.h>

#include "base/path.h"
#include "models/weights.h"
#include "settings/options.h"
#include "support/support.h"

enum { HEADS = 2, CLASSES = 3 };

typedef struct Toy {
    Model model;
    Tensor *heads[HEADS];
    Tensor *seen;
} Toy;

ToyLog toy_log;

void set_options(Settings *settings, const char *options)
{
    AUTO_FREE char *words = string_copy(options);
    char *rest;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        Error error;
        const Option *option = option_find(COMMAND_TRAIN, strsep(&word, "="), &error);
        assert_ok(option && option_set(settings, option, word, SOURCE_FLAG, &error), &error);
    }
}

static void close_toy(Model *model)
{
    (void)model;
}

static bool save(const Model *model, const char *folder, Error *error)
{
    toy_log.passes_when_saved = model->passes;
    AUTO_FREE char *path = path_join(folder, "model.safetensors");
    return weights_save(model, path, error);
}

static Verdict admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause)
{
    (void)model, (void)utterance, (void)admission, (void)cause;
    return ROW_USABLE;
}

static bool adapt(Model *model, Graph *g, const Corpus *training, Settings *settings, Error *error)
{
    (void)model, (void)g, (void)training, (void)settings, (void)error;
    return true;
}

static void label(const Model *model, Example *example)
{
    (void)model;
    example->counts[0] = 1;
    example->counts[1] = 2;
    if (string_equal(example->utterance->text, TOY_MISFIT)) {
        example->misfit = string_copy("its text needs more frames");
    }
}

static FeatureShape feature_shape(const Model *model, size_t samples)
{
    (void)model, (void)samples;
    return (FeatureShape){1, 1};
}

static void featurize(const Model *model, const Samples *samples, bool augment, Example *example)
{
    (void)model, (void)samples, (void)augment;
    example->frames = 1;
    example->features = allocate(1, sizeof *example->features);
    example->features[0] = string_equal(example->utterance->text, TOY_BAD_LOSS) ? NAN : 1;
}

static Tensor *one_number(Graph *g, float value)
{
    Tensor *tensor = tensor_new(g, 1, 1);
    tensor_write(g, tensor, 0, 1, &value);
    return tensor;
}

static void add_example(const Toy *toy, Graph *g, const Example *example, const Loss *losses)
{
    for (int32_t head = 0; head < HEADS && !example->misfit; head++) {
        cross_entropy(g, &(Linear){toy->heads[head]}, one_number(g, example->features[0]),
                      (Targets){&head}, losses[head]);
    }
}

static void add_losses(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses)
{
    const Toy *toy = (const Toy *)model;
    if (!g->device->rehearsing) {
        buffer_printf(&toy_log.training_passes, "%d ", count);
    }
    for (int i = 0; i < count; i++) {
        assert_null(examples[i].misfit);
        add_example(toy, g, &examples[i], losses);
        bool bad = string_equal(examples[i].utterance->text, TOY_BAD_STATISTIC);
        Matrix seen = matrix_of(toy->seen);
        AddArgs args = {seen, matrix_of(one_number(g, bad ? INFINITY : 1)), seen, 1};
        LAUNCH(g, add, &args);
    }
}

static bool transcribe(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses, Transcript *transcripts, Error *error)
{
    if (!g->device->rehearsing) {
        buffer_printf(&toy_log.decoded_batches, "%d ", count);
    }
    for (size_t i = 0; i < (size_t)count; i++) {
        if (losses) {
            add_example((const Toy *)model, g, &examples[i], losses);
        }
        transcript_add(&transcripts[i * HEADS], 0, 1, examples[i].utterance->text);
    }
    graph_reset(g);
    return graph_check(g, error);
}

static const Family TOY_FAMILY = {
    .name = "toy",
    .close = close_toy,
    .save = save,
    .admit = admit,
    .adapt = adapt,
    .label = label,
    .feature_shape = feature_shape,
    .featurize = featurize,
    .add_losses = add_losses,
    .transcribe = transcribe,
};

Model *toy_open(const char *path, Settings *settings, Error *error)
{
    buffer_free(&toy_log.training_passes);
    buffer_free(&toy_log.decoded_batches);
    toy_log = (ToyLog){.resuming = settings->resuming};

    Toy *toy = allocate(1, sizeof *toy);
    Model *model = &toy->model;
    *model = (Model){.family = &TOY_FAMILY,
                     .path = string_copy(path),
                     .sample_rate = 16000,
                     .window_samples = (size_t)1 << 22,
                     .losses = {{"sharp", 0.75}, {"deaf", 0.25}},
                     .loss_count = HEADS,
                     .heads = {"sharp", "deaf"},
                     .head_count = HEADS};
    Parameters *set = &model->parameters;
    block_declare(set);
    for (int head = 0; head < HEADS; head++) {
        ParameterSpec spec = {.shape = {CLASSES, 1}, .fill = FILL_ZEROS};
        toy->heads[head] = parameter_declare(set, spec, "%s", model->heads[head]);
    }
    ParameterSpec statistic = {.shape = {1}, .fill = FILL_ZEROS, .fixed = true, .statistic = true};
    toy->seen = parameter_declare(set, statistic, "seen");
    if (path_is_folder(path)) {
        AUTO_FREE char *weights = path_join(path, "model.safetensors");
        model->weights = tensor_file_open(weights, error);
        assert_ok(model->weights, error);
    }
    return model;
}
