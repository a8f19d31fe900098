#pragma once

#include <cstdint>
#include <string>

#include "kernels/cuda/scratch.h"

namespace longreach::kernels::cuda {

// What the environment may change, so that the GPU check can compare choices (docs/gpu.md).
struct Settings {
  // Throws DeviceError for a value that it does not know.
  static Settings from_environment();

  Kernels kernels = Kernels::kTensorCores;
  bool graphs = true;
  int attention_warps = 4;            // Each takes 16 queries. With four, a 7B model's page makes 112 blocks.
  std::int64_t product_blocks = 512;  // A product on mma splits its inputs until it has about so many.
  std::int64_t chunk_pages = kChunkPages;
  std::string profile;  // A file for the time of each kernel.
};

const char* name_of(Kernels kernels);

}  // namespace longreach::kernels::cuda
