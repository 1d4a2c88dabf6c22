#include "profiler/injection/record_buffer.hpp"

#include <unistd.h>

#include <stdexcept>

namespace gpuscope::injection {

RecordBuffer::RecordBuffer(recording::Settings settings)
    : settings_(std::move(settings)),
      calls_{{::getpid(), recording::Lane::calls}},
      gpu_{{::getpid(), recording::Lane::gpu}},
      memory_{{::getpid(), recording::Lane::memory}},
      // The time that it took to get here is no part of the duration that was asked for.
      end_ns_(settings_.to_ns + (settings_.start == recording::Start::attached ? now_ns() : 0)) {}

void RecordBuffer::note(Kind kind, std::initializer_list<std::int64_t> numbers,
                        std::string_view text) {
  const std::scoped_lock lock(calls_.mutex);
  calls_.writer.add(kind, numbers, text);
}

void RecordBuffer::flush() {
  const std::scoped_lock in_order(flushing_);
  if (const std::int64_t dropped = dropped_.exchange(0); dropped > 0) {
    note(Kind::dropped, {dropped});
  }
  std::string chunks;
  for (Locked* const lane : {&calls_, &gpu_, &memory_}) {
    const std::scoped_lock lock(lane->mutex);
    chunks += lane->writer.take();
  }
  if (const std::error_code error = recording::append(settings_, chunks)) {
    throw std::runtime_error("the recording cannot be written (" + error.message() +
                             "); give --out a folder with room");
  }
}

}  // namespace gpuscope::injection
