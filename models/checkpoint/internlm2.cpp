#include <string>

#include "models/checkpoint/family.h"

namespace longreach::models {

// InternLM 2 and 2.5: Llama under other names, with one matrix for the queries, keys and values.
DecoderConfig read_internlm2(const ConfigKeys& keys) {
  if (keys.flag("bias", true)) keys.refuse("bias", "biases are not supported, so it must be false");
  refuse_sliding_windows(keys);
  DecoderConfig config =
      read_llama_like(keys, {.vocabulary = 103168, .mlp_width = 11008, .trained_length = 2048});
  const bool tied = config.head_tensor == config.embedding_tensor;
  config.embedding_tensor = "model.tok_embeddings.weight";
  config.own_head_tensor = "output.weight";
  config.head_tensor = tied ? config.embedding_tensor : config.own_head_tensor;
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    const std::string layer = "model.layers." + std::to_string(i);
    config.layers[i].tensors = {.attention_norm = layer + ".attention_norm.weight",
                                .output = layer + ".attention.wo.weight",
                                .mlp_norm = layer + ".ffn_norm.weight",
                                .gate = layer + ".feed_forward.w1.weight",
                                .up = layer + ".feed_forward.w3.weight",
                                .down = layer + ".feed_forward.w2.weight",
                                .grouped_query_key_value = layer + ".attention.wqkv.weight"};
  }
  config.stop_tokens = {2};
  return config;
}

}  // namespace longreach::models
