#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/blocks.h"
#include "kernels/half.h"

// The format of a sketch.
//
// A key, less its page's mean, is scrambled so that its channels are alike and near Gaussian. Each channel
// then becomes a code c in 0..3, which stands for (c - 1.5) times the token's scale.
namespace longreach::kernels::reference {

inline constexpr float kCodeCentre = 1.5F;
// The step of the best uniform four-level quantiser of a unit Gaussian.
inline constexpr float kCodeStep = 0.996F;

// Codes lie in 32-bit words of 16 channels, as [block][channel / 16][token]. Shifting a word right by 2 * k
// and masking each byte leaves the four channels from 4 * k on, ready for a byte dot product.
inline constexpr std::int64_t kWordChannels = 16;
constexpr int code_shift(std::int64_t channel) {
  return 8 * (channel % 4) + 2 * (channel % kWordChannels / 4);
}

// The parts of one head's sketch, within one layer of a page.
class SketchView {
 public:
  SketchView(const std::byte* layer, std::int64_t head, std::int64_t dim)
      : data_(const_cast<std::byte*>(layer) + head * sketch_bytes(dim)), dim_(dim) {}

  float* mean() const { return reinterpret_cast<float*>(data_); }
  Half* scales() const { return reinterpret_cast<Half*>(mean() + dim_); }
  // One row for each 16 channels, one column for each token.
  MatrixView<std::uint32_t> codes(std::int64_t block) const {
    const std::int64_t words = dim_ / kWordChannels;
    return {reinterpret_cast<std::uint32_t*>(scales() + kPageTokens) + block * words * kBlockTokens, words,
            kBlockTokens};
  }

 private:
  std::byte* data_;
  std::int64_t dim_;
};

// Fixed pseudo-random signs, from the finaliser of a multiplicative hash.
constexpr bool flips_sign(std::int64_t channel) {
  auto bits = static_cast<std::uint32_t>(channel + 1) * 0x9E3779B1U;
  bits = (bits ^ (bits >> 15)) * 0x85EBCA77U;
  return ((bits ^ (bits >> 13)) & 0x10000U) != 0;
}

// A fixed orthogonal map: signs, then a Hadamard transform on runs of the largest power of two that divides
// `dim`. T is a float, or a vector that holds one channel of several keys.
template <class T>
[[gnu::always_inline]] inline void scramble(T* channels, std::int64_t dim) {
  const std::int64_t run = dim & -dim;
  const float scale = 1 / __builtin_sqrtf(static_cast<float>(run));
  for (std::int64_t c = 0; c < dim; ++c) channels[c] *= flips_sign(c) ? -scale : scale;
  for (std::int64_t gap = 1; gap < run; gap *= 2) {
    for (std::int64_t start = 0; start < dim; start += 2 * gap) {
      for (std::int64_t c = start; c < start + gap; ++c) {
        const T sum = channels[c] + channels[c + gap];
        channels[c + gap] = channels[c] - channels[c + gap];
        channels[c] = sum;
      }
    }
  }
}

}  // namespace longreach::kernels::reference
