/* The targets for ESPnet's feature files and for its steps. In an input, the file `feat` holds a
 * filetype, a space and what to read, and the file `preprocess.yaml` holds the steps. */
#include <string.h>

#include "audio/preprocess.h"
#include "fuzz/bundle.h"
#include "fuzz/fuzz.h"

#define ID "utterance"

/* A few settings can ask for minutes of honest work, which shows nothing. */
enum { MOST_FLOATS = 1 << 12, MOST_RESULT_FLOATS = 1 << 16 };

static Error error;

static bool load(const Buffer *input, Features *features)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "feat", &names);
    AUTO(buffer_free) Buffer request = bundle_read("feat");
    char *feat = request.data;
    const char *filetype = strsep(&feat, " ");
    FeatureFiles *files = feature_files_new();
    bool ok = feat && fuzz_passed(features_load(files, feat, filetype, features, &error), &error);
    feature_files_free(files);
    EXPECT(!ok || (feature_floats(features->shape) > 0 && features_check_finite(features, &error)));
    return ok;
}

void fuzz_features(const Buffer *input)
{
    AUTO(features_free) Features features = {0};
    load(input, &features);
}

/* The result must have a shape that was foretold. */
static void run_steps(const Preprocess *preprocess, const Features *input, PreprocessCase fewest,
                      PreprocessCase most)
{
    SignalShape shortest = input->shape;
    SignalShape longest = input->shape;
    if (!fuzz_passed(preprocess_shape(preprocess, ID, fewest, &shortest, &error), &error) ||
        !fuzz_passed(preprocess_shape(preprocess, ID, most, &longest, &error), &error) ||
        feature_floats(longest) > MOST_RESULT_FLOATS) {
        return;
    }
    AUTO(features_free) Features features = features_new(input->shape);
    memcpy(features.values, input->values, feature_floats(input->shape) * sizeof(float));
    bool training = most != PREPROCESS_EVALUATION;
    if (fuzz_passed(preprocess_apply(preprocess, ID, training, 1, &features, &error), &error)) {
        SignalShape shape = features.shape;
        EXPECT(shape.rows >= shortest.rows && shape.rows <= longest.rows);
        EXPECT(shape.columns == longest.columns && shape.is_complex == longest.is_complex);
        EXPECT(shape.channels == longest.channels);
        EXPECT(features_check_finite(&features, &error));
    }
}

void fuzz_preprocess(const Buffer *input)
{
    AUTO(features_free) Features features = {0};
    bool usable = load(input, &features) && feature_floats(features.shape) <= MOST_FLOATS;
    AUTO_JSON json_object *steps = preprocess_read_steps("preprocess.yaml", &error);
    Preprocess *preprocess = steps ? preprocess_new("preprocess.yaml", steps, &error) : NULL;
    if (fuzz_passed(preprocess, &error) && usable) {
        run_steps(preprocess, &features, PREPROCESS_EVALUATION, PREPROCESS_EVALUATION);
        run_steps(preprocess, &features, PREPROCESS_SHORTEST_IN_TRAINING,
                  PREPROCESS_LONGEST_IN_TRAINING);
    }
    preprocess_free(preprocess);
}
