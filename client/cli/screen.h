/* A terminal as a screen that is drawn anew from time to time. */
#pragma once

#include "client/cli/table.h"

/* Wipes the screen, and says how much fits on it. What follows appears at once, at a flush. */
Room screen_begin_frame(void);

void sleep_for(uint64_t ns);

/* Sleeps that long or until a key is pressed, and says whether that was `q`. */
bool screen_await_quit(uint64_t ns);
