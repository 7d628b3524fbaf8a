#include "data/packing.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "support/support.h"

enum { ROWS = 600, EPOCHS = 20 };

typedef struct Rows {
    Utterance all[ROWS];
    double seconds[ROWS];
    Burden burdens[ROWS];
    size_t count;
} Rows;

static const PackingRules RULES = {30, 440, 0.15, 0.02, true, 7};

static void add_row(Rows *rows, AudioClip audio, double seconds, Burden burden)
{
    rows->all[rows->count].audio = audio;
    rows->seconds[rows->count] = seconds;
    rows->burdens[rows->count++] = burden;
}

static void add_segment(Rows *rows, const char *path, double start, double end)
{
    add_row(rows, (AudioClip){path, start, end - start}, end - start, (Burden){10});
}

/* Whole files with a long tail of lengths. In the last group the tokens run out first. */
static Rows *read_speech(size_t count, int groups)
{
    Rows *rows = allocate(1, sizeof *rows);
    Random random = {.key = count};
    for (size_t i = 0; i < count; i++) {
        double seconds = fmin(3 * exp(0.7 * random_normal(&random)), 30);
        int group = (int)random_below(&random, groups);
        add_row(rows, (AudioClip){"clip"}, seconds,
                (Burden){2 + (int)(seconds * (group == 2 ? 25 : 6)), group});
    }
    return rows;
}

static Packing pack(const Rows *rows, PackingRules rules)
{
    Corpus corpus = {.utterances = {(Utterance *)rows->all, rows->count}};
    return packing_new(&rules, &corpus, rows->seconds, rows->burdens);
}

static void check_window(const Packing *packing, const Members *members, int *seen)
{
    double seconds = 0;
    int tokens = 0;
    for (size_t i = 0; i < members->count; i++) {
        const PackedRow *row = &packing->rows[members->rows[i]];
        seen[members->rows[i]]++;
        seconds += row->seconds;
        tokens += row->burden.tokens;
        assert_int_equal(row->burden.group, packing->rows[members->rows[0]].burden.group);
        assert_int_not_equal(members->rows[i], members->after);
        for (size_t before = 0; before < members->before_count; before++) {
            assert_int_not_equal(members->rows[i], members->before[before]);
            assert_int_equal(row->burden.group,
                             packing->rows[members->before[before]].burden.group);
        }
    }
    assert_true(members->count == 1 ||
                (seconds <= packing->rules.seconds + 1e-9 && tokens <= packing->rules.tokens));
}

static void check_epochs(const Packing *packing)
{
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        AUTO(filling_free) Filling filling = packing_fill(packing, epoch);
        int seen[ROWS] = {0};
        size_t spoken = 0;
        for (size_t window = 0; window < packing->windows; window++) {
            Members members = packing_members(packing, &filling, window);
            spoken += members.count > 0;
            check_window(packing, &members, seen);
        }
        assert_int_equal(spoken, packing->spoken);
        for (size_t row = 0; row < packing->row_count; row++) {
            assert_int_equal(seen[row], 1);
        }
    }
}

static void every_epoch_has_each_row_once_in_as_many_windows_that_fit(void **state)
{
    (void)state;
    for (size_t count = 1; count <= ROWS; count += 1 + count / 4) {
        AUTO_FREE Rows *rows = read_speech(count, 3);
        for (int variant = 0; variant < 3; variant++) {
            PackingRules rules = RULES;
            rules.shuffle = variant > 0;
            rules.singles = variant == 2 ? 0 : rules.singles; /* so that epochs overflow */
            AUTO(packing_free) Packing packing = pack(rows, rules);
            check_epochs(&packing);
        }
    }
}

static void windows_are_full_but_for_the_shares_asked_for(void **state)
{
    (void)state;
    AUTO_FREE Rows *rows = read_speech(ROWS, 1);
    double total = 0;
    for (size_t i = 0; i < ROWS; i++) {
        total += rows->seconds[i];
    }
    AUTO(packing_free) Packing packing = pack(rows, RULES);
    double full = total / RULES.seconds;
    assert_in_range(packing.spoken, full * 1.15, full * 1.15 / 0.94);
    assert_int_equal(packing.windows - packing.spoken, 2);
    AUTO(filling_free) Filling filling = packing_fill(&packing, 3);
    size_t singles = 0;
    for (size_t window = 0; window < packing.windows; window++) {
        singles += packing_members(&packing, &filling, window).count == 1;
    }
    assert_in_range(singles, full * 0.12, full * 0.22);
}

static size_t neighbours_in_common(const Filling *a, const Filling *b)
{
    size_t next[ROWS] = {0};
    size_t common = 0;
    for (size_t i = 1; i < ROWS; i++) {
        next[a->order[i - 1]] = a->order[i];
    }
    for (size_t i = 1; i < ROWS; i++) {
        common += next[b->order[i - 1]] == b->order[i];
    }
    return common;
}

static void company_depends_on_seed_and_epoch_alone(void **state)
{
    (void)state;
    AUTO_FREE Rows *rows = read_speech(ROWS, 1);
    PackingRules other_rules = RULES;
    other_rules.seed++;
    AUTO(packing_free) Packing packing = pack(rows, RULES);
    AUTO(packing_free) Packing other = pack(rows, other_rules);
    AUTO(filling_free) Filling first = packing_fill(&packing, 0);
    AUTO(filling_free) Filling second = packing_fill(&packing, 1);
    AUTO(filling_free) Filling again = packing_fill(&packing, 0);
    AUTO(filling_free) Filling reseeded = packing_fill(&other, 0);
    assert_int_equal(neighbours_in_common(&first, &again), ROWS - 1);
    assert_in_range(neighbours_in_common(&first, &second), 0, 10);
    assert_in_range(neighbours_in_common(&first, &reseeded), 0, 10);
}

static void without_shuffling_the_rows_keep_their_order(void **state)
{
    (void)state;
    AUTO_FREE Rows *rows = read_speech(ROWS, 3);
    PackingRules rules = RULES;
    rules.shuffle = false;
    AUTO(packing_free) Packing packing = pack(rows, rules);
    AUTO(filling_free) Filling filling = packing_fill(&packing, 5);
    for (size_t i = 0; i < ROWS; i++) {
        assert_int_equal(filling.order[i], i);
    }
    assert_true(packing.windows - packing.spoken > 3);
    size_t since_silence = 0;
    for (size_t window = 0; window < packing.windows; window++) {
        bool silent = packing_members(&packing, &filling, window).count == 0;
        assert_true(!silent || since_silence >= 20);
        since_silence = silent ? 0 : since_silence + 1;
    }
}

static void a_pause_within_a_split_may_be_speech_of_another(void **state)
{
    (void)state;
    AUTO_FREE Rows *rows = allocate(1, sizeof *rows);
    add_segment(rows, "talk", 0, 2);
    add_segment(rows, "talk", 2.5, 4);
    add_segment(rows, "talk", 4, 6);
    Corpus corpus = {.utterances = {rows->all, rows->count}, .passed = 1};
    AUTO(packing_free) Packing packing = packing_new(&RULES, &corpus, rows->seconds, rows->burdens);
    assert_int_equal(packing.rows[1].follows, NO_ROW);
    assert_int_equal(packing.rows[2].follows, 1);
}

static void only_a_short_clean_pause_links_two_segments(void **state)
{
    (void)state;
    AUTO_FREE Rows *rows = allocate(1, sizeof *rows);
    add_segment(rows, "talk", 2.4, 4);   /* 0: listed before the one that it follows */
    add_segment(rows, "talk", 0, 2);     /* 1 */
    add_segment(rows, "talk", 4, 6);     /* 2: at once */
    add_segment(rows, "talk", 7.5, 12);  /* 3: after too long a pause */
    add_segment(rows, "talk", 11, 11.5); /* 4: within that one */
    add_segment(rows, "talk", 12.2, 13); /* 5: near the ends of both */
    add_segment(rows, "talk", 12.9, 14); /* 6: overlapping */
    add_segment(rows, "talk", 14, 15);   /* 7: in another language */
    add_segment(rows, "talk", 15, 16);   /* 8: on one channel */
    add_segment(rows, "walk", 16, 17);   /* 9 */
    rows->burdens[7].group = rows->burdens[8].group = rows->burdens[9].group = 1;
    rows->all[8].audio.one_channel = true;
    AUTO(packing_free) Packing packing = pack(rows, RULES);
    const size_t follows[] = {1, NO_ROW, 0, NO_ROW, NO_ROW, 3, NO_ROW, NO_ROW, NO_ROW, NO_ROW};
    const double pauses[COUNT_OF(follows)] = {[0] = 0.4, [5] = 0.2};
    for (size_t i = 0; i < COUNT_OF(follows); i++) {
        assert_int_equal(packing.rows[i].follows, follows[i]);
        assert_near(packing.rows[i].pause, pauses[i], 1e-9);
        assert_true(follows[i] == NO_ROW || packing.rows[follows[i]].precedes == i);
    }
    check_epochs(&packing);
}

static void a_recording_is_cut_anew_into_stretches_with_their_true_neighbours(void **state)
{
    (void)state;
    AUTO_FREE Rows *rows = allocate(1, sizeof *rows);
    for (int i = 0; i < ROWS; i++) {
        add_segment(rows, "lecture", 4 * i, 4 * i + 3.5);
    }
    AUTO(packing_free) Packing packing = pack(rows, RULES);
    check_epochs(&packing);
    bool opens[ROWS] = {0};
    size_t openers = 0;
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        AUTO(filling_free) Filling filling = packing_fill(&packing, epoch);
        size_t jumps = 0;
        for (size_t window = 0; window < packing.spoken; window++) {
            Members members = packing_members(&packing, &filling, window);
            size_t first = members.rows[0];
            size_t last = members.rows[members.count - 1];
            if (last - first + 1 != members.count) {
                jumps++;
            } else if (first >= MOST_ROWS_BEFORE && last + 1 < ROWS) {
                assert_int_equal(members.after, last + 1);
                assert_int_equal(members.before_count, MOST_ROWS_BEFORE);
                assert_int_equal(members.before[MOST_ROWS_BEFORE - 1], first - MOST_ROWS_BEFORE);
            }
            openers += !opens[first];
            opens[first] = true;
        }
        assert_in_range(jumps, 0, 1); /* the recording's two ends may share a window */
    }
    assert_true(openers > ROWS * 3 / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_epoch_has_each_row_once_in_as_many_windows_that_fit),
        cmocka_unit_test(windows_are_full_but_for_the_shares_asked_for),
        cmocka_unit_test(company_depends_on_seed_and_epoch_alone),
        cmocka_unit_test(without_shuffling_the_rows_keep_their_order),
        cmocka_unit_test(a_pause_within_a_split_may_be_speech_of_another),
        cmocka_unit_test(only_a_short_clean_pause_links_two_segments),
        cmocka_unit_test(a_recording_is_cut_anew_into_stretches_with_their_true_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
