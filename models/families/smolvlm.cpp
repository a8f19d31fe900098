#include "models/families/vision_family.h"

namespace longreach::models {

// SmolVLM, and Idefics3 whose classes it uses: SigLIP, one matrix, and Llama.
DecoderConfig read_smolvlm(const ConfigKeys& keys) {
  DecoderConfig config = read_language_model(keys, "text_config", "llama");
  config.head_tensor =
      keys.flag("tie_word_embeddings", false) ? config.embedding_tensor : config.own_head_tensor;
  move_tensors(config, "model.text_model.", "");

  VisionConfig& vision = config.vision.emplace(read_siglip(require_section(keys, "vision_config"),
                                                           {1152, 16, 3072, 12, 224, 32, "gelu_pytorch_tanh"},
                                                           "model.vision_model."));
  set_cell(keys, "scale_factor", keys.positive("scale_factor", 2), vision);
  vision.projector.first = affine("model.connector.modality_projection.proj", false);
  vision.tiling.rule = TilingConfig::Rule::kLongestEdge;
  vision.tiling.max_tiles = 16;
  vision.tiling.filter = Filter::kLanczos;
  vision.markup = {.row_token = "<image>",
                   .overview = "<fake_token_around_image><global-img>{rows}",
                   .tile = "<fake_token_around_image><row_{row}_col_{column}>{rows}",
                   .between_rows = "\n",
                   .after_grid = "\n\n",
                   .closing = "<fake_token_around_image>",
                   .eats_space = true};
  vision.content_as_parts = true;
  vision.stop_token = "<end_of_utterance>";
  return config;
}

}  // namespace longreach::models
