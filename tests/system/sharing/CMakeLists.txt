add_library(sharing-support STATIC support.c)
target_link_libraries(sharing-support PUBLIC support client-support)

foreach(name access config contexts descriptors isolation loans memory quotas reclaim repeats
             stalls waiting)
  gantry_test(sharing-${name} SOURCES ${name}.c LIBRARIES sharing-support)
endforeach()

add_executable(gantryd-slow slow_directory.c ${PROJECT_SOURCE_DIR}/daemon/broker/main.c)
target_link_libraries(gantryd-slow PRIVATE broker)
target_link_options(gantryd-slow PRIVATE LINKER:--wrap=getpwnam,--wrap=getpwnam_r,--wrap=getpwuid_r)
add_dependencies(test-sharing-stalls gantryd-slow)
