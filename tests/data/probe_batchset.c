/* probe_batchset DATA_JSON NUMBER...: prints each batch's ids on a line. The numbers are the
 * members of BatchRules, in their order. */
#include <stdio.h>

#include "data/data_json.h"

enum { NUMBERS = 13 };

int main(int count, char **arguments)
{
    int64_t n[NUMBERS];
    for (int i = 0; i < NUMBERS; i++) {
        if (count != NUMBERS + 2 || !parse_integer(arguments[i + 2], &n[i])) {
            return 2;
        }
    }
    BatchRules rules = {n[0], n[1], n[2], n[3],  n[4],  n[5], n[6],
                        n[7], n[8], n[9], n[10], n[11], n[12]};
    AUTO(data_json_free) DataJson data = {0};
    AUTO(batchset_free) BatchSet set = {0};
    Error error;
    bool ok = data_json_read(arguments[1], &data, &error);
    AUTO_FREE BatchItem *items = data_json_batch_items(&data);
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
