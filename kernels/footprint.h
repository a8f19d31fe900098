#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/blocks.h"
#include "kernels/tensor.h"

namespace longreach::kernels {

// The largest operands of a run, from which a device bounds its own scratch memory.
struct WorkLimits {
  std::int64_t rows = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  HeadShape heads;                // The most of each, over the layers.
  std::int64_t product_rows = 0;  // If products may have more than `rows`.
  // In a mixture: the experts of one row, and the most inputs or outputs of an expert's matrix.
  std::int64_t active_experts = 0;
  std::int64_t expert_width = 0;
};

// What a device's own libraries take, in bytes.
struct Overhead {
  std::int64_t on_device = 0;
  std::int64_t ram_to_open = 0;
  std::int64_t ram_later = 0;
  std::int64_t linked = 0;  // More, of the device and of RAM each, once it is linked to others.
};

// How a kind of device uses memory. A plan needs no more than this, so it can be made for an absent device.
class Footprint {
 public:
  virtual ~Footprint() = default;

  // Whether operations can read host memory in place, which makes the device and host tiers one.
  virtual bool shares_host_memory() const = 0;
  // The type for weights, unless the user says otherwise. It never depends on free memory.
  virtual DType fastest_weights() const { return DType::kInt8; }
  // The same for blocks, beside quantised weights.
  virtual DType fastest_kv() const { return DType::kInt8; }
  // How many pages a pass should ingest, where there is room. `share` is that of the rows which an expert
  // gets.
  virtual std::int64_t chunk_pages(double share) const {
    // With fewer, a CPU waits for an expert's weights longer than it multiplies them.
    constexpr double kExpertRows = 48;
    return std::clamp<std::int64_t>(std::llround(kExpertRows / share / kPageTokens), 1, 4);
  }
  virtual Overhead overhead() const { return {}; }
  // What an allocation of `size` bytes takes from the device.
  virtual std::int64_t allocated_bytes(std::int64_t size) const { return size; }
  virtual std::int64_t packed_bytes(const Weights& weights) const = 0;
  // The most that the device allocates for itself while it runs operations within `limits`.
  virtual std::int64_t scratch_bytes(const WorkLimits& limits) const = 0;
};

}  // namespace longreach::kernels
