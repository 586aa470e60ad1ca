// Arrays that no hook sees, and that the agent lists from time to time instead. _gpuleak.pyi says
// what each function does.
#pragma once

#include "agent_interface.h"

// In all of these, a negative device is the CPU.
uint32_t census_site(int device, const python_frame *frames, size_t depth);
bool census_found(uint64_t address, uint64_t size, uint32_t site_id);
bool census_moved(uint64_t from, uint64_t to);
void census_done(int device, int64_t unseen);
