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
DecoderConfig read_gemma3(const ConfigKeys& keys);
DecoderConfig read_gemma4(const ConfigKeys& keys);
DecoderConfig read_gpt_oss(const ConfigKeys& keys);
DecoderConfig read_granite(const ConfigKeys& keys);
DecoderConfig read_granite_moe(const ConfigKeys& keys);
DecoderConfig read_granite4(const ConfigKeys& keys);
DecoderConfig read_internlm2(const ConfigKeys& keys);
DecoderConfig read_llama(const ConfigKeys& keys);
DecoderConfig read_ministral3(const ConfigKeys& keys);
DecoderConfig read_mistral(const ConfigKeys& keys);
DecoderConfig read_phi3(const ConfigKeys& keys);
DecoderConfig read_qwen2(const ConfigKeys& keys);
DecoderConfig read_qwen3(const ConfigKeys& keys);
DecoderConfig read_qwen3_moe(const ConfigKeys& keys);
DecoderConfig read_qwen3_5(const ConfigKeys& keys);
DecoderConfig read_qwen3_5_moe(const ConfigKeys& keys);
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
  double norm_epsilon = 1e-6;
  // The share of a head that rotates, for a family in which that may be less than all.
  std::optional<double> rotated_share;
};

// The keys and the tensor names that Llama has, and most families after it.
DecoderConfig read_llama_like(const ConfigKeys& keys, const Fallbacks& fallbacks);
// The same without the rope and the activation.
DecoderConfig read_llama_shapes(const ConfigKeys& keys, const Fallbacks& fallbacks);
// A family by its model_type, which must be known.
DecoderConfig read_family(std::string_view model_type, const ConfigKeys& keys);

// From the keys of a generation_config.json.
SamplingDefaults read_sampling(const ConfigKeys& keys);

// What the families share.

// Granite's, on the embeddings, the attention logits, each residual branch and the logits.
void read_multipliers(const ConfigKeys& keys, DecoderConfig& config);

// For a family whose attention_bias and mlp_bias would add biases.
void refuse_biases(const ConfigKeys& keys);

// Throws unless the kernels take heads of this size.
std::int64_t read_head_size(const ConfigKeys& keys, std::string_view key, std::int64_t fallback,
                            std::int64_t most = kernels::kMaxHeadDim);
void add_head_norms(AttentionConfig& attention);

// Without its tensors' names.
struct MoeKeys {
  std::string_view experts, active, intermediate_size;
};
MoeConfig read_experts(const ConfigKeys& keys, const MoeKeys& names, const MoeConfig& fallbacks);
// The same under the keys and the tensor names of Qwen's mixtures.
MoeConfig read_qwen_experts(const ConfigKeys& keys, const MoeConfig& fallbacks);

// The section that describes the rope of all the layers, if there is one.
std::optional<ConfigKeys> rope_section(const ConfigKeys& keys);
// Sets the rope of some heads as `rope` describes it, which may lack a base. Returns the trained length.
std::int64_t read_rope(const ConfigKeys& keys, const std::optional<ConfigKeys>& rope,
                       const Fallbacks& fallbacks, AttentionConfig& attention);

// Whether each layer is of `type`, and not of full_attention. Without layer_types, all but every `period`th
// are.
std::vector<bool> read_layer_types(const ConfigKeys& keys, std::string_view type, std::int64_t period,
                                   std::size_t layers);
// Gives sliding_window, in a rolling buffer, to the layers that slide, which are found in that way.
void read_rolling_windows(const ConfigKeys& keys, std::int64_t fallback, std::int64_t period,
                          std::vector<LayerConfig>& layers);

// Gives sliding_window, if `enabled`, to the layers that layer_types names, or else to those from `first` on.
void read_sliding_windows(const ConfigKeys& keys, bool enabled, std::int64_t first,
                          std::vector<LayerConfig>& layers);
// The same, as use_sliding_window and max_window_layers say.
void read_qwen_sliding_windows(const ConfigKeys& keys, std::vector<LayerConfig>& layers);
// For a family that has none.
void refuse_sliding_windows(const ConfigKeys& keys);

}  // namespace longreach::models
