/* Usage: test_emulated_models [PREFIX]. A tiny model of each kind, or of those whose names begin
 * so, trains and decodes on the emulated GPU as it does on the CPU. scripts/gpu-check gives it a
 * real one. */
#include <math.h>
#include <string.h>

#include "base/files.h"
#include "models/espnet_rig.h"
#include "models/layers.h"

enum { STEPS = 3 };

/* NeMo's fixtures have enlarged weights, and few channels with ReLUs before batch norm. There a
 * rounding that flips a ReLU moves whole gradients: under PyTorch's autocast the worst of each is
 * off by 20% to 140%. So in bf16 they show only their losses, and calmer twins their gradients.
 * A smoothed model keeps its weights, and has swish for the ReLUs of its feed-forward layers. */
typedef enum Temper { STEADY, TOUCHY, CALMED, SMOOTHED } Temper;

typedef struct Kind {
    const char *name; /* a NeMo fixture, funasr/FIXTURE, ESPnet's GROUP/CASE; NULL for Whisper */
    const char *options;
    Temper temper;
    const char *precision; /* NULL for both */
    DType saved_as;        /* a copy in another type than f32 is taken, for LoRA to keep so */
} Kind;

static const Kind KINDS[] = {
    {NULL, "language=de dropout=0.1", STEADY},
    {NULL, "language=de lora=4", STEADY, .saved_as = DTYPE_F16},
    {"hybrid", "dropout=0.1", TOUCHY},
    {"hybrid", "lora=4", TOUCHY, .saved_as = DTYPE_BF16},
    {"citrinet", "dropout=0.1 opt=novograd", TOUCHY},
    {"tdt", "recompute=on", TOUCHY},
    {"streaming", "dropout=0.1", CALMED},
    {"citrinet", "dropout=0.1 opt=adamw", CALMED},
    {"encoders/blstmp", "dropout=0.1", STEADY},
    {"encoders/vgggrup", "recompute=on", TOUCHY},
    {"decoders/location", "dropout=0.1", STEADY},
    {"decoders/location_recurrent", "opt=adam", STEADY},
    {"decoders/multi_head_dot", "recompute=on", STEADY},
    {"transformers/legacy", "dropout=0.1", TOUCHY},
    {"transformers/conditioned", "recompute=on", STEADY},
    {"convolutions/lightconv2d_biased", "dropout=0.1", STEADY, "fp32"},
    {"convolutions/lightconv2d_biased", "dropout=0.1", SMOOTHED, "bf16"},
    {"convolutions/dynamicconv2d_biased", "dropout=0.1 recompute=on", CALMED},
    {"front_end/beamformer", "recompute=on", STEADY},
    {"front_end/wpe", "", STEADY},
    {"front_end/voices", "", STEADY},
    {"streams/unlike", "dropout=0.1", STEADY},
    {"transducer/everything", "dropout=0.1", STEADY},
    /* These add no kernel, and attention is slow to emulate. */
    {"mixtures/linear", "dropout=0.1", CALMED, "bf16"},
    {"mask_ctc/conditioned", "dropout=0.1", CALMED, "bf16"},
    /* FunASR's fixtures have learned their rows, and are as touchy as NeMo's in bf16. */
    {"funasr/sensevoice", "dropout=0.1", STEADY, "fp32"},
    {"funasr/sensevoice", "dropout=0.1", CALMED, "bf16"},
    {"funasr/nano", "freeze=none max-tokens=12", STEADY, "fp32"},
    {"funasr/nano", "freeze=none dropout=0.1 recompute=on max-tokens=3", CALMED, "bf16"},
};

static const char *name_of(const Kind *kind)
{
    return kind->name ? kind->name : "whisper";
}

/* Weights as for training from scratch, and swish in a Citrinet. */
static void calm(Rig *rig)
{
    parameters_initialise(&rig->model->parameters, 1, false);
    for (int i = 0; rig->nemo && i < rig->nemo->encoder.jasper.block_count; i++) {
        rig->nemo->encoder.jasper.blocks[i].activation = ACTIVATION_SWISH;
    }
}

static bool smoothing;

typeof(declare_feed_forward) __real_declare_feed_forward, __wrap_declare_feed_forward;

FeedForward __wrap_declare_feed_forward(const Module *layer, const char *name,
                                        const StackForm *form)
{
    FeedForward f = __real_declare_feed_forward(layer, name, form);
    f.activation = smoothing ? ACTIVATION_SWISH : f.activation;
    return f;
}

typedef struct Limits {
    const char *precision;
    double loss;
    double gradient;
} Limits;

static void reopen_as(Rig *rig, DType dtype, const char *back_end, const char *options)
{
    const Model *model = rig->model;
    for (size_t i = 0; i < model->parameters.list.count; i++) {
        model->parameters.list.items[i]->saved_as = dtype;
    }
    const char *folder = scratch_path(dtype_name(dtype));
    Error error;
    assert_ok(folder_make(folder, &error) && model->family->save(model, folder, &error), &error);
    AUTO_FREE char *list = string_copy(rig->dataset.corpus.utterances.items[0].list);
    rig_close(rig);
    rig_open_on(rig, back_end, folder, list, options);
}

static void open_kind(Rig *rig, const char *back_end, const Kind *kind, const char *precision)
{
    AUTO_FREE char *options = string_format("%s precision=%s", kind->options, precision);
    smoothing = kind->temper == SMOOTHED;
    if (kind->name && string_starts_with(kind->name, "funasr/")) {
        AUTO_FREE char *folder = string_format(FIXTURES "/%s", kind->name);
        rig_open_on(rig, back_end, folder, NEMO_FIXTURES "/clips.json", options);
    } else if (kind->name && strchr(kind->name, '/')) {
        rig_open_espnet(rig, back_end, kind->name, options);
    } else if (kind->name) {
        rig_open_nemo(rig, back_end, kind->name, "clips", options);
    } else {
        rig_open(rig, back_end, WHISPER_MODEL, options);
    }
    if (kind->saved_as != DTYPE_F32) {
        reopen_as(rig, kind->saved_as, back_end, options);
    }
    if (kind->temper == CALMED) {
        calm(rig);
    }
}

/* Returns the largest error of a tensor, as a share of its norm and of a little of all gradients',
 * which covers those that are truly zero. */
static double worst_gradient(const Rig *cpu, const Rig *gpu, double limit)
{
    const char *paths[] = {rig_save_gradients(cpu, "cpu"), rig_save_gradients(gpu, "gpu")};
    const Parameters *set = &cpu->model->parameters;
    AUTO_FREE double *norms = allocate(set->list.count, sizeof *norms);
    AUTO_FREE double *errors = allocate(set->list.count, sizeof *errors);
    double all = 0;
    for (size_t p = 0; p < set->list.count; p++) {
        const Parameter *parameter = set->list.items[p];
        size_t count = parameter->tensor.trains ? tensor_elements(&parameter->tensor) : 0;
        AUTO_FREE float *expected = count ? read_gradient(paths[0], parameter) : NULL;
        AUTO_FREE float *actual = count ? read_gradient(paths[1], parameter) : NULL;
        assert_true(!expected == !actual);
        count = expected && actual ? count : 0; /* a head that the loss leaves out has none */
        for (size_t i = 0; i < count; i++) {
            actual[i] -= expected[i];
        }
        norms[p] = norm_of(expected, count);
        errors[p] = norm_of(actual, count);
        all = hypot(all, norms[p]);
    }
    double worst = 0;
    for (size_t p = 0; p < set->list.count; p++) {
        double share = errors[p] / (norms[p] + 0.01 * all);
        if (!(share <= limit)) {
            print_message("  %s is off by %g of %g\n", set->list.items[p]->name, errors[p],
                          norms[p]);
        }
        worst = isnan(share) ? INFINITY : fmax(worst, share);
    }
    return worst;
}

static char *transcripts_of(const Rig *rig)
{
    const Model *model = rig->model;
    Transcript transcripts[CLIPS * MAX_HEADS] = {0};
    rig->g->training = false;
    rig->g->recording = false;
    Error error;
    assert_ok(model->family->transcribe(model, rig->g, rig->examples, rig->count, NULL, transcripts,
                                        &error),
              &error);
    Buffer all = {0};
    for (int i = 0; i < rig->count * model->head_count; i++) {
        for (const Transcript *voice = &transcripts[i]; voice; voice = voice->second) {
            AUTO_FREE char *text = transcript_text(voice);
            buffer_printf(&all, "%s\n", text);
        }
        transcript_free(&transcripts[i]);
    }
    return buffer_take(&all);
}

static bool agrees(const Kind *kind, const Limits *limits)
{
    AUTO(rig_close) Rig cpu;
    AUTO(rig_close) Rig gpu;
    open_kind(&cpu, "cpu", kind, "fp32");
    open_kind(&gpu, "cuda", kind, limits->precision);
    bool fp32 = string_equal(limits->precision, "fp32");
    double most = fp32 || kind->temper != TOUCHY ? limits->gradient : INFINITY;
    bool ok = true;
    for (int step = 1; step <= STEPS; step++) {
        StepResult results[2];
        for (int i = 0; i < 2; i++) {
            StepJob job = rig_job(i ? &gpu : &cpu);
            job.key = job.update = step;
            job.rate = 1e-5;
            results[i] = rig_step(job);
        }
        double loss = fabs(results[1].loss / results[0].loss - 1);
        double gradient = worst_gradient(&cpu, &gpu, most);
        print_message("%s%s, %s, step %d: the loss is off by %.1e, and a gradient by %.1e\n",
                      name_of(kind), kind->temper == CALMED ? ", calmed" : "", limits->precision,
                      step, loss, gradient);
        ok &= loss <= limits->loss && gradient <= most;
    }
    AUTO_FREE char *expected = transcripts_of(&cpu);
    AUTO_FREE char *actual = transcripts_of(&gpu);
    /* With random weights, many choices are closer than bf16 can tell. */
    if (fp32) {
        assert_string_equal(actual, expected);
    }
    return ok;
}

static const char *prefix = "";

static void every_kind_agrees(void **state)
{
    bool ok = true;
    const Limits *limits = *state;
    int ran = 0;
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        const Kind *kind = &KINDS[i];
        bool wanted = !kind->precision || string_equal(kind->precision, limits->precision);
        if (wanted && string_starts_with(name_of(kind), prefix)) {
            ok &= agrees(kind, limits);
            ran++;
        }
    }
    assert_true(ok && ran > 0);
}

int main(int count, char **words)
{
    prefix = count > 1 ? words[1] : "";
    const struct CMUnitTest tests[] = {
        {"in fp32", every_kind_agrees, .initial_state = &(Limits){"fp32", 1e-4, 1e-4}},
        {"in bf16", every_kind_agrees, .initial_state = &(Limits){"bf16", 0.02, 0.05}},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
