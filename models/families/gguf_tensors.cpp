#include "models/families/gguf_tensors.h"

#include <fmt/core.h>

#include <charconv>
#include <set>

#include "models/checkpoint/coded_tensor.h"
#include "models/decoder/weights.h"
#include "models/error.h"
#include "models/printable.h"

namespace longreach::models {
namespace {

constexpr std::string_view kBlockPrefix = "blk.";

// The names of one layer.
class GgufNames {
 public:
  GgufNames(const TensorFiles& tensors, std::size_t layer)
      : tensors_(tensors), prefix_(fmt::format("{}{}.", kBlockPrefix, layer)) {}

  void rename(LayerConfig& layer) const {
    layer.attention_norm = {"attn_norm.weight"};
    const bool has_output_norms = !layer.attention_output_norm.weight.empty();
    layer.mlp_norm = {has("ffn_norm") || has_output_norms ? "ffn_norm.weight" : "post_attention_norm.weight"};
    if (has_output_norms) {
      layer.attention_output_norm = {"post_attention_norm.weight"};
      layer.mlp_output_norm = {"post_ffw_norm.weight"};
    }
    layer.delta_net ? rename(*layer.delta_net) : rename(layer.attention);
    const std::string shared = layer.moe && !layer.mixture_norms ? "_shexp" : "";
    layer.mlp.up = {"ffn_up" + shared + ".weight"};
    layer.mlp.gate = has("ffn_gate" + shared) ? TensorNames{"ffn_gate" + shared + ".weight"} : layer.mlp.up;
    layer.mlp.down = {"ffn_down" + shared + ".weight"};
    if (layer.moe) rename(*layer.moe);
    if (layer.mixture_norms)
      layer.mixture_norms = {{"ffn_gate_inp.scale"},
                             {"pre_ffw_norm_2.weight"},
                             {"post_ffw_norm_2.weight"},
                             {"post_ffw_norm_1.weight"}};
    layer.layer_input = {{"inp_gate.weight"}, {"proj.weight"}, {"post_norm.weight"}};
    layer.output_scalar = has("layer_output_scale") ? "layer_output_scale.weight" : "";
  }

 private:
  bool has(const std::string& module) const { return tensors_.contains(prefix_ + module + ".weight"); }
  TensorNames with_any_bias(const std::string& module) const {
    return affine(module, tensors_.contains(prefix_ + module + ".bias"));
  }

  void rename(AttentionConfig& attention) const {
    const bool keys_are_values = attention.value.weight == attention.key.weight;
    const bool joined = has("attn_qkv") && !attention.gated;
    attention.layout = joined ? AttentionConfig::Layout::kStacked : AttentionConfig::Layout::kSeparate;
    attention.query_key_value = with_any_bias("attn_qkv");
    // A stack has a bias for all of its parts, or for none.
    const bool biased = !with_any_bias("attn_q").bias.empty();
    attention.query = affine("attn_q", biased);
    attention.key = affine("attn_k", biased);
    attention.value = keys_are_values ? attention.key : affine("attn_v", biased);
    attention.output = with_any_bias("attn_output");
    if (!attention.query_norm.empty()) {
      attention.query_norm = "attn_q_norm.weight";
      attention.key_norm = "attn_k_norm.weight";
    }
    if (!attention.sink_logits.empty()) attention.sink_logits = "attn_sinks.weight";
  }

  void rename(DeltaNetConfig& layer) const {
    const auto joined_or = [&](const std::string& joined, const std::string& own) {
      return TensorNames{(has(joined) ? joined : own) + ".weight"};
    };
    layer = {layer.shape,
             joined_or("attn_qkv_gate", "attn_qkv"),
             joined_or("attn_qkv_gate", "attn_gate"),
             joined_or("ssm_beta_alpha", "ssm_beta"),
             joined_or("ssm_beta_alpha", "ssm_alpha"),
             {"ssm_out.weight"},
             "ssm_conv1d.weight",
             "ssm_a",
             "ssm_dt.bias",
             "ssm_norm.weight",
             true};
  }

  void rename(MoeConfig& moe) const {
    moe.router = affine("ffn_gate_inp", !moe.router.bias.empty());
    const bool biased = !moe.forms.front().down.bias.empty();
    const bool joined = has("ffn_gate_up_exps");
    moe.forms = {{affine(joined ? "ffn_gate_up_exps" : "ffn_gate_exps", biased),
                  affine(joined ? "ffn_gate_up_exps" : "ffn_up_exps", biased),
                  affine("ffn_down_exps", biased)}};
    if (!moe.expert_scales.empty()) moe.expert_scales = "ffn_down_exps.scale";
    if (!moe.shared_gate.weight.empty()) moe.shared_gate = {"ffn_gate_inp_shexp.weight"};
  }

  const TensorFiles& tensors_;
  std::string prefix_;
};

// They divide the frequencies of the layers that do not slide. Gemma 4 stops a pair by a huge one.
void apply_rope_factors(const TensorFiles& tensors, const std::string& name, DecoderConfig& config) {
  constexpr float kStopping = 1e20F;
  for (LayerConfig& layer : config.layers) {
    AttentionConfig& attention = layer.attention;
    if (!tensors.contains(name) || attention.rolls || layer.delta_net) continue;
    std::vector<float> factors(attention.rotated_channels.value_or(attention.heads.dim) / 2);
    tensors.read(tensors.require_as("F32", name, std::array{std::ssize(factors)}), 0,
                 std::as_writable_bytes(std::span(factors)));
    for (double* frequency = attention.rope.frequencies.data(); const float factor : factors) {
      if (!(factor > 0))
        throw ModelError(fmt::format("{} has the factor {}.\nDownload the model again.", name, factor));
      *frequency = factor < kStopping ? *frequency / factor : 0;
      ++frequency;
    }
  }
}

// Files carry some tensors that llama.cpp does not read either.
bool may_be_unread(std::string_view name, const DecoderConfig& config) {
  if (!name.starts_with(kBlockPrefix)) return name.starts_with("rope_");
  std::size_t layer = 0;
  std::from_chars(name.data() + kBlockPrefix.size(), name.data() + name.size(), layer);
  const bool of_keys = name.find(".attn_k") != std::string::npos || name.find(".attn_v") != std::string::npos;
  return layer >= config.layers.size() || (of_keys && config.layers[layer].attention.kv_source);
}

}  // namespace

void adopt_gguf_tensors(const std::filesystem::path& file, const TensorFiles& tensors,
                        DecoderConfig& config) {
  config.layer_prefix = kBlockPrefix;
  config.embedding_tensor = kGgufEmbedding;
  config.final_norm_tensor = "output_norm.weight";
  config.own_head_tensor = "output.weight";
  config.head_tensor =
      tensors.contains(config.own_head_tensor) ? config.own_head_tensor : config.embedding_tensor;
  config.norm_offset = 0;
  config.layer_inputs = {config.layer_inputs.size,
                         "per_layer_token_embd.weight",
                         {"per_layer_model_proj.weight"},
                         {"per_layer_proj_norm.weight"}};
  for (std::size_t i = 0; i < config.layers.size(); ++i) GgufNames(tensors, i).rename(config.layers[i]);
  apply_rope_factors(tensors, "rope_freqs.weight", config);
  apply_rope_factors(tensors, "rope_factors_long.weight", config);

  const DecoderWeights weights(config, {});
  std::set<std::string_view> read;
  for (const TensorList::Entry& entry : weights.tensors.entries) read.insert(entry.slice.name);
  std::map<std::string, kernels::DType, std::less<>> types;
  for (const std::string& name : tensors.names()) {
    const std::string_view type = tensors.type_of(name);
    if (!read.contains(name)) {
      if (may_be_unread(name, config)) continue;
      throw ModelError(fmt::format(
          "{} has {}, which this architecture does not have here.\nUse the original model, or another.",
          file.string(), printable(name)));
    }
    if (const std::optional<kernels::DType> grouped = grouped_type_of(type)) {
      types[name] = *grouped;
    } else if (type != "F32" && type != "F16" && type != "BF16") {
      throw ModelError(
          fmt::format("{} has {} in {}, which is not supported.\nChoose a file such as Q4_K_M, whose types "
                      "are among F32, F16, BF16, {}.",
                      file.string(), name, type, grouped_ggml_types()));
    }
  }
  config.stored_type = check_tensors(weights.tensors, tensors);
  if (!types.empty())
    config.quantization = {.method = Quantization::Method::kGguf,
                           .types = std::make_shared<decltype(types)>(std::move(types))};
}

}  // namespace longreach::models
