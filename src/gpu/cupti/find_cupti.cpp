// Chooses among the copies of CUPTI that a machine has.

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include "gpu/cupti/cupti.hpp"

namespace gpuscope::gpu {
namespace {

constexpr std::string_view kInstallCupti =
    "run `pip install 'nvidia-cuda-cupti==13.0.*'` (nvidia-cuda-cupti-cu12 for a driver before "
    "580), or set GPUSCOPE_CUPTI to the path of libcupti.so";

// CUDA 12.0 to 12.9, and 13.0 to 13.5, agree in every field that is read. Run
// scripts/cupti_layout.py on a new release before adding it.
bool can_decode(std::uint32_t version) {
  return (version >= 18 && version <= 28) || (version >= 130'000 && version < 130'600);
}

// The major version of CUDA that a file's name gives, or 0.
int major_in_name(const std::string& file) {
  constexpr std::string_view kStem = "libcupti.so.";
  const std::size_t at = file.rfind(kStem);
  const auto number =
      at == std::string::npos ? 0 : std::strtol(file.c_str() + at + kStem.size(), nullptr, 10);
  // The real file behind the link is named for its year.
  return number < 100 ? static_cast<int>(number) : 0;
}

// The newest major version of CUDA that the driver runs. It answers even while it is starting.
std::optional<int> major_of_driver() {
  void* const driver = loaded_driver();
  const auto ask = reinterpret_cast<decltype(cuDriverGetVersion)*>(
      driver == nullptr ? nullptr : ::dlsym(driver, "cuDriverGetVersion"));
  int version = 0;
  return ask != nullptr && ask(&version) == CUDA_SUCCESS && version > 0
             ? std::optional(version / 1000)
             : std::nullopt;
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

std::vector<std::string> folders_of_cupti(const std::vector<std::string>& loaded,
                                          std::string_view offered) {
  std::vector<std::string> folders;
  const auto add_folder = [&](const std::string& folder) {
    if (std::ranges::find(folders, folder) == folders.end()) {
      folders.push_back(folder);
    }
  };
  for (const std::string& file : loaded) {
    const std::string_view packages = "-packages/";
    if (const std::size_t at = file.rfind(packages); at != std::string::npos) {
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
  const char* const inherited = std::getenv("GPUSCOPE_CUPTI_FOLDERS");
  for (std::string_view rest = inherited != nullptr ? inherited : offered; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    add_folder(std::string(folder) + "/");
    rest.remove_prefix(std::min(rest.size(), folder.size() + 1));
  }
  return folders;
}

struct Places {
  std::vector<std::string> files;  // The best first.
  bool are_guesses = false;        // Otherwise they are known to exist, or the user said so.
};

Places places_of_cupti(std::string_view offered) {
  if (const char* const chosen = std::getenv("GPUSCOPE_CUPTI")) {
    return {{chosen}};
  }
  const std::vector<std::string> loaded = loaded_files();
  Places places;
  std::ranges::copy_if(loaded, std::back_inserter(places.files), [](const std::string& file) {
    return file.find("libcupti", file.rfind('/') + 1) != std::string::npos;
  });
  places.are_guesses = places.files.empty();
  if (places.are_guesses) {
    for (const std::string& folder : folders_of_cupti(loaded, offered)) {
      for (const char* const name : {"libcupti.so.13", "libcupti.so.12"}) {
        places.files.push_back(folder + name);
      }
    }
  }
  return places;
}

// Nothing if there is no such library, and throws if it is unfit. Even then it stays loaded: from
// 13.4, asking for its version brings it into touch with the driver.
std::optional<Cupti> open_cupti(const std::string& file, std::optional<int> driver_major,
                                const std::string& other_remedy) {
  void* const library = ::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    return std::nullopt;
  }
  const Functions functions(library);
  std::uint32_t version = 0;
  if (functions.find<decltype(cuptiGetVersion)>("cuptiGetVersion")(&version) != CUPTI_SUCCESS) {
    throw std::runtime_error(file + " does not work with this driver; " +
                             std::string(kInstallCupti));
  }
  const std::string named = file + " has CUPTI version " + std::to_string(version);
  if (!can_decode(version)) {
    throw std::runtime_error(named + ", and only those of CUDA 12.0 to 13.5 can be decoded; " +
                             "update gpuscope" + other_remedy);
  }
  if (driver_major && std::cmp_greater(version / 10'000, *driver_major)) {
    throw std::runtime_error(named + ", which is too new for a driver of CUDA " +
                             std::to_string(*driver_major) +
                             "; update the driver, or run `pip install nvidia-cuda-cupti-cu12` and "
                             "set GPUSCOPE_CUPTI to its libcupti.so.12");
  }
  return Cupti{functions, version};
}

}  // namespace

Cupti load_cupti(const std::string& other_remedy, std::string_view more_folders) {
  const std::optional<int> driver_major = major_of_driver();
  auto [files, are_guesses] = places_of_cupti(more_folders);
  if (are_guesses && driver_major) {
    // One that is too new is loaded only if there is no other, to say what is wrong with it.
    std::ranges::stable_partition(
        files, [&](const std::string& file) { return major_in_name(file) <= *driver_major; });
  }
  std::optional<Cupti> last_resort;
  std::string first_refusal;
  for (auto file = files.begin(); file != files.end(); ++file) {
    try {
      const std::optional<Cupti> cupti = open_cupti(*file, driver_major, other_remedy);
      if (cupti && !cupti->is_fragile()) {
        return *cupti;
      }
      if (cupti && !last_resort) {
        last_resort = cupti;
        // CUDA 12's does not know the calls that CUDA 13 added.
        std::stable_partition(file + 1, files.end(),
                              [](const std::string& other) { return major_in_name(other) != 12; });
      }
    } catch (const std::runtime_error& error) {
      first_refusal = first_refusal.empty() ? error.what() : first_refusal;
    }
  }
  if (last_resort) {
    return *last_resort;
  }
  throw std::runtime_error(
      first_refusal.empty() ? "CUPTI was not found; " + std::string(kInstallCupti) : first_refusal);
}

}  // namespace gpuscope::gpu
