#pragma once

#include <functional>
#include <vector>

#include "kernels/arena.h"
#include "models/checkpoint/vision_config.h"
#include "models/decoder/weights.h"

namespace longreach::models {

// What a tower lacks is null.
struct Norm {
  float* gain = nullptr;
  float* bias = nullptr;
};

// A rank has some of its outputs, with their biases, or else some of its inputs and the whole bias.
struct Linear {
  kernels::Weights matrix;
  float* bias = nullptr;
  std::int64_t first_input = 0;
};

struct VisionLayerWeights {
  Norm attention_norm;
  Linear query, key, value;
  Norm query_norm, key_norm;
  Linear output;
  float* attention_scale = nullptr;
  Norm mlp_norm;
  Linear up, down;
  float* mlp_scale = nullptr;
};

struct ResamplerWeights {
  float* learned_queries = nullptr;
  Norm query_norm, key_norm;
  Linear query, key, value, output;
  Norm output_norm;
  Linear projection;
};

// Where a rank's weights of a tower lie on its device. The arena that they were placed in owns the memory.
struct TowerWeights {
  Linear patches;
  float* class_token = nullptr;
  kernels::Weights positions;
  std::vector<VisionLayerWeights> layers;
  Norm final_norm;
  Norm projector_norm;
  Linear first, second;
  ResamplerWeights resampler;
};

// One rank's share of a tower for a decoder of `decoder_width`, whose matrices are of `type`. Only the norms,
// the positions and the patches' embedding are on every rank. The config must outlive it.
struct TowerShape {
  const VisionConfig& config;
  std::int64_t decoder_width;
  kernels::DType type;
  Split split;

  // Of the whole tower. Heads are padded with zeros to a size that the kernels take.
  kernels::HeadShape heads() const {
    return {config.heads, config.heads,
            kernels::round_up(config.width / config.heads, kernels::kHeadDimStep)};
  }
  kernels::HeadShape resampler_heads() const {
    const std::int64_t count =
        config.projector.resampler.queries > 0 ? decoder_width / ResamplerConfig::kHeadDim : 0;
    return {count, count, ResamplerConfig::kHeadDim};
  }
  std::int64_t patch_inputs() const { return 3 * config.tiling.patch * config.tiling.patch; }
  std::int64_t cell_width() const { return config.width * config.projector.cell * config.projector.cell; }
};

TowerWeights place_tower(const TowerShape& shape, const kernels::Footprint& device, kernels::Arena& arena);

// Throws ModelError if a tensor is missing or has the wrong shape.
void check_tower(const TowerShape& shape, const TensorFiles& tensors);

// As load_weights. `start` is where the arena stood when the tower was placed.
void load_tower(const TowerShape& shape, const TensorFiles& tensors, std::byte* start,
                kernels::Device& device, const std::function<void(const Loaded&)>& report);

}  // namespace longreach::models
