#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/half.h"
#include "kernels/reference/device.h"

namespace longreach::kernels::reference {
namespace {

// Calls body(type) with a constant, so that the choice of type stays out of its loops.
template <class Body>
void with_type(DType type, const Body& body) {
  switch (type) {
    case DType::kF32:
      return body(std::integral_constant<DType, DType::kF32>());
    case DType::kF16:
      return body(std::integral_constant<DType, DType::kF16>());
    case DType::kBF16:
      return body(std::integral_constant<DType, DType::kBF16>());
    case DType::kInt8:
      return body(std::integral_constant<DType, DType::kInt8>());
  }
}

// Rounds a row to whole numbers within +-127, and returns what one of them is worth.
float quantize(std::span<float> row) {
  // The bits of magnitudes order as the magnitudes do, with infinity and NaN on top.
  std::int32_t largest = 0;
  for (const float x : row) largest = std::max(largest, std::bit_cast<std::int32_t>(x) & 0x7FFFFFFF);
  const float scale = std::bit_cast<float>(largest) / 127;
  if (!std::isnormal(scale)) {
    std::ranges::fill(row, 0.0F);
    return scale;
  }
  constexpr float kRounder = 0x1.8p23F;
  for (float& x : row) x = x / scale + kRounder - kRounder;
  return scale;
}

void unpack_row(const WeightLayout& layout, std::int64_t output, float* row) {
  const Weights& weights = layout.weights;
  const float scale = weights.type == DType::kInt8 ? layout.scales()[output] : 1;
  with_type(weights.type, [&](auto type) {
    layout.for_each_input(output, [&](std::int64_t input, std::int64_t element) {
      if (input < weights.inputs) row[input] = load_element(type, weights.data, element) * scale;
    });
  });
}

}  // namespace

void ReferenceDevice::pack(const StoredRows& rows, const Weights& weights) {
  const WeightLayout packed = layout(weights);
  pool_.for_ranges(rows.count, packed.width, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    std::vector<float> row(packed.padded_inputs());
    for (std::int64_t r = begin; r < end; ++r) {
      with_type(rows.type, [&](auto type) {
        for (std::int64_t c = 0; c < weights.inputs; ++c)
          row[c] = load_element(type, rows.data, r * weights.inputs + c);
      });
      if (weights.type == DType::kInt8) packed.scales()[rows.first + r] = quantize(row);
      with_type(weights.type, [&](auto type) {
        packed.for_each_input(rows.first + r, [to = weights.data, from = row.data(), type](
                                                  std::int64_t input, std::int64_t element) {
          store_element(type, to, element, from[input]);
        });
      });
    }
  });
}

void ReferenceDevice::embed(const Weights& table, std::span<const std::int32_t> tokens, Matrix out) {
  for (std::int64_t r = 0; r < out.rows; ++r) unpack_row(layout(table), tokens[r], out.row(r));
}

void ReferenceDevice::matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  pool_.for_ranges(weights.outputs, 1, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    std::vector<float> row(weights.inputs);
    for (std::int64_t output = begin; output < end; ++output) {
      unpack_row(layout(weights), output, row.data());
      for (std::int64_t r = 0; r < in.rows; ++r) {
        const float sum = std::inner_product(row.begin(), row.end(), in.row(r), 0.0F);
        out.row(r)[output] = write == Write::kAdd ? out.row(r)[output] + sum : sum;
      }
    }
  });
}

}  // namespace longreach::kernels::reference
