#include "bench/worker.hpp"

#include "bench/session.hpp"
#include "bench/system.hpp"
#include "os/pages.hpp"

namespace gpuscope::bench {

void run_worker(const Plan& plan, const DeviceOpener& open, const Emit& emit, const Ask& ask) {
  os::keep_freed_memory();
  OpenDevice device;
  MaybeSensors sensors;
  System system;
  try {
    device = open(plan.device);
    sensors = sensors_of(device.backend->device());
    system = describe_system(device.backend->device(), device.backend->versions(), sensors);
    read_other_users(system, sensors);
    read_link_under_load(system, *device.backend, sensors);
  } catch (const std::exception& error) {
    emit(DeviceRefused{error.what()});
    return;
  }
  emit(DeviceOpened{.system = system, .fallback_reason = device.fallback_reason});
  for (const std::string& text : system_warnings(system, sensors)) {
    emit(Warning{text});
  }

  std::optional<telemetry::Monitor> monitor;
  if (sensors && plan.sample_power) {
    monitor.emplace(**sensors,
                    [&](const telemetry::TimedReading& sample) { emit(SensorsRead{sample}); });
  }
  for (const Section& section : plan.sections) {
    // The cards of a host share its power, its memory and its PCIe switches.
    if (plan.seat && !section.is_joint) {
      ask(Meeting{.step = plan.seat->place.turn});
    }
    emit(SectionStarted{section.name});
    Session session(plan, *device.backend, system, sensors, emit, ask, section.name);
    section.run(session);
    emit(SectionFinished{read_counters(sensors)});
    if (session.saw_failure()) {
      return;
    }
  }
}

}  // namespace gpuscope::bench
