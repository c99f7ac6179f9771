/* The CPU's side of kiln_chain. It asks three things of the kernels for convolutions, pools and
 * resampling: that a tactic's first setting be the height of its tiles, or 0; that what they pack
 * not depend on the map's height; and that a shorter map never need more scratch memory. */
#pragma once

#include "backend/cpu/cpu.h"

void kiln_cpu_weigh_chain(void *cpu, kiln_chain *chain);
void kiln_cpu_run_chain(void *cpu, const kiln_chain *chain);
