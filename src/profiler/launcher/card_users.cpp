#include "profiler/launcher/card_users.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <utility>

#include "base/os/files.hpp"
#include "base/os/launcher.hpp"
#include "base/os/other_process.hpp"
#include "base/os/quiet_thread.hpp"
#include "base/text.hpp"
#include "gpu/other_users.hpp"

namespace gpuscope::launcher {
namespace {

bool process_file_has(int process, const std::string& file, std::string_view text) {
  return contains_any(os::read_file(os::process_folder(process) + "/" + file).value_or(""), {text});
}

bool has_cuda(int process) { return process_file_has(process, "maps", "/libcuda.so"); }

OwnProcesses find_own(const std::vector<int>& program, const std::set<int>& recorders,
                      bool is_a_rank) {
  OwnProcesses own{recorders};
  // A forked worker has the driver's library too, but neither a recorder nor a context.
  for (const int process : program) {
    own.ids.insert(process);
    own.with_cuda += recorders.contains(process) || has_cuda_without_recorder(process) ? 1 : 0;
  }
  for (const int process : is_a_rank ? os::processes_of_job() : std::vector<int>{}) {
    // NVML loads the driver's library into each rank's `gpuscope profile`.
    if (os::short_name_of(process) != os::short_name_of(::getpid()) && has_cuda(process) &&
        own.ids.insert(process).second) {
      ++own.with_cuda;
    }
  }
  return own;
}

// NVML is closed again when it returns, so the program inherits nothing of it.
std::map<std::string, CardCensus> first_census(bool is_a_rank, const OwnProcesses& running) {
  const auto watches = gpu::watch_cards();
  gpu::wait_out_earlier_work([&] {
    return std::ranges::count_if(watches,
                                 [](const auto& watch) {
                                   watch->read_use();
                                   return gpu::is_busy_with_others(
                                       watch->state().utilization.value_or(0),
                                       watch->draws_a_desktop());
                                 }) > 0 &&
           running.with_cuda == 0;
  });
  std::vector<CardListing> listings;
  std::ranges::transform(watches, std::back_inserter(listings),
                         [](const auto& watch) { return list_processes(*watch); });
  const OwnProcesses ranks = running.with_cuda > 0 ? running : find_own({}, {}, is_a_rank);
  std::map<std::string, CardCensus> cards;
  for (std::size_t at = 0; at < watches.size(); ++at) {
    cards.try_emplace(listings[at].uuid, listings[at], watches[at]->state().utilization,
                      watches[at]->draws_a_desktop(), ranks);
  }
  return cards;
}

}  // namespace

bool has_cuda_without_recorder(int process) {
  return !process_file_has(process, "environ", "CUDA_INJECTION64_PATH=") && has_cuda(process);
}

CardUsers::CardUsers(bool is_a_rank) : is_a_rank_(is_a_rank) { take_first_census(); }

CardUsers::CardUsers(const std::vector<int>& running)
    : is_late_(true), own_{{running.begin(), running.end()}, static_cast<int>(running.size())} {
  take_first_census();
}

void CardUsers::take_first_census() {
  // NVML can hang on a failed card that the program does not even use.
  constexpr std::chrono::seconds kPatience{10};
  std::packaged_task census(
      [is_a_rank = is_a_rank_, own = own_] { return first_census(is_a_rank, own); });
  auto cards = census.get_future();
  // No thread that NVML starts may take a signal either.
  std::jthread thread = os::start_quiet_thread([task = std::move(census)]() mutable { task(); });
  if (cards.wait_for(kPatience) != std::future_status::ready) {
    thread.detach();
    return;
  }
  try {
    cards_ = cards.get();
  } catch (const std::exception&) {
    cards_.clear();  // The utilization log meets the same obstacle, and names it.
  }
}

void CardUsers::post(CardListing listing) {
  const std::scoped_lock lock(posting_);
  posted_.push_back(std::move(listing));
}

std::vector<CardListing> CardUsers::take_posted() {
  const std::scoped_lock lock(posting_);
  return std::exchange(posted_, {});
}

void CardUsers::count(const std::vector<CardListing>& listings, const ProcessList& processes,
                      const std::set<int>& recorders) {
  // Finding them reads all of /proc.
  if (std::ranges::any_of(listings, [&](const CardListing& listing) {
        return cards_.contains(listing.uuid) && cards_.at(listing.uuid).has_changed(listing);
      })) {
    OwnProcesses now = find_own(processes(), recorders, is_a_rank_);
    // Such a program has none of our variables, by which a forked worker is known.
    now.with_cuda = is_late_ ? static_cast<int>(recorders.size()) : now.with_cuda;
    // One that has ended is listed until the driver has freed its memory.
    now.ids.merge(own_.ids);
    own_ = std::move(now);
  }
  for (const CardListing& listing : listings) {
    if (const auto card = cards_.find(listing.uuid); card != cards_.end()) {
      card->second.add(listing, own_);
    }
  }
}

void CardUsers::write(const std::set<std::string>& uuids, std::int64_t origin_ns,
                      recording::Writer& writer) const {
  for (const auto& [uuid, card] : cards_) {
    if (uuids.contains(uuid)) {
      card.write(uuid, origin_ns, writer);
    }
  }
}

}  // namespace gpuscope::launcher
