/*
 * Rows of numbers as numpy.loadtxt reads them: '#' begins a comment, blank lines are passed over,
 * all rows are equally long, and a single row or column is a vector. What spreadsheets add is taken
 * too: quotes, a delimiter at the end of every row, and rows of nothing but delimiters.
 */
#pragma once

#include "client/cli/formats/array.h"

bool text_read(const char *bytes, size_t size, const ReadOptions *options, Array *array,
               Problem *problem);
