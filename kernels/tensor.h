#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

namespace longreach::kernels {

// Those from kQ2 on are *grouped*: they hold a checkpoint's own codes, as code_groups.h describes.
enum class DType { kF32, kF16, kBF16, kInt8, kInt4, kQ2, kQ3, kQ4, kQ4Zero, kQ5, kQ5Zero, kQ6, kQ8, kMxfp4 };

// Whether values are held as whole numbers with scales: weight_codes.h and blocks.h say how.
constexpr bool is_quantized(DType type) { return type >= DType::kInt8; }
constexpr bool is_grouped(DType type) { return type >= DType::kQ2; }
constexpr std::int64_t bits_of(DType type) {
  // A byte for each, since a kernel cannot index an array without local memory.
  constexpr std::uint64_t kUsual = 0x04'08'10'10'20;
  constexpr std::uint64_t kGrouped = 0x08'06'05'05'04'04'03'02;
  if (type == DType::kMxfp4) return 4;
  return (is_grouped(type) ? kGrouped >> 8 * (static_cast<int>(type) - static_cast<int>(DType::kQ2))
                           : kUsual >> 8 * static_cast<int>(type)) &
         0xFF;
}
// Of a type that is not quantised.
constexpr std::int64_t size_of(DType type) { return bits_of(type) / 8; }

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t step) { return (value + step - 1) / step; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) {
  return ceil_div(value, step) * step;
}

// A view of rows that lie `stride` elements apart. It owns nothing.
template <class T>
struct MatrixView {
  T* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t stride = cols;

  constexpr T* row(std::int64_t index) const { return data + index * stride; }
  // From its first element to its last, with the gaps between its rows.
  std::span<T> extent() const { return {data, static_cast<std::size_t>((rows - 1) * stride + cols)}; }
  MatrixView slice_rows(std::int64_t first, std::int64_t count) const {
    return {row(first), count, cols, stride};
  }
  MatrixView slice_cols(std::int64_t first, std::int64_t count) const {
    return {data + first, rows, count, stride};
  }
  template <std::same_as<const T> Const>
  operator MatrixView<Const>() const {
    return {data, rows, cols, stride};
  }
};

using Matrix = MatrixView<float>;
using ConstMatrix = MatrixView<const float>;

// The heads of one attention layer. Query head `h` reads KV head `h / group()`.
struct HeadShape {
  std::int64_t query_heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t dim = 0;  // A multiple of kHeadDimStep, at most kMaxHeadDim.

  constexpr std::int64_t group() const { return query_heads / kv_heads; }
  constexpr std::int64_t query_width() const { return query_heads * dim; }
  constexpr std::int64_t kv_width() const { return kv_heads * dim; }
};

inline constexpr std::int64_t kHeadDimStep = 16;
inline constexpr std::int64_t kMaxHeadDim = 512;

// A weight matrix of `outputs` rows and `inputs` columns, in a layout that its device chose.
struct Weights {
  DType type = DType::kF32;
  std::int64_t outputs = 0;
  std::int64_t inputs = 0;
  std::byte* data = nullptr;
  // Whether its groups have had the Hadamard rotation (weight_codes.h). A checkpoint's own codes are not.
  bool rotated = is_quantized(type) && !is_grouped(type);
};

// What the codes of a group of weights stand for: (code - zero) * step.
struct CodeGrid {
  float step = 0;
  float zero = 0;
};

struct CodeGroup;

// Whole rows of a weight matrix in host memory, in a floating-point type.
struct StoredRows {
  DType type = DType::kF32;
  std::int64_t first = 0;
  std::int64_t count = 0;
  const std::byte* data = nullptr;
  // For int4 weights that are not rotated: the grid that each group lies on already, as [row][group].
  const CodeGrid* grids = nullptr;
  const CodeGroup* groups = nullptr;  // For weights of a grouped type, in place of `data`, as [row][group].
};

}  // namespace longreach::kernels
