#include "nvidia/libraries.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace gpuscope::nvidia {
namespace {

// CUDA 12.0 to 12.9, and 13.0 to 13.3, agree in every field that is read.
bool can_decode(std::uint32_t version) {
  return (version >= 18 && version <= 28) || (version >= 130'000 && version < 130'400);
}

std::vector<std::string> loaded_files() {
  std::vector<std::string> files;
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(info->dlpi_name);
        return 0;
      },
      &files);
  return files;
}

std::vector<std::string> places_of_cupti() {
  if (const char* const chosen = std::getenv("GPUSCOPE_CUPTI")) {
    return {chosen};
  }
  std::vector<std::string> places;
  std::vector<std::string> folders;
  const auto add_folder = [&](const std::string& folder) {
    if (std::ranges::find(folders, folder) == folders.end()) {
      folders.push_back(folder);
    }
  };
  const std::vector<std::string> files = loaded_files();
  for (const std::string& file : files) {
    const std::string_view packages = "-packages/";
    if (file.find("libcupti", file.rfind('/') + 1) != std::string::npos) {
      places.push_back(file);
    } else if (const std::size_t at = file.rfind(packages); at != std::string::npos) {
      const std::string site = file.substr(0, at + packages.size());
      // NVIDIA's wheels, and a conda environment's lib/.
      for (const char* const below : {"nvidia/cu13/lib/", "nvidia/cuda_cupti/lib/", "../../"}) {
        add_folder(site + below);
      }
    }
  }
  add_folder("");
  for (const char* const home :
       {static_cast<const char*>(std::getenv("CUDA_HOME")),
        static_cast<const char*>(std::getenv("CUDA_PATH")), "/usr/local/cuda"}) {
    if (home != nullptr) {
      add_folder(std::string(home) + "/lib64/");
      add_folder(std::string(home) + "/extras/CUPTI/lib64/");
    }
  }
  // `gpuscope profile` names those that it found, as among the user's wheels.
  const char* const offered = std::getenv("GPUSCOPE_CUPTI_FOLDERS");
  for (std::string_view rest = offered != nullptr ? offered : ""; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    add_folder(std::string(folder) + "/");
    rest.remove_prefix(std::min(rest.size(), folder.size() + 1));
  }
  for (const std::string& folder : folders) {
    for (const char* const name : {"libcupti.so.13", "libcupti.so.12"}) {
      places.push_back(folder + name);
    }
  }
  return places;
}

}  // namespace

void* Functions::address_of(const char* name) const {
  void* const address = ::dlsym(library_, name);
  if (address == nullptr) {
    throw std::runtime_error(std::string("NVIDIA's libraries lack ") + name +
                             "; update to CUDA 12 or 13");
  }
  return address;
}

void Cupti::check(CUptiResult status, const char* doing) const {
  if (status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    throw std::runtime_error(
        "another profiler has subscribed to CUPTI, which serves one at a time; run without it");
  }
  if (status != CUPTI_SUCCESS) {
    const char* name = "an unknown error";
    cuptiGetResultString(status, &name);
    throw std::runtime_error(std::string("CUPTI could not ") + doing + " (" + name +
                             "); check that it suits the driver, and that no other profiler runs");
  }
}

void* loaded_driver() { return ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD); }

std::string uuid_text(const CUuuid& uuid) {
  std::string text = "GPU";
  for (int at = 0; const char byte : uuid.bytes) {
    text += at == 0 || at == 4 || at == 6 || at == 8 || at == 10 ? "-" : "";
    const auto bits = static_cast<std::uint8_t>(byte);
    text += {"0123456789abcdef"[bits / 16], "0123456789abcdef"[bits % 16]};
    ++at;
  }
  return text;
}

Cupti load_cupti(const std::string& other_remedy) {
  for (const std::string& place : places_of_cupti()) {
    if (void* const library = ::dlopen(place.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
      const Functions functions(library);
      std::uint32_t version = 0;
      if (functions.find<decltype(cuptiGetVersion)>("cuptiGetVersion")(&version) != CUPTI_SUCCESS ||
          !can_decode(version)) {
        std::string message = place + " has CUPTI version " + std::to_string(version);
        message += ", and only those of CUDA 12.0 to 13.3 can be decoded; update gpuscope";
        throw std::runtime_error(message + other_remedy);
      }
      return {functions, version};
    }
  }
  throw std::runtime_error(
      "CUPTI was not found; run `pip install 'nvidia-cuda-cupti==13.0.*'` (nvidia-cuda-cupti-cu12 "
      "for a driver before 580), or set GPUSCOPE_CUPTI to the path of libcupti.so");
}

}  // namespace gpuscope::nvidia
