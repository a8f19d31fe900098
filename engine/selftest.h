#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/observer.h"
#include "engine/options.h"

namespace longreach {

// One kernel of one device, against its reference.
struct KernelCheck {
  std::string device;
  std::string kernel;
  double error = 0;  // The largest difference, as a share of what is tolerated.

  bool passed() const { return error <= 1; }
};

// Checks every kernel of this machine's devices of that kind, and reports each as it ends. GPUs that cannot
// be used are a std::runtime_error if they were asked for, and else a warning.
void check_kernels(const std::function<void(const KernelCheck&)>& report, DeviceKind kind = DeviceKind::kAuto,
                   const std::vector<int>& gpus = {}, const Observer& observer = {});

}  // namespace longreach
