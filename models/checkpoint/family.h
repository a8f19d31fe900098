#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/checkpoint/config.h"
#include "models/checkpoint/config_keys.h"

namespace longreach::models {

// Far above any published model, and low enough that no product of sizes overflows 64 bits.
inline constexpr std::int64_t kMaxLayers = 1 << 10;
inline constexpr std::int64_t kMaxHeads = 1 << 10;
inline constexpr std::int64_t kMaxWidth = 1 << 20;
inline constexpr std::int64_t kMaxVocabulary = 1 << 24;
inline constexpr std::int64_t kMaxTrainedLength = 1 << 30;

// One function a family, each in a file of its own and listed in config.cpp. It fills in all but the stored
// type, the quantisation and the sampling; its stop tokens are the family's defaults, for a checkpoint that
// names none.
DecoderConfig read_internlm2(const ConfigKeys& keys);
DecoderConfig read_llama(const ConfigKeys& keys);
DecoderConfig read_mistral(const ConfigKeys& keys);
DecoderConfig read_qwen2(const ConfigKeys& keys);
DecoderConfig read_qwen3(const ConfigKeys& keys);

// What a family's configuration class in transformers assumes for a key that is absent.
struct Fallbacks {
  std::int64_t vocabulary = 0;
  std::int64_t mlp_width = 0;
  std::int64_t trained_length = 0;
  std::optional<std::int64_t> kv_heads;  // If not set, as many as there are query heads.
  std::optional<std::int64_t> head_dim;  // If not set, the width divided among the query heads.
};

// The keys and the tensor names that Llama has, and most families after it.
DecoderConfig read_llama_like(const ConfigKeys& keys, const Fallbacks& fallbacks);

// What the families share.
kernels::HeadShape read_heads(const ConfigKeys& keys, std::int64_t width, const Fallbacks& fallbacks);

struct RopeConfig {
  std::vector<double> frequencies;
  double scale = 1;
  std::int64_t trained_length = 0;
};
// `positions` is the config's max_position_embeddings.
RopeConfig read_rope(const ConfigKeys& keys, std::int64_t head_dim, std::int64_t positions);

// Gives sliding_window, if `enabled`, to the layers that layer_types names, or else to those from `first` on.
void read_sliding_windows(const ConfigKeys& keys, bool enabled, std::int64_t first,
                          std::vector<LayerConfig>& layers);
// The same, as use_sliding_window and max_window_layers say.
void read_qwen_sliding_windows(const ConfigKeys& keys, std::vector<LayerConfig>& layers);
// For a family that has none.
void refuse_sliding_windows(const ConfigKeys& keys);

}  // namespace longreach::models
