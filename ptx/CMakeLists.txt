find_program(GANTRY_NVCC nvcc REQUIRED
  HINTS ENV CUDA_HOME /usr/local/cuda $ENV{HOME}/.cache/gantry/cuda PATH_SUFFIXES bin)
get_filename_component(toolkit ${GANTRY_NVCC} REALPATH)
get_filename_component(toolkit ${toolkit}/../.. ABSOLUTE)
find_path(GANTRY_CUDA_INCLUDE cuda.h REQUIRED
  HINTS ${toolkit}/include ${toolkit}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)

# The Driver API's headers. Nothing links against the driver: it is loaded at run time.
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${GANTRY_CUDA_INCLUDE})

# gantry_nvcc(OUTPUT SOURCE FLAG...) compiles one CUDA source; the flags say to what.
function(gantry_nvcc output source)
  get_filename_component(source ${source} ABSOLUTE)
  get_filename_component(folder ${output} DIRECTORY)
  get_filename_component(name ${output} NAME)
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${name}.d)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${output} DEPENDS ${source} DEPFILE ${depfile} VERBATIM
    COMMAND ${GANTRY_NVCC} -std=c++17 -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/ptx/include
            -MD -MF ${depfile} ${source} ${ARGN} -o ${output}
    COMMENT "Building CUDA ${name}")
endfunction()

add_subdirectory(examples)
add_subdirectory(reduce)
