#include "models/families/vision_family.h"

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
  constexpr std::string_view kBody = "model.";
  for (std::string* name : {&config.layer_prefix, &config.embedding_tensor, &config.final_norm_tensor,
                            &config.head_tensor, &config.own_head_tensor})
    *name = name->starts_with(kBody) ? body + name->substr(kBody.size()) : head + *name;
}

VisionConfig read_tower(const ConfigKeys& keys, const TowerFallbacks& fallbacks) {
  VisionConfig vision{
      .hidden_size = keys.size("hidden_size", fallbacks.hidden_size, kMaxChannels),
      .heads = keys.size("num_attention_heads", fallbacks.heads, kMaxHeads),
      .intermediate_size = keys.size("intermediate_size", fallbacks.intermediate_size, kMaxChannels),
      .norm_epsilon = static_cast<float>(keys.positive("layer_norm_eps", 1e-6))};
  if (vision.hidden_size % vision.heads != 0 || vision.hidden_size / vision.heads > kernels::kMaxHeadDim) {
    keys.refuse("hidden_size",
                fmt::format("expected {} heads of up to {} channels", vision.heads, kernels::kMaxHeadDim));
  }
  if (keys.number("num_channels", 3) != 3) keys.refuse("num_channels", "only three colours are supported");
  vision.activation = read_gelu(keys, fallbacks.activation);
  vision.layers.assign(
      keys.size("num_hidden_layers", fallbacks.layers, kMaxLayers),
      {.attention = {.heads = {vision.heads, vision.heads, vision.hidden_size / vision.heads}},
       .mlp = {vision.intermediate_size, vision.activation}});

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
  vision.layer_prefix = prefix + "encoder.layers.";
  for (LayerConfig& layer : vision.layers) {
    layer.attention_norm = affine("layer_norm1");
    layer.attention.query = affine("self_attn.q_proj");
    layer.attention.key = affine("self_attn.k_proj");
    layer.attention.value = affine("self_attn.v_proj");
    layer.attention.output = affine("self_attn.out_proj");
    layer.mlp_norm = affine("layer_norm2");
    layer.mlp.up = affine("mlp.fc1");
    layer.mlp.down = affine("mlp.fc2");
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
