set(GANTRY_CCCL_INCLUDE $ENV{HOME}/.cache/gantry/cccl/include/cccl CACHE PATH
  "Headers of CCCL 3.2 or newer, for a toolkit whose own are older")

set(generator ${GANTRY_TEST_KERNELS_DIR}/generate.fatbin)
set(baseline ${CMAKE_CURRENT_BINARY_DIR}/baseline.o)
gantry_nvcc(${generator} generate.cu -fatbin -arch=sm_90)
gantry_nvcc(${baseline} baseline.cu
  -c -O2 -arch=sm_90 -Xcompiler=-fPIC -I${GANTRY_CCCL_INCLUDE})

add_executable(bench-reduce EXCLUDE_FROM_ALL contest.c main.c ${baseline} ${generator})
target_link_directories(bench-reduce PRIVATE
  ${GANTRY_CUDA_INCLUDE}/../lib ${GANTRY_CUDA_INCLUDE}/../lib64)
target_link_libraries(bench-reduce PRIVATE
  rig cudart_static stdc++ m Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(benchmarks bench-reduce)
