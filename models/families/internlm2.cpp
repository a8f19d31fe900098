#include "models/families/family.h"

namespace longreach::models {

// InternLM 2 and 2.5: Llama under other names, with one matrix for the queries, keys and values.
DecoderConfig read_internlm2(const ConfigKeys& keys) {
  if (keys.flag("bias", true)) keys.refuse("bias", "biases are not supported, so it must be false");
  refuse_sliding_windows(keys);
  DecoderConfig config =
      read_llama_like(keys, {.vocabulary = 103168, .intermediate_size = 11008, .trained_length = 2048});
  const bool tied = config.head_tensor == config.embedding_tensor;
  config.embedding_tensor = "model.tok_embeddings.weight";
  config.own_head_tensor = "output.weight";
  config.head_tensor = tied ? config.embedding_tensor : config.own_head_tensor;
  for (LayerConfig& layer : config.layers) {
    layer.attention_norm = {"attention_norm.weight"};
    layer.attention.layout = AttentionConfig::Layout::kGroupedByKvHead;
    layer.attention.query_key_value = {"attention.wqkv.weight"};
    layer.attention.output = {"attention.wo.weight"};
    layer.mlp_norm = {"ffn_norm.weight"};
    layer.mlp.gate = {"feed_forward.w1.weight"};
    layer.mlp.up = {"feed_forward.w3.weight"};
    layer.mlp.down = {"feed_forward.w2.weight"};
  }
  config.stop_tokens = {2};
  return config;
}

}  // namespace longreach::models
