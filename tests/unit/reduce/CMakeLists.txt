gantry_test(reduce-plans SOURCES plans.c LIBRARIES plan)
