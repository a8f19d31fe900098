#include "engine/selftest.h"

#include <algorithm>

#include "kernels/checks.h"
#include "kernels/devices.h"
#include "memory/machine.h"

namespace longreach {

void check_kernels(const std::function<void(const KernelCheck&)>& report) {
  // The reference runs on one thread, so with several here even it has something to be checked against.
  const int threads = std::max(2, memory::usable_cores());
  for (const std::string& instruction_set : kernels::usable_instruction_sets()) {
    const std::unique_ptr<kernels::Device> device = kernels::open_cpu(instruction_set, threads);
    for (const kernels::Check& check : kernels::all_checks()) {
      report({device->name(), std::string(check.kernel), kernels::check_error(check, *device)});
    }
  }
}

}  // namespace longreach
