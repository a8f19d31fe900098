#pragma once

#include <vector>

#include "models/checkpoint/config.h"
#include "models/split.h"

namespace longreach::models {

struct LayerShard {
  Slice kv_heads;
  kernels::HeadShape heads;  // Those, with their query heads. There may be none.
  Slice mlp;

  bool attends() const { return kv_heads.count > 0; }
};

// What one rank has of a decoder. Only the norms are on every rank.
struct Shard {
  explicit Shard(const DecoderConfig& config, Split among = {});

  // Of the embeddings, and of the output layer. The last one, of zeros, stands for the other ranks' tokens.
  std::int64_t table_rows() const { return vocabulary.count + (split.whole() ? 0 : 1); }

  Split split;
  Slice vocabulary;
  std::vector<LayerShard> layers;
};

}  // namespace longreach::models
