#pragma once

#include <cstdint>
#include <string>

#include "models/layers/linear.h"

namespace longreach::models {

struct DeltaNetConfig {
  kernels::DeltaShape shape;
  // The first two may be one tensor, and so may the next two.
  TensorNames query_key_value, gate, beta, decay, output;
  std::string convolution, log_rate, time_bias, norm;
  // As GGUF has it: first one head of values for each head of keys, and so on; and minus the rate for its
  // logarithm.
  bool as_gguf = false;
};

// The sequences that the rows of a pass belong to, in device memory.
using RecurrentChunks = std::span<const kernels::RecurrentChunk>;

// Gated DeltaNet, for one rank's heads, which may be none.
class DeltaNet {
 public:
  struct Buffers {
    kernels::Matrix projected, gates, convolved, out;
  };

  DeltaNet(WeightBuilder& builder, const DeltaNetConfig& config, std::int64_t hidden_size, float norm_epsilon,
           std::int64_t state_offset);

  // Leaves each chunk's next state, and returns the inputs of `output`.
  kernels::Matrix forward(kernels::Device& device, const NormedRows& in, RecurrentChunks chunks,
                          const Buffers& buffers) const;

  kernels::DeltaLayer recurrence;
  Linear output;

 private:
  Linear projection_;  // The queries, the keys, the values and the gates of the result.
  Linear gates_;
  const float* norm_;
  float norm_epsilon_;
};

}  // namespace longreach::models
