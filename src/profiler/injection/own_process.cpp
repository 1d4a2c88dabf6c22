#include "profiler/injection/own_process.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace gpuscope::injection {

std::int64_t rank_of_process() {
  for (const char* const name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (const char* const text = std::getenv(name); text != nullptr && *text != 0) {
      return std::max<std::int64_t>(-1, std::strtol(text, nullptr, 10));
    }
  }
  return -1;
}

bool parent_runs_same_program() {
  struct stat own{};
  struct stat parent{};
  return ::stat("/proc/self/exe", &own) == 0 &&
         ::stat(("/proc/" + std::to_string(::getppid()) + "/exe").c_str(), &parent) == 0 &&
         own.st_dev == parent.st_dev && own.st_ino == parent.st_ino;
}

bool runs_nccl() {
  std::error_code gone;
  for (std::filesystem::directory_iterator task("/proc/self/task", gone), end; !gone && task != end;
       task.increment(gone)) {
    std::string name;
    std::ifstream(task->path() / "comm") >> name;
    if (name.starts_with("pt_nccl") || name.starts_with("NCCL")) {
      return true;
    }
  }
  return false;
}

bool handles_sigterm() {
  struct sigaction action{};
  return ::sigaction(SIGTERM, nullptr, &action) == 0 && action.sa_handler != SIG_DFL &&
         action.sa_handler != SIG_IGN;
}

std::vector<std::string> switches_in_environment() {
  std::vector<std::string> names;
  for (const char* const name :
       {"CUDA_LAUNCH_BLOCKING", "PYTORCH_NO_CUDA_MEMORY_CACHING", "TORCH_CUDA_SANITIZER",
        "TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE", "JAX_DISABLE_JIT", "JAX_DEBUG_NANS"}) {
    if (const char* const value = std::getenv(name);
        value != nullptr && std::string_view(value).find_first_of("1tT") == 0) {
      names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace gpuscope::injection
