/* What the system says about the CPUs and memory that this process may use. */
#ifndef SPRIG_CPU_MACHINE_H
#define SPRIG_CPU_MACHINE_H

#include <sprig/base.h>

/* One for each core that the affinity mask allows, within the control group's quota. */
uint32_t machine_threads(void);
void machine_memory(uint64_t *free_bytes, uint64_t *total_bytes);
void machine_cpu_name(char *name, size_t size);

#endif
