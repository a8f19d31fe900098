#pragma once

#include <cstdint>

namespace longreach {

// What a plan gives to each use of one memory, a GPU's or the RAM, in bytes.
struct Shares {
  std::int64_t overhead = 0;  // The program, its libraries and its input.
  std::int64_t weights = 0;
  std::int64_t workspace = 0;
  std::int64_t attended = 0;  // The sinks, the window and one selection, in every layer.
  std::int64_t sketches = 0;
  std::int64_t far_blocks = 0;
  std::int64_t vision = 0;  // The weights of the tower and its projector, which `weights` leaves out.

  std::int64_t cache() const { return attended + sketches + far_blocks; }
  std::int64_t total() const { return overhead + weights + vision + workspace + cache(); }
};

// How full the tiers are, against what the plan gave them, over all the ranks.
struct TierUse {
  std::int64_t ram_bytes = 0;
  std::int64_t ram_capacity = 0;
  std::int64_t disk_bytes = 0;
  std::int64_t disk_capacity = 0;  // 0 when nothing is kept, and everything fits in RAM.
  std::int64_t disk_read_bytes = 0;
  std::int64_t gpu_bytes = 0;
  std::int64_t gpu_capacity = 0;    // 0 on the CPU.
  std::int64_t uploaded_bytes = 0;  // Of blocks and sketches, from RAM to the GPU.
  // How often a block was wanted of a tier, and was there or not. RAM is asked for what the GPU misses.
  std::int64_t ram_hits = 0;
  std::int64_t ram_misses = 0;
  std::int64_t gpu_hits = 0;
  std::int64_t gpu_misses = 0;
};

}  // namespace longreach
