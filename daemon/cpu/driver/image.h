/* Finds the PTX in a module's image. */
#pragma once

#include "daemon/cpu/ptx/lexer.h"

/* As with any driver, the caller has checked that a fatbin holds as many bytes as it announces. */
bool image_is_fatbin(const void *image);

/* Allocated text that ends with a NUL; or NULL, with a problem. */
char *image_ptx(const void *image, Problem *problem);
