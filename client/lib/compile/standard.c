#include "client/lib/compile/standard.h"

static const char integers[] = "#include <cuda/std/cstdint>\n"
                               "namespace std {\n"
                               "using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::intptr_t;\n"
                               "using ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uintptr_t;\n"
                               "}\n";

/* Not from <cuda/std/cmath>, which takes seconds to compile. */
static const char mathematics[] = "#ifndef INFINITY\n"
                                  "#define INFINITY __int_as_float(0x7f800000)\n"
                                  "#define NAN __int_as_float(0x7fc00000)\n"
                                  "#endif\n"
                                  "#ifndef M_PI\n"
                                  "#define M_PI 3.14159265358979323846\n"
                                  "#endif\n";

static const char floats[] = "#ifndef FLT_MAX\n"
                             "#define FLT_MIN 0x1p-126f\n"
                             "#define FLT_MAX 0x1.fffffep127f\n"
                             "#define FLT_EPSILON 0x1p-23f\n"
                             "#define DBL_MIN 0x1p-1022\n"
                             "#define DBL_MAX 0x1.fffffffffffffp1023\n"
                             "#define DBL_EPSILON 0x1p-52\n"
                             "#endif\n";

/* X(name, text): as <name.h> and as <cname>. */
#define STANDARD_HEADERS(X)                    \
    X(assert, "")                              \
    X(float, floats)                           \
    X(limits, "#include <cuda/std/climits>\n") \
    X(math, mathematics)                       \
    X(stddef, "")                              \
    X(stdint, integers)                        \
    X(stdio, "")                               \
    X(stdlib, "")                              \
    X(string, "")

#define BOTH_NAMES(name, text) #name ".h", "c" #name,
#define TEXT_TWICE(name, text) text, text,

int create_standard_program(const Nvrtc *nvrtc, NvrtcProgram **program, const char *source,
                            const char *path) {
    static const char *const names[] = {STANDARD_HEADERS(BOTH_NAMES)};
    static const char *const texts[] = {STANDARD_HEADERS(TEXT_TWICE)};
    return nvrtc->CreateProgram(program, source, path, LENGTH(names), texts, names);
}
