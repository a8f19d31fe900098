#pragma once

#include <cstdint>

#include "kernels/code_groups.h"
#include "kernels/tensor.h"
#include "kernels/weight_codes.h"

namespace longreach::kernels::reference {

// Inputs are padded with zeros to a multiple of this, or to whole groups, so that no kernel has a ragged
// inner loop.
inline constexpr std::int64_t kInputStep = 16;

// Where a weight lies in host memory. Outputs are cut into panels of `width`, which a kernel reads once, in
// order, and with no horizontal sum.
//
// Floating-point weights lie in a panel as [input / depth][output][depth]. Quantised ones lie group by group:
// the codes as [word][output], the steps as [output], and for int4 the zeros likewise. A word is four bytes,
// which hold four inputs. In int4, their upper halves hold the next four. Grouped ones lie likewise: a
// PackedGroup's words as [word][output], and then its halves.
struct WeightLayout {
  Weights weights;
  std::int64_t width = 1;
  std::int64_t depth = 1;

  // For one output.
  static constexpr std::int64_t code_bytes(DType type) { return kGroupInputs * bits_of(type) / 8; }
  static constexpr std::int64_t group_bytes(DType type) {
    return code_bytes(type) + (type == DType::kInt4 ? 4 : 2);
  }

  std::int64_t padded_inputs() const {
    if (is_grouped(weights.type)) return weights.inputs;
    return round_up(weights.inputs, is_quantized(weights.type) ? kGroupInputs : kInputStep);
  }
  std::int64_t panels() const { return ceil_div(weights.outputs, width); }
  std::int64_t panel_bytes() const {
    if (is_grouped(weights.type))
      return width * weights.inputs / kCodeGroupInputs * CodeFormat(weights.type).bytes();
    return width * (is_quantized(weights.type) ? group_count(weights) * group_bytes(weights.type)
                                               : padded_inputs() * size_of(weights.type));
  }
  std::int64_t bytes() const { return panels() * panel_bytes(); }
  std::byte* panel(std::int64_t index) const { return weights.data + index * panel_bytes(); }

  // Calls visit(input, element) for each padded input of one output of floating-point weights. Elements count
  // from `weights.data`.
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
