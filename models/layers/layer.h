#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "models/layers/attention.h"
#include "models/layers/delta_net.h"
#include "models/layers/mlp.h"
#include "models/layers/moe.h"

namespace longreach::models {

// Each layer is described by itself, since families mix kinds of layer. Its tensors' names are those that
// follow the layer's number.
struct LayerConfig {
  AttentionConfig attention;
  MlpConfig mlp;
  TensorNames attention_norm, mlp_norm;

  // The rest is only for a decoder, and a norm without a name is not there.

  std::optional<DeltaNetConfig> delta_net;  // In place of attention, which then has no heads.
  std::optional<MoeConfig> moe;             // Beside the MLP, whose size may then be 0.
  TensorNames attention_output_norm, mlp_output_norm;
  // Gemma 4 norms the inputs of its router and its experts apart, and their result and the MLP's before it
  // adds them.
  struct MixtureNorms {
    TensorNames router, experts_input, experts_output, mlp_output;
  };
  std::optional<MixtureNorms> mixture_norms;
  // Last of all: residual += norm(projection(gelu(gate(residual)) * the token's embedding for this layer)).
  struct LayerInput {
    TensorNames gate, projection, norm;
  } layer_input;
  std::string output_scalar;  // And then all of the residual is multiplied by this, if it is named.

  // All that shapes its results and does not show in the bytes of its tensors.
  void add_to(Fingerprint& fingerprint) const;
  // With its weights, for one token.
  std::int64_t products(std::int64_t hidden_size) const;
};

// A transformer layer of an encoder.
struct Layer {
  // What the model decides for it.
  struct Options {
    std::int64_t hidden_size = 0;
    float norm_epsilon = 0;
    Attention::Products products = Attention::Products::kOne;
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
