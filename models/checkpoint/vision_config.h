#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/device.h"
#include "models/vision/pixels.h"

// The vision tower of every family, as data: a transformer over the patches of one tile, and a projector that
// makes rows for the decoder of its output. A tensor with an empty name is not there.
namespace longreach::models {

// The names of a norm's gain or of a matrix, and of its bias.
struct AffineTensors {
  std::string weight, bias;
};

// As PyTorch names them.
inline AffineTensors affine(const std::string& module, bool biased = true) {
  return {module + ".weight", biased ? module + ".bias" : ""};
}

struct VisionLayerTensors {
  AffineTensors attention_norm;                // A norm without a bias is an RMS norm.
  std::vector<AffineTensors> query_key_value;  // Three, or one that stacks them.
  AffineTensors query_norm, key_norm;          // Over all the heads together.
  AffineTensors output;
  std::string attention_scale;  // Multiplies what attention adds, channel by channel.
  AffineTensors mlp_norm, up, down;
  std::string mlp_scale;
};

// Learned queries that attend to a tile's patches, with the sines and cosines of their places on the keys.
struct ResamplerConfig {
  static constexpr std::int64_t kHeadDim = 128;

  std::int64_t queries = 0;  // With 0, there is no resampler.
  std::string query;
  AffineTensors query_norm, key_norm, query_key_value, output, output_norm;
  std::string projection;  // It alone lies as [input][output].
};

// Joins cells of `cell` x `cell` patches into one row each, norms it, and multiplies it by `first`. There
// follows a GELU and `second`, or else the resampler.
struct ProjectorConfig {
  std::int64_t cell = 1;
  bool by_columns = false;  // Whether the cells are counted down the columns, and not along the rows.
  float norm_epsilon = 1e-5F;
  AffineTensors norm, first, second;
  ResamplerConfig resampler;
};

enum class Filter { kBicubic, kLanczos };

// How an image is cut into tiles: models/vision/tiling.cpp has the rules.
struct TilingConfig {
  enum class Rule { kNearestGrid, kSlices, kLongestEdge };

  Rule rule = Rule::kNearestGrid;
  std::int64_t side = 0;  // Of a tile in pixels. A slice has about the area of such a square.
  std::int64_t patch = 0;
  std::int64_t min_tiles = 1;
  std::int64_t max_tiles = 1;
  bool overview = true;  // Whether several tiles come with one of the whole image.
  Filter filter = Filter::kBicubic;
  std::array<float, 3> mean{0.5F, 0.5F, 0.5F};
  std::array<float, 3> deviation{0.5F, 0.5F, 0.5F};
  std::int64_t unsplit_edge = 0;  // If set, an image of one tile is first given this longest edge.
  bool splits = true;             // Unless MiniCPM-V's slice_mode is off. Then max_tiles is 1.
};

// How an image stands in a prompt. These are formats for fmt, in which {rows} is a tile's rows, {row} and
// {column} are its place from 1, and {image} counts a prompt's images from 0.
struct ImageMarkup {
  std::string row_token;  // The control token whose embeddings are replaced.
  std::string opening, overview, tile, between_rows, after_grid, closing;
  std::string before, after;  // What parts an image from a message's text.
  bool eats_space = false;    // Whether the template's space before a message goes, if an image starts that.
};

struct VisionConfig {
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t mlp_width = 0;
  float norm_epsilon = 0;
  kernels::Gelu activation = kernels::Gelu::kErf;
  std::int64_t position_side = 0;  // The table of positions is for a square of this many patches a side.

  AffineTensors patches;
  std::string class_token;  // With one, the table of positions has its row first, and is a batch of one.
  std::string positions;
  std::vector<VisionLayerTensors> layers;
  AffineTensors final_norm;
  ProjectorConfig projector;

  TilingConfig tiling;
  ImageMarkup markup;
  // The authors' prompt, in Jinja, where the checkpoint's own template is not that.
  std::string chat_template;
  std::string default_system;
  bool content_as_parts = false;  // Whether the template takes a message's content as a list.
  std::string stop_token;         // One that ends an answer, though the config does not say so.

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
