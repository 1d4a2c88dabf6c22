#pragma once

#include <cstddef>
#include <cstdint>

// The handle of a second stream, and its number in the records.
inline constexpr unsigned kFakeSideStream = 21;

// What a program can ask of the fake driver.
extern "C" {
void fake_start();
void fake_launch(const char* kernel, int microseconds);
// On a second stream.
void fake_launch_aside(int microseconds);
void fake_upload(const void* bytes, std::size_t count);
void fake_wait();
// A graph of so many kernels. Graphs of different sizes are different graphs.
void fake_launch_graph(int nodes, int microseconds);
// It leaves no record, and a wait in the first context does not wait for it.
void fake_launch_graph_in_second_context(int microseconds);
void fake_destroy_second_context();
// The id of the thread that last did so, or 0.
int fake_tracing_ended_by();
void fake_fail_to_flush();
// An event that is ready when the stream's work so far has ended.
void* fake_record();
// Whether it is ready. With null, whether the stream is.
int fake_query(void* event);
void fake_launch_on_side_stream(const char* kernel, int microseconds);
// These events are any pointer but null, and a null stream is the default one.
void fake_record_event(void* event, void* stream, int is_per_thread);
void fake_stream_wait(void* stream, void* event);
void fake_wait_for_event(void* event);
// Begins or ends the capture of a graph.
void fake_capture(int begins);
// From now on another process has the card for so long before each piece of work.
void fake_share_card(int microseconds);
void fake_allocate_managed();
// Gives 0 beyond 79 GiB.
std::uint64_t fake_allocate(std::size_t bytes);
void fake_free(std::uint64_t address);
// Moves CUPTI's clock against the wall clock at a stroke.
void fake_step_clock(int milliseconds);
// The calls of cuptiActivityDisable and of cuptiActivityFlushAll.
int fake_cupti_disables();
int fake_cupti_flushes();
// A thread's function, which launches slowly.
void* fake_backward(void* unused);
// As a profiler within the program does.
void fake_other_profiler();
// cuProfilerStart, or cuProfilerStop.
void fake_mark(int starts);
// As the real driver has. It aborts the process if its wait is ever cut short.
void fake_start_event_thread();
int fake_detachments();
// From now on a wait for the card reports a fault.
void fake_fail();
// The contexts, allocations and traces that have not been let go of.
int fake_held();
int fake_flushes();
}
