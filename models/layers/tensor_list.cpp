#include "models/layers/tensor_list.h"

#include <algorithm>
#include <numeric>

#include "kernels/weight_codes.h"

namespace longreach::models {

using kernels::DType;
using kernels::kGroupInputs;

TensorSlice vector_slice(std::string name, std::int64_t size, std::optional<Slice> own, Padding padding) {
  return {std::move(name), {size}, {0, 1}, own.value_or(Slice{0, size}), {}, padding};
}

// A checkpoint's own codes can be cut only between their groups.
Slice WeightBuilder::deal_heads(std::int64_t heads, std::int64_t channels) {
  return heads_.deal(heads, checkpoint_fits_int4() ? kGroupInputs / std::gcd(kGroupInputs, channels) : 1);
}

// Cut between its groups, a quantised matrix gets the codes that one rank would give it.
Slice WeightBuilder::deal_columns(std::int64_t columns) { return columns_.deal(columns, kGroupInputs); }

kernels::Weights WeightBuilder::matrix(std::vector<TensorSlice> slices, MatrixKind kind, bool zero_row) {
  const bool has_own_codes = checkpoint_fits_int4() && kind != MatrixKind::kTable;
  DType type = placement_.type;
  if (kind == MatrixKind::kExact && is_quantized(type)) type = DType::kF32;
  if (kind != MatrixKind::kUsual && type == DType::kInt4 && !has_own_codes) type = DType::kInt8;

  kernels::Weights placed{type, zero_row ? 1 : 0, slices.front().col_padding.of(slices.front().cols.count)};
  if (has_own_codes && type == DType::kInt4) placed.rotated = false;
  for (const TensorSlice& slice : slices) placed.outputs += slice.row_padding.of(slice.rows.count);
  if (placement_.device != nullptr) placed.data = take(placement_.device->packed_bytes(placed));

  std::int64_t first_row = 0;
  for (TensorSlice& slice : slices) {
    const std::int64_t rows = slice.row_padding.of(slice.rows.count);
    slice.name.insert(0, prefix);
    list_.entries.push_back({std::move(slice), placed, first_row, nullptr, has_own_codes});
    first_row += rows;
  }
  // The parts of one tensor are read in the order in which they are stored.
  const auto added = std::span(list_.entries).last(slices.size());
  if (added.front().slice.name == added.back().slice.name)
    std::ranges::stable_sort(added, {},
                             [](const TensorList::Entry& entry) { return entry.slice.rows.first; });
  if (zero_row) list_.with_zero_row.push_back(placed);
  return placed;
}

float* WeightBuilder::values(std::vector<TensorSlice> slices) {
  const auto count = [](const TensorSlice& slice) {
    return slice.rows.count * slice.col_padding.of(slice.cols.count);
  };
  std::int64_t total = 0;
  for (const TensorSlice& slice : slices) total += count(slice);
  auto* const placed = reinterpret_cast<float*>(take(total * std::int64_t{sizeof(float)}));

  std::int64_t first = 0;
  for (TensorSlice& slice : slices) {
    float* const values = placed == nullptr ? nullptr : placed + first;
    first += count(slice);
    slice.name.insert(0, prefix);
    list_.entries.push_back({.slice = std::move(slice), .values = values});
  }
  return placed;
}

std::byte* WeightBuilder::take(std::int64_t bytes) const {
  return placement_.arena == nullptr ? nullptr : placement_.arena->take(bytes);
}

Fingerprint& Fingerprint::add_bytes(std::span<const std::byte> more) {
  bytes_.insert(bytes_.end(), more.begin(), more.end());
  return *this;
}

}  // namespace longreach::models
