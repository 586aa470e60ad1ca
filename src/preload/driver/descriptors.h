// A file descriptor that cuMemCreate's memory was exported to keeps that memory alive, after its
// handle and mappings are gone. close() is not hooked, so the descriptors are looked at from time
// to time. One counts as closed once its number is another file's, or is given out by a later
// export.
#pragma once

#include <stdint.h>

void descriptors_add(int number, uint64_t handle);

// These let go of what closed descriptors kept, and wait for no other thread. The first stops after
// a few that are open, so that it is cheap enough for each allocation.
void descriptors_check_newest(void);
void descriptors_check_all(void);

// The memory on this device that nothing but descriptors keeps.
int64_t descriptors_kept_bytes(int device);
