#pragma once

#include <cstddef>

// What a program can ask of the pretend driver.
extern "C" {
void pretend_start();
void pretend_launch(const char* kernel, int microseconds);
// On a second stream.
void pretend_launch_aside(int microseconds);
void pretend_upload(const void* bytes, std::size_t count);
void pretend_wait();
// A thread's function, which launches slowly.
void* pretend_backward(void* unused);
// As a profiler within the program does.
void pretend_other_profiler();
int pretend_detachments();
// From now on a wait for the card reports a fault.
void pretend_fail();
// The contexts, allocations and traces that have not been let go of.
int pretend_held();
int pretend_flushes();
}
