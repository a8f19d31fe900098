#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "models/families/family.h"

namespace longreach::models {
namespace {

constexpr kernels::Gate kGeluGate{kernels::Gate::Form::kGelu};

// What both have: layers that slide beside global ones, GELU, and a norm on each side of attention and of the
// MLP.
DecoderConfig read_gemma(const ConfigKeys& keys, std::int64_t vocabulary, std::int64_t layers,
                         std::int64_t window) {
  refuse_biases(keys);
  if (keys.text("hidden_activation", "gelu_pytorch_tanh") != "gelu_pytorch_tanh")
    keys.refuse("hidden_activation", "only gelu_pytorch_tanh is supported");
  if (keys.has("attn_logit_softcapping")) keys.refuse("attn_logit_softcapping", "only null is supported");
  DecoderConfig config = read_llama_shapes(keys, {.vocabulary = vocabulary,
                                                  .intermediate_size = 9216,
                                                  .kv_heads = 4,
                                                  .head_dim = 256,
                                                  .hidden_size = 2304,
                                                  .layers = layers,
                                                  .query_heads = 8,
                                                  .tied = true});
  config.input_scale = std::sqrt(static_cast<float>(config.hidden_size));
  if (keys.has("final_logit_softcapping"))
    config.logit_cap = static_cast<float>(keys.positive("final_logit_softcapping"));
  config.stop_tokens = {1};
  read_rolling_windows(keys, window, keys.size("sliding_window_pattern", 6, kMaxLayers), config.layers);
  for (LayerConfig& layer : config.layers) {
    add_head_norms(layer.attention);
    layer.mlp.gating = kGeluGate;
    layer.attention_output_norm = {"post_attention_layernorm.weight"};
    layer.mlp_norm = {"pre_feedforward_layernorm.weight"};
    layer.mlp_output_norm = {"post_feedforward_layernorm.weight"};
  }
  return config;
}

void read_gemma_ropes(const ConfigKeys& keys, DecoderConfig& config) {
  const std::optional<ConfigKeys> both = keys.section("rope_parameters");
  for (LayerConfig& layer : config.layers) {
    const bool slides = layer.attention.sliding_window.has_value();
    std::optional<ConfigKeys> rope = slides ? std::nullopt : keys.section("rope_scaling");
    if (!rope && both) rope = both->section(slides ? "sliding_attention" : "full_attention");
    const double base =
        slides ? keys.positive("rope_local_base_freq", 1e4) : keys.positive("rope_theta", 1e6);
    config.trained_length =
        std::max(config.trained_length,
                 read_rope(keys, rope, {.trained_length = 131072, .rope_theta = base}, layer.attention));
  }
}

// Newer configs list each global layer, and older ones have two keys for all of them.
void read_global_heads(const ConfigKeys& keys, std::vector<LayerConfig>& layers) {
  const auto set = [](const ConfigKeys& own, const char* dim, const char* count, std::int64_t usual,
                      kernels::HeadShape& heads) {
    heads.dim = read_head_size(own, dim, usual);
    heads.kv_heads = own.size(count, heads.kv_heads, kMaxHeads);
    if (heads.query_heads % heads.kv_heads != 0)
      own.refuse(count, "expected a divisor of num_attention_heads");
  };
  if (!keys.has("per_layer_config")) {
    const char* count =
        keys.flag("attention_k_eq_v", false) ? "num_global_key_value_heads" : "num_key_value_heads";
    for (LayerConfig& layer : layers) {
      if (!layer.attention.sliding_window) set(keys, "global_head_dim", count, 512, layer.attention.heads);
    }
    return;
  }
  const std::optional<ConfigKeys> listed = keys.section("per_layer_config");
  for (const std::string& name : listed ? listed->names() : std::vector<std::string>()) {
    std::size_t index = layers.size();
    std::from_chars(name.data(), name.data() + name.size(), index);
    const std::optional<ConfigKeys> own = listed->section(name);
    if (index >= layers.size() || !own)
      keys.refuse("per_layer_config", "expected settings under the numbers of layers");
    if (std::ranges::any_of(own->names(), [](const std::string& key) {
          return key != "head_dim" && key != "num_key_value_heads";
        }))
      keys.refuse("per_layer_config", "only head_dim and num_key_value_heads are supported there");
    kernels::HeadShape& heads = layers[index].attention.heads;
    set(*own, "head_dim", "num_key_value_heads", heads.dim, heads);
  }
}

// Each of the last layers reads the keys and values of the last earlier one of its kind.
void read_shared_kv(const ConfigKeys& keys, std::vector<LayerConfig>& layers) {
  constexpr std::string_view kCount = "num_kv_shared_layers";
  const std::int64_t first = std::ssize(layers) - keys.count(kCount, 0, std::ssize(layers) - 1);
  for (LayerConfig& layer : std::span(layers).subspan(first)) {
    AttentionConfig& own = layer.attention;
    std::int64_t source = first - 1;
    while (source >= 0 && layers[source].attention.sliding_window != own.sliding_window) --source;
    if (source < 0 || layers[source].attention.heads.dim != own.heads.dim ||
        layers[source].attention.heads.kv_heads != own.heads.kv_heads)
      keys.refuse(kCount, "a shared layer needs an earlier one of its kind");
    own.kv_source = source;
    if (keys.flag("use_double_wide_mlp", false)) layer.mlp.intermediate_size *= 2;
  }
}

void add_gemma_experts(const ConfigKeys& keys, LayerConfig& layer) {
  MoeConfig& moe =
      layer.moe.emplace(read_experts(keys, {"num_experts", "top_k_experts", "moe_intermediate_size"}, {}));
  moe.gating = kGeluGate;
  moe.router = {"router.proj.weight"};
  moe.forms = {{{"experts.gate_up_proj"}, {"experts.gate_up_proj"}, {"experts.down_proj"}}};
  moe.expert_scales = "router.per_expert_scale";
  layer.mixture_norms = {{"router.scale"},
                         {"pre_feedforward_layernorm_2.weight"},
                         {"post_feedforward_layernorm_2.weight"},
                         {"post_feedforward_layernorm_1.weight"}};
}

}  // namespace

DecoderConfig read_gemma3(const ConfigKeys& keys) {
  if (keys.flag("use_bidirectional_attention", false))
    keys.refuse("use_bidirectional_attention", "only causal attention is supported");
  if (keys.section("per_layer_config"))
    keys.refuse("per_layer_config", "settings by layer are not supported");
  DecoderConfig config = read_gemma(keys, 262208, 26, 4096);
  config.norm_offset = 1;
  read_gemma_ropes(keys, config);
  for (LayerConfig& layer : config.layers)
    layer.attention.logit_scale = std::sqrt(static_cast<double>(layer.attention.heads.dim) /
                                            keys.positive("query_pre_attn_scalar", 256));
  return config;
}

// It adds larger heads for the global layers, and may have experts, shared keys and values, and embeddings by
// layer.
DecoderConfig read_gemma4(const ConfigKeys& keys) {
  if (keys.text("use_bidirectional_attention", "") == "all")
    keys.refuse("use_bidirectional_attention", "only causal attention is supported");
  if (!keys.has("rope_parameters")) keys.refuse("rope_parameters", "this architecture needs it");
  const bool unified = keys.text("model_type", "") == "gemma4_unified_text";
  DecoderConfig config = read_gemma(keys, 262144, 30, unified ? 1024 : 512);
  if (config.layers.back().attention.sliding_window)
    keys.refuse("layer_types", "the last layer must be of full_attention");
  read_global_heads(keys, config.layers);
  read_gemma_ropes(keys, config);
  read_shared_kv(keys, config.layers);
  config.layer_inputs = {unified ? 0 : keys.count("hidden_size_per_layer_input", 256, kMaxHeads),
                         "model.embed_tokens_per_layer.weight",
                         {"model.per_layer_model_projection.weight"},
                         {"model.per_layer_projection_norm.weight"}};
  if (config.layer_inputs.size > 0 &&
      keys.size("vocab_size_per_layer_input", 262144, kMaxVocabulary) != config.vocabulary)
    keys.refuse("vocab_size_per_layer_input", fmt::format("expected vocab_size, {}", config.vocabulary));
  for (LayerConfig& layer : config.layers) {
    AttentionConfig& attention = layer.attention;
    attention.logit_scale = std::sqrt(attention.heads.dim);
    attention.norms_values = true;
    if (!attention.sliding_window && keys.flag("attention_k_eq_v", false)) attention.value = attention.key;
    if (keys.flag("enable_moe_block", false)) add_gemma_experts(keys, layer);
    layer.layer_input = {{"per_layer_input_gate.weight"},
                         {"per_layer_projection.weight"},
                         {"post_per_layer_input_norm.weight"}};
    layer.output_scalar = "layer_scalar";
  }
  return config;
}

}  // namespace longreach::models
