#include "client/cli/phrase.h"

#include <inttypes.h>

typedef struct {
    const char *name;
    uint64_t size;
} Unit;

/* `units` go from the largest down to one of size 1. */
static Phrase in_units(uint64_t value, const Unit *unit) {
    while (unit->size > 1 && value < unit->size)
        unit++;
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.4g %s", (double)value / (double)unit->size,
             unit->name);
    return phrase;
}

Phrase size_text(uint64_t bytes) {
    static const Unit units[] = {{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"B", 1}};
    return in_units(bytes, units);
}

Phrase duration_text(uint64_t ns) {
    static const Unit units[] = {{"d", 86400000000000},
                                 {"h", 3600000000000},
                                 {"min", 60000000000},
                                 {"s", 1000000000},
                                 {"ms", 1000000},
                                 {"us", 1000},
                                 {"ns", 1}};
    return in_units(ns, units);
}

Phrase shape_text(const gantry_shape *shape) {
    Phrase phrase = {"scalar"};
    for (size_t i = 0, at = 0; i < shape->rank; i++)
        at += (size_t)snprintf(phrase.text + at, sizeof phrase.text - at, "%s%" PRIu64,
                               i ? "x" : "", shape->extents[i]);
    return phrase;
}
