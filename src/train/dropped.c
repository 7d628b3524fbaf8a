#include <string.h>

#include "base/counted.h"
#include "base/files.h"
#include "base/log.h"
#include "train/trainer.h"

#define DROPPED "dropped.jsonl"

enum { ROWS_TO_NAME = 10 };

static void announce(const DroppedRow *row)
{
    notice("left out of training: %s:%d: %s", row->list, row->line, row->cause);
}

static void announce_tally(const Tally *tally)
{
    AUTO(buffer_free) Buffer reasons = {0};
    for (Verdict verdict = ROW_USABLE + 1; verdict < VERDICT_COUNT; verdict++) {
        Amount amount = tally->of[verdict];
        if (amount.rows > 0) {
            buffer_printf(&reasons, "%s%zu %s", reasons.length ? ", " : "", amount.rows,
                          verdict_phrase(verdict));
        }
        if (amount.seconds > 0) {
            buffer_printf(&reasons, " (%s)", time_text(amount.seconds).text);
        }
    }
    size_t rows = tally_total(tally).rows;
    if (reasons.length > 0) {
        notice("left out so far, %zu of the %zu rows: %s", rows - tally->of[ROW_USABLE].rows, rows,
               reasons.data);
    }
}

static int64_t first_in_hand(const Trainer *trainer)
{
    return (int64_t)trainer->splits.items[trainer->splits.held].first;
}

static void locate(Trainer *trainer, LateDrop *drop)
{
    const Corpus *corpus = &trainer->training.corpus;
    int64_t row = drop->row - first_in_hand(trainer);
    if (row >= 0 && (size_t)row < corpus->utterances.count) {
        const Utterance *utterance = &corpus->utterances.items[row];
        drop->list = corpus_keep_label(&trainer->splits.keeper, utterance->list);
        drop->line = utterance->line;
        drop->seconds = utterance->seconds;
    }
}

void dropped_locate(Trainer *trainer)
{
    for (size_t i = 0; i < trainer->state.late_drops.count; i++) {
        locate(trainer, &trainer->state.late_drops.items[i]);
    }
}

static DroppedRow as_row(const LateDrop *drop)
{
    return (DroppedRow){drop->list, drop->line, drop->cause, drop->verdict, drop->seconds};
}

static void move_row(Tally *tally, const DroppedRow *row)
{
    tally->of[ROW_USABLE].rows--;
    tally->of[ROW_USABLE].seconds -= row->seconds;
    tally_add(tally, row->verdict, row->seconds);
}

/* With the drops that the state holds. */
static Tally whole_tally(const Trainer *trainer)
{
    Tally tally = trainer->training.tally;
    for (size_t i = 0; i < trainer->state.late_drops.count; i++) {
        DroppedRow row = as_row(&trainer->state.late_drops.items[i]);
        move_row(&tally, &row);
    }
    return tally;
}

void dropped_announce(const Trainer *trainer)
{
    const Dataset *training = &trainer->training;
    for (size_t i = 0; i < MIN(training->dropped.count, (size_t)ROWS_TO_NAME); i++) {
        announce(&training->dropped.items[i]);
    }
    if (training->dropped.count > ROWS_TO_NAME) {
        notice("and %s, which %s/" DROPPED " names",
               counted(training->dropped.count - ROWS_TO_NAME, "more row").text,
               trainer->folder.path);
    }
    Tally tally = whole_tally(trainer);
    announce_tally(&tally);
    if (training->gaps.count == 1) {
        notice("warning: %s", training->gaps.first);
    } else if (training->gaps.count > 1) {
        notice("warning: %s; stapes check names all %zu such rows", training->gaps.first,
               training->gaps.count);
    }
}

static void write_row(Output *output, DroppedRow row)
{
    AUTO_JSON json_object *json = dropped_row_to_json(&row);
    AUTO_FREE char *line = json_line(json);
    output_write(output, line, strlen(line));
    output_write(output, "\n", 1);
}

bool dropped_write(const Trainer *trainer, Error *error)
{
    const Dataset *training = &trainer->training;
    const RunState *state = &trainer->state;
    AUTO_FREE char *path = run_folder_file(&trainer->folder, DROPPED);
    if (training->dropped.count + state->late_drops.count == 0) {
        return tree_remove(path, error);
    }
    Output *output = output_open(path, error);
    if (!output) {
        return false;
    }
    for (size_t i = 0; i < training->dropped.count; i++) {
        write_row(output, training->dropped.items[i]);
    }
    for (size_t i = 0; i < state->late_drops.count; i++) {
        write_row(output, as_row(&state->late_drops.items[i]));
    }
    return output_commit(output, error);
}

static void open_ledger(Trainer *trainer)
{
    Ledger *ledger = &trainer->ledger;
    ledger->dropped = allocate(trainer->splits.rows, sizeof(bool));
    ledger->tally = whole_tally(trainer);
    for (size_t i = 0; i < trainer->state.late_drops.count; i++) {
        ledger->dropped[trainer->state.late_drops.items[i].row] = true;
    }
}

bool dropped_add(Trainer *trainer, size_t row, Verdict verdict, const char *cause, Error *error)
{
    int64_t number = first_in_hand(trainer) + (int64_t)row;
    Ledger *ledger = &trainer->ledger;
    if (!ledger->dropped) {
        open_ledger(trainer);
    }
    if (ledger->dropped[number]) {
        return true;
    }
    LateDrop drop = {number, verdict, string_copy(cause)};
    locate(trainer, &drop);
    DroppedRow dropped = as_row(&drop);
    Tally tally = ledger->tally;
    move_row(&tally, &dropped);
    bool bad = verdict_is_bad(verdict);
    if (bad && !bad_rows_allowed(&tally, trainer->settings->max_bad_share, &dropped, error)) {
        free(drop.cause);
        return false;
    }
    if (bad || ledger->filtered < ROWS_TO_NAME) {
        announce(&dropped);
    } else if (ledger->filtered == ROWS_TO_NAME) {
        notice("more rows are left out, which %s/" DROPPED " names from the next checkpoint on",
               trainer->folder.path);
    }
    ledger->filtered += !bad;
    ledger->grown = true;
    ledger->tally = tally;
    ledger->dropped[number] = true;
    array_push(&trainer->state.late_drops, drop);
    return true;
}

void dropped_revoke(Trainer *trainer, size_t row)
{
    int64_t number = first_in_hand(trainer) + (int64_t)row;
    RunState *state = &trainer->state;
    Ledger *ledger = &trainer->ledger;
    if (!ledger->dropped && state->late_drops.count > 0) {
        open_ledger(trainer);
    }
    if (!ledger->dropped || !ledger->dropped[number]) {
        return;
    }
    LateDrop *drop = state->late_drops.items;
    while (drop->row != number) {
        drop++;
    }
    free(drop->cause);
    LateDrop *end = state->late_drops.items + --state->late_drops.count;
    memmove(drop, drop + 1, (end - drop) * sizeof *drop);
    ledger->dropped[number] = false;
    ledger->tally = whole_tally(trainer);
}

void dropped_check_duration(Trainer *trainer, const Utterance *utterance, double seconds)
{
    Error gap;
    /* The first epoch meets each row once, however often the run is resumed. */
    if (trainer->state.epoch == 0 && !durations_agree(utterance->seconds, seconds, &gap) &&
        trainer->ledger.gaps++ < ROWS_TO_NAME) {
        notice("warning: %s:%d: %s; all of it is used", utterance->list, utterance->line,
               gap.message);
    }
}

void dropped_sum_up(Trainer *trainer)
{
    Ledger *ledger = &trainer->ledger;
    if (ledger->grown) {
        announce_tally(&ledger->tally);
    }
    if (ledger->gaps > ROWS_TO_NAME) {
        notice("warning: the declared duration is far from the audio's in %s; stapes check names "
               "them all, and its --list gives the real ones",
               counted(ledger->gaps - ROWS_TO_NAME, "more row").text);
    }
    free(ledger->dropped);
    *ledger = (Ledger){0};
}
