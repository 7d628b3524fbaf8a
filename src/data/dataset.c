/* The loader's threads look at the audio, while the calling thread asks the model. */
#include "data/dataset.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "data/hints.h"
#include "data/loader.h"
#include "data/stored.h"
#include "formats/checksum.h"

/* Rows go to the threads in groups, since handing one over costs more than finding its file. */
enum { LARGEST_GROUP = 256, LEAST_GROUPS = 1024, GROUPS_AHEAD = 64 };

enum { MOST_FILES_TO_FIND = 50000, FILES_IN_A_SAMPLE = 10000 };

Verdict judge_length(const RowRules *rules, double seconds, Error *cause)
{
    if (rules->training && seconds > rules->longest) {
        error_set(cause, "%.2f s is longer than --maxdur %g", seconds, rules->longest);
        return ROW_TOO_LONG;
    }
    if (rules->training && seconds < rules->shortest) {
        error_set(cause, "%.2f s is shorter than --mindur %g", seconds, rules->shortest);
        return ROW_TOO_SHORT;
    }
    return ROW_USABLE;
}

Verdict judge_failure(const Utterance *utterance)
{
    bool exists = row_input_count(utterance) == 1 && path_exists(utterance->audio.path);
    return exists || row_file_is_there(utterance) ? ROW_UNREADABLE_AUDIO : ROW_MISSING_AUDIO;
}

bool durations_agree(double declared, double real, Error *cause)
{
    /* Some lists round to whole seconds, and an MP3 may be padded by a tenth of one. */
    double tolerance = fmin(fmax(real / 4, 0.1), 0.5);
    return declared == 0 || fabs(declared - real) <= tolerance ||
           FAIL(cause, "the row declares %.2f s, and its audio lasts %.2f s", declared, real);
}

/* What is known of a row's audio. */
typedef struct Hearing {
    InputFacts *inputs; /* NULL unless it was opened */
    char *problem;      /* why it could not be read */
} Hearing;

typedef struct Group {
    Hearing rows[LARGEST_GROUP];
} Group;

typedef struct Judging {
    Dataset *dataset;
    const RowRules *rules;
    size_t rows;
    size_t group_size;
    bool files_exist; /* as far as a sample shows */
    Admission admission;
    FeatureFiles *files;
} Judging;

static Hearing hear(const Judging *judging, const Utterance *utterance)
{
    const RowRules *rules = judging->rules;
    int count = row_input_count(utterance);
    Hearing hearing = {allocate(count, sizeof *hearing.inputs)};
    for (int i = 0; i < count && !hearing.problem; i++) {
        Error error;
        if (!row_inspect(judging->files, utterance, i, rules->decode, &hearing.inputs[i], &error)) {
            hearing.problem = string_copy(error.message);
        }
        hearing.inputs[i].audio.cancels &= !rules->hears_channels || utterance->audio.averaged;
    }
    return hearing;
}

/* Finding a million files takes minutes on a cold disk. A missing folder or a broken copy shows in
 * a sample, and then all are looked for; a stray missing file is named when it is loaded. */
static bool sample_is_there(const Corpus *corpus)
{
    size_t rows = corpus->utterances.count;
    bool there = rows > MOST_FILES_TO_FIND;
    for (size_t i = 0; there && i < FILES_IN_A_SAMPLE; i++) {
        there =
            row_file_is_there(&corpus->utterances.items[i * (rows - 1) / (FILES_IN_A_SAMPLE - 1)]);
    }
    return there;
}

static bool trusts_durations(const RowRules *rules)
{
    return rules->training && !rules->decode;
}

/* A declared duration may spare us from opening a clip, but never rules one out. */
static bool is_trusted(const Judging *judging, const Utterance *utterance)
{
    Error unused;
    bool counts_channels = judging->rules->hears_channels && row_has_clip(utterance);
    return trusts_durations(judging->rules) && !counts_channels && utterance->seconds > 0 &&
           judge_length(judging->rules, utterance->seconds, &unused) == ROW_USABLE &&
           (judging->files_exist || row_file_is_there(utterance));
}

static void hear_group(void *context, size_t number, void *item)
{
    const Judging *judging = context;
    Group *group = item;
    size_t first = number * judging->group_size;
    for (size_t i = 0; i < judging->group_size && first + i < judging->rows; i++) {
        const Utterance *utterance = &judging->dataset->corpus.utterances.items[first + i];
        if (!is_trusted(judging, utterance)) {
            group->rows[i] = hear(judging, utterance);
        }
    }
}

static Verdict judge(Judging *judging, Utterance *utterance, const Hearing *hearing, Error *cause)
{
    const RowRules *rules = judging->rules;
    judging->admission.tokens.count = 0;
    judging->admission.unknown.length = 0;
    buffer_append_string(&judging->admission.unknown, "");
    if (hearing->problem) {
        error_set(cause, "%s", hearing->problem);
        return judge_failure(utterance);
    }
    judging->admission.inputs = hearing->inputs;
    utterance->seconds = hearing->inputs ? hearing->inputs->audio.seconds : utterance->seconds;
    Verdict verdict = judge_length(rules, utterance->seconds, cause);
    if (verdict == ROW_USABLE && rules->heeds_hints && utterance->hints &&
        utterance->hints->fault) {
        error_set(cause, "%s", utterance->hints->fault);
        return ROW_MALFORMED;
    }
    if (verdict == ROW_USABLE && rules->admit) {
        verdict = rules->admit(rules->model, utterance, &judging->admission, cause);
    }
    if (verdict != ROW_USABLE) {
        audio_blame(&utterance->audio, cause);
    }
    return verdict;
}

static uint32_t checksum_row(uint32_t checksum, const Utterance *utterance, bool with_hints)
{
    const char *texts[] = {utterance->written, utterance->text,
                           utterance->language ? utterance->language : ""};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        checksum = checksum_bytes(checksum, texts[i], strlen(texts[i]) + 1);
    }
    int64_t milliseconds[] = {llround(utterance->audio.offset * 1000),
                              llround(utterance->seconds * 1000)};
    checksum = checksum_bytes(checksum, milliseconds, sizeof milliseconds);
    if (utterance->stored) {
        checksum = stored_checksum(checksum, utterance->stored);
    }
    checksum = hints_checksum(checksum, with_hints ? utterance->hints : NULL);
    const AudioClip *clip = &utterance->audio;
    return checksum_bytes(checksum, &clip->channel, clip->one_channel ? sizeof clip->channel : 0);
}

uint32_t corpus_checksum(const Corpus *corpus)
{
    size_t counts[] = {corpus->utterances.count, corpus->bad_rows.count, corpus->skipped,
                       corpus->passed};
    uint32_t checksum = checksum_bytes(0, counts, sizeof counts);
    for (size_t i = 0; i < corpus->utterances.count; i++) {
        checksum = checksum_row(checksum, &corpus->utterances.items[i], true);
    }
    return checksum;
}

static void note_gap(Dataset *dataset, const Utterance *utterance, double declared)
{
    Error gap;
    if (!durations_agree(declared, utterance->seconds, &gap) && dataset->gaps.count++ == 0) {
        error_prefix(&gap, "%s:%d", utterance->list, utterance->line);
        dataset->gaps.first = corpus_keep_text(&dataset->corpus, gap.message);
    }
}

/* Moves a usable row up to the others. No thread reads the rows before it any more. */
static void settle_row(Judging *judging, Utterance utterance, Hearing hearing)
{
    Dataset *dataset = judging->dataset;
    const RowRules *rules = judging->rules;
    double declared = utterance.seconds;
    Error cause;
    Verdict verdict = judge(judging, &utterance, &hearing, &cause);
    if (verdict == ROW_TOO_MANY_TOKENS && !hearing.inputs) {
        hearing = hear(judging, &utterance);
        verdict = judge(judging, &utterance, &hearing, &cause);
    }
    note_gap(dataset, &utterance, declared);
    if (rules->observe) {
        const AudioFacts *facts = rules->decode && !hearing.problem ? &hearing.inputs->audio : NULL;
        rules->observe(rules->observer, &utterance,
                       &(Judgement){verdict, declared, facts, judging->admission.unknown.data,
                                    hearing.inputs});
    }
    if (verdict == ROW_USABLE) {
        dataset->checksum = checksum_row(dataset->checksum, &utterance, rules->heeds_hints);
        dataset->corpus.utterances.items[dataset->tally.of[ROW_USABLE].rows] = utterance;
    } else {
        array_push(&dataset->dropped,
                   (DroppedRow){utterance.list, utterance.line,
                                corpus_keep_text(&dataset->corpus, cause.message), verdict,
                                utterance.seconds});
    }
    tally_add(&dataset->tally, verdict, utterance.seconds);
    free(hearing.inputs);
    free(hearing.problem);
}

static void judge_utterances(Dataset *dataset, const RowRules *rules)
{
    size_t rows = dataset->corpus.utterances.count;
    size_t size = MIN(rows / LEAST_GROUPS + 1, (size_t)LARGEST_GROUP);
    Judging judging = {
        .dataset = dataset,
        .rules = rules,
        .rows = rows,
        .group_size = size,
        .files_exist = trusts_durations(rules) && sample_is_there(&dataset->corpus),
        .admission = {.training = rules->training, .final = rules->decode},
        .files = feature_files_new(),
    };
    /* Every group is taken, so none is ever discarded. */
    Loader *loader = loader_start(&(LoaderJob){.load = hear_group,
                                               .context = &judging,
                                               .item_size = size * sizeof(Hearing),
                                               .end = CEIL_DIV(rows, size),
                                               .ahead = GROUPS_AHEAD + 2 * (size_t)rules->workers,
                                               .workers = rules->workers});
    Group group;
    for (size_t first = 0; first < rows; first += size) {
        loader_take(loader, &group);
        size_t end = MIN(first + size, rows);
        for (size_t row = first; row < end; row++) {
            settle_row(&judging, dataset->corpus.utterances.items[row], group.rows[row - first]);
        }
        progress_update(&(Progress){"checking rows", end, rows});
    }
    progress_end();
    loader_stop(loader);
    admission_free(&judging.admission);
    feature_files_free(judging.files);
}

static int by_place(const void *a, const void *b)
{
    const DroppedRow *first = a;
    const DroppedRow *second = b;
    int order = strcmp(first->list, second->list);
    return order ? order : first->line - second->line;
}

static void sort_dropped(Dataset *dataset)
{
    if (dataset->dropped.count) {
        qsort(dataset->dropped.items, dataset->dropped.count, sizeof(DroppedRow), by_place);
    }
}

void dataset_judge(Dataset *dataset, const RowRules *rules)
{
    Corpus *corpus = &dataset->corpus;
    Tally *tally = &dataset->tally;
    for (size_t i = 0; i < corpus->bad_rows.count; i++) {
        const BadRow *row = &corpus->bad_rows.items[i];
        array_push(&dataset->dropped,
                   (DroppedRow){row->list, row->line, row->cause, ROW_MALFORMED});
        tally_add(tally, ROW_MALFORMED, 0);
    }
    tally->of[ROW_SKIPPED].rows = corpus->skipped;
    judge_utterances(dataset, rules);
    corpus->utterances.count = tally->of[ROW_USABLE].rows;
    dataset->seconds = tally->of[ROW_USABLE].seconds;
    dataset->rows_read = tally_total(tally).rows;
    sort_dropped(dataset);
}

void dataset_absorb(Dataset *whole, const Dataset *part, Corpus *keeper)
{
    for (size_t i = 0; i < part->dropped.count; i++) {
        DroppedRow row = part->dropped.items[i];
        row.list = corpus_keep_label(keeper, row.list);
        row.cause = corpus_keep_text(keeper, row.cause);
        array_push(&whole->dropped, row);
    }
    sort_dropped(whole);
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        whole->tally.of[verdict].rows += part->tally.of[verdict].rows;
        whole->tally.of[verdict].seconds += part->tally.of[verdict].seconds;
    }
    if (!whole->gaps.first && part->gaps.first) {
        whole->gaps.first = corpus_keep_text(keeper, part->gaps.first);
    }
    whole->gaps.count += part->gaps.count;
    whole->rows_read += part->rows_read;
    whole->seconds += part->seconds;
    whole->checksum = checksum_bytes(whole->checksum, &part->checksum, sizeof part->checksum);
}

bool dataset_open(Dataset *dataset, char *const *lists, size_t list_count,
                  const CorpusOptions *reading, Error *error)
{
    return corpus_read_all(&dataset->corpus, lists, list_count, reading, error);
}

bool dataset_read(Dataset *dataset, char *const *lists, size_t list_count, const RowRules *rules,
                  Error *error)
{
    if (!dataset_open(dataset, lists, list_count, &rules->reading, error)) {
        return false;
    }
    dataset_judge(dataset, rules);
    return true;
}

void dataset_free(Dataset *dataset)
{
    corpus_free(&dataset->corpus);
    free(dataset->dropped.items);
    *dataset = (Dataset){0};
}

void admission_free(Admission *admission)
{
    word_cache_free(&admission->words);
    bpe_watch_free(&admission->watch);
    string_map_free(&admission->languages);
    tokens_free(&admission->tokens);
    buffer_free(&admission->unknown);
}

json_object *dropped_row_to_json(const DroppedRow *row)
{
    json_object *json = json_object_new_object();
    json_set_string(json, "file", row->list);
    json_set_int(json, "line", row->line);
    json_set_string(json, "kind", verdict_is_bad(row->verdict) ? "bad" : "filtered");
    json_set_string(json, "reason", verdict_name(row->verdict));
    json_set_real(json, "seconds", row->seconds > 0 ? round(row->seconds * 1e3) / 1e3 : NAN);
    json_set_string(json, "cause", row->cause);
    return json;
}

bool bad_rows_allowed(const Tally *tally, double share, const DroppedRow *example, Error *error)
{
    size_t bad = tally_bad_rows(tally);
    size_t rows = tally_total(tally).rows - tally->of[ROW_SKIPPED].rows;
    return (double)bad <= share * (double)rows ||
           FAIL(error, "%s:%d: %s (%zu of %zu rows %s bad%s)%s", example->list, example->line,
                example->cause, bad, rows, bad == 1 ? "is" : "are",
                share > 0 ? ", more than --max-bad-share allows" : "",
                bad > 1 ? "; stapes check names them all" : "");
}

bool dataset_limit_bad_rows(const Dataset *dataset, double share, Error *error)
{
    for (size_t i = 0; i < dataset->dropped.count; i++) {
        const DroppedRow *row = &dataset->dropped.items[i];
        if (verdict_is_bad(row->verdict)) {
            return bad_rows_allowed(&dataset->tally, share, row, error);
        }
    }
    return true;
}
