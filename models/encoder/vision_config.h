#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/layers/layer.h"
#include "models/vision/tiling.h"

// The vision tower of every family, as data: a transformer over the patches of one tile, and a projector that
// makes rows for the decoder of its output. A tensor with an empty name is not there.
namespace longreach::models {

// Learned queries that attend to a tile's patches, with the sines and cosines of their places on the keys.
struct ResamplerConfig {
  static constexpr std::int64_t kHeadDim = 128;

  std::int64_t queries = 0;  // With 0, there is no resampler.
  std::string query;
  TensorNames query_norm, key_norm, query_key_value, output, output_norm;
  std::string projection;  // It alone lies as [input][output].
};

// Joins cells of `cell` x `cell` patches into one row each, norms it, and multiplies it by `first`. There
// follows a GELU and `second`, or else the resampler.
struct ProjectorConfig {
  std::int64_t cell = 1;
  bool by_columns = false;  // Whether the cells are counted down the columns, and not along the rows.
  float norm_epsilon = 1e-5F;
  TensorNames norm, first, second;
  ResamplerConfig resampler;
};

struct VisionConfig {
  std::int64_t hidden_size = 0;
  std::int64_t heads = 0;
  std::int64_t intermediate_size = 0;
  float norm_epsilon = 0;
  kernels::Gelu activation = kernels::Gelu::kErf;
  std::int64_t position_side = 0;  // The table of positions is for a square of this many patches a side.

  TensorNames patches;
  std::string class_token;  // With one, the table of positions has its row first, and is a batch of one.
  std::string positions;
  std::string layer_prefix;         // What the names of the layers' tensors have before the layer's number.
  std::vector<LayerConfig> layers;  // All of the sizes above.
  TensorNames final_norm;
  ProjectorConfig projector;

  TilingConfig tiling;
  ImageMarkup markup;
  // The authors' prompt, in Jinja, where the checkpoint's own template is not that.
  std::string chat_template;
  std::string default_system;
  bool content_as_parts = false;  // Whether the template takes a message's content as a list.
  std::string stop_token;         // One that ends an answer, though the config does not say so.

  bool norms_queries() const { return !layers.empty() && !layers.front().attention.query_norm.empty(); }
  // The rows that one tile gives the decoder.
  std::int64_t tile_rows() const {
    const std::int64_t cells = tiling.side / tiling.patch / projector.cell;
    return projector.resampler.queries > 0 ? projector.resampler.queries : cells * cells;
  }
  // Rounding a slice's sides to whole patches can add half to a thin one.
  std::int64_t most_patches() const {
    const std::int64_t square = tiling.side / tiling.patch * (tiling.side / tiling.patch);
    return tiling.rule == TilingConfig::Rule::kSlices ? square * 3 / 2 : square;
  }
};

}  // namespace longreach::models
