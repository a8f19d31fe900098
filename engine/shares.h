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

}  // namespace longreach
