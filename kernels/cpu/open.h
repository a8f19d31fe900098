#pragma once

#include <memory>

#include "kernels/device.h"

// The caller must know that this processor has the instruction set.
namespace longreach::kernels {

struct CpuSettings {
  int threads = 1;
  // Multiply bfloat16 weights with the BF16 extension of AVX-512, which rounds the activations likewise.
  bool bfloat_dot = false;
  // Multiply quantised weights by tiles that load less and store more. The results are the same.
  bool wide_tiles = true;
};

namespace avx2 {
std::unique_ptr<Device> open(const CpuSettings& settings);
}

namespace avx512 {
std::unique_ptr<Device> open(const CpuSettings& settings);
}

}  // namespace longreach::kernels
