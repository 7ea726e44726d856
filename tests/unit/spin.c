/* How much a process spins for, and how often it has to be woken, under patterns of waits. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/spin.h"

typedef struct {
    uint64_t spun, wakings;
} Cost;

/* Of one round of waits, once many have gone before. */
static Cost settled_cost(uint64_t *patience, uint64_t budget, const uint64_t *waits, size_t count) {
    Cost cost;
    for (int round = 0; round < 20; round++) {
        cost = (Cost){0};
        for (size_t i = 0; i < count; i++) {
            cost.spun += MIN(*patience, waits[i] * MICROSECOND);
            cost.wakings += waits[i] * MICROSECOND > *patience;
            *patience = spin_adapt(*patience, budget, waits[i] * MICROSECOND);
            assert_true(*patience <= budget);
        }
    }
    return cost;
}

#define COST(patience, budget, ...) \
    settled_cost(patience, budget, (uint64_t[]){__VA_ARGS__}, LENGTH(((uint64_t[]){__VA_ARGS__})))

static void rare_requests_cost_little_and_their_kernels_are_still_awaited(void **state) {
    uint64_t patience = MILLISECOND;
    Cost cost = COST(&patience, MILLISECOND, 5000, 10);
    assert_true(cost.spun < 60 * MICROSECOND);
    assert_int_equal(cost.wakings, 1);
    assert_int_equal(COST(&patience, MILLISECOND, 5000, 200).wakings, 1);
}

static void waits_within_the_budget_are_never_slept_through(void **state) {
    uint64_t patience = 0;
    assert_int_equal(COST(&patience, MILLISECOND, 2, 2, 2, 900).wakings, 0);
}

static void without_a_budget_nothing_spins(void **state) {
    uint64_t patience = 0;
    assert_int_equal(COST(&patience, 0, 0, 1, 5000).spun, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rare_requests_cost_little_and_their_kernels_are_still_awaited),
        cmocka_unit_test(waits_within_the_budget_are_never_slept_through),
        cmocka_unit_test(without_a_budget_nothing_spins),
    };
    return cmocka_run_group_tests_name("spin", tests, NULL, NULL);
}
