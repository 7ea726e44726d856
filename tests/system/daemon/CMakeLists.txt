set(kernels ${GANTRY_TEST_KERNELS_DIR})
gantry_nvcc(${kernels}/daemon.ptx kernels.cu -ptx -arch=compute_90)
gantry_nvcc(${kernels}/stateful.ptx stateful.cu -ptx -arch=compute_75)
gantry_nvcc(${kernels}/stateful.cubin ${kernels}/stateful.ptx -cubin -arch=sm_90)
gantry_nvcc(${kernels}/older.cubin ${kernels}/stateful.ptx -cubin -arch=sm_75)
gantry_nvcc(${kernels}/stateful.fatbin ${kernels}/stateful.ptx -fatbin -arch=sm_90)

pkg_check_modules(json REQUIRED IMPORTED_TARGET jansson)
add_library(support STATIC raw.c support.c ${kernels}/daemon.ptx
  ${kernels}/stateful.cubin ${kernels}/older.cubin ${kernels}/stateful.fatbin)
target_link_libraries(support PUBLIC harness PkgConfig::json PkgConfig::msgpack)

foreach(name buffers faults modules streams wire)
  gantry_test(${name} SOURCES ${name}.c LIBRARIES support)
endforeach()
