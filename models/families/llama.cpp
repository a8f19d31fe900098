#include "models/families/family.h"

namespace longreach::models {

DecoderConfig read_llama(const ConfigKeys& keys) {
  refuse_biases(keys);
  refuse_sliding_windows(keys);
  DecoderConfig config =
      read_llama_like(keys, {.vocabulary = 32000, .intermediate_size = 11008, .trained_length = 2048});
  config.stop_tokens = {2};
  return config;
}

}  // namespace longreach::models
