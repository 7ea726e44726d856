option(GANTRY_CLI "Build the gantry command, which needs jansson" ON)

add_subdirectory(lib)
if(GANTRY_CLI)
  add_subdirectory(cli)
endif()
