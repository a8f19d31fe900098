#include "models/layers/tensor_list.h"

#include <algorithm>
#include <numeric>

#include "kernels/code_groups.h"
#include "kernels/weight_codes.h"

namespace longreach::models {

using kernels::DType;
using kernels::kCodeGroupInputs;
using kernels::kGroupInputs;

std::string TensorSlice::name_of(std::int64_t expert) const {
  const std::size_t mark = name.find(kExpertMark);
  return mark == std::string::npos
             ? name
             : std::string(name).replace(mark, kExpertMark.size(), std::to_string(expert));
}

TensorSlice vector_slice(std::string name, std::int64_t size, std::optional<Slice> own, Padding padding) {
  return {std::move(name), {size}, {0, 1}, own.value_or(Slice{0, size}), {}, padding};
}

// A checkpoint's own codes can be cut only between their groups.
Slice WeightBuilder::deal_heads(std::int64_t heads, std::int64_t channels) {
  const bool has_groups = list_.quantization && list_.quantization->types;
  const std::int64_t unit = checkpoint_fits_int4() ? kGroupInputs : has_groups ? kCodeGroupInputs : 1;
  return heads_.deal(heads, unit / std::gcd(unit, channels));
}

// Cut between its groups, a quantised matrix gets the codes that one rank would give it.
Slice WeightBuilder::deal_columns(std::int64_t columns) { return columns_.deal(columns, kGroupInputs); }

bool WeightBuilder::needs_packed_codes(MatrixKind kind) const {
  return checkpoint_fits_int4() && kind != MatrixKind::kTable && kind != MatrixKind::kExact;
}

DType WeightBuilder::type_for(MatrixKind kind) const {
  const DType type = placement_.type;
  if (kind == MatrixKind::kExact && is_quantized(type)) return DType::kF32;
  return kind != MatrixKind::kUsual && type == DType::kInt4 && !needs_packed_codes(kind) ? DType::kInt8
                                                                                         : type;
}

// A checkpoint's own codes stay, unless they have more bits than were asked for.
DType WeightBuilder::type_of(const TensorSlice& slice, MatrixKind kind) const {
  const DType type = type_for(kind);
  const std::optional<Quantization>& quantization = list_.quantization;
  if (!quantization || !is_quantized(type) || slice.cols.count % kCodeGroupInputs != 0) return type;
  if (slice.col_order && slice.cols.count > 0) {
    for (std::int64_t col = slice.cols.first; col < slice.cols.end(); col += kCodeGroupInputs) {
      const std::int64_t stored = slice.col_order(col);
      if (stored % kCodeGroupInputs != 0 ||
          slice.col_order(col + kCodeGroupInputs - 1) != stored + kCodeGroupInputs - 1)
        return type;
    }
  }
  if (quantization->method == Quantization::Method::kMxfp4 && slice.experts > 0) return DType::kMxfp4;
  if (needs_packed_codes(kind) && type == DType::kInt4 &&
      quantization->group_size.value_or(0) % kGroupInputs != 0)
    return DType::kQ4Zero;
  if (!quantization->types) return type;
  const auto own = quantization->types->find(prefix + slice.name);
  return own != quantization->types->end() && bits_of(own->second) <= bits_of(type) ? own->second : type;
}

kernels::Weights WeightBuilder::matrix(std::vector<TensorSlice> slices, MatrixKind kind, bool zero_row) {
  return place(std::move(slices), kind, zero_row).first;
}

std::vector<kernels::Weights> WeightBuilder::matrices(std::vector<TensorSlice> slices, MatrixKind kind) {
  std::vector<kernels::Weights> all;
  for (auto first = slices.begin(), end = first; first != slices.end(); first = end) {
    const DType type = type_of(*first, kind);
    end = std::find_if(first, slices.end(),
                       [&](const TensorSlice& slice) { return type_of(slice, kind) != type; });
    all.push_back(matrix({std::make_move_iterator(first), std::make_move_iterator(end)}, kind));
  }
  return all;
}

kernels::ExpertMatrix WeightBuilder::expert_matrix(std::vector<TensorSlice> slices, MatrixKind kind,
                                                   std::int64_t active) {
  const std::int64_t idle = slices.front().experts - active;
  const kernels::ExpertMatrix all = place(std::move(slices), kind, false);
  list_.idle_bytes += idle * all.stride;
  return all;
}

kernels::ExpertMatrix WeightBuilder::place(std::vector<TensorSlice> slices, MatrixKind kind, bool zero_row) {
  DType type = type_of(slices.front(), kind);
  if (type_of(slices.back(), kind) != type) type = DType::kInt8;
  const bool has_own_codes = needs_packed_codes(kind);

  kernels::Weights placed{type, zero_row ? 1 : 0, slices.front().col_padding.of(slices.front().cols.count)};
  // Without whole groups of 32, those of the checkpoint are rounded like any other weights.
  if (has_own_codes && type == DType::kInt4)
    placed.rotated = list_.quantization->group_size.value_or(0) % kGroupInputs != 0;
  for (const TensorSlice& slice : slices) placed.outputs += slice.row_padding.of(slice.rows.count);
  const std::int64_t stride = kernels::round_up(packed_bytes(placed), kernels::Arena::kAlignment);
  placed.data = take(stride * std::max<std::int64_t>(slices.front().experts, 1));

  std::int64_t first_row = 0;
  for (TensorSlice& slice : slices) {
    const std::int64_t rows = slice.row_padding.of(slice.rows.count);
    slice.name.insert(0, prefix);
    list_.entries.push_back({std::move(slice), placed, first_row, nullptr, stride, has_own_codes});
    first_row += rows;
  }
  // The parts of one tensor are read in the order in which they are stored.
  const auto added = std::span(list_.entries).last(slices.size());
  if (added.front().slice.name == added.back().slice.name)
    std::ranges::stable_sort(added, {},
                             [](const TensorList::Entry& entry) { return entry.slice.rows.first; });
  if (zero_row) list_.with_zero_row.push_back(placed);
  return {placed, stride};
}

float* WeightBuilder::values(std::vector<TensorSlice> slices) {
  const auto count = [](const TensorSlice& slice) {
    return slice.rows.count * slice.col_padding.of(slice.cols.count);
  };
  std::int64_t total = 0;
  for (const TensorSlice& slice : slices) total += count(slice);
  const std::int64_t bytes = total * std::int64_t{sizeof(float)};
  auto* const placed =
      reinterpret_cast<float*>(take(bytes * std::max<std::int64_t>(slices.front().experts, 1)));

  std::int64_t first = 0;
  for (TensorSlice& slice : slices) {
    float* const values = placed == nullptr ? nullptr : placed + first;
    first += count(slice);
    slice.name.insert(0, prefix);
    list_.entries.push_back({.slice = std::move(slice), .values = values, .expert_bytes = bytes});
  }
  return placed;
}

std::int64_t WeightBuilder::packed_bytes(const kernels::Weights& weights) const {
  return placement_.device == nullptr ? 0 : placement_.device->packed_bytes(weights);
}

std::byte* WeightBuilder::take(std::int64_t bytes) const {
  return placement_.arena == nullptr ? nullptr : placement_.arena->take(bytes);
}

Fingerprint& Fingerprint::add_bytes(std::span<const std::byte> more) {
  bytes_.insert(bytes_.end(), more.begin(), more.end());
  return *this;
}

}  // namespace longreach::models
