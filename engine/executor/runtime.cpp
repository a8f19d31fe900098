#include <algorithm>
#include <stdexcept>
#include <tuple>

#include "engine/executor/runtime_impl.h"
#include "kernels/gpu_checks.h"

namespace longreach {

Runtime::Runtime() : impl_(std::make_shared<Impl>()) {}

Job Runtime::Impl::open(Job job, const Observer& observer) {
  if (claims.empty()) {
    threads.reset();
    choice = {};
    choice = choose_devices(job, observer);
    for (const auto& device : choice.devices) {
      if (!device->shares_host_memory()) kernels::vet_kernels(*device, observer.warn);
    }
    threads.emplace(static_cast<int>(choice.devices.size()));
    return choice.job;
  }
  const auto devices_of = [](const EngineOptions& options) {
    return std::tuple(options.device, options.instruction_set, options.threads, asked_ranks(options),
                      options.gpu.indices);
  };
  if (devices_of(job.options) != devices_of(choice.job.options)) {
    throw std::invalid_argument(
        "The engines of one runtime share its devices.\nGive all the same device, instruction_set, threads, "
        "ranks and gpu.indices.");
  }
  job.device = choice.job.device;
  job.machine.cards = choice.job.machine.cards;
  return job;
}

Machine Runtime::Impl::machine_for(const void* engine, const EngineOptions& options,
                                   std::vector<kernels::Card> cards, std::int64_t loaded_bytes) const {
  Machine machine = this_machine(options, std::move(cards));
  machine.set_resident(machine.resident_bytes - loaded_bytes);
  machine.claimed_gpu_bytes.resize(machine.cards.size());
  std::int64_t claimed = 0;
  for (const auto& [owner, claim] : claims) {
    if (owner == engine) continue;
    claimed += claim.ram;
    std::ranges::transform(machine.claimed_gpu_bytes, claim.gpus, machine.claimed_gpu_bytes.begin(),
                           std::plus());
  }
  if (claimed > 0)
    machine.set_resident(std::max(machine.resident_bytes, choice.job.machine.resident_bytes + claimed));
  return machine;
}

}  // namespace longreach
