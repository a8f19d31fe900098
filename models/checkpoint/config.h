#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kernels/tensor.h"
#include "models/checkpoint/vision_config.h"
#include "models/text/segment.h"

namespace longreach::models {

// The checkpoint's names for the tensors of one layer.
struct LayerTensors {
  std::string attention_norm, query, key, value, output, mlp_norm, gate, up, down;
  std::string query_bias, key_bias, value_bias;  // All empty, or none.
  std::string query_norm, key_norm;              // Gains that all the heads share. Both empty, or neither.
  // If not empty, it stands for query, key and value: for each KV head, its queries, its key and its value.
  std::string grouped_query_key_value;
};

// Each layer is described by itself, since families mix kinds of layer.
struct LayerConfig {
  kernels::HeadShape heads;
  std::int64_t mlp_width = 0;
  // Radians per position for each pair of channels (i, i + head_dim / 2), scaling applied.
  std::vector<double> rope_frequencies;
  double rope_scale = 1;  // Multiplies both queries and keys.
  // If set, a token attends only to this many tokens, of which it is the last.
  std::optional<std::int64_t> sliding_window;
  LayerTensors tensors;
};

// How the checkpoint's authors sample.
struct SamplingDefaults {
  float top_p = 1;
  std::int64_t top_k = 0;            // 0 is no limit.
  std::optional<float> temperature;  // 0 if they decode greedily.
  float repetition_penalty = 1;
  float min_p = 0;
};

// How an AWQ or GPTQ checkpoint holds the matrices of its layers.
struct Quantization {
  enum class Method { kAwq, kGptq };

  Method method = Method::kAwq;
  int bits = 4;
  std::optional<std::int64_t> group_size;  // Of inputs. By default, a whole row.
  int zero_offset = 0;                     // What is added to each stored zero.
  bool scattered = false;                  // Whether a table says which inputs make up each group.
  // Whether int4 weights can hold the very same codes.
  bool fits_int4 = false;
};

// All that the decoder needs to know of a model, whatever its family.
struct DecoderConfig {
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::int64_t trained_length = 0;
  float norm_epsilon = 0;
  // What the config says the weights are stored as; the tensors themselves have the last word.
  std::optional<kernels::DType> stored_type;
  std::vector<LayerConfig> layers;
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
};

// Reads config.json and, if there is one, generation_config.json. Throws ModelError for a family, or a
// key that changes the arithmetic, that the decoder does not implement.
DecoderConfig read_config(const std::filesystem::path& config,
                          const std::optional<std::filesystem::path>& generation_config);

// Multiplies every distance by `scale`. A `base` first replaces the frequencies, scaled or not, by its plain
// ones.
void change_rope(DecoderConfig& config, std::optional<double> base, double scale);
// Whether its frequencies are other than those of some base, as under YaRN.
bool stretches_rope(const DecoderConfig& config);

}  // namespace longreach::models
