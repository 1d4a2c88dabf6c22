#pragma once

#include <memory>
#include <string>

#include "backends/backend.hpp"
#include "os/library.hpp"

namespace gpuscope {

// NVIDIA's collectives, loaded at run time.
class Nccl {
 public:
  // Throws Unsupported where there is none.
  Nccl();

  std::string version() const;

  // One rank makes this text, and must live on until all have joined with it.
  std::string make_id() const;

  // Waits for every other rank.
  std::unique_ptr<Communicator> join(const std::string& id, int rank, int ranks,
                                     const Backend& backend) const;

 private:
  os::Library library_;
};

}  // namespace gpuscope
