#include "bench/backends/cuda/cuda_backend.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/os/host.hpp"
#include "base/os/pages.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "bench/backends/cuda/kernels/kernels.hpp"
#include "bench/backends/cuda/layers.hpp"
#include "bench/backends/host_data.hpp"

namespace gpuscope::cuda {
namespace {

// The staging buffer holds this many indices, and then as many elements of the widest type.
constexpr std::size_t kStagedElements = std::size_t{256} * 1024;

// Left for the code that CUDA and cuBLAS load on first use.
constexpr std::int64_t kHeadroomBytes = 128 * kMiB;

std::int64_t free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for the free memory");
  return static_cast<std::int64_t>(free);
}

Backend::Allocation allocate_on_device(std::int64_t bytes) {
  constexpr std::int64_t kPageBytes = 2 * kMiB;
  // Asking first also matters under WSL, where too large an allocation succeeds, in host memory.
  const std::int64_t before = free_device_bytes();
  if (bytes + kHeadroomBytes > before) {
    throw OutOfMemory(
        "the card has too little free memory; end the processes that fill it (nvidia-smi lists "
        "them)");
  }
  DeviceMemory memory = make_device_memory(static_cast<std::size_t>(bytes));
  // The bounds keep other processes' allocations out of the count.
  return {.storage = std::move(memory),
          .reserved_bytes = std::clamp<std::int64_t>(before - free_device_bytes(), 0,
                                                     round_up(bytes, kPageBytes))};
}

Backend::Allocation allocate_on_host(std::int64_t bytes, Space space) {
  const std::int64_t available = os::describe_host().available_memory_bytes;
  if (bytes > available / 2) {
    throw OutOfMemory(fmt::format("the host has only {} of free memory", format_bytes(available)));
  }
  if (space == Space::pageable) {
    return {.storage = os::map_pages(bytes)};
  }
  try {
    return {.storage = make_pinned_memory(static_cast<std::size_t>(bytes))};
  } catch (const Error&) {
    // A broken context fails here too, and that is no matter of pinning.
    check(cudaDeviceSynchronize(), "running queued work");
    throw Unsupported(fmt::format("{} of host memory could not be pinned", format_bytes(bytes)));
  }
}

}  // namespace

CudaBackend::CudaBackend(DeviceInfo device, Versions versions)
    : device_(std::move(device)),
      versions_(std::move(versions)),
      staging_(make_device_memory(kStagedElements * (sizeof(std::int64_t) + sizeof(double)))) {}

Backend::Allocation CudaBackend::allocate_bytes(std::int64_t bytes, Space space) {
  return space == Space::device ? allocate_on_device(bytes) : allocate_on_host(bytes, space);
}

std::int64_t CudaBackend::free_bytes() const { return free_device_bytes() - kHeadroomBytes; }

bool CudaBackend::claim_on_host(const Tensor& tensor) {
  if (tensor.space != Space::device) {
    synchronize();
  }
  return tensor.space != Space::device;
}

void CudaBackend::transfer(void* to, const void* from, std::size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue_.stream()), "copying");
  synchronize();
}

void CudaBackend::fill(const Tensor& tensor, RandomData data) {
  if (claim_on_host(tensor)) {
    host_data::fill(tensor, {.end = tensor.count}, data);
    return;
  }
  check(kernels::fill(tensor.data(), tensor.type, tensor.count, data, queue_.stream()),
        "filling a tensor");
}

void CudaBackend::poison(const Tensor& tensor) {
  if (claim_on_host(tensor)) {
    host_data::poison(tensor, {.end = tensor.count});
    return;
  }
  check(cudaMemsetAsync(tensor.data(), 0xff, static_cast<std::size_t>(tensor.bytes()),
                        queue_.stream()),
        "filling a tensor");
}

std::int64_t CudaBackend::count_with(const std::function<cudaError_t(kernels::Count*)>& launch) {
  kernels::Count count = 0;
  transfer(staging_.get(), &count, sizeof count);
  check(launch(static_cast<kernels::Count*>(staging_.get())), "checking a tensor");
  transfer(&count, staging_.get(), sizeof count);
  return static_cast<std::int64_t>(count);
}

std::int64_t CudaBackend::count_not_finite(const Tensor& tensor) {
  if (claim_on_host(tensor)) {
    return host_data::count_not_finite(tensor, {.end = tensor.count});
  }
  return count_with([&](kernels::Count* total) {
    return kernels::count_not_finite(tensor.data(), tensor.type, tensor.count, total,
                                     queue_.stream());
  });
}

std::int64_t CudaBackend::count_off_pattern(const Tensor& tensor, std::uint32_t seed) {
  if (claim_on_host(tensor)) {
    return host_data::count_off_pattern(tensor, {.end = tensor.count}, seed);
  }
  return count_with([&](kernels::Count* total) {
    return kernels::count_off_pattern(static_cast<const float*>(tensor.storage.get()), tensor.count,
                                      seed, total, queue_.stream());
  });
}

std::vector<double> CudaBackend::read(const Tensor& tensor, std::span<const std::int64_t> indices) {
  if (claim_on_host(tensor)) {
    return host_data::read(tensor, indices);
  }
  const auto width = static_cast<std::size_t>(bytes_of(tensor.type));
  auto* const staged_indices = static_cast<std::int64_t*>(staging_.get());
  void* const staged_elements = staged_indices + kStagedElements;
  std::vector<std::byte> elements(indices.size() * width);
  for (std::size_t done = 0; done < indices.size(); done += kStagedElements) {
    const auto part = indices.subspan(done, std::min(kStagedElements, indices.size() - done));
    transfer(staged_indices, part.data(), part.size_bytes());
    check(kernels::gather(staged_elements, tensor.data(), tensor.type, staged_indices,
                          std::ssize(part), queue_.stream()),
          "reading a tensor");
    transfer(&elements[done * width], staged_elements, part.size() * width);
  }
  return decode_all(tensor.type, elements);
}

std::vector<Kernel> CudaBackend::lower(const Operation& operation) {
  const Target target{.backend = this, .queue = &queue_, .cublas = &cublas_, .cudnn = &cudnn_};
  return std::visit([&](const auto& held) { return cuda::lower(held, target); }, operation);
}

std::vector<std::string> CudaBackend::take_warnings() {
  std::vector<std::string> warnings;
  // Compute capability 8.0 brought the instructions that most of our kernels' speed rests on.
  if (const int capability = device_.gpu.value_or(GpuFacts{}).compute_capability;
      !std::exchange(has_checked_code_, true) && capability >= 80 &&
      !kernels::is_compiled_for(80)) {
    warnings.push_back(
        fmt::format("{}, so the models and LayerNorm + GELU read too slow, and are not judged; "
                    "build with `make CUDA_ARCH={}`",
                    kOlderCode, capability));
  }
  if (timer_.gave_up_on_gate() && !std::exchange(warned_of_gate_, true)) {
    warnings.emplace_back(
        "kernel launches block, so short kernels read too slow; unset CUDA_LAUNCH_BLOCKING, and "
        "run without a profiler or debugger");
  }
  return warnings;
}

}  // namespace gpuscope::cuda
