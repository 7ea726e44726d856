/* What the parts of <gantry/kernel.cuh> share. */
#ifndef GANTRY_KERNEL_BASE_CUH
#define GANTRY_KERNEL_BASE_CUH

#include "../abi.h"

#define GANTRY_DEVICE __device__ __forceinline__

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define GANTRY_HAS_CLUSTERS 1
#else
#define GANTRY_HAS_CLUSTERS 0
#endif

namespace gantry::detail {

using u64 = unsigned long long;

template <bool FIRST, class A, class B> struct choice { using type = A; };
template <class A, class B> struct choice<false, A, B> { using type = B; };
template <bool FIRST, class A, class B> using choose = typename choice<FIRST, A, B>::type;

/* The low bytes of `from`, or all of them and then zeros. */
template <class To, class From> GANTRY_DEVICE To bit_cast(const From &from) {
    To to{};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

/*
 * Makes the launch fail with a message once it has ended. A trap would do that too, but at the cost
 * of all the other work in the domain. All the threads of a block call it.
 */
GANTRY_DEVICE void complain(u64 status, gantry_complaint complaint) {
    if (status == 0)
        __trap();
    if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0)
        *(volatile u64 *)status = bit_cast<u64>(complaint);
}

} // namespace gantry::detail

#endif
