#pragma once

#include <optional>

#include "engine/attention/open_pages.h"
#include "engine/plan/plan.h"
#include "models/decoder/decoder.h"
#include "models/encoder/tower.h"

namespace longreach {

// Beside a decoder in int4, the tower is in int8.
models::TowerShape tower_shape(const models::DecoderConfig& config, kernels::DType weight_type,
                               models::Split split = {});

// A vision tower's weights and workspace on the device.
struct TowerMemory {
  TowerMemory(models::TowerShape share, const kernels::Footprint& device, kernels::Arena& weights_arena,
              kernels::Arena& arena);

  models::TowerShape shape;
  models::TowerWeights weights;
  models::Tower::Workspace workspace;
};

// All of one rank's device memory that belongs to no page and no context. The weights lie in memory of
// their own, where a later plan finds them again.
struct DeviceMemory {
  DeviceMemory(const models::DecoderConfig& config, const Plan& plan, const RankPlan& rank,
               const kernels::Footprint& device, std::byte* weights_start, kernels::Arena source);

  std::int64_t vision_bytes() const { return weights_arena.used() - weights_bytes; }
  // Of the decoder and the tower, which take turns.
  kernels::WorkLimits limits() const;

  kernels::Arena weights_arena;
  kernels::Arena arena;
  models::DecoderWeights weights;
  std::int64_t weights_bytes;
  std::optional<TowerMemory> tower;
  models::Decoder::Workspace activations;
  AttentionSpace attention;
  OpenPages open_pages;
  std::int32_t* not_finite;                             // Of those.
  kernels::MatrixView<kernels::BestOfGroup> likeliest;  // For each row of logits.
};

}  // namespace longreach
