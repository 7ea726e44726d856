# Machine code for the H100; PTX with clusters for newer devices, and without them for older ones.
set(fatbin ${PROJECT_BINARY_DIR}/ptx/builtins.fatbin)
gantry_nvcc(${fatbin} builtins.cu -fatbin --threads 2
  -gencode=arch=compute_75,code=compute_75 "-gencode=arch=compute_90,code=[sm_90,compute_90]")
add_custom_target(builtins ALL DEPENDS ${fatbin})
