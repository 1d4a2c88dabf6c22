#include "profiler/launcher/watcher.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/os/host.hpp"
#include "base/output/files.hpp"
#include "base/output/secrets.hpp"
#include "base/text.hpp"
#include "profiler/stacks/symbols.hpp"

namespace gpuscope::launcher {
namespace {

using recording::Kind;

constexpr std::int64_t kSecondNs = 1'000'000'000;

std::string ended_by_nuls(const std::string& first, const std::vector<std::string>& rest) {
  std::string text = first + '\0';
  for (const std::string& word : rest) {
    text += word + '\0';
  }
  return text;
}

}  // namespace

Watcher::Watcher(recording::Settings settings, const std::vector<std::string>& command,
                 const std::optional<os::Rank>& rank, CardUsers& card_users, HangWatch& hang_watch,
                 std::function<void(std::string_view)> on_name)
    : settings_(std::move(settings)),
      writer_(::getpid(), recording::Lane::watcher),
      reader_([this](const recording::Record& record) { note(record); }),
      card_users_(&card_users),
      hang_watch_(&hang_watch),
      on_name_(std::move(on_name)),
      marked_(10 * kSecondNs / hang_watch.divisor(), stopped_) {
  const std::string first_line =
      fmt::format("{}{}", output::kRecordingMark, recording::kVersionLine);
  writer_.add(
      Kind::run,
      {settings_.from_ns, 1, rank ? rank->number : 0, rank ? rank->count : 0, settings_.origin_ns,
       hang_watch.divisor(), static_cast<std::int64_t>(settings_.start)},
      ended_by_nuls(os::describe_host().name,
                    output::mask_command(command, output::Origin::running).words));
  output::write(settings_.file, output::Format::recording, first_line + writer_.take());
  // NFS gives an exclusive lock only to a writer.
  file_ = os::Descriptor(::open(settings_.file.c_str(), O_RDWR | O_CLOEXEC));
  ::lseek(file_.get(), std::ssize(first_line), SEEK_SET);
  if (settings_.start != recording::Start::launched) {
    // Where there are no locks, the recorders' tests fail too, and they run to the window's end.
    ::flock(file_.get(), LOCK_EX);
  }
}

void Watcher::note(const recording::Record& record) {
  hang_watch_->read(record);
  marked_.read(record);
  if (record.kind == Kind::name && on_name_) {
    on_name_(record.text);
  }
  if (record.kind == Kind::process) {
    recorders_.insert(record.process);
    with_cuda_.insert(record.process);
    awaited_.insert(record.process);
    stopped_.erase(record.process);
    next_census_ns_ = 0;
  } else if (record.kind == Kind::stop) {
    stopped_.insert(record.process);
  } else if (record.kind == Kind::device && record.words().size() > 1) {
    used_cards_.insert(record.words()[1]);
  } else if (record.kind == Kind::name && record.text.starts_with('/') &&
             stacks::is_bare_address(record.text)) {
    native_frames_.add(std::string(record.text));
  } else if (record.kind == Kind::name && settings_.start == recording::Start::block &&
             contains_any(record.text, {"): "})) {
    python_frames_.emplace(record.text);
  }
}

void Watcher::catch_up() {
  std::string piece(std::size_t{1} << 18U, '\0');
  for (ssize_t bytes = 0; (bytes = ::read(file_.get(), piece.data(), piece.size())) > 0;) {
    reader_.feed({piece.data(), static_cast<std::size_t>(bytes)});
  }
}

// Until some process starts CUDA, the first few stand for the program.
void Watcher::choose_processes(const ProcessList& processes) {
  constexpr std::size_t kMostWithoutCuda = 4;
  std::vector<int> chosen = processes();
  const auto records = [&](int process) { return with_cuda_.contains(process); };
  if (std::ranges::any_of(chosen, records)) {
    std::erase_if(chosen, std::not_fn(records));
  } else {
    chosen.resize(std::min(chosen.size(), kMostWithoutCuda));
    std::ranges::copy_if(chosen, std::inserter(unreached_, unreached_.end()),
                         has_cuda_without_recorder);
  }
  std::erase_if(logs_, [&](const auto& entry) {
    return std::ranges::find(chosen, entry.first) == chosen.end();
  });
  for (const int process : chosen) {
    logs_.try_emplace(process, process);
  }
}

void Watcher::note_interrupts(int count) {
  if (std::exchange(interrupts_, count) < count) {
    writer_.add(Kind::interrupt, {now_ns()});
  }
}

void Watcher::join(int process) {
  with_cuda_.insert(process);
  writer_.add(Kind::joined,
              {now_ns(), process, os::number_in_environment(process, "RANK").value_or(-1) + 1});
}

void Watcher::rename_source(const std::string& file, const std::string& name) {
  flush();
  catch_up();
  const std::string start = file + "(";
  for (auto frame = python_frames_.lower_bound(start);
       frame != python_frames_.end() && frame->starts_with(start); ++frame) {
    writer_.add(Kind::symbol, {}, ended_by_nuls(*frame, {name + frame->substr(file.size())}));
  }
}

void Watcher::end_recorders() { ::flock(file_.get(), LOCK_UN); }

bool Watcher::has_seen_mark() {
  catch_up();
  return marked_.has_begun();
}

bool Watcher::marked_recorders_are_done() {
  if (!marked_.has_ended(now_ns())) {
    return false;
  }
  if (const std::optional<std::string> warning = marked_.warning()) {
    warn(*warning);
  }
  return true;
}

// With no recorder or no kernel to name its card, a process is known by NVML's list.
void Watcher::note_cards_in(const std::vector<CardListing>& listings) {
  for (const CardListing& listing : listings) {
    if (settings_.start != recording::Start::attached || !listing.processes) {
      continue;
    }
    for (const gpu::ListedProcess& process : *listing.processes) {
      if (with_cuda_.contains(process.id) && contexts_.emplace(process.id, listing.uuid).second) {
        used_cards_.insert(listing.uuid);
        writer_.add(Kind::context, {process.id}, listing.uuid);
      }
    }
  }
}

double Watcher::look(const ProcessList& processes) {
  if (now_ns() >= next_chores_ns_) {
    flush();
    // A recorder reports before its process can have a context, so the listings are taken first.
    const std::vector<CardListing> listings = card_users_->take_posted();
    catch_up();
    card_users_->count(listings, processes, with_cuda_);
    note_cards_in(listings);
    hang_watch_->look(now_ns(), logs_, with_cuda_, built_ins_, writer_);
    next_chores_ns_ = now_ns() + kSecondNs / 5;
  }
  if (now_ns() >= next_census_ns_) {
    choose_processes(processes);
    next_census_ns_ = now_ns() + (with_cuda_.empty() ? kSecondNs / 2 : 5 * kSecondNs);
  }
  const std::int64_t start_ns = now_ns();
  for (auto& [process, log] : logs_) {
    log.sample(settings_.origin_ns, with_cuda_.contains(process), built_ins_, writer_);
    if (const std::optional<std::string> trouble = log.trouble();
        trouble && with_cuda_.contains(process)) {
      warn(*trouble);
    }
  }
  // A long job has time enough for fewer. Samples are uneven so as not to keep step with a loop.
  const double period_s = start_ns - settings_.from_ns < 120 * kSecondNs ? 0.0025 : 0.01;
  const double spent_s = static_cast<double>(now_ns() - start_ns) / 1e9;
  return std::max(period_s - spent_s, std::min(4 * spent_s, 0.1)) *
         std::uniform_real_distribution(0.5, 1.5)(jitter_);
}

bool Watcher::recorders_are_done(const ProcessList& processes) {
  catch_up();
  return std::ranges::includes(stopped_, awaited_) ||
         std::ranges::none_of(processes(), [&](int process) {
           return awaited_.contains(process) && !stopped_.contains(process);
         });
}

void Watcher::warn(const std::string& warning) {
  if (warnings_.insert(warning).second) {
    writer_.add(Kind::warning, {}, warning);
  }
}

void Watcher::flush() {
  const std::string chunk = writer_.take();
  // A later chunk would refer to names that were lost.
  write_error_ = write_error_ ? write_error_ : recording::append(settings_, chunk);
}

std::optional<std::string> Watcher::close(const std::optional<os::Ending>& ending) {
  const bool is_late = settings_.start != recording::Start::launched;
  const std::int64_t end_ns = is_late ? now_ns() : std::min(now_ns(), settings_.to_ns);
  logs_.clear();
  flush();
  catch_up();
  for (const std::string& module : native_frames_.drop_rebuilt()) {
    warn(fmt::format(
        "{:?} changed while it was profiled, so its lines are unknown; profile it again", module));
  }
  write_symbols(native_frames_.frames(), writer_);
  card_users_->write(used_cards_, settings_.origin_ns, writer_);
  const bool has_missed = recorders_.empty() && (is_late || !unreached_.empty());
  if (has_missed && !is_late) {
    warn(
        "a process used CUDA but was started with an emptied environment, and so without the "
        "recorder; pass the variables on, or profile that command itself");
  }
  writer_.add(Kind::stop, {end_ns, has_missed ? 1 : 0, ending ? 0 : 1, ending ? ending->status : 0,
                           ending ? ending->signal : 0});
  flush();
  catch_up();
  hang_watch_->close(end_ns);
  if (write_error_) {
    return fmt::format(
        "the recording stopped, as {:?} cannot be written ({}); give --out a folder "
        "with room",
        settings_.file, lower_case(write_error_.message()));
  }
  return std::nullopt;
}

void Watcher::add_ending(const os::Ending& ending) {
  writer_.add(Kind::stop, {settings_.to_ns, 0, 0, ending.status, ending.signal});
  flush();
}

}  // namespace gpuscope::launcher
