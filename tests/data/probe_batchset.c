/* probe_batchset DATA_JSON NUMBER...: prints each batch's ids on a line. The numbers are the
 * members of BatchRules, in their order. */
#include <stdio.h>

#include "base/strings.h"
#include "data/batchset.h"
#include "data/data_json.h"

enum { NUMBERS = 12 };

static BatchItem *batch_items(const DataJson *data)
{
    BatchItem *items = allocate(data->utterances.count, sizeof *items);
    for (size_t i = 0; i < data->utterances.count; i++) {
        const DataUtterance *utterance = &data->utterances.items[i];
        const int *shape = utterance->inputs[0].shape;
        DataOutput output = utterance->output_count ? utterance->outputs[0] : (DataOutput){0};
        items[i] = (BatchItem){utterance->id, utterance->category, shape[0],
                               shape[1],      output.length,       output.classes};
        for (int other = 1; other < utterance->output_count; other++) {
            items[i].other_tokens = MAX(items[i].other_tokens, utterance->outputs[other].length);
        }
    }
    return items;
}

int main(int count, char **arguments)
{
    int64_t n[NUMBERS];
    for (int i = 0; i < NUMBERS; i++) {
        if (count != NUMBERS + 2 || !parse_integer(arguments[i + 2], &n[i])) {
            return 2;
        }
    }
    BatchRules rules = {n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9], n[10], n[11]};
    AUTO(data_json_free) DataJson data = {0};
    AUTO(batchset_free) BatchSet set = {0};
    Error error;
    bool ok = data_json_read(arguments[1], &data, &error);
    AUTO_FREE BatchItem *items = batch_items(&data);
    if (!ok || !batchset_make(&rules, items, data.utterances.count, &set, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    for (size_t i = 0; i < set.count; i++) {
        for (size_t j = 0; j < set.items[i].count; j++) {
            printf("%s%s", j ? " " : "", items[set.items[i].items[j]].name);
        }
        printf("\n");
    }
    return 0;
}
