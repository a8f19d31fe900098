#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "models/layers/linear.h"

namespace longreach::models {

struct MlpConfig {
  std::int64_t intermediate_size = 0;
  // If set, the MLP is down(gelu(up)), and `up` needs a bias. Otherwise `gate` gates `up`.
  std::optional<kernels::Gelu> gelu;
  TensorNames gate, up, down;  // The first two may name one matrix, with the gate's rows first.
  std::string output_scale;    // A factor for each channel of the output, if it has them.
  kernels::Gate gating;
};

// One rank's share of an MLP's intermediate channels, which may be none.
struct Mlp {
  Mlp(WeightBuilder& builder, const MlpConfig& config, std::int64_t inputs, std::int64_t outputs,
      MatrixKind down_kind = MatrixKind::kUsual);

  // The inputs of `down`. `buffer` needs a column for each output of `up`.
  kernels::Matrix activate(kernels::Device& device, const NormedRows& in, kernels::Matrix buffer) const;
  // Of a gated one without a bias or a scale after it: out = the result, or out += that. All ranks call it
  // together.
  void forward(const ParallelDevice& parallel, const NormedRows& in, kernels::Matrix buffer,
               kernels::Matrix out, kernels::Write write) const;

  std::optional<kernels::Gelu> gelu;
  kernels::Gate gating;
  Linear up;  // With the gate's outputs first, if there is one.
  Linear down;
};

}  // namespace longreach::models
