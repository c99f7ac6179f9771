/* Lets a long job finish its step and save when Ctrl-C or SIGTERM comes. */
#pragma once

/* Between these two, a first signal is only noted. A later one ends the process as usual. */
void interrupts_defer(void);
void interrupts_restore(void);

bool interrupted(void);
