#pragma once

#include <vector>

#include "bench/workloads/workload.hpp"

namespace gpuscope::bench {

// A workload as a caller runs it whose data lives on the host. It must have one set of buffers.
class RoundTrip {
 public:
  RoundTrip(Backend& backend, Workload& workload, Space host);

  // Queues the uploads, the kernel and the download.
  void launch();

  // Also wipes the device's inputs, so that an upload that is lost shows in the result.
  void reset();

  // Of the output as it reached the host. Throws WrongResult.
  Check check();

 private:
  // A tensor of the workload, with its copy on the host.
  struct Mirrored {
    Tensor on_device;
    Tensor on_host;
    Kernel to_device;
    Kernel to_host;

    void upload() const { to_device.launch({.out = on_device.data(), .in = {on_host.data()}}); }
    void download() const { to_host.launch({.out = on_host.data(), .in = {on_device.data()}}); }
  };

  static Mirrored mirror(Backend& backend, const Tensor& tensor, Space host);

  Backend* backend_;
  Workload* workload_;
  Mirrored output_;
  std::vector<Mirrored> inputs_;
};

}  // namespace gpuscope::bench
