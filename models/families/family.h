#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/checkpoint/config_keys.h"
#include "models/decoder/config.h"

namespace longreach::models {

// Far above any published model, and low enough that no product of sizes overflows 64 bits.
inline constexpr std::int64_t kMaxLayers = 1 << 10;
inline constexpr std::int64_t kMaxHeads = 1 << 10;
inline constexpr std::int64_t kMaxChannels = 1 << 20;
inline constexpr std::int64_t kMaxVocabulary = 1 << 24;
inline constexpr std::int64_t kMaxTrainedLength = 1 << 30;

// One function a family, each in a file of its own and listed in registry.cpp. It fills in all but the stored
// type, the quantisation and the sampling; its stop tokens are the family's defaults, for a checkpoint that
// names none.
DecoderConfig read_granite(const ConfigKeys& keys);
DecoderConfig read_granite4(const ConfigKeys& keys);
DecoderConfig read_internlm2(const ConfigKeys& keys);
DecoderConfig read_llama(const ConfigKeys& keys);
DecoderConfig read_mistral(const ConfigKeys& keys);
DecoderConfig read_qwen2(const ConfigKeys& keys);
DecoderConfig read_qwen3(const ConfigKeys& keys);
DecoderConfig read_smollm3(const ConfigKeys& keys);

// What a family's configuration class in transformers assumes for a key that is absent.
struct Fallbacks {
  std::int64_t vocabulary = 0;
  std::int64_t intermediate_size = 0;
  std::int64_t trained_length = 0;
  std::optional<std::int64_t> kv_heads;  // If not set, as many as there are query heads.
  std::optional<std::int64_t> head_dim;  // If not set, the hidden size divided among the query heads.
  std::int64_t hidden_size = 4096;
  std::int64_t layers = 32;
  std::int64_t query_heads = 32;
  double rope_theta = 10000;
  bool tied = false;
};

// The keys and the tensor names that Llama has, and most families after it.
DecoderConfig read_llama_like(const ConfigKeys& keys, const Fallbacks& fallbacks);

// What the families share.

// Granite's, on the embeddings, the attention logits, each residual branch and the logits.
void read_multipliers(const ConfigKeys& keys, DecoderConfig& config);

// For a family whose attention_bias and mlp_bias would add biases.
void refuse_biases(const ConfigKeys& keys);

struct TrainedRope {
  RopeConfig rope;
  std::int64_t trained_length = 0;
};
TrainedRope read_rope(const ConfigKeys& keys, std::int64_t head_dim, const Fallbacks& fallbacks);

// Gives sliding_window, if `enabled`, to the layers that layer_types names, or else to those from `first` on.
void read_sliding_windows(const ConfigKeys& keys, bool enabled, std::int64_t first,
                          std::vector<LayerConfig>& layers);
// The same, as use_sliding_window and max_window_layers say.
void read_qwen_sliding_windows(const ConfigKeys& keys, std::vector<LayerConfig>& layers);
// For a family that has none.
void refuse_sliding_windows(const ConfigKeys& keys);

}  // namespace longreach::models
