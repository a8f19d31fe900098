#include "engine/selftest.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "engine/device_choice.h"
#include "kernels/checks.h"
#include "kernels/devices.h"
#include "memory/machine.h"

namespace longreach {

void check_kernels(const std::function<void(const KernelCheck&)>& report, DeviceKind kind,
                   const std::vector<int>& gpus, const Observer& observer) {
  const auto check_all = [&](kernels::Device& device) {
    for (const kernels::Check& check : kernels::all_checks())
      report({device.name(), std::string(check.kernel), kernels::check_error(check, device)});
  };
  if (kind != DeviceKind::kCuda) {
    // The reference runs on one thread, so with several here even it has something to be checked against.
    const int threads = std::max(2, memory::usable_cores());
    for (const std::string& instruction_set : kernels::usable_instruction_sets())
      check_all(*kernels::open_cpu(instruction_set, threads));
  }
  if (kind == DeviceKind::kCpu) return;
  for_each_gpu(kind, gpus, observer, [&](std::unique_ptr<kernels::Device> gpu) {
    check_all(*gpu);
    return true;
  });
}

}  // namespace longreach
