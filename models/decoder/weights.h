#pragma once

#include <cstdint>
#include <vector>

#include "models/decoder/layer.h"
#include "models/layers/loader.h"

namespace longreach::models {

// One rank's weights of a decoder. Only the norms are on every rank.
struct DecoderWeights {
  DecoderWeights(const DecoderConfig& config, const Placement& placement);

  TensorList tensors;
  // The tokens that this rank has of the embeddings and of the output layer. Among several ranks, one more
  // row, of zeros, stands for the others' tokens.
  Slice vocabulary;
  kernels::Weights embedding;
  struct LayerInputs {
    kernels::Weights table;
    Linear projection;
    const float* norm;
  };
  std::optional<LayerInputs> layer_inputs;
  std::vector<DecoderLayer> layers;
  std::optional<Norm> final_norm;  // Always set.
  kernels::Weights head;
};

struct LayerShard {
  kernels::HeadShape heads;
  bool has_pages = false;  // Whether it has keys and values of its own, and keeps all of them.
};

// The heads that one rank has of a decoder, which decide its share of the KV cache.
struct Shard {
  explicit Shard(const DecoderConfig& config, Split among = {});

  Split split;
  std::vector<LayerShard> layers;
};

// As check_tensors. Where the config ties the head to the embeddings and the tensors say otherwise, or they
// hold their experts in another form, it first corrects the config, so a plan must be made after it.
kernels::DType settle_tensors(DecoderConfig& config, const TensorFiles& tensors);

}  // namespace longreach::models
