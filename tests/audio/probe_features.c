/* Shows the comparisons with ESPnet what is read and what the steps make of it:
 *
 *     probe_features FILETYPE FEAT [CONFIG ID KEY|eval]
 *
 * A line gives the rows, the floats in each, the rate, and the fewest and most rows that were
 * foretold. The floats follow. */
#include <stdio.h>

#include "audio/preprocess.h"

static bool process(char **words, Features *features, SignalShape bounds[2], Error *error)
{
    AUTO_JSON json_object *steps = preprocess_read_steps(words[0], error);
    Preprocess *preprocess = steps ? preprocess_new(words[0], steps, error) : NULL;
    const char *id = words[1];
    int64_t key = 0;
    bool training = parse_integer(words[2], &key);
    PreprocessCase shortest = training ? PREPROCESS_SHORTEST_IN_TRAINING : PREPROCESS_EVALUATION;
    PreprocessCase longest = training ? PREPROCESS_LONGEST_IN_TRAINING : PREPROCESS_EVALUATION;
    bool ok = preprocess && preprocess_shape(preprocess, id, shortest, &bounds[0], error) &&
              preprocess_shape(preprocess, id, longest, &bounds[1], error) &&
              preprocess_apply(preprocess, id, training, key, features, error);
    preprocess_free(preprocess);
    return ok;
}

int main(int count, char **words)
{
    if (count != 3 && count != 6) {
        fprintf(stderr, "usage: probe_features FILETYPE FEAT [CONFIG ID KEY|eval]\n");
        return 2;
    }
    Error error;
    AUTO(features_free) Features features = {0};
    FeatureFiles *files = feature_files_new();
    bool ok = features_load(files, words[2], words[1], &features, &error);
    feature_files_free(files);
    SignalShape bounds[] = {features.shape, features.shape};
    if (!ok || (count == 6 && !process(words + 3, &features, bounds, &error))) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    SignalShape shape = features.shape;
    printf("%zu %zu %d %zu %zu\n", shape.rows, feature_floats(shape) / shape.rows, shape.rate,
           bounds[0].rows, bounds[1].rows);
    fwrite(features.values, sizeof(float), feature_floats(shape), stdout);
    return 0;
}
