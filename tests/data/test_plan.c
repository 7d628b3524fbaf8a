#include "data/plan.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "support/support.h"

enum { ROWS = 50, CLIPS = 2000 };

static bool same_order(const Plan *a, const Plan *b)
{
    return memcmp(a->order, b->order, ROWS * sizeof *a->order) == 0;
}

typedef struct Fullness {
    double share;    /* of the budget that the clips' own costs use */
    int thin_passes; /* that use a quarter of the budget at most */
} Fullness;

/* Lengths as in read speech: mostly a few seconds, with a long tail. */
static PlanRules bucket_rules(size_t rows, double budget, size_t buckets)
{
    static double seconds[CLIPS];
    Random random = {.key = 1};
    for (size_t i = 0; i < CLIPS; i++) {
        seconds[i] = round(500 * exp(0.6 * random_normal(&random))) / 100;
    }
    return (PlanRules){rows, 0, 1, true, 7, budget, .quadratic = 15, buckets, seconds};
}

static void check_batch_counts(const PlanRules *rules, const Plan *plan)
{
    for (size_t start = 0; start <= rules->utterances; start++) {
        size_t passes = 0;
        for (size_t at = start; at < rules->utterances; at = plan_pass_end(rules, plan, at)) {
            passes++;
        }
        assert_int_equal(plan_batches(rules, plan, start), CEIL_DIV(passes, rules->accum));
    }
}

static void an_epoch_holds_every_utterance_once(void **state)
{
    (void)state;
    for (size_t rows = 1; rows <= ROWS; rows++) {
        AUTO(plan_free) Plan plan = plan_epoch(&(PlanRules){rows, 4, 1, true, 7}, 3);
        bool seen[ROWS] = {0};
        for (size_t i = 0; i < rows; i++) {
            assert_in_range(plan.order[i], 0, rows - 1);
            assert_false(seen[plan.order[i]]);
            seen[plan.order[i]] = true;
        }
    }
}

static void the_order_depends_on_seed_and_epoch_alone(void **state)
{
    (void)state;
    AUTO(plan_free) Plan plan = plan_epoch(&(PlanRules){ROWS, 4, 1, true, 7}, 0);
    AUTO(plan_free) Plan other_batch = plan_epoch(&(PlanRules){ROWS, 9, 1, true, 7}, 0);
    AUTO(plan_free) Plan other_seed = plan_epoch(&(PlanRules){ROWS, 4, 1, true, 8}, 0);
    AUTO(plan_free) Plan other_epoch = plan_epoch(&(PlanRules){ROWS, 4, 1, true, 7}, 1);
    assert_true(same_order(&plan, &other_batch));
    assert_false(same_order(&plan, &other_seed));
    assert_false(same_order(&plan, &other_epoch));
    assert_false(same_order(&other_seed, &other_epoch));
}

static void every_order_is_as_likely(void **state)
{
    (void)state;
    enum { EPOCHS = 6000 };
    int counts[3][3] = {0};
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        AUTO(plan_free) Plan plan = plan_epoch(&(PlanRules){3, 1, 1, true, 7}, epoch);
        counts[plan.order[0]][plan.order[1]]++;
    }
    for (int first = 0; first < 3; first++) {
        /* Four standard deviations. */
        assert_near(counts[first][(first + 1) % 3], EPOCHS / 6.0, 116);
        assert_near(counts[first][(first + 2) % 3], EPOCHS / 6.0, 116);
    }
}

static void file_order_still_draws_afresh_each_epoch(void **state)
{
    (void)state;
    PlanRules rules = {ROWS, 4, 1, false, 7};
    AUTO(plan_free) Plan first = plan_epoch(&rules, 0);
    AUTO(plan_free) Plan second = plan_epoch(&rules, 1);
    for (size_t i = 0; i < ROWS; i++) {
        assert_int_equal(second.order[i], i);
        assert_int_not_equal(plan_utterance_key(&first, i), plan_utterance_key(&second, i));
        assert_int_not_equal(plan_utterance_key(&first, i), plan_utterance_key(&first, i + 1));
    }
}

static void batches_reach_the_end_from_any_position(void **state)
{
    (void)state;
    PlanRules rules = {.utterances = 10, .pass_size = 2, .accum = 2};
    AUTO(plan_free) Plan plan = plan_epoch(&rules, 0);
    assert_int_equal(plan_pass_end(&rules, &plan, 3), 5);
    assert_int_equal(plan_pass_end(&rules, &plan, 9), 10);
    check_batch_counts(&rules, &plan);

    rules = bucket_rules(ROWS, 40, 4);
    rules.accum = 3;
    AUTO(plan_free) Plan by_length = plan_epoch(&rules, 0);
    check_batch_counts(&rules, &by_length);
}

/* Checks that the passes hold every clip once, within the budget. */
static Fullness check_passes(const PlanRules *rules, const Plan *plan)
{
    bool seen[CLIPS] = {0};
    Fullness fullness = {0};
    size_t begin = 0;
    for (size_t pass = 0; pass < plan->passes; pass++) {
        size_t end = plan_pass_end(rules, plan, begin);
        assert_true(end > begin);
        double largest = 0;
        for (size_t i = begin; i < end; i++) {
            assert_false(seen[plan->order[i]]);
            seen[plan->order[i]] = true;
            double seconds = rules->seconds[plan->order[i]];
            double cost = seconds + seconds * seconds / rules->quadratic;
            largest = fmax(largest, cost);
            fullness.share += cost / rules->budget / (double)plan->passes;
        }
        double padded = (double)(end - begin) * largest;
        assert_true(end - begin == 1 || padded <= rules->budget);
        fullness.thin_passes += padded <= rules->budget / 4;
        begin = end;
    }
    assert_int_equal(begin, rules->utterances);
    return fullness;
}

static void every_epoch_has_as_many_passes_within_the_budget(void **state)
{
    (void)state;
    const double budgets[] = {0.1, 9, 100, 1e9};
    const size_t buckets[] = {1, 3, 30, 4096};
    for (size_t rows = 1; rows <= CLIPS; rows = rows * 3 + 1) {
        for (size_t i = 0; i < COUNT_OF(budgets) * COUNT_OF(buckets); i++) {
            PlanRules rules =
                bucket_rules(rows, budgets[i / COUNT_OF(buckets)], buckets[i % COUNT_OF(buckets)]);
            AUTO(plan_free) Plan first = plan_epoch(&rules, 0);
            AUTO(plan_free) Plan later = plan_epoch(&rules, 5);
            check_passes(&rules, &first);
            check_passes(&rules, &later);
            assert_int_equal(first.passes, later.passes);
        }
    }
}

/* The shares are those that a plain greedy sampler reaches on such lengths. */
static void passes_are_full_and_of_like_lengths(void **state)
{
    (void)state;
    PlanRules rules = bucket_rules(CLIPS, 300, 30);
    AUTO(plan_free) Plan sorted = plan_epoch(&rules, 1);
    assert_near(check_passes(&rules, &sorted).share, 0.87, 0.02);

    rules.buckets = 1;
    AUTO(plan_free) Plan mixed = plan_epoch(&rules, 1);
    assert_near(check_passes(&rules, &mixed).share, 0.35, 0.02);
}

static void a_small_corpus_has_one_leftover_at_most(void **state)
{
    (void)state;
    PlanRules rules = bucket_rules(ROWS, 150, 30);
    for (int epoch = 0; epoch < 20; epoch++) {
        AUTO(plan_free) Plan plan = plan_epoch(&rules, epoch);
        assert_in_range(check_passes(&rules, &plan).thin_passes, 0, 1);
    }
}

/* The share of neighbours in a pass of `a` that share a pass of `b` too. */
static double share_of_old_company(const Plan *a, const Plan *b)
{
    size_t pass_in_b[CLIPS] = {0};
    for (size_t i = 0, pass = 0; i < CLIPS; i++) {
        pass += i == b->pass_ends[pass];
        pass_in_b[b->order[i]] = pass;
    }
    size_t kept = 0;
    for (size_t i = 1; i < CLIPS; i++) {
        kept += pass_in_b[a->order[i - 1]] == pass_in_b[a->order[i]];
    }
    return (double)kept / (double)(CLIPS - a->passes);
}

static void each_epoch_has_new_company_and_a_new_order_of_passes(void **state)
{
    (void)state;
    PlanRules rules = bucket_rules(CLIPS, 60, 10);
    AUTO(plan_free) Plan plan = plan_epoch(&rules, 0);
    AUTO(plan_free) Plan again = plan_epoch(&rules, 0);
    AUTO(plan_free) Plan next = plan_epoch(&rules, 1);
    assert_memory_equal(plan.order, again.order, CLIPS * sizeof *plan.order);
    assert_true(share_of_old_company(&plan, &next) < 0.1);
    size_t rises = 0;
    for (size_t pass = 1; pass < plan.passes; pass++) {
        rises += rules.seconds[plan.order[plan.pass_ends[pass] - 1]] >
                 2 * rules.seconds[plan.order[plan.pass_ends[pass - 1] - 1]];
    }
    assert_true(rises > plan.passes / 10);
}

static void clips_of_one_length_all_meet(void **state)
{
    (void)state;
    double seconds[CLIPS];
    for (size_t i = 0; i < CLIPS; i++) {
        seconds[i] = 2;
    }
    PlanRules rules = {CLIPS, 0, 1, true, 7, .budget = 100, .buckets = 40, .seconds = seconds};
    AUTO(plan_free) Plan plan = plan_epoch(&rules, 0);
    AUTO(plan_free) Plan next = plan_epoch(&rules, 1);
    assert_int_equal(plan.passes, 40);
    assert_true(share_of_old_company(&plan, &next) < 0.1);
}

static void a_budget_cuts_the_files_order_where_the_next_clip_would_not_fit(void **state)
{
    (void)state;
    const double seconds[] = {1, 1, 2, 1, 9, 3, 3, 1};
    PlanRules rules = {COUNT_OF(seconds), .accum = 1, .budget = 6, .buckets = 3,
                       .seconds = seconds};
    AUTO(plan_free) Plan plan = plan_epoch(&rules, 2);
    const size_t order[] = {0, 1, 2, 3, 4, 5, 6, 7};
    const size_t ends[] = {3, 4, 5, 7, 8};
    assert_memory_equal(plan.order, order, sizeof order);
    assert_int_equal(plan.passes, COUNT_OF(ends));
    assert_memory_equal(plan.pass_ends, ends, sizeof ends);
}

typedef struct Load {
    size_t clips;
    double seconds;
} Load;

static void check_shares(const PlanRules *rules, const Plan *plan, Share pass, Load *loads)
{
    size_t dealt = 0;
    for (size_t rank = 0; rank < rules->ranks; rank++) {
        Share share = plan_share(rules, pass, rank);
        size_t count = share.end - share.begin;
        assert_in_range(count - (pass.end - pass.begin) / rules->ranks, 0, 1);
        dealt += count;
        loads[rank].clips += count;
        for (size_t i = share.begin; i < share.end; i++) {
            loads[rank].seconds += rules->seconds[plan->order[i]];
        }
    }
    assert_int_equal(dealt, pass.end - pass.begin);
}

static void ranks_get_like_shares_of_the_same_passes(void **state)
{
    (void)state;
    enum { RANKS = 3 };
    for (int by_count = 0; by_count < 2; by_count++) {
        PlanRules rules = bucket_rules(CLIPS, by_count ? 0 : 200, 4);
        rules.pass_size = 20;
        rules.ranks = RANKS;
        AUTO(plan_free) Plan plain = plan_epoch(&rules, 1);
        AUTO(plan_free) Plan dealt = plan_epoch(&rules, 1);
        plan_deal(&rules, &dealt, 0);
        Load loads[RANKS] = {{0}};
        int marks[CLIPS] = {0};
        for (Share pass = {0}; pass.end < CLIPS;) {
            pass = (Share){pass.end, plan_pass_end(&rules, &dealt, pass.end)};
            check_shares(&rules, &dealt, pass, loads);
            for (size_t i = pass.begin; i < pass.end; i++) {
                marks[plain.order[i]] = (int)pass.end;
            }
            for (size_t i = pass.begin; i < pass.end; i++) {
                assert_int_equal(marks[dealt.order[i]], pass.end);
                marks[dealt.order[i]] = 0;
            }
        }
        for (int rank = 1; rank < RANKS; rank++) {
            assert_near((double)loads[rank].clips / (double)loads[0].clips, 1, 0.02);
            assert_near(loads[rank].seconds / loads[0].seconds, 1, 0.02);
        }
    }
}

static void the_long_clips_of_a_pass_go_to_different_ranks(void **state)
{
    (void)state;
    const double seconds[] = {9, 8, 7, 1, 2, 3};
    PlanRules rules = {6, 6, 1, .seconds = seconds, .ranks = 3};
    AUTO(plan_free) Plan plan = plan_epoch(&rules, 0);
    plan_deal(&rules, &plan, 0);
    Load loads[3] = {{0}};
    check_shares(&rules, &plan, (Share){0, 6}, loads);
    for (int rank = 0; rank < 3; rank++) {
        assert_near(loads[rank].seconds, 10, 0);
    }
}

static void given_batches_stay_whole_and_are_shuffled_after_the_ordered_epochs(void **state)
{
    (void)state;
    size_t rows[] = {9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
    ItemIndices items[] = {{rows, 1}, {rows + 1, 2}, {rows + 3, 3}, {rows + 6, 4}};
    BatchSet batches = {items, 4};
    PlanRules rules = {10, 1, 3, .batches = &batches, .ordered_epochs = 2};
    bool reordered = false;
    for (int epoch = 0; epoch < 8; epoch++) {
        AUTO(plan_free) Plan plan = plan_epoch(&rules, epoch);
        bool as_given = memcmp(plan.order, rows, sizeof rows) == 0;
        assert_true(as_given || epoch >= 2);
        reordered |= !as_given;
        check_batch_counts(&rules, &plan);
        for (size_t at = 0, end = 0; at < 10; at = end) {
            end = plan_pass_end(&rules, &plan, at);
            assert_memory_equal(plan.order + at, items[end - at - 1].items,
                                (end - at) * sizeof *rows);
        }
    }
    assert_true(reordered);

    rules.pass_size = 3;
    AUTO(plan_free) Plan joined = plan_epoch(&rules, 0);
    assert_int_equal(plan_pass_end(&rules, &joined, 0), 6);
    assert_int_equal(plan_pass_end(&rules, &joined, 6), 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_holds_every_utterance_once),
        cmocka_unit_test(the_order_depends_on_seed_and_epoch_alone),
        cmocka_unit_test(every_order_is_as_likely),
        cmocka_unit_test(file_order_still_draws_afresh_each_epoch),
        cmocka_unit_test(batches_reach_the_end_from_any_position),
        cmocka_unit_test(every_epoch_has_as_many_passes_within_the_budget),
        cmocka_unit_test(passes_are_full_and_of_like_lengths),
        cmocka_unit_test(a_small_corpus_has_one_leftover_at_most),
        cmocka_unit_test(each_epoch_has_new_company_and_a_new_order_of_passes),
        cmocka_unit_test(clips_of_one_length_all_meet),
        cmocka_unit_test(a_budget_cuts_the_files_order_where_the_next_clip_would_not_fit),
        cmocka_unit_test(given_batches_stay_whole_and_are_shuffled_after_the_ordered_epochs),
        cmocka_unit_test(ranks_get_like_shares_of_the_same_passes),
        cmocka_unit_test(the_long_clips_of_a_pass_go_to_different_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
