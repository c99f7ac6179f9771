#include "cli/interrupt.h"

#include "base/clock.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>

/* Job runners signal a process and then its group, so one request can arrive twice. */
enum { SAME_REQUEST_MS = 500 };

static _Atomic int64_t first_signal_ms;

static void on_signal(int number)
{
    const int64_t now_ms = (int64_t)(1000 * kiln_now());
    int64_t first_ms = 0;
    if (atomic_compare_exchange_strong(&first_signal_ms, &first_ms, now_ms)) return;
    if (now_ms - first_ms < SAME_REQUEST_MS) return;
    signal(number, SIG_DFL);
    raise(number);
}

static void handle_with(void (*handler)(int))
{
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
}

void interrupts_defer(void)
{
    handle_with(on_signal);
}

void interrupts_restore(void)
{
    handle_with(SIG_DFL);
}

bool interrupted(void)
{
    return atomic_load(&first_signal_ms) != 0;
}
