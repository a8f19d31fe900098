#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "models/layers/attention.h"

namespace longreach::models {

struct MlpConfig {
  std::int64_t intermediate_size = 0;
  // If set, the MLP is down(gelu(up)), and `up` needs a bias. Otherwise it is SwiGLU: down(silu(gate) * up).
  std::optional<kernels::Gelu> gelu;
  TensorNames gate, up, down;  // The first two may name one matrix, with the gate's rows first.
  std::string output_scale;    // A factor for each channel of the output, if it has them.
};

// One rank's share of an MLP's intermediate channels, which may be none.
struct Mlp {
  Mlp(WeightBuilder& builder, const MlpConfig& config, std::int64_t inputs, std::int64_t outputs,
      MatrixKind down_kind = MatrixKind::kUsual);

  // The inputs of `down`. `buffer` needs a column for each output of `up`.
  kernels::Matrix activate(kernels::Device& device, kernels::ConstMatrix in, kernels::Matrix buffer) const;

  std::optional<kernels::Gelu> gelu;
  Linear up;  // With the gate's outputs first, if there is one.
  Linear down;
};

// Each layer is described by itself, since families mix kinds of layer. Its tensors' names are those that
// follow the layer's number.
struct LayerConfig {
  AttentionConfig attention;
  MlpConfig mlp;
  TensorNames attention_norm, mlp_norm;

  // Of a decoder's layer: all that shapes its results and does not show in the bytes of its tensors.
  void add_to(Fingerprint& fingerprint) const;
};

// A transformer layer, of a decoder or an encoder.
struct Layer {
  // What the model decides for it.
  struct Options {
    std::int64_t hidden_size = 0;
    float norm_epsilon = 0;
    Attention::Products products = Attention::Products::kOne;
    MatrixKind down_kind = MatrixKind::kUsual;
  };

  Layer(WeightBuilder& builder, const LayerConfig& config, const Options& options);

  // residual += mlp(mlp_norm(residual)), with buffers for the two steps between. All ranks call it together.
  void feed_forward(const ParallelDevice& parallel, kernels::Matrix residual, kernels::Matrix normed,
                    kernels::Matrix intermediate) const;

  // They are declared, and so placed and loaded, in this order.
  Norm attention_norm;
  Attention attention;
  Norm mlp_norm;
  Mlp mlp;
};

}  // namespace longreach::models
