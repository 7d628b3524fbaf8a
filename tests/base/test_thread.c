#include "base/thread.h"

#include <locale.h>
#include <signal.h>

#include "support/support.h"

typedef struct Seen {
    locale_t locale;
    sigset_t blocked;
} Seen;

static void *look(void *argument)
{
    Seen *seen = argument;
    seen->locale = uselocale(NULL);
    pthread_sigmask(SIG_BLOCK, NULL, &seen->blocked);
    return NULL;
}

static Seen seen_by_a_new_thread(void)
{
    Seen seen = {0};
    pthread_t thread;
    assert_true(thread_start(&thread, look, &seen));
    pthread_join(thread, NULL);
    return seen;
}

static void a_thread_has_its_creators_locale(void **state)
{
    (void)state;
    locale_t own = newlocale(LC_ALL_MASK, "C", NULL);
    locale_t before = uselocale(own);
    assert_ptr_equal(seen_by_a_new_thread().locale, own);
    uselocale(before);
    freelocale(own);
    assert_ptr_equal(seen_by_a_new_thread().locale, before);
}

static void a_thread_leaves_signals_to_its_creator(void **state)
{
    (void)state;
    Seen seen = seen_by_a_new_thread();
    assert_true(sigismember(&seen.blocked, SIGTERM));
    assert_false(sigismember(&seen.blocked, SIGSEGV));
    look(&seen);
    assert_false(sigismember(&seen.blocked, SIGTERM));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_has_its_creators_locale),
        cmocka_unit_test(a_thread_leaves_signals_to_its_creator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
