// A GGUF model is read by its family: its metadata becomes the keys of a config.json.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "models/families/family.h"
#include "models/families/gguf_tensors.h"
#include "models/families/registry.h"

namespace longreach::models {
namespace {

using nlohmann::json;

struct Architecture {
  std::string_view name;
  std::string_view model_type;
  bool rotates_neighbours = false;
};

constexpr std::array kArchitectures{Architecture{"llama", "llama", true},
                                    Architecture{"qwen2", "qwen2"},
                                    Architecture{"qwen3", "qwen3"},
                                    Architecture{"qwen3moe", "qwen3_moe"},
                                    Architecture{"qwen35", "qwen3_5_text"},
                                    Architecture{"qwen35moe", "qwen3_5_moe_text"},
                                    Architecture{"gemma3", "gemma3_text"},
                                    Architecture{"gemma4", "gemma4_text"},
                                    Architecture{"gpt-oss", "gpt_oss"},
                                    Architecture{"phi3", "phi3"},
                                    Architecture{"mistral3", "ministral3", true},
                                    Architecture{"granite", "granite", true},
                                    Architecture{"granitemoe", "granitemoe", true},
                                    Architecture{"smollm3", "smollm3", true},
                                    Architecture{"internlm2", "llama", true}};

using KeyPair = std::pair<const char*, const char*>;

constexpr std::array kModelKeys{
    KeyPair{"context_length", "max_position_embeddings"},
    KeyPair{"embedding_length", "hidden_size"},
    KeyPair{"feed_forward_length", "intermediate_size"},
    KeyPair{"attention.head_count", "num_attention_heads"},
    KeyPair{"attention.head_count_kv", "num_key_value_heads"},
    KeyPair{"attention.key_length", "head_dim"},
    KeyPair{"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
    KeyPair{"attention.shared_kv_layers", "num_kv_shared_layers"},
    KeyPair{"attention.scale", "attention_multiplier"},
    KeyPair{"embedding_scale", "embedding_multiplier"},
    KeyPair{"residual_scale", "residual_multiplier"},
    KeyPair{"logit_scale", "logits_scaling"},
    KeyPair{"final_logit_softcapping", "final_logit_softcapping"},
    KeyPair{"embedding_length_per_layer_input", "hidden_size_per_layer_input"},
    KeyPair{"expert_count", "num_local_experts"},
    KeyPair{"expert_used_count", "num_experts_per_tok"},
    KeyPair{"expert_used_count", "top_k_experts"},
    KeyPair{"expert_feed_forward_length", "moe_intermediate_size"},
    KeyPair{"expert_shared_feed_forward_length", "shared_expert_intermediate_size"},
    KeyPair{"full_attention_interval", "full_attention_interval"},
    KeyPair{"ssm.conv_kernel", "linear_conv_kernel_dim"},
    KeyPair{"ssm.state_size", "linear_key_head_dim"},
    KeyPair{"ssm.group_count", "linear_num_key_heads"},
    KeyPair{"ssm.time_step_rank", "linear_num_value_heads"},
    KeyPair{"rope.freq_base", "rope_theta"},
    KeyPair{"rope.freq_base_swa", "rope_local_base_freq"}};

constexpr std::array kRopeKeys{
    KeyPair{"rope.scaling.factor", "factor"},
    KeyPair{"rope.scaling.original_context_length", "original_max_position_embeddings"},
    KeyPair{"rope.scaling.yarn_beta_fast", "beta_fast"},
    KeyPair{"rope.scaling.yarn_beta_slow", "beta_slow"},
    KeyPair{"rope.scaling.yarn_truncate", "truncate"},
    KeyPair{"rope.scaling.yarn_attn_factor", "attention_factor"},
    KeyPair{"rope.scaling.yarn_log_multiplier", "mscale_all_dim"},
    KeyPair{"attention.temperature_scale", "llama_4_scaling_beta"}};

const Architecture& find_architecture(const ConfigKeys& all) {
  const auto* found =
      std::ranges::find(kArchitectures, all.text("general.architecture", ""), &Architecture::name);
  if (found != kArchitectures.end()) return *found;
  std::string names;
  for (const Architecture& one : kArchitectures) names.append(names.empty() ? "" : ", ").append(one.name);
  all.refuse("general.architecture",
             fmt::format("it is not supported.\nChoose a model that is one of: {}.", names));
}

// The metadata under an architecture's name, and what it comes to.
class Translation {
 public:
  Translation(const GgufFile& file, std::string_view architecture)
      : architecture_(architecture),
        own_(keys_under(file, architecture)),
        keys_(own_, fmt::format("{}: {}.", file.path().string(), architecture)) {}

  const ConfigKeys& keys() const { return keys_; }

  json config(const TensorFiles& tensors) const {
    // Layers that predict further tokens follow the model's own.
    const std::int64_t blocks = keys_.size("block_count", 1, kMaxLayers);
    const std::int64_t layers = blocks - keys_.count("nextn_predict_layers", 0, blocks - 1);
    const std::vector<std::int64_t> table =
        tensors.contains(kGgufEmbedding) ? tensors.shape_of(kGgufEmbedding) : std::vector<std::int64_t>{1};
    json config{{"num_hidden_layers", layers},
                {"vocab_size", table.front()},
                {"vocab_size_per_layer_input", table.front()},
                {"num_key_value_heads", nullptr},
                {"norm_topk_prob", true}};
    copy(kModelKeys, config);
    if (keys_.count("attention.sliding_window", 0, kMaxTrainedLength) > 0 && architecture_ != "llama")
      config["sliding_window"] = own_["attention.sliding_window"];
    if (architecture_ == "gemma3" && !config.contains("sliding_window")) config["sliding_window_pattern"] = 1;
    add_layer_types("attention.recurrent_layers", "linear_attention", layers, config);
    add_layer_types("attention.sliding_window_pattern", "sliding_attention", layers, config);
    if (keys_.has("ssm.inner_size"))
      config["linear_value_head_dim"] =
          keys_.size("ssm.inner_size", 1, kMaxChannels) / keys_.size("ssm.time_step_rank", 1, kMaxHeads);
    if (architecture_ == "gemma4") {
      add_gemma4(tensors, layers, config);
    } else {
      add_rope(config);
    }
    return config;
  }

 private:
  static json keys_under(const GgufFile& file, std::string_view architecture) {
    const std::string prefix = fmt::format("{}.", architecture);
    json own = json::object();
    for (const auto& item : file.metadata().items()) {
      if (item.key().starts_with(prefix)) own[item.key().substr(prefix.size())] = item.value();
    }
    return own;
  }

  void copy(std::span<const KeyPair> pairs, json& to) const {
    for (const auto& [from, name] : pairs) {
      if (!keys_.has(from)) continue;
      // Some files list a size for each layer, though all are alike.
      const json& value = own_[from];
      const bool alike = value.is_array() && !value.empty() &&
                         std::count(value.begin(), value.end(), value[0]) == std::ssize(value);
      to[name] = alike ? value[0] : value;
    }
  }

  // From a flag for each layer, or from the period of those without.
  void add_layer_types(const char* key, const char* type, std::int64_t layers, json& config) const {
    if (!keys_.has(key)) return;
    const json& flags = own_[key];
    if (flags.is_array() && std::ssize(flags) < layers) keys_.refuse(key, "expected one for each layer");
    for (std::int64_t i = 0; i < layers; ++i) {
      const bool is_set = flags.is_array() ? flags[i] != false && flags[i] != 0
                                           : (i + 1) % keys_.size(key, 1, kMaxLayers) != 0;
      config["layer_types"].push_back(is_set ? type : "full_attention");
    }
  }

  void add_rope(json& config) const {
    const std::int64_t hidden_size = keys_.size("embedding_length", 1, kMaxChannels);
    const std::int64_t heads = keys_.size("attention.head_count", 1, kMaxHeads);
    const std::int64_t dim =
        keys_.size("attention.key_length", std::max<std::int64_t>(hidden_size / heads, 1), kMaxChannels);
    config["head_dim"] = dim;
    // The file does not say. Of Gemma 3's sizes, only the one with 62 layers differs.
    config["query_pre_attn_scalar"] = config["num_hidden_layers"] == 62 ? hidden_size / heads : dim;
    // The half keeps the product from falling short of a whole number.
    const std::int64_t rotated = keys_.size("rope.dimension_count", dim, dim);
    if (rotated < dim || architecture_.starts_with("qwen35"))
      config["partial_rotary_factor"] = (static_cast<double>(rotated) + 0.5) / static_cast<double>(dim);

    // The factors of the other types are in a tensor.
    const std::string type =
        keys_.text("rope.scaling.type", keys_.number("rope.scaling.factor", 0) > 0 ? "linear" : "none");
    json& rope =
        config["rope_scaling"] = {{"rope_type", type == "none" || type == "longrope" ? "default" : type},
                                  {"truncate", architecture_ != "gpt-oss"},
                                  {"mscale", 1}};
    copy(kRopeKeys, rope);
  }

  // Its sizes may be lists, with one for each layer.
  void add_gemma4(const TensorFiles& tensors, std::int64_t layers, json& config) const {
    const auto of_layer = [&](const char* key, std::int64_t layer) {
      const std::vector<std::int64_t> sizes = keys_.indices(key, kMaxChannels);
      if (sizes.size() != 1 && std::ssize(sizes) < layers)
        keys_.refuse(key, "expected one, or one for each layer");
      return sizes[sizes.size() == 1 ? 0 : layer];
    };
    config["intermediate_size"] = of_layer("feed_forward_length", 0);
    config["use_double_wide_mlp"] =
        of_layer("feed_forward_length", layers - 1) != config["intermediate_size"];
    config["num_key_value_heads"] = of_layer("attention.head_count_kv", 0);
    config["enable_moe_block"] = keys_.count("expert_count", 0, kMaxChannels) > 0;
    config["rope_parameters"] = json::object();
    const bool has_types = config.contains("layer_types");
    for (std::int64_t i = 0; i < layers; ++i) {
      const bool slides = has_types && config["layer_types"][i] != "full_attention";
      config["per_layer_config"][std::to_string(i)] = {
          {"head_dim", of_layer(slides ? "attention.key_length_swa" : "attention.key_length", i)},
          {"num_key_value_heads", of_layer("attention.head_count_kv", i)}};
      if (tensors.contains(fmt::format("blk.{}.attn_k.weight", i)) &&
          !tensors.contains(fmt::format("blk.{}.attn_v.weight", i)))
        config["attention_k_eq_v"] = true;
    }
  }

  std::string_view architecture_;
  json own_;
  ConfigKeys keys_;
};

json sampling_keys(const GgufFile& file) {
  json keys = json::object();
  for (const auto& [from, name] : {KeyPair{"top_k", "top_k"},
                                   {"top_p", "top_p"},
                                   {"min_p", "min_p"},
                                   {"temp", "temperature"},
                                   {"penalty_repeat", "repetition_penalty"}})
    keys[name] = file.metadata().value(fmt::format("general.sampling.{}", from), json());
  return keys;
}

// Those of the types that are in use, by general.file_type.
std::string file_type_name(const ConfigKeys& all) {
  static const std::map<std::int64_t, const char*> names{
      {2, "Q4_0"},    {3, "Q4_1"},    {7, "Q8_0"},    {8, "Q5_0"},    {9, "Q5_1"},    {10, "Q2_K"},
      {11, "Q3_K_S"}, {12, "Q3_K_M"}, {13, "Q3_K_L"}, {14, "Q4_K_S"}, {15, "Q4_K_M"}, {16, "Q5_K_S"},
      {17, "Q5_K_M"}, {18, "Q6_K"},   {21, "Q2_K_S"}, {38, "MXFP4"}};
  const auto found = names.find(all.count("general.file_type", 0, UINT32_MAX));
  return found != names.end() ? found->second : "GGUF";
}

}  // namespace

DecoderConfig read_gguf_config(std::span<const GgufFile> parts) {
  const GgufFile& first = parts.front();
  const ConfigKeys all(first.metadata(), first.path().string() + ": ");
  const Architecture& architecture = find_architecture(all);
  const TensorFiles tensors(parts);
  const Translation translation(first, architecture.name);
  const ConfigKeys& own = translation.keys();
  if (!own.flag("attention.causal", true))
    own.refuse("attention.causal", "only causal attention is supported");

  const std::string source = fmt::format("{}: in the terms of config.json, ", first.path().string());
  DecoderConfig config =
      read_family(architecture.model_type, ConfigKeys(translation.config(tensors), source));
  config.stop_tokens.clear();
  config.sampling = read_sampling(ConfigKeys(sampling_keys(first), source));
  const bool rotates = !architecture.name.starts_with("granite") || own.flag("rope.scaling.finetuned", true);
  const double rope_scale = own.positive("rope.scaling.attn_factor", 1);
  for (LayerConfig& layer : config.layers) {
    AttentionConfig& attention = layer.attention;
    attention.rotates_neighbours = architecture.rotates_neighbours;
    (attention.rotated_channels ? attention.rope.rotated_scale : attention.rope.scale) *= rope_scale;
    if (!rotates) attention.rope = RopeConfig::none(attention.heads.dim);
  }
  adopt_gguf_tensors(first.path(), tensors, config);
  if (config.quantization) config.quantization->name = file_type_name(all);
  return config;
}

}  // namespace longreach::models
