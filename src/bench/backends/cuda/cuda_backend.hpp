#pragma once

#include "bench/backends/backend.hpp"
#include "bench/backends/cuda/cudnn.hpp"
#include "bench/backends/cuda/event_timer.hpp"
#include "bench/backends/cuda/gemm.hpp"
#include "bench/backends/cuda/peer.hpp"
#include "bench/backends/cuda/queue.hpp"

namespace gpuscope::cuda {

// Runs on the calling thread's current device.
class CudaBackend final : public Backend {
 public:
  CudaBackend(DeviceInfo device, Versions versions);

  const DeviceInfo& device() const override { return device_; }
  Versions versions() const override { return versions_; }
  measure::Timer& timer() override { return timer_; }
  std::int64_t free_bytes() const override;

  void fill(const Tensor& tensor, RandomData data) override;
  void poison(const Tensor& tensor) override;
  std::int64_t count_not_finite(const Tensor& tensor) override;
  std::int64_t count_off_pattern(const Tensor& tensor, std::uint32_t seed) override;
  std::vector<double> read(const Tensor& tensor, std::span<const std::int64_t> indices) override;

  std::vector<Kernel> lower(const Operation& operation) override;

  void synchronize() override { queue_.synchronize(); }
  void side_by_side(const measure::Work& first, const measure::Work& second) override {
    queue_.side_by_side(first, second);
  }
  measure::Work capture(const measure::Work& work) override { return queue_.capture(work); }

  void* stream() const override { return queue_.stream(); }
  std::unique_ptr<Peer> open_peer(const std::string& uuid, std::int64_t bytes) override {
    return make_peer(queue_, uuid, bytes);
  }

  std::vector<std::string> take_warnings() override;

 protected:
  Allocation allocate_bytes(std::int64_t bytes, Space space) override;

 private:
  // True for host memory, which is then safe to touch: queued copies have finished.
  bool claim_on_host(const Tensor& tensor);
  std::int64_t count_with(const std::function<cudaError_t(kernels::Count*)>& launch);
  void transfer(void* to, const void* from, std::size_t bytes);

  DeviceInfo device_;
  Versions versions_;
  Queue queue_;
  EventTimer timer_{queue_};
  Cublas cublas_;
  Cudnn cudnn_;
  // For checks. It is taken at the start, so that a check works however full the card has become.
  DeviceMemory staging_;
  bool warned_of_gate_ = false;
  bool has_checked_code_ = false;
};

}  // namespace gpuscope::cuda
