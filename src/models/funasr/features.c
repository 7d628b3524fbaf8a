/* FunASR's WavFrontend and SpecAugment. */
#include <math.h>

#include "audio/augment.h"
#include "audio/filter_banks.h"
#include "base/log.h"
#include "base/path.h"
#include "base/random.h"
#include "formats/mvn_file.h"
#include "models/funasr/funasr.h"
#include "models/statistics.h"

enum { MOST_BINS = 1024, MOST_STACKED = 64, MOST_MASKS = 1000 };

/* A bin that varies less, such as one that no frequency falls in, is shifted but not scaled. */
static const double LEAST_DEVIATION = 1e-3;

typedef struct FunasrFeatures {
    FilterBanks banks;
    Stacking stacking;
    Mvn mvn; /* may be empty */
    SpecAugment bands;
    int band_repeats; /* each band is masked in so many equal parts of a stacked frame */
    SpecAugment spans;
    int workers;
} FunasrFeatures;

static void read_banks(FilterBanks *banks, const Section *section)
{
    static const WindowShape shapes[] = {WINDOW_HAMMING, WINDOW_HANN, WINDOW_POVEY,
                                         WINDOW_RECTANGULAR, WINDOW_BLACKMAN};
    const char *shape_names = "hamming|hanning|povey|rectangular|blackman";
    banks->rate = section_int(section, "fs", 16000, AUDIO_LOWEST_RATE, 192000);
    banks->frame_ms = section_real(section, "frame_length", 25, 3, 1000);
    double hop_ms = section_real(section, "frame_shift", 10, 1, 1000);
    banks->hop = filter_banks_samples(banks->rate, hop_ms);
    banks->bins = section_int(section, "n_mels", 80, 4, MOST_BINS);
    banks->window = shapes[section_choice(section, "window", 0, shape_names)];
    banks->snip_edges = section_flag(section, "snip_edges", true);
    banks->gain =
        section_flag(section, "upsacle_samples", true) ? 32768 : 1; /* FunASR's spelling */
    banks->dither = section_real(section, "dither", 1, 0, 32768);
    section_pass(section, "filter_length_min|filter_length_max"); /* FunASR ignores them too */
}

static void read_mvn(Funasr *funasr, const Section *section)
{
    Mvn *mvn = &funasr->features->mvn;
    AUTO_FREE char *path = funasr_path(funasr, section, "cmvn_file");
    Error error;
    if (path && !mvn_read(path, mvn, &error)) {
        section_fail(section, "cmvn_file", "cannot be read: %s", error.message);
    } else if (path && mvn->shifts.count != (size_t)funasr->feature_width) {
        section_fail(section, "cmvn_file", "has %zu columns, but n_mels times lfr_m is %d",
                     mvn->shifts.count, funasr->feature_width);
    }
    funasr_keep_path(funasr, FUNASR_MVN_KEY, path ? FUNASR_MVN : NULL);
}

/* A range is its upper end alone, or both ends, of which only a lower one of 0 is supported. */
static double read_range(const Section *section, const char *key, double fallback, double most)
{
    json_object *range = section_get(section, key);
    if (!json_object_is_type(range, json_type_array)) {
        return section_real(section, key, fallback, 0, most);
    }
    bool pair = json_object_array_length(range) == 2;
    double lower = pair ? json_object_get_double(json_object_array_get_idx(range, 0)) : 0;
    double upper = pair ? json_object_get_double(json_object_array_get_idx(range, 1)) : 0;
    if (lower != 0 || !(upper > 0 && upper <= most)) {
        section_fail(section, key, "is not a range from 0 to at most %g", most);
        return 0;
    }
    return upper;
}

static void read_time_masks(SpecAugment *spans, const Section *section)
{
    bool applied = section_flag(section, "apply_time_mask", true);
    int count = section_int(section, "num_time_mask", 2, 0, MOST_MASKS);
    spans->time_masks = applied ? count : 0;
    spans->time_width = (int)read_range(section, "time_mask_width_range", 0, 1e6);
    spans->time_share = read_range(section, "time_mask_width_ratio_range", 0, 1);
    if (applied && (spans->time_width > 0) == (spans->time_share > 0)) {
        section_fail(section, "time_mask_width_range",
                     "or time_mask_width_ratio_range is needed, and not both");
    }
}

static void read_masks(Funasr *funasr, const Section *top)
{
    FunasrFeatures *f = funasr->features;
    bool stacked = section_choice(top, "specaug", 0, "SpecAug|SpecAugLFR") == 1;
    Section section = section_within(top, "specaug_conf");
    if (section_flag(&section, "apply_time_warp", true)) {
        section_fail(&section, "apply_time_warp",
                     "must be false: Stapes does not warp these frames");
    }
    section_pass(&section, "time_warp_window|time_warp_mode");
    f->band_repeats = stacked ? section_int(&section, "lfr_rate", 0, 0, MOST_STACKED) + 1 : 1;
    if (funasr->feature_width % f->band_repeats != 0) {
        section_fail(&section, "lfr_rate", "plus 1 does not divide the %d columns of a frame",
                     funasr->feature_width);
    }
    bool applied = section_flag(&section, "apply_freq_mask", true);
    int count = section_int(&section, "num_freq_mask", 2, 0, MOST_MASKS);
    f->bands.frequency_masks = applied ? count : 0;
    f->bands.frequency_width = (int)read_range(&section, "freq_mask_width_range", 20, 1e6);
    read_time_masks(&f->spans, &section);
    section_close(&section);
}

void funasr_read_features(Funasr *funasr, const Section *top, Settings *settings)
{
    FunasrFeatures *f = funasr->features = allocate(1, sizeof *f);
    *f = (FunasrFeatures){.bands.below_limits = true,
                          .band_repeats = 1,
                          .spans.below_limits = true,
                          .workers = (int)settings->workers};
    if (section_choice(top, "frontend", -1, "WavFrontend|wav_frontend") < 0) {
        section_fail(top, "frontend", "is missing");
    }
    Section section = section_within(top, "frontend_conf");
    read_banks(&f->banks, &section);
    f->stacking.count = section_int(&section, "lfr_m", 1, 1, MOST_STACKED);
    f->stacking.step = section_int(&section, "lfr_n", 1, 1, MOST_STACKED);
    funasr->feature_width = f->banks.bins * f->stacking.count;
    read_mvn(funasr, &section);
    section_close(&section);

    bool augments = settings->augment || !settings_given(settings, &settings->augment);
    if (section_get(top, "specaug") && top->reader->training && augments) {
        read_masks(funasr, top);
    }
    if (section_get(top, "normalize")) {
        section_refuse(top, "normalize");
    }
    section_pass(top, "specaug_conf|normalize_conf");
    funasr->model.sample_rate = f->banks.rate;
    funasr_set_window(funasr, settings);
}

void funasr_free_features(Funasr *funasr)
{
    if (funasr->features) {
        mvn_free(&funasr->features->mvn);
        free(TAKE(funasr->features));
    }
}

static bool read_unstacked(const void *context, const Utterance *utterance, Features *features,
                           Error *error)
{
    const FilterBanks *banks = context;
    AUTO(samples_free) Samples samples = {0};
    if (!audio_load(&utterance->audio, banks->rate, &samples, error)) {
        return false;
    }
    *features = features_new((SignalShape){filter_banks_frames(banks, samples.count), banks->bins});
    filter_banks_apply(banks, &samples, NULL, features->values);
    return true;
}

bool funasr_measure_features(Funasr *funasr, const Corpus *training, Error *error)
{
    FunasrFeatures *f = funasr->features;
    if (funasr->model.weights || f->mvn.shifts.count > 0) {
        return true;
    }
    int bins = f->banks.bins;
    StatisticsJob job = {training, read_unstacked, &f->banks, bins, f->workers};
    AUTO(matrix_free) StoredMatrix sums = {0};
    if (!statistics_gather(&job, &sums, error)) {
        return false;
    }
    double frames = sums.values[bins];
    for (int column = 0; column < funasr->feature_width; column++) {
        double mean = sums.values[column % bins] / frames;
        double variance = sums.values[sums.columns + column % bins] / frames - mean * mean;
        double deviation = sqrt(fmax(variance, 0));
        array_push(&f->mvn.shifts, (float)-mean);
        array_push(&f->mvn.scales, deviation < LEAST_DEVIATION ? 1 : (float)(1 / deviation));
    }
    funasr_keep_path(funasr, FUNASR_MVN_KEY, FUNASR_MVN);
    notice("features: %d filter banks, normalised by %.0f frames of the training rows", bins,
           frames);
    return true;
}

bool funasr_save_statistics(const Funasr *funasr, const char *folder, Error *error)
{
    const Mvn *mvn = &funasr->features->mvn;
    AUTO_FREE char *path = path_join(folder, FUNASR_MVN);
    return mvn->shifts.count == 0 || mvn_write(path, mvn, error);
}

FeatureShape funasr_feature_shape(const Model *model, size_t samples)
{
    const Funasr *funasr = (const Funasr *)model;
    const FunasrFeatures *f = funasr->features;
    return (FeatureShape){stacked_frames(f->stacking, filter_banks_frames(&f->banks, samples)),
                          funasr->feature_width};
}

static void normalise(const Mvn *mvn, float *features, int frames)
{
    size_t width = mvn->shifts.count;
    for (int frame = 0; frame < frames; frame++, features += width) {
        for (size_t i = 0; i < width; i++) {
            features[i] = (features[i] + mvn->shifts.items[i]) * mvn->scales.items[i];
        }
    }
}

void funasr_featurize(const Model *model, const Samples *samples, bool augment, Example *example)
{
    const Funasr *funasr = (const Funasr *)model;
    const FunasrFeatures *f = funasr->features;
    int unstacked = filter_banks_frames(&f->banks, samples->count);
    AUTO_FREE float *banks = allocate((size_t)unstacked * f->banks.bins, sizeof *banks);
    filter_banks_apply(&f->banks, samples, augment ? &example->key : NULL, banks);

    int width = funasr->feature_width;
    int frames = example->frames = stacked_frames(f->stacking, unstacked);
    float *features = example->features = allocate((size_t)frames * width, sizeof *features);
    stack_frames(f->stacking, banks, unstacked, f->banks.bins, features);
    normalise(&f->mvn, features, frames);
    if (augment) {
        spec_augment(&f->bands, random_key(example->key, RANDOM_SPEC_AUGMENT, 0), features,
                     frames * f->band_repeats, width / f->band_repeats);
        spec_augment(&f->spans, random_key(example->key, RANDOM_SPEC_AUGMENT, 1), features, frames,
                     width);
    }
}

double funasr_seconds(const Funasr *funasr, int64_t frame)
{
    const FunasrFeatures *f = funasr->features;
    return (double)frame * f->stacking.step * f->banks.hop / f->banks.rate;
}
