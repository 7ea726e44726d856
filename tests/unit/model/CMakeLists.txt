gantry_test(model-launch SOURCES launch.c LIBRARIES plan)
gantry_test(model-arguments SOURCES arguments.c LIBRARIES plan)
