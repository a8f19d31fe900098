#include "engine/device_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "engine/refusal.h"
#include "kernels/devices.h"
#include "kernels/gpus.h"

namespace longreach {
namespace {

using kernels::DeviceError;

DeviceChoice on(std::unique_ptr<kernels::Device> device, Job job, std::string reason) {
  job.device = device.get();
  job.machine = this_machine(job.options, device->card());  // Only now, since opening a device takes RAM.
  return {std::move(device), std::move(reason), std::move(job)};
}

DeviceChoice on_cpu(Job job, std::string reason, const Observer& observer) {
  if (job.options.gpu.limits_memory()) observer.warn("The options for GPU memory have no effect on the CPU.");
  std::unique_ptr<kernels::Device> cpu =
      kernels::open_cpu(job.options.instruction_set, thread_count(job.options));
  return on(std::move(cpu), std::move(job), std::move(reason));
}

// A failed call's message goes on to a second line, which would not suit here.
std::string clause_of(const DeviceError& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find(".\n")));
}

std::vector<int> candidates(const std::vector<int>& indices) {
  const int count = kernels::count_gpus();
  for (const int index : indices) {
    if (index < 0 || index >= count)
      throw DeviceError(fmt::format("there is no GPU {}, as the count of visible GPUs is {}", index, count));
  }
  if (!indices.empty()) return indices;
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace

void for_each_gpu(DeviceKind kind, const std::vector<int>& indices, const Observer& observer,
                  const std::function<bool(std::unique_ptr<kernels::Device>)>& visit) {
  std::vector<std::string> faults;
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const DeviceError& error) {
      faults.push_back(clause_of(error));
    }
  };
  std::vector<int> visible;
  attempt([&] { visible = candidates(indices); });
  bool opened = false;
  for (const int index : visible) {
    std::unique_ptr<kernels::Device> gpu;
    attempt([&] { gpu = kernels::open_gpu(index, observer.warn); });
    if (!gpu) continue;
    opened = true;
    if (!visit(std::move(gpu))) break;
  }
  if (!opened && kind == DeviceKind::kCuda) {
    throw DeviceError(fmt::format("CUDA cannot be used: {}.\nTo do without it, use --device cpu.",
                                  faults.empty() ? "no GPU is visible" : faults.front()));
  }
  // A machine without a card needs no driver.
  if (visible.empty() && !kernels::has_nvidia_card()) return;
  for (const std::string& fault : faults)
    observer.warn(fmt::format("An NVIDIA GPU cannot be used: {}.", fault));
}

void warn_of_cpu_options(const EngineOptions& options, const Observer& observer) {
  if (options.threads) observer.warn("--threads has no effect on a GPU.");
  if (options.instruction_set != "auto") observer.warn("--isa has no effect on a GPU.");
}

DeviceChoice choose_device(const Job& job, const Observer& observer) {
  const EngineOptions& options = job.options;
  const bool insists = options.device == DeviceKind::kCuda;
  if (options.device == DeviceKind::kCpu) return on_cpu(job, "--device asks for it", observer);
  if (options.instruction_set != "auto" && !insists) return on_cpu(job, "--isa asks for it", observer);

  std::optional<DeviceChoice> best;
  bool fits = false;
  for_each_gpu(options.device, options.gpu.indices, observer, [&](std::unique_ptr<kernels::Device> gpu) {
    DeviceChoice choice = on(std::move(gpu), job, "it is the first GPU with room");
    fits = make_plan(choice.job).fits_gpu();
    if (!fits) choice.reason = "no GPU has more room";
    if (fits || !best || choice.job.machine.card->free_bytes > best->job.machine.card->free_bytes)
      best = std::move(choice);
    return !fits;
  });
  if (!best) return on_cpu(job, "there is no usable NVIDIA GPU", observer);
  // Whoever sets the GPU's memory means to use it, and would rather be refused than wait for the CPU.
  if (fits || insists || options.gpu.limits_memory()) {
    warn_of_cpu_options(options, observer);
    return std::move(*best);
  }
  observer.warn(fmt::format("The GPU is too small, so the CPU is used. {}", refusal_of(best->job)));
  best.reset();
  return on_cpu(job, "the GPU is too small", observer);
}

}  // namespace longreach
