add_subdirectory(client)
add_subdirectory(model)
add_subdirectory(reduce)

gantry_test(spin SOURCES spin.c LIBRARIES protocol)
