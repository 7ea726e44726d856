/* The least that a program with a context of its own does to launch a kernel: bench-once CUBIN. */
#include <cuda.h>

int main(int argc, char **argv) {
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    return argc != 2 || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
           cuCtxSetCurrent(context) || cuModuleLoad(&module, argv[1]) ||
           cuModuleGetFunction(&kernel, module, "empty") ||
           cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0) || cuStreamSynchronize(0);
}
