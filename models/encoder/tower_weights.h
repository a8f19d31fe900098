#pragma once

#include <optional>
#include <vector>

#include "models/encoder/vision_config.h"
#include "models/layers/loader.h"

namespace longreach::models {

// One rank's share of a tower for a decoder whose hidden size is `output_size`, whose matrices are of `type`.
// Only the norms, the positions and the patches' embedding are on every rank. The config must outlive it.
struct TowerShape {
  const VisionConfig& config;
  std::int64_t output_size;
  kernels::DType type;
  Split split;

  // Of the whole tower, padded.
  kernels::HeadShape heads() const {
    return padded_heads({config.heads, config.heads, config.hidden_size / config.heads});
  }
  kernels::HeadShape resampler_heads() const {
    const std::int64_t count =
        config.projector.resampler.queries > 0 ? output_size / ResamplerConfig::kHeadDim : 0;
    return {count, count, ResamplerConfig::kHeadDim};
  }
  std::int64_t patch_inputs() const { return 3 * config.tiling.patch * config.tiling.patch; }
  std::int64_t cell_size() const {
    return config.hidden_size * config.projector.cell * config.projector.cell;
  }
};

// What a tower's rows depend on of its config. The hash of the weights shows its sizes and which tensors it
// has, and the tiling is the image's own.
Fingerprint fingerprint_of(const VisionConfig& config);

// Its queries and keys come of different rows, so it is no Attention.
struct Resampler {
  Resampler(WeightBuilder& builder, const ProjectorConfig& projector, std::int64_t size);

  float* learned_queries;
  Norm query_norm, key_norm;
  Linear query, key, value, output;
  std::optional<Norm> output_norm;  // Always set.
  Linear projection;
};

// One rank's weights of a tower. What the tower lacks is null, or not set.
struct TowerWeights {
  // Without a device and an arena, they are only listed.
  explicit TowerWeights(const TowerShape& shape, const kernels::Footprint* device = nullptr,
                        kernels::Arena* arena = nullptr);

  TensorList tensors{.chunks = TensorList::Chunks::kByElements};
  Linear patches;
  float* class_token = nullptr;
  kernels::Weights positions;
  std::vector<Layer> layers;
  std::optional<Norm> final_norm;
  std::optional<Norm> projector_norm;
  // The projector is one of these two.
  std::optional<Linear> linear;
  std::optional<Mlp> mlp;
  std::optional<Resampler> resampler;  // It follows `linear`.
};

}  // namespace longreach::models
