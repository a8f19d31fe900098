#pragma once

#include "kernels/cuda/elements.cuh"

// What the kernels of products share: how inputs become float16, and how sums become results.
namespace longreach::kernels::cuda {

inline bool has_aligned_inputs(const Product& product) {
  const std::uintptr_t addresses = reinterpret_cast<std::uintptr_t>(product.in.data) |
                                   reinterpret_cast<std::uintptr_t>(product.norm.weight);
  return addresses % sizeof(float4) == 0 && product.in.stride % 4 == 0 && product.in.cols % 4 == 0;
}

// Four of a row's `cols` values, with zeros past its end.
__device__ __forceinline__ float4 quad_at(const float* row, int first, int cols, bool aligned) {
  if (aligned) return first < cols ? *reinterpret_cast<const float4*>(row + first) : make_float4(0, 0, 0, 0);
  const auto at = [&](int col) { return col < cols ? row[col] : 0; };
  return make_float4(at(first), at(first + 1), at(first + 2), at(first + 3));
}

__device__ __forceinline__ float4 times(float4 a, float4 b) {
  return make_float4(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w);
}

__device__ __forceinline__ float add_products(float sum, float4 w, float4 x) {
  return fmaf(w.w, x.w, fmaf(w.z, x.z, fmaf(w.y, x.y, fmaf(w.x, x.x, sum))));
}

__device__ __forceinline__ unsigned largest_bits(float4 x) {
  return Max()(Max()(magnitude_bits(x.x), magnitude_bits(x.y)),
               Max()(magnitude_bits(x.z), magnitude_bits(x.w)));
}

// A power of two by which values are divided before they are rounded to float16, so that none overflows,
// however large, and the small ones keep their bits. The largest becomes less than 2^12, which leaves room
// for a Hadamard rotation.
struct HalfScale {
  __device__ explicit HalfScale(unsigned largest) : exponent(Max()(largest >> 23, 12U) - 11) {}

  __device__ float value() const { return __uint_as_float(exponent << 23); }
  __device__ float inverse() const { return __uint_as_float((254 - exponent) << 23); }

  unsigned exponent;
};

// A norm's weight multiplies the inputs. Its other factor is the same for a whole row, and waits for the
// sums.
__device__ __forceinline__ float norm_factor(const Product& product, float squares) {
  if (product.norm.weight == nullptr) return 1;
  return 1 / sqrtf(squares / static_cast<float>(product.in.cols) + product.norm.epsilon);
}

__device__ __forceinline__ float biased(const float* bias, std::int64_t output, float sum) {
  return bias != nullptr ? sum + bias[output] : sum;
}

// Each form but one is a logistic function of something, so that a kernel has one exponential for all.
__device__ __forceinline__ float gated(const Gate& gate, float x, float up) {
  if (gate.form == Gate::Form::kLinear) return x * up;
  float argument = x;
  if (gate.form == Gate::Form::kGelu) argument = 1.59576912F * (x + 0.044715F * x * x * x);
  if (gate.form == Gate::Form::kClamped) {
    // Comparisons keep a NaN.
    if (x > gate.limit) x = gate.limit;
    up = (up > gate.limit ? gate.limit : up < -gate.limit ? -gate.limit : up) + 1;
    argument = gate.slope * x;
  }
  return (gate.form == Gate::Form::kSigmoid ? 1 : x) / (1 + expf(-argument)) * up;
}

__device__ __forceinline__ float gated_value(const Gate& gate, const float* bias, std::int64_t output,
                                             std::int64_t outputs, float x, float up) {
  return gated(gate, biased(bias, output, x), biased(bias, outputs + output, up));
}

// Makes a product of the first expert with all the pairs that of one tile.
__device__ __forceinline__ void take_tile(const ExpertTile& tile, std::int64_t stride, Product& product) {
  product.in.data = product.in.row(tile.first_row);
  product.in.rows = tile.rows;
  product.out.data = product.out.row(tile.first_row);
  product.weights.data += tile.expert * stride;
  if (product.bias != nullptr) product.bias += tile.expert * product.weights.outputs;
}

__device__ __forceinline__ void write_result(const Product& product, std::int64_t row, std::int64_t output,
                                             float value) {
  float& result = product.out.row(row)[output];
  result = product.write == Write::kAdd ? result + value : value;
}

}  // namespace longreach::kernels::cuda
