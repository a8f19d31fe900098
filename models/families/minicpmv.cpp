#include <fmt/core.h>

#include "models/families/vision_family.h"

namespace longreach::models {
namespace {

ProjectorConfig read_resampler(const ConfigKeys& keys, std::int64_t hidden_size) {
  if (hidden_size % ResamplerConfig::kHeadDim != 0)
    keys.refuse("hidden_size",
                fmt::format("the resampler needs a multiple of {}", ResamplerConfig::kHeadDim));
  return {.norm_epsilon = 1e-6F,
          .first = affine("resampler.kv_proj", false),
          .resampler = {.queries = keys.size("query_num", 64, kernels::kPageTokens),
                        .query = "resampler.query",
                        .query_norm = affine("resampler.ln_q"),
                        .key_norm = affine("resampler.ln_kv"),
                        .query_key_value = {"resampler.attn.in_proj_weight", "resampler.attn.in_proj_bias"},
                        .output = affine("resampler.attn.out_proj"),
                        .output_norm = affine("resampler.ln_post"),
                        .projection = "resampler.proj"}};
}

}  // namespace

// MiniCPM-V-2.6: SigLIP on slices of any shape, a resampler, and Qwen2, whose keys are at the top.
DecoderConfig read_minicpmv(const ConfigKeys& keys) {
  if (keys.number("version", 0) != 2.6) keys.refuse("version", "only MiniCPM-V-2.6 is supported");
  DecoderConfig config = read_qwen2(keys);
  move_tensors(config, "llm.model.", "llm.");

  VisionConfig& vision = config.vision.emplace(read_siglip(
      require_section(keys, "vision_config"), {768, 12, 3072, 12, 224, 16, "gelu_pytorch_tanh"}, "vpm."));
  if (keys.flag("drop_vision_last_layer", true)) vision.layers.pop_back();
  vision.projector = read_resampler(keys, config.hidden_size);

  TilingConfig& tiling = vision.tiling;
  tiling.rule = TilingConfig::Rule::kSlices;
  tiling.side = keys.size("image_size", 448, tiling.side);
  if (tiling.side % tiling.patch != 0) keys.refuse("image_size", "expected whole patches");
  const ConfigKeys slicing = keys.section("slice_config").value_or(keys);
  tiling.splits = keys.flag("slice_mode", true);
  if (tiling.splits) tiling.max_tiles = slicing.size("max_slice_nums", 9, kMostTiles);
  vision.markup = {.row_token = "<unk>",
                   .opening = keys.flag("use_image_id", true) ? "<image_id>{image}</image_id>" : "",
                   .overview = "<image>{rows}</image>",
                   .tile = "<slice>{rows}</slice>",
                   .between_rows = "\n",
                   .before = "\n",
                   .after = "\n"};
  vision.stop_token = "<|endoftext|>";
  return config;
}

}  // namespace longreach::models
