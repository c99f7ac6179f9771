#pragma once

/* How many threads the process can keep busy. */
int kiln_usable_cores(void);
