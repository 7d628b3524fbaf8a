/* probe_beam VOCABULARY: one search, with the scorer at the other end of its pipes. All is lines of
 * JSON. It reads {"rules", "ctc": [each utterance's matrix, flat]}. For each step it writes
 * {"rows": [[utterance, parent, last token]]}, and reads each row's decoder and language scores as
 * one flat list. At the end it writes {"lists": [[[score, tokens]]]}. */
#include <stdio.h>

#include "beam_case.h"

static json_object *read_line(Error *error)
{
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    ssize_t length = getline(&line, &room, stdin);
    return json_parse(line, MAX(length, 0), error);
}

static bool ask(void *context, const BeamStep *step, Error *error)
{
    const BeamScorer *scorer = context;
    printf("{\"rows\": [");
    for (int i = 0; i < step->count; i++) {
        const BeamRow *row = &step->rows[i];
        printf("%s[%d, %d, %d]", i ? ", " : "", row->utterance, row->parent,
               row->tokens->count ? row->tokens->items[row->tokens->count - 1] : -1);
    }
    printf("]}\n");
    fflush(stdout);
    AUTO_JSON json_object *reply = read_line(error);
    if (!reply) {
        return false;
    }
    AUTO_FREE float *scores = case_floats(reply);
    for (int i = 0; i < step->count; i++) {
        const float *decoder = scores + (size_t)i * 2 * scorer->vocabulary;
        beam_offer(scorer, step, i, decoder, decoder + scorer->vocabulary);
    }
    return true;
}

static void print_list(const NBest *list)
{
    for (size_t i = 0; i < list->count; i++) {
        printf("%s[%.17g, [", i ? ", " : "", list->items[i].score);
        for (size_t t = 0; t < list->items[i].tokens.count; t++) {
            printf("%s%d", t ? ", " : "", list->items[i].tokens.items[t]);
        }
        printf("]]");
    }
}

int main(int count, char **arguments)
{
    Error error;
    AUTO_JSON json_object *request = count == 2 ? read_line(&error) : NULL;
    if (!request) {
        return 2;
    }
    int vocabulary = (int)strtol(arguments[1], NULL, 10);
    BeamScorer scorer = {&scorer, ask, vocabulary, .end_token = vocabulary - 1};
    BeamRules rules = case_rules(json_member(request, "rules"));
    json_object *matrices = json_member(request, "ctc");
    int size = (int)json_object_array_length(matrices);
    AUTO_FREE BeamUtterance *utterances = allocate(size, sizeof *utterances);
    AUTO_FREE BeamHead *heads = allocate(size, sizeof *heads);
    AUTO_FREE NBest *lists = allocate(size, sizeof *lists);
    for (int i = 0; i < size; i++) {
        json_object *matrix = json_object_array_get_idx(matrices, i);
        int frames = (int)json_object_array_length(matrix) / vocabulary;
        heads[i] = (BeamHead){case_floats(matrix), frames, 1};
        utterances[i] = (BeamUtterance){frames, &heads[i], 1};
    }
    bool ok = beam_search(&rules, &scorer, utterances, size, lists, &error);
    printf("{\"lists\": [");
    for (int i = 0; i < size; i++) {
        printf("%s[", i ? ", " : "");
        print_list(&lists[i]);
        printf("]");
        nbest_free(&lists[i]);
        free((void *)heads[i].scores);
    }
    printf("]}\n");
    if (!ok) {
        fprintf(stderr, "%s\n", error.message);
    }
    return ok ? 0 : 1;
}
