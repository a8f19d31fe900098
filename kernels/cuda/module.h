#pragma once

#include "kernels/gpus.h"

namespace longreach::kernels::cuda {

// What the CUDA module offers to a program that loads it. Both throw DeviceError, with what to install.
struct Module {
  int (*count_gpus)();
  std::unique_ptr<Device> (*open_gpu)(int index, const Warn& warn);
};

// The name under which the module exports its `const Module`.
inline constexpr const char* kModuleSymbol = "longreach_cuda_module";

}  // namespace longreach::kernels::cuda
