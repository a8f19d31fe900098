#pragma once

#include <cstdlib>

#include "kernels/gpus.h"
#include "tests/emulator/emulator.h"

namespace longreach::test {

// The back end makes its streams in this order.
inline constexpr int kComputeStream = 1;
inline constexpr int kCopyStream = 2;

// Makes fresh emulated cards the process's GPUs. Nothing may be left on the last.
inline void use_emulated_gpu(const emulator::Settings& settings = {}) {
  setenv("LONGREACH_CUDA_MODULE", LONGREACH_EMULATED_MODULE, 1);
  emulator::reset(settings);
}

inline std::unique_ptr<kernels::Device> open_emulated_gpu(const emulator::Settings& settings = {},
                                                          const kernels::Warn& warn = {}) {
  use_emulated_gpu(settings);
  return kernels::open_gpu(0, warn);
}

}  // namespace longreach::test
