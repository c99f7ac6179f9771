/* A call to pthreadpool waits for every thread, so where another program holds a core each call
 * loses a time slice, which is longer than most kernels. A whole plan is therefore one such call,
 * within which a kernel waits only for the threads that took some of its tasks. */
#include "backend/cpu/team.h"

#include <pthreadpool.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { APART = 128, SPINS_BEFORE_YIELDING = 2000 };
enum { CLOSED = 0, DISMISSED = -1 };

/* The tasks that fall to one worker, unless another runs out first and helps. */
typedef struct share {
    alignas(APART) atomic_int_fast64_t next;
    int64_t end;
} share;

struct kiln_team {
    alignas(APART) atomic_int_fast64_t open; /* the number of the round whose tasks may be taken */
    kiln_task *task;
    const void *job;
    int threads;
    alignas(APART) atomic_int helping, departed;
    alignas(APART) int64_t rounds;
    pthreadpool_t pool;
    kiln_status (*work)(void *, kiln_error *);
    void *argument;
    kiln_error *err;
    kiln_status status;
    share shares[];
};

kiln_team *kiln_team_create(int threads)
{
    kiln_team *team = aligned_alloc(APART, sizeof *team + threads * sizeof(share));
    if (!team) return nullptr;
    *team = (kiln_team){.threads = threads, .pool = pthreadpool_create(threads)};
    if (team->pool) return team;
    free(team);
    return nullptr;
}

void kiln_team_free(kiln_team *team)
{
    if (team) pthreadpool_destroy(team->pool);
    free(team);
}

/* The thread that is awaited may need this very core. */
static void bide(int *spins)
{
    if (++*spins < SPINS_BEFORE_YIELDING) return;
    *spins = 0;
    sched_yield();
}

static void take_tasks(kiln_team *team, int worker)
{
    for (int i = 0; i < team->threads; i++) {
        share *s = &team->shares[(worker + i) % team->threads];
        while (atomic_load_explicit(&s->next, memory_order_relaxed) < s->end) {
            const int64_t index = atomic_fetch_add_explicit(&s->next, 1, memory_order_relaxed);
            if (index < s->end) team->task(team->job, index, worker);
        }
    }
}

static void stand_by(kiln_team *team, int worker)
{
    int spins = 0;
    for (int64_t done = CLOSED, round; (round = atomic_load(&team->open)) != DISMISSED;) {
        if (round == CLOSED || round == done) {
            bide(&spins);
            continue;
        }
        atomic_fetch_add(&team->helping, 1);
        if (atomic_load(&team->open) == round) take_tasks(team, worker);
        atomic_fetch_sub(&team->helping, 1);
        done = round;
        spins = 0;
    }
}

static void play_part(void *context, size_t worker)
{
    kiln_team *team = context;
    if (worker) {
        stand_by(team, (int)worker);
        atomic_fetch_add(&team->departed, 1);
        return;
    }
    team->status = team->work(team->argument, team->err);
    atomic_store(&team->open, DISMISSED);
    /* pthreadpool would wait for the others without giving up the core. */
    for (int spins = 0; atomic_load(&team->departed) < team->threads - 1;)
        bide(&spins);
}

kiln_status kiln_team_lead(kiln_team *team, kiln_status (*work)(void *, kiln_error *),
                           void *argument, kiln_error *err)
{
    if (team->work) return work(argument, err);
    team->work = work;
    team->argument = argument;
    team->err = err;
    atomic_store(&team->departed, 0);
    atomic_store(&team->open, CLOSED);
    pthreadpool_parallelize_1d(team->pool, play_part, team, team->threads,
                               PTHREADPOOL_FLAG_DISABLE_DENORMALS | PTHREADPOOL_FLAG_YIELD_WORKERS);
    team->work = nullptr;
    return team->status;
}

static kiln_status run_round(void *argument, kiln_error *)
{
    kiln_team *team = argument;
    atomic_store(&team->open, ++team->rounds);
    take_tasks(team, 0);
    atomic_store(&team->open, CLOSED);
    for (int spins = 0; atomic_load(&team->helping);)
        bide(&spins);
    return KILN_OK;
}

void kiln_team_share(kiln_team *team, kiln_task *task, const void *job, int64_t count)
{
    team->task = task;
    team->job = job;
    for (int i = 0; i < team->threads; i++) {
        atomic_store_explicit(&team->shares[i].next, count * i / team->threads,
                              memory_order_relaxed);
        team->shares[i].end = count * (i + 1) / team->threads;
    }
    kiln_team_lead(team, run_round, team, nullptr);
}
