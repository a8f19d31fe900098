#pragma once

#include <cstdint>

#include "engine/attention_space.h"
#include "engine/options.h"
#include "memory/tiers.h"
#include "models/decoder/decoder.h"

namespace longreach {

// How a run will use the machine. It is settled before anything large is allocated.
struct Plan {
  AttentionSettings settings;
  kernels::DType weight_type = kernels::DType::kInt8;
  memory::PageLayout layout;
  std::int64_t pages = 0;
  std::int64_t device_bytes = 0;  // The size of a DeviceMemory.
  memory::TierSizes tiers;
  storage::StoreLimits store;
};

// All the device memory that belongs to no page and no context.
struct DeviceMemory {
  DeviceMemory(const models::DecoderConfig& config, const Plan& plan, const kernels::Device& device,
               kernels::Arena source);

  kernels::Arena arena;
  models::DecoderWeights weights;
  std::int64_t weights_bytes;
  models::Decoder::Workspace activations;
  AttentionSpace attention;
  std::byte* sketches;  // Of the page that has just been filled.
};

// Plans for contexts of `tokens` tokens in all, on what this machine has free, for a checkpoint whose
// matrices are `stored_type`. Throws memory::CapacityError or std::invalid_argument.
Plan make_plan(const models::DecoderConfig& config, kernels::DType stored_type, const EngineOptions& options,
               std::int64_t tokens, const kernels::Device& device);

}  // namespace longreach
