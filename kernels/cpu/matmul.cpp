#include "kernels/cpu/matmul_coded.h"
#include "kernels/cpu/matmul_loops.h"

LONGREACH_BEGIN_ISA

reference::WeightLayout CpuDevice::layout(const Weights& weights) const {
  return {weights, kPanelWidth, weights.type == DType::kBF16 ? 2 : 1};
}

std::int64_t CpuDevice::matmul_scratch_bytes(const WorkLimits& limits) {
  const std::int64_t rows = std::min(std::max(limits.rows, limits.product_rows), kBandRows);
  return round_up(rows, kTileRows) * round_up(limits.inputs, kGroupInputs) * sizeof(float);
}

template <DType Type>
void CpuDevice::multiply_codes(std::span<const Product> products) {
  if (wide_tiles_) return multiply<CodedFormat<Type, kTileRows / CodedInputs::kRows>>(products);
  multiply<CodedFormat<Type, 1>>(products);
}

void CpuDevice::multiply_all(std::span<const Product> products) {
  switch (products.front().weights.type) {
    case DType::kInt4:
      return multiply_codes<DType::kInt4>(products);
    case DType::kInt8:
      return multiply_codes<DType::kInt8>(products);
    case DType::kBF16:
#ifdef LONGREACH_BFLOAT_DOT
      if (bfloat_dot_) return multiply<BFloatFormat>(products);
#endif
      return multiply<FloatFormat<DType::kBF16>>(products);
    case DType::kF16:
      return multiply<FloatFormat<DType::kF16>>(products);
    case DType::kF32:
      return multiply<FloatFormat<DType::kF32>>(products);
    default:
      return multiply_grouped(products);
  }
}

void CpuDevice::matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  for (std::int64_t first = 0; first < in.rows; first += kBandRows) {
    const std::int64_t rows = std::min(kBandRows, in.rows - first);
    const Product band{in.slice_rows(first, rows), weights, out.slice_rows(first, rows), write};
    multiply_all({&band, 1});
  }
}

LONGREACH_END_ISA
