# Unfused, so that the references can give the same bits.
set(ptx ${GANTRY_TEST_KERNELS_DIR}/differential.ptx)
gantry_nvcc(${ptx} kernels/all.cu -ptx -arch=sm_90 -lineinfo -fmad=false)
set(fatbin ${GANTRY_TEST_KERNELS_DIR}/differential-lz4.fatbin)
# Before 12.8 there is no such option, and lz4 is all that nvcc packs with.
execute_process(COMMAND ${GANTRY_NVCC} --help OUTPUT_VARIABLE help)
string(REGEX MATCH --compress-mode has_modes "${help}")
add_custom_command(OUTPUT ${fatbin} DEPENDS ${ptx} VERBATIM
  COMMAND ${GANTRY_NVCC} -fatbin -arch=compute_90 ${ptx} -o ${fatbin}
          $<IF:$<BOOL:${has_modes}>,--compress-mode=speed,-Xfatbin=-compress-all>)
add_custom_target(differential-ptx DEPENDS ${ptx} ${fatbin})
add_compile_options(-ffp-contract=off)
configure_file(instructions.txt ${GANTRY_TEST_KERNELS_DIR}/instructions.txt COPYONLY)

add_library(differential-devices STATIC devices.c)
target_link_libraries(differential-devices PUBLIC harness)

gantry_test(differential-kernels
  SOURCES algorithms.c cooperation.c kernels.c language.c LIBRARIES differential-devices)
add_dependencies(test-differential-kernels differential-ptx)
gantry_test(differential-instructions SOURCES instructions.c samples.c LIBRARIES differential-devices)
gantry_test(differential-behaviour SOURCES behaviour.c LIBRARIES harness)
add_dependencies(test-differential-behaviour differential-ptx examples)
