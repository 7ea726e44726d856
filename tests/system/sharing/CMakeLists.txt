add_library(sharing-support STATIC support.c)
target_link_libraries(sharing-support PUBLIC support client-support)

foreach(name access config contexts isolation loans quotas)
  gantry_test(sharing-${name} SOURCES ${name}.c LIBRARIES sharing-support)
endforeach()
