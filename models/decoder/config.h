#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "models/encoder/vision_config.h"
#include "models/layers/layer.h"
#include "models/text/segment.h"

namespace longreach::models {

// How the checkpoint's authors sample.
struct SamplingDefaults {
  float top_p = 1;
  std::int64_t top_k = 0;            // 0 is no limit.
  std::optional<float> temperature;  // 0 if they decode greedily.
  float repetition_penalty = 1;
  float min_p = 0;
};

// All that the decoder needs to know of a model, whatever its family.
struct DecoderConfig {
  std::int64_t vocabulary = 0;
  std::int64_t hidden_size = 0;
  std::int64_t trained_length = 0;
  float norm_epsilon = 0;
  // What the config says the weights are stored as; the tensors themselves have the last word.
  std::optional<kernels::DType> stored_type;
  std::vector<LayerConfig> layers;
  float input_scale = 1;     // Multiplies the embeddings before the first layer.
  float output_scale = 1;    // Multiplies the logits.
  std::string layer_prefix;  // What the names of the layers' tensors have before the layer's number.
  std::string embedding_tensor;
  std::string final_norm_tensor;
  std::string head_tensor;  // Equals embedding_tensor when the two are tied.
  std::vector<Token> stop_tokens;
  SamplingDefaults sampling;
  std::optional<Quantization> quantization;
  std::optional<VisionConfig> vision;
  // Starts of tensors' names that some checkpoints have, and what the names above have in their place.
  std::vector<std::pair<std::string, std::string>> other_prefixes;
  // The head's own name, even where it is tied: a checkpoint may hold that tensor all the same.
  std::string own_head_tensor;
  float norm_offset = 0;  // What is added to the stored weights of its norms.
  float logit_cap = 0;    // If set, logits are cap * tanh(logit / cap).
  // If it has a size, a token has one more embedding for each layer: a row of the table, and a projection of
  // its first.
  struct LayerInputs {
    std::int64_t size = 0;
    std::string table;
    TensorNames projection, norm;
  } layer_inputs;
  // The architecture of a checkpoint of which only the text model is loaded, since its towers are not
  // implemented.
  std::string unread_towers;

  NormStyle norm_style() const { return {norm_epsilon, norm_offset}; }
  // The least share of a pass's rows that an expert can expect, or 1.
  double expert_share() const;
  // Whether a sequence needs more than its pages to go on: a recurrent state, or rolling buffers.
  bool has_state() const;
  // The last layer that leaves anything for later tokens. Ingest ends within it.
  std::int64_t last_storing_layer() const;
};

// What a stored page depends on of the config, but for the vision tower. The hash of the weights has the
// rest.
Fingerprint fingerprint_of(const DecoderConfig& config);
// What the ranks of a cluster compare of their configs. It leaves out digits in which their machines may
// differ.
Fingerprint summary_of(const DecoderConfig& config);

// Multiplies every distance by `scale`. A `base` first replaces the frequencies, scaled or not, by its plain
// ones. A layer without RoPE stays so, and one with a rolling buffer keeps its base.
void change_rope(DecoderConfig& config, std::optional<double> base, double scale);
// Whether its frequencies are other than those of some base, as under YaRN.
bool stretches_rope(const DecoderConfig& config);

}  // namespace longreach::models
