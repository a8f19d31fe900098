#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/layers/linear.h"

namespace longreach::models {

// One way in which checkpoints hold a layer's experts. Names without kExpertMark have all the experts.
struct ExpertTensors {
  TensorNames gate, up, down;  // The first two may name one matrix.
  bool interleaved = false;    // Whether that has their rows by turns, and not the gate's first.
  bool transposed = false;
};

struct MoeConfig {
  std::int64_t experts = 0;
  std::int64_t active = 0;  // For each token.
  std::int64_t intermediate_size = 0;
  bool softmax_among_chosen = true;
  kernels::Gate gating;
  TensorNames router;
  std::vector<ExpertTensors> forms;  // settle_tensors() puts that of the checkpoint first.
  std::string expert_scales;         // A factor for each expert, if it has them.
  TensorNames shared_gate;           // If the layer's MLP is a shared expert, the logit of its weight.
};

// A mixture of experts. Every rank has the router, and a share of each expert's intermediate channels.
class Moe {
 public:
  struct Buffers {
    kernels::Matrix logits;
    kernels::RoutedExpert* chosen = nullptr;
  };

  Moe(WeightBuilder& builder, const MoeConfig& config, std::int64_t hidden_size, MatrixKind down_kind);

  // Chooses each row's experts. Returns the logits of the shared expert's weight, if there is one.
  kernels::ConstMatrix route(kernels::Device& device, const NormedRows& in, const Buffers& buffers) const;
  // out += this rank's part of the chosen experts' results.
  void add_to(kernels::Device& device, kernels::ConstMatrix in, const Buffers& buffers,
              kernels::Matrix out) const;

  std::int64_t active;
  Linear router;
  kernels::Routing routing;
  kernels::Experts experts;
};

}  // namespace longreach::models
