#pragma once

#include <functional>
#include <string>

namespace longreach {

// One kernel of one device, against its reference.
struct KernelCheck {
  std::string device;
  std::string kernel;
  double error = 0;  // The largest difference, as a share of what is tolerated.

  bool passed() const { return error <= 1; }
};

// Checks every kernel of this machine's devices, and reports each as it ends.
void check_kernels(const std::function<void(const KernelCheck&)>& report);

}  // namespace longreach
