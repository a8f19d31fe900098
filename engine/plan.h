#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "engine/attention_space.h"
#include "engine/options.h"
#include "engine/shares.h"
#include "memory/planner.h"
#include "models/decoder/decoder.h"
#include "models/vision/tower.h"

namespace longreach {

// What there is to plan with, in bytes.
struct Machine {
  std::int64_t resident_bytes = 0;  // Of the process, before the plan's own.
  std::int64_t free_ram_bytes = 0;
  std::int64_t free_disk_bytes = 0;
  std::int64_t store_bytes = 0;       // What the store holds already.
  std::optional<kernels::Card> card;  // Set for a run on a GPU.
};

// This machine just now, with the card that the run is to use, if any.
Machine this_machine(const EngineOptions& options, std::optional<kernels::Card> card);

// The threads of a run on the CPU. Throws std::invalid_argument.
int thread_count(const EngineOptions& options);

// All that a plan follows from. What it points to must outlive it.
struct Job {
  const models::DecoderConfig* config = nullptr;
  kernels::DType stored_type = kernels::DType::kBF16;  // Of the checkpoint's matrices.
  EngineOptions options;
  std::int64_t tokens = 0;  // Of all contexts together.
  const kernels::Footprint* device = nullptr;
  Machine machine;
};

// How a run will use the machine. It is settled before anything large is allocated.
struct Plan {
  AttentionSettings settings;
  kernels::DType weight_type = kernels::DType::kInt8;
  kernels::DType kv_type = kernels::DType::kF16;
  memory::PageLayout layout;
  memory::PageLayout tail_layout;  // Of a page that is being filled, which is in float16.
  std::int64_t pages = 0;
  std::int64_t batch = 1;
  std::int64_t device_bytes = 0;  // The size of a DeviceMemory.
  std::int64_t working_blocks = 0;
  memory::TierSizes tiers;
  storage::StoreLimits store;
  bool shared = false;
  std::int64_t image_pixels = 0;

  Shares gpu;  // All 0 on the CPU.
  Shares ram;
  // The most that the machine and the options allow.
  std::int64_t gpu_limit = 0;
  std::int64_t gpu_cache_limit = 0;
  std::int64_t ram_limit = 0;

  // Chains that are open together leave the room for spilling once, and not each.
  storage::StoreLimits chain_limits() const {
    return shared ? storage::StoreLimits{store.cap - store.spill, store.target - store.spill} : store;
  }

  bool fits_gpu() const { return gpu.total() <= gpu_limit && gpu.cache() <= gpu_cache_limit; }
  bool fits_ram() const { return ram.total() <= ram_limit; }
  bool fits_disk() const { return tiers.disk_bytes() <= store.cap; }
  bool fits() const { return fits_gpu() && fits_ram() && fits_disk(); }
};

// A vision tower's weights and workspace on the device.
struct TowerMemory {
  TowerMemory(const models::DecoderConfig& config, const Plan& plan, const kernels::Footprint& device,
              kernels::Arena& arena);

  models::TowerShape shape;
  std::int64_t offset;  // In the arena.
  models::TowerWeights weights;
  std::int64_t weights_bytes;
  models::Tower::Workspace workspace;
};

// All the device memory that belongs to no page and no context.
struct DeviceMemory {
  DeviceMemory(const models::DecoderConfig& config, const Plan& plan, const kernels::Footprint& device,
               kernels::Arena source);

  std::span<std::byte> weights_memory() const {
    return {arena.start(), static_cast<std::size_t>(weights_bytes + vision_bytes())};
  }
  std::int64_t vision_bytes() const { return tower ? tower->weights_bytes : 0; }
  // Of the decoder and the tower, which take turns.
  kernels::WorkLimits limits() const;

  kernels::Arena arena;
  models::DecoderWeights weights;
  std::int64_t weights_bytes;
  std::optional<TowerMemory> tower;
  models::Decoder::Workspace activations;
  AttentionSpace attention;
  // Of the page that has just been filled.
  std::byte* sketches;
  std::byte* quantized_blocks;
  std::int32_t* not_finite;
};

// Beside a decoder in int4, the tower is in int8.
models::TowerShape tower_shape(const models::DecoderConfig& config, kernels::DType weight_type);

// A pure function. Where the job does not fit, the plan is the least that could run, and says so by fits().
// Throws std::invalid_argument for options that make no sense.
Plan make_plan(const Job& job);

// What one token takes of a GPU's cache, with its part of a sketch.
std::int64_t cached_token_bytes(const memory::PageLayout& layout);

// "f16", "int8" and so on.
const char* name_of(kernels::DType type);

}  // namespace longreach
