#include "models/checkpoint/fp8_tensor.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/half.h"

namespace longreach::models {
namespace {

constexpr const char* kFp8Type = "F8_E4M3";

// Its bits are the top of a float16 whose exponent has another bias, but that it has no infinity.
float from_e4m3(unsigned bits) {
  return (bits & 0x7FU) == 0x7FU ? NAN : kernels::from_half((bits & 0x80U) << 8 | (bits & 0x7FU) << 7) * 256;
}

}  // namespace

bool Fp8Tensor::holds(const TensorFiles& files, const std::string& name) {
  return files.type_of(name) == kFp8Type;
}

Fp8Tensor::Fp8Tensor(const TensorFiles& files, const std::string& name, std::span<const std::int64_t> shape,
                     std::int64_t block_side)
    : files_(files),
      codes_(files.require_as(kFp8Type, name, shape)),
      rows_(shape[shape.size() - 2]),
      cols_(shape.back()),
      block_rows_(block_side),
      block_cols_(block_side) {
  // Despite its name, the first is a factor too.
  const std::string scales = name + (files.contains(name + "_scale") ? "_scale" : "_scale_inv");
  const std::int64_t matrices = shape.size() > 2 ? shape.front() : 1;
  for (const std::int64_t rows : {rows_, std::int64_t{1}}) {
    if (!files.contains(scales)) break;
    const std::vector<std::int64_t>& stored = files.shape_of(scales);
    const std::int64_t count = matrices * rows_ / rows;
    if (std::reduce(stored.begin(), stored.end(), 1.0, std::multiplies()) != static_cast<double>(count))
      continue;
    block_rows_ = rows;
    block_cols_ = cols_;
  }
  scales_ = &files.require(scales, std::array{matrices, kernels::ceil_div(rows_, block_rows_),
                                              kernels::ceil_div(cols_, block_cols_)});
}

void Fp8Tensor::read(std::int64_t first_row, std::span<float> values) {
  static const std::array<float, 256> levels = [] {
    std::array<float, 256> all;
    for (unsigned bits = 0; bits < all.size(); ++bits) all[bits] = from_e4m3(bits);
    return all;
  }();
  std::vector<std::uint8_t> codes(values.size());
  files_.read(codes_, first_row * cols_, std::as_writable_bytes(std::span(codes)));
  std::vector<std::byte> scales(kernels::ceil_div(cols_, block_cols_) * size_of(scales_->type));
  for (std::int64_t i = 0; i * cols_ < std::ssize(values); ++i) {
    const std::int64_t row = first_row + i;
    const std::int64_t band = row / rows_ * kernels::ceil_div(rows_, block_rows_) + row % rows_ / block_rows_;
    if (i == 0 || row % rows_ % block_rows_ == 0) files_.read(*scales_, band * std::ssize(scales), scales);
    for (std::int64_t first = 0; first < cols_; first += block_cols_) {
      const float scale = kernels::load_element(scales_->type, scales.data(), first / block_cols_);
      for (std::int64_t at = i * cols_ + first; at < i * cols_ + std::min(first + block_cols_, cols_); ++at)
        values[at] = levels[codes[at]] * scale;
    }
  }
}

}  // namespace longreach::models
