#pragma once

#include <optional>
#include <span>

#include "models/decoder/config.h"

namespace longreach::models {

// The activations of a pass. Each has as many columns as any layer needs, which may be none.
struct Activations {
  kernels::Matrix residual, normed, projected, attended, convolved;
  kernels::Matrix gates;                   // Those of DeltaNet, and a router's logits.
  kernels::Matrix branch, experts_branch;  // Results that are normed before they are added.
  kernels::Matrix layer_inputs;
  kernels::RoutedExpert* chosen = nullptr;
};

// One rank's part of a decoder's layer. All ranks call its functions together.
class DecoderLayer {
 public:
  // `earlier` are all the layers before it.
  DecoderLayer(WeightBuilder& builder, const DecoderConfig& model, std::span<const DecoderLayer> earlier);

  // Where its part of a sequence's recurrent state ends.
  std::int64_t state_end() const { return state_end_; }

  // The second half: `mixed` is the result of attention or of DeltaNet, before its output projection.
  void finish(const ParallelDevice& parallel, kernels::ConstMatrix mixed, kernels::Matrix residual,
              const Activations& space) const;

  // They are declared, and so placed and loaded, in this order.
  Norm mixer_norm;
  std::optional<Attention> attention;
  std::optional<DeltaNet> delta_net;
  std::optional<Norm> mixer_output_norm;
  std::optional<Norm> mlp_norm;  // Always set.
  std::optional<Mlp> mlp;
  std::optional<Moe> moe;
  std::optional<Norm> mlp_output_norm;

 private:
  struct MixtureNorms {
    Norm router, experts_input, experts_output, mlp_output;
  };
  struct LayerInput {
    std::int64_t first_column;
    Linear gate, projection;
    Norm norm;
  };

  // out = the result of the MLP and the experts, or out += that.
  void feed_forward(const ParallelDevice& parallel, kernels::ConstMatrix in, const Activations& space,
                    kernels::Matrix out, kernels::Write write) const;
  void add_normed_experts(const ParallelDevice& parallel, kernels::ConstMatrix in, const Activations& space,
                          kernels::Matrix out) const;
  void add_layer_input(kernels::Device& device, kernels::Matrix residual, const Activations& space) const;

  std::int64_t state_end_;
  std::optional<MixtureNorms> mixture_norms_;
  std::optional<LayerInput> layer_input_;
  const float* output_scalar_ = nullptr;
};

}  // namespace longreach::models
