#include "models/checkpoint/vision_family.h"

#include <fmt/core.h>

#include <cmath>

namespace longreach::models {
namespace {

// Far above any published tower.
constexpr std::int64_t kMaxImageSide = 4096;
constexpr std::int64_t kMaxPatchesASide = 128;

// Some configs give a square as a list of its two sides.
std::int64_t read_side(const ConfigKeys& keys, std::string_view key, std::int64_t fallback) {
  const std::vector<std::int64_t> sides = keys.indices(key, kMaxImageSide + 1);
  if (sides.empty()) return fallback;
  if (sides.front() == 0 || sides.front() != sides.back()) keys.refuse(key, "expected the side of a square");
  return sides.front();
}

// transformers has several names for each of the two.
kernels::Gelu read_gelu(const ConfigKeys& keys, std::string_view fallback) {
  const std::string name = keys.text("hidden_act", fallback);
  if (name == "gelu" || name == "gelu_python") return kernels::Gelu::kErf;
  for (const char* known :
       {"gelu_pytorch_tanh", "gelu_python_tanh", "gelu_new", "gelu_fast", "gelu_accurate"}) {
    if (name == known) return kernels::Gelu::kTanh;
  }
  keys.refuse("hidden_act", "only gelu and gelu_pytorch_tanh are supported");
}

}  // namespace

ConfigKeys require_section(const ConfigKeys& keys, std::string_view section) {
  std::optional<ConfigKeys> found = keys.section(section);
  if (!found) keys.refuse(section, "this architecture needs it");
  return std::move(*found);
}

void move_tensors(DecoderConfig& config, const std::string& body, const std::string& head) {
  const auto move = [&](std::string& name) {
    constexpr std::string_view kBody = "model.";
    if (!name.empty()) name = name.starts_with(kBody) ? body + name.substr(kBody.size()) : head + name;
  };
  for (std::string* name :
       {&config.embedding_tensor, &config.final_norm_tensor, &config.head_tensor, &config.own_head_tensor})
    move(*name);
  for (LayerConfig& layer : config.layers) {
    auto& [attention_norm, query, key, value, output, mlp_norm, gate, up, down, query_bias, key_bias,
           value_bias, query_norm, key_norm, grouped] = layer.tensors;
    for (std::string* name : {&attention_norm, &query, &key, &value, &output, &mlp_norm, &gate, &up, &down,
                              &query_bias, &key_bias, &value_bias, &query_norm, &key_norm, &grouped})
      move(*name);
  }
}

VisionConfig read_tower(const ConfigKeys& keys, const TowerFallbacks& fallbacks) {
  VisionConfig vision{.width = keys.size("hidden_size", fallbacks.width, kMaxWidth),
                      .heads = keys.size("num_attention_heads", fallbacks.heads, kMaxHeads),
                      .mlp_width = keys.size("intermediate_size", fallbacks.mlp_width, kMaxWidth),
                      .norm_epsilon = static_cast<float>(keys.positive("layer_norm_eps", 1e-6))};
  if (vision.width % vision.heads != 0 || vision.width / vision.heads > kernels::kMaxHeadDim) {
    keys.refuse("hidden_size",
                fmt::format("expected {} heads of up to {} channels", vision.heads, kernels::kMaxHeadDim));
  }
  if (keys.number("num_channels", 3) != 3) keys.refuse("num_channels", "only three colours are supported");
  vision.activation = read_gelu(keys, fallbacks.activation);
  vision.layers.resize(keys.size("num_hidden_layers", fallbacks.layers, kMaxLayers));

  TilingConfig& tiling = vision.tiling;
  tiling.side = read_side(keys, "image_size", fallbacks.image);
  tiling.patch = read_side(keys, "patch_size", fallbacks.patch);
  vision.position_side = tiling.side / tiling.patch;
  if (vision.position_side == 0 || vision.position_side > kMaxPatchesASide)
    keys.refuse("image_size", fmt::format("expected from 1 to {} patches a side", kMaxPatchesASide));
  return vision;
}

VisionConfig read_siglip(const ConfigKeys& keys, const TowerFallbacks& fallbacks, const std::string& prefix) {
  VisionConfig vision = read_tower(keys, fallbacks);
  vision.patches = affine(prefix + "embeddings.patch_embedding");
  vision.positions = prefix + "embeddings.position_embedding.weight";
  for (std::size_t i = 0; i < vision.layers.size(); ++i) {
    const auto in_layer = [&](std::string_view module) {
      return affine(fmt::format("{}encoder.layers.{}.{}", prefix, i, module));
    };
    vision.layers[i] = {.attention_norm = in_layer("layer_norm1"),
                        .query_key_value = {in_layer("self_attn.q_proj"), in_layer("self_attn.k_proj"),
                                            in_layer("self_attn.v_proj")},
                        .output = in_layer("self_attn.out_proj"),
                        .mlp_norm = in_layer("layer_norm2"),
                        .up = in_layer("mlp.fc1"),
                        .down = in_layer("mlp.fc2")};
  }
  vision.final_norm = affine(prefix + "post_layernorm");
  return vision;
}

void set_cell(const ConfigKeys& keys, std::string_view key, double side, VisionConfig& vision) {
  if (side != std::floor(side) || std::fmod(static_cast<double>(vision.position_side), side) != 0)
    keys.refuse(key, fmt::format("expected cells that divide a side of {} patches", vision.position_side));
  vision.projector.cell = static_cast<std::int64_t>(side);
}

}  // namespace longreach::models
