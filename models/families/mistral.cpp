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

}  // namespace longreach::models
