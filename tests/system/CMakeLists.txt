add_library(harness STATIC harness.c)
target_link_libraries(harness PUBLIC rig PkgConfig::cmocka)

add_subdirectory(client)
add_subdirectory(daemon)
add_subdirectory(differential)
add_subdirectory(model)
add_subdirectory(reduce)
add_subdirectory(sharing)
