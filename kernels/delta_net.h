#pragma once

#include <cstdint>

#include "kernels/tensor.h"

// Gated DeltaNet (Yang, Kautz and Hatamizadeh, 2024). A row's queries, keys and values pass through a causal
// convolution and SiLU, and each head of queries or keys is scaled to length 1. Each head of values has a
// matrix S:
//
//   S *= decay;  S += key * transpose(beta * (value - transpose(S) * key));  out = transpose(S) * query /
//   sqrt(key size)
//
// Tokens are taken one by one, so how they are cut into chunks changes no bit.
namespace longreach::kernels {

inline constexpr std::int64_t kMaxDeltaKeyDim = 128;
inline constexpr std::int64_t kMaxConvolutionTaps = 8;
// Added to the square of a head's length.
inline constexpr float kDeltaEpsilon = 1e-6F;

// Value head `h` reads key head `h / group()`. Both sizes are multiples of kHeadDimStep.
struct DeltaShape {
  std::int64_t key_heads = 0;
  std::int64_t value_heads = 0;
  std::int64_t key_dim = 0;
  std::int64_t value_dim = 0;
  std::int64_t taps = 0;

  constexpr std::int64_t group() const { return value_heads / key_heads; }
  constexpr std::int64_t key_width() const { return key_heads * key_dim; }
  constexpr std::int64_t value_width() const { return value_heads * value_dim; }
  constexpr std::int64_t channels() const { return 2 * key_width() + value_width(); }
  // A state is each head's matrix, in a layout that its device chose, and then the last taps - 1 rows of
  // inputs.
  constexpr std::int64_t matrix_floats() const { return value_width() * key_dim; }
  constexpr std::int64_t state_floats() const { return matrix_floats() + (taps - 1) * channels(); }
};

struct DeltaLayer {
  DeltaShape shape;
  const float* convolution = nullptr;  // [tap][channel], with the row's own last
  // For each head of values: decay = exp(-exp(log_rate) * softplus(a + time_bias)), and beta = sigmoid(b).
  const float* log_rate = nullptr;
  const float* time_bias = nullptr;
  std::int64_t state_offset = 0;  // Of its floats among a sequence's.
};

// Rows of one sequence.
struct RecurrentChunk {
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
  const float* before = nullptr;  // Its state before them, or null at its start.
  float* after = nullptr;         // Another place.
};

struct DeltaRows {
  const RecurrentChunk* chunks = nullptr;  // In device memory. They cover the rows, in order.
  std::int64_t count = 0;
  ConstMatrix inputs;  // [row][the queries, the keys and the values]
  Matrix gates;        // [row][b of each head, and then a]. They are overwritten.
  Matrix convolved;    // A buffer of the inputs' shape.
  Matrix out;
};

// The input of a channel at a row of a chunk, which is negative for those that the state remembers.
constexpr float delta_input(const DeltaLayer& layer, const RecurrentChunk& chunk, const ConstMatrix& inputs,
                            std::int64_t row, std::int64_t channel) {
  if (row >= 0) return inputs.row(chunk.first_row + row)[channel];
  if (chunk.before == nullptr) return 0;
  return chunk
      .before[layer.state_offset + layer.shape.state_floats() + row * layer.shape.channels() + channel];
}

}  // namespace longreach::kernels
