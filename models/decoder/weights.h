#pragma once

#include <cstdint>
#include <vector>

#include "models/decoder/config.h"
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
  std::vector<Layer> layers;
  std::optional<Norm> final_norm;  // Always set.
  kernels::Weights head;
};

struct LayerShard {
  kernels::HeadShape heads;
  std::int64_t first_kv_head = 0;

  bool attends() const { return heads.kv_heads > 0; }
};

// The heads that one rank has of a decoder, which decide its share of the KV cache.
struct Shard {
  explicit Shard(const DecoderConfig& config, Split among = {});

  Split split;
  std::vector<LayerShard> layers;
};

// The shape of a rank's embeddings, in a model of `type`.
kernels::Weights table_shape(const DecoderConfig& config, const Shard& shard, kernels::DType type);

// As check_tensors. Where the config ties the head to the embeddings and the tensors say otherwise, it first
// corrects the config, so a plan must be made after it.
kernels::DType settle_tensors(DecoderConfig& config, const TensorFiles& tensors);

}  // namespace longreach::models
