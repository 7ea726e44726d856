/*
 * Replaces values by their running totals in one launch. Each round adds in what lies twice as far
 * back as in the last, and the whole device synchronises between rounds. The device's scratch holds
 * a second copy, so its `mem` is 8 bytes a value.
 *
 *     seq 1000 > values.txt
 *     gantry put values values.txt --dtype i64
 *     gantry launch scan.ptx scan --spec 'con(device, mem=8K) par(block) par(thread)' \
 *         hierarchy view:@values:0:1000:1
 */
#include <gantry/kernel.cuh>
#ifndef __CUDACC_RTC__
#include <stdio.h>
#endif

using gantry::level;

extern "C" __global__ void scan(gantry::hierarchy h, gantry::view<long long> values) {
    gantry::view<long long> from = values, to = h.scratch<long long>(level::device);
    if (to.size() < values.size()) {
        if (h.rank() == 0)
            printf("scan did nothing: it needs con(device, mem=%lld)\n", 8 * values.size());
        return;
    }

    for (long long reach = 1; reach < values.size(); reach *= 2) {
        for (long long i : h.partition(values.size()))
            to[i] = i < reach ? from[i] : from[i] + from[i - reach];
        h.sync(level::device);
        gantry::view<long long> written = to;
        to = from;
        from = written;
    }
    if (from.data() != values.data())
        for (long long i : h.partition(values.size()))
            values[i] = from[i];
}
