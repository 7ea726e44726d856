/*
 * What the workers' sanitizers find. A worker's own output goes to clients, and the broker may stop
 * it for another reason while it is still reporting, so reports go to files.
 */
#pragma once

/* Call it before the first worker starts. */
void reports_redirect(void);

/* Prints the first report and aborts, if there is one. */
void reports_check(void);
