#include "models/families/family.h"

namespace longreach::models {

// Llama, with a sliding window unless the config says null.
DecoderConfig read_mistral(const ConfigKeys& keys) {
  DecoderConfig config = read_llama_like(
      keys, {.vocabulary = 32000, .intermediate_size = 14336, .trained_length = 131072, .kv_heads = 8});
  read_sliding_windows(keys, true, 0, config.layers);
  config.stop_tokens = {2};
  return config;
}

// Llama under YaRN, whose queries grow with their position.
DecoderConfig read_ministral3(const ConfigKeys& keys) {
  const std::optional<ConfigKeys> rope = rope_section(keys);
  if (!rope) keys.refuse("rope_parameters", "this architecture needs it");
  DecoderConfig config = read_llama_like(keys, {.vocabulary = 131072,
                                                .intermediate_size = 14336,
                                                .trained_length = 262144,
                                                .kv_heads = 8,
                                                .head_dim = 128,
                                                .layers = 34,
                                                .norm_epsilon = 1e-5});
  read_sliding_windows(keys, keys.has("sliding_window"), 0, config.layers);
  constexpr std::string_view kPeriod = "original_max_position_embeddings";
  const AttentionConfig::QueryGrowth growth{rope->number("llama_4_scaling_beta", 0),
                                            rope->size(kPeriod, 16384, kMaxTrainedLength)};
  if (growth.rate != 0 && growth.period % kernels::kPageTokens != 0)
    rope->refuse(kPeriod, "expected a multiple of 256");
  for (LayerConfig& layer : config.layers) layer.attention.query_growth = growth;
  config.stop_tokens = {2};
  return config;
}

}  // namespace longreach::models
