#pragma once

#include <cstdint>

#include "kernels/tensor.h"

namespace longreach::kernels::reference {

// Inputs are padded with zeros to a multiple of this, so that no kernel has a ragged inner loop.
inline constexpr std::int64_t kInputStep = 16;

// Where a weight lies in host memory. Outputs are cut into panels of `width`, and a panel is stored as
// [input / depth][output][depth]: a kernel reads it once, in order, and needs no horizontal sum. With int8, a
// float32 scale for each output follows the last panel.
struct WeightLayout {
  Weights weights;
  std::int64_t width = 1;
  std::int64_t depth = 1;

  std::int64_t padded_inputs() const { return round_up(weights.inputs, kInputStep); }
  std::int64_t panels() const { return ceil_div(weights.outputs, width); }
  std::int64_t panel_bytes() const { return width * padded_inputs() * size_of(weights.type); }
  std::int64_t bytes() const {
    return panels() * (panel_bytes() + (weights.type == DType::kInt8 ? width * 4 : 0));
  }

  std::byte* panel(std::int64_t index) const { return weights.data + index * panel_bytes(); }
  float* scales() const { return reinterpret_cast<float*>(panel(panels())); }

  // Calls visit(input, element) for each padded input of one output. Elements count from `weights.data`.
  template <class Visit>
  void for_each_input(std::int64_t output, const Visit& visit) const {
    const std::int64_t inputs = padded_inputs();
    const std::int64_t run = depth;
    const std::int64_t stride = width * depth;
    std::int64_t element = output / width * width * inputs + output % width * depth;
    for (std::int64_t input = 0; input < inputs; input += run, element += stride) {
      for (std::int64_t i = 0; i < run; ++i) visit(input + i, element + i);
    }
  }
};

}  // namespace longreach::kernels::reference
