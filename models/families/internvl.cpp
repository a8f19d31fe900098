#include <fmt/core.h>

#include <algorithm>

#include "models/families/vision_family.h"

// InternVL-Chat-V1-5, InternVL2, 2.5 and 3, as their authors publish them and as transformers converts them.
namespace longreach::models {
namespace {

// What differs between the two layouts.
struct Layout {
  std::string_view bias_key, norm_key, layer_key, usual_norm;
  std::string_view tower, patches, class_token, positions, layers;
  std::vector<std::string_view> query_key_value;
  std::string_view attention, output, attention_norm, mlp_norm, scale;
  std::string_view projector_norm, first, second;
};

const Layout kOriginal{"qkv_bias",
                       "qk_normalization",
                       "select_layer",
                       "rms_norm",
                       "vision_model.",
                       "patch_embedding",
                       "class_embedding",
                       "position_embedding",
                       "layers",
                       {"qkv"},
                       "attn.",
                       "proj",
                       "norm1",
                       "norm2",
                       "ls",
                       "mlp1.0",
                       "mlp1.1",
                       "mlp1.3"};
const Layout kConverted{"attention_bias",
                        "use_qk_norm",
                        "vision_feature_layer",
                        "layer_norm",
                        "vision_tower.",
                        "patch_embeddings.projection",
                        "cls_token",
                        "position_embeddings",
                        "layer",
                        {"q_proj", "k_proj", "v_proj"},
                        "attention.",
                        "projection_layer",
                        "layernorm_before",
                        "layernorm_after",
                        "lambda_",
                        "multi_modal_projector.layer_norm",
                        "multi_modal_projector.linear_1",
                        "multi_modal_projector.linear_2"};

void name_layers(const ConfigKeys& keys, const Layout& layout, VisionConfig& vision) {
  const std::string norm = keys.text("norm_type", layout.usual_norm);
  if (norm != "rms_norm" && norm != "layer_norm") keys.refuse("norm_type", "expected rms_norm or layer_norm");
  const bool norms_queries = keys.flag(layout.norm_key, &layout == &kOriginal);
  if (norms_queries && vision.hidden_size / vision.heads % kernels::kHeadDimStep != 0)
    keys.refuse(layout.norm_key,
                fmt::format("that needs heads of a multiple of {} channels", kernels::kHeadDimStep));
  vision.layer_prefix = fmt::format("{}encoder.{}.", layout.tower, layout.layers);
  const auto in_attention = [&](std::string_view name, bool biased) {
    return affine(fmt::format("{}{}", layout.attention, name), biased);
  };
  const auto projection = [&](std::size_t index) {
    return in_attention(layout.query_key_value[index], keys.flag(layout.bias_key, false));
  };
  for (LayerConfig& layer : vision.layers) {
    AttentionConfig& attention = layer.attention;
    layer.attention_norm = affine(std::string(layout.attention_norm), norm == "layer_norm");
    if (layout.query_key_value.size() == 1) {
      attention.layout = AttentionConfig::Layout::kStacked;
      attention.query_key_value = projection(0);
    } else {
      attention.query = projection(0);
      attention.key = projection(1);
      attention.value = projection(2);
    }
    if (norms_queries) {
      attention.query_norm = in_attention("q_norm", false).weight;
      attention.key_norm = in_attention("k_norm", false).weight;
      attention.norms_across_heads = true;
    }
    attention.output = in_attention(layout.output, true);
    attention.output_scale = fmt::format("{}1", layout.scale);
    layer.mlp_norm = affine(std::string(layout.mlp_norm), norm == "layer_norm");
    layer.mlp.up = affine("mlp.fc1");
    layer.mlp.down = affine("mlp.fc2");
    layer.mlp.output_scale = fmt::format("{}2", layout.scale);
  }
}

VisionConfig read_vision(const ConfigKeys& keys, const Layout& layout, const TowerFallbacks& fallbacks) {
  const ConfigKeys tower = require_section(keys, "vision_config");
  VisionConfig vision = read_tower(tower, fallbacks);
  // It counts the embeddings too, and from the end if it is negative.
  const double selected = keys.number(layout.layer_key, -1);
  const auto layers = static_cast<double>(vision.layers.size());
  if (selected < -layers - 1 || selected > layers)
    keys.refuse(layout.layer_key, "the tower has no such layer");
  vision.layers.resize(static_cast<std::size_t>(selected < 0 ? layers + 1 + selected : selected));
  name_layers(tower, layout, vision);
  const auto embedding = [&](std::string_view name) {
    return fmt::format("{}embeddings.{}", layout.tower, name);
  };
  vision.patches = affine(embedding(layout.patches));
  vision.class_token = embedding(layout.class_token);
  vision.positions = embedding(layout.positions);

  set_cell(keys, "downsample_ratio", 1 / keys.positive("downsample_ratio", 0.5), vision);
  vision.projector.norm = affine(std::string(layout.projector_norm));
  vision.projector.first = affine(std::string(layout.first));
  vision.projector.second = affine(std::string(layout.second));
  vision.tiling.max_tiles = 12;
  vision.tiling.mean = {0.485F, 0.456F, 0.406F};
  vision.tiling.deviation = {0.229F, 0.224F, 0.225F};
  vision.markup = {.row_token = "<IMG_CONTEXT>",
                   .opening = "<img>",
                   .overview = "{rows}",
                   .tile = "{rows}",
                   .closing = "</img>",
                   .after = "\n"};
  vision.stop_token = "<|im_end|>";
  return vision;
}

// The checkpoints' own template is not the one that the models were tuned with.
void read_prompt(const ConfigKeys& keys, bool adds_start, DecoderConfig& config) {
  const std::string name = keys.text("template", "");
  const bool newer = name == "internvl2_5";
  if (!newer && name != "internlm2-chat" && name != "Hermes-2")
    keys.refuse("template", "only internlm2-chat, Hermes-2 and internvl2_5 are supported");
  VisionConfig& vision = *config.vision;
  vision.default_system =
      keys.text("system_message", newer ? "你是书生·万象，英文名是InternVL，是由上海人工智能实验室、清华大学"
                                          "及多家合作单位联合开发的多模态大语言模型。"
                                        : "你是由上海人工智能实验室联合商汤科技开发的书生多模态大模型，英文名"
                                          "叫InternVL, 是一个有用无害的人工智能助手。");
  vision.chat_template =
      std::string(adds_start ? "{{ bos_token }}" : "") +
      "{% for message in messages %}"
      "{{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>" +
      (newer ? "\n" : "") +
      "' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";
  // The config gives the length of the language model before it was tuned on images. That was 4K for V1-5 and
  // 8K for InternVL2, whose 26B has the same config as V1-5.
  const bool like_first = name == "internlm2-chat" && vision.norms_queries();
  if (!newer) config.trained_length = std::min<std::int64_t>(config.trained_length, like_first ? 4096 : 8192);
}

}  // namespace

DecoderConfig read_internvl(const ConfigKeys& keys) {
  for (const char* adapter : {"use_backbone_lora", "use_llm_lora"}) {
    if (keys.number(adapter, 0) != 0) keys.refuse(adapter, "merge the adapter into the weights first");
  }
  DecoderConfig config = read_language_model(keys, "llm_config", "");
  move_tensors(config, "language_model.model.", "language_model.");
  VisionConfig& vision =
      config.vision.emplace(read_vision(keys, kOriginal, {3200, 25, 12800, 48, 224, 14, "gelu"}));
  vision.projector.by_columns = keys.text("ps_version", "v1") == "v1";

  TilingConfig& tiling = vision.tiling;
  if (keys.size("force_image_size", tiling.side, kMaxChannels) != tiling.side)
    keys.refuse("force_image_size", fmt::format("expected the tower's image_size, {}", tiling.side));
  tiling.min_tiles = keys.size("min_dynamic_patch", 1, kMostTiles);
  tiling.max_tiles =
      keys.flag("dynamic_image_size", false) ? keys.size("max_dynamic_patch", 6, kMostTiles) : 1;
  tiling.overview = keys.flag("use_thumbnail", false);
  // InternLM2's tokenizer puts a start token before every text, and Qwen's none.
  read_prompt(keys, config.layers.front().attention.layout == AttentionConfig::Layout::kGroupedByKvHead,
              config);
  return config;
}

DecoderConfig read_converted_internvl(const ConfigKeys& keys) {
  DecoderConfig config = read_language_model(keys, "text_config", "qwen2");
  move_tensors(config, "language_model.model.", "language_model.");
  config.other_prefixes = {{"model.language_model.", "language_model.model."},
                           {"lm_head.", "language_model.lm_head."},
                           {"model.", ""}};
  VisionConfig& vision =
      config.vision.emplace(read_vision(keys, kConverted, {1024, 16, 4096, 24, 448, 14, "gelu"}));

  if (keys.text("projector_hidden_act", "gelu") != "gelu")
    keys.refuse("projector_hidden_act", "only gelu is supported");
  if (keys.text("vision_feature_select_strategy", "default") != "default")
    keys.refuse("vision_feature_select_strategy", "only default is supported");
  const ConfigKeys tower = require_section(keys, "vision_config");
  if (!tower.flag("use_absolute_position_embeddings", true))
    tower.refuse("use_absolute_position_embeddings", "the tower needs them");
  if (!tower.flag("use_mean_pooling", true) && keys.number("vision_feature_layer", -1) == -1)
    vision.final_norm = affine("vision_tower.layernorm");
  return config;
}

}  // namespace longreach::models
