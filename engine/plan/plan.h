#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/attention/reach.h"
#include "engine/plan/job.h"
#include "engine/shares.h"
#include "memory/planner.h"
#include "models/decoder/weights.h"

namespace longreach {

// One rank's part of a plan. One that has no KV head in any layer has no tiers.
struct RankPlan {
  models::Shard shard;
  memory::PageLayout layout;       // Of the layers in which it has heads.
  memory::PageLayout tail_layout;  // Of a page that is being filled, which is in float16.
  std::int64_t device_bytes = 0;   // The size of its DeviceMemory.
  std::int64_t weights_bytes = 0;
  std::int64_t working_blocks = 0;
  memory::TierSizes tiers;

  Shares gpu;  // All 0 on the CPU.
  // The most that its card and the options allow.
  std::int64_t gpu_limit = 0;
  std::int64_t gpu_cache_limit = 0;

  bool holds_kv() const { return !layout.layers.empty(); }
  bool fits_gpu() const { return gpu.total() <= gpu_limit && gpu.cache() <= gpu_cache_limit; }
};

// How a process will use its machine. It is settled before anything large is allocated.
struct Plan {
  AttentionSettings settings;
  kernels::DType weight_type = kernels::DType::kInt8;
  kernels::DType kv_type = kernels::DType::kF16;
  std::int64_t pages = 0;
  std::int64_t batch = 1;
  bool keeps = false;  // Whether pages may stay in the store.
  // Whether the store has so much already that it may have them all. Then a full disk is no reason to refuse.
  bool may_be_stored = false;
  storage::StoreLimits store;
  bool shared = false;
  std::int64_t image_pixels = 0;

  std::vector<RankPlan> ranks;  // Those of other processes have only the least that can run.
  models::Slice local;          // The ranks of this process, to which the rest applies.
  Shares ram;
  std::int64_t ram_limit = 0;
  std::int64_t disk_bytes = 0;

  std::span<const RankPlan> local_ranks() const { return std::span(ranks).subspan(local.first, local.count); }
  // What a page takes in this process's store.
  std::int64_t kept_page_bytes() const;

  // Chains that are open together leave the room for spilling once, and not each.
  storage::StoreLimits chain_limits() const {
    return shared ? storage::StoreLimits{store.cap - store.spill, store.target} : store;
  }

  bool fits_gpu() const;
  bool fits_ram() const { return ram.total() <= ram_limit; }
  bool fits_disk() const { return disk_bytes <= store.cap || may_be_stored; }
  bool fits() const { return fits_gpu() && fits_ram() && fits_disk(); }
};

// A pure function. Where the job does not fit, the plan is the least that could run, and says so by fits().
// Its split depends on no RAM and no disk, so all processes come to the same. Throws std::invalid_argument
// for options that make no sense.
Plan make_plan(const Job& job);

// What one token takes of a GPU's cache, with its part of a sketch.
std::int64_t cached_token_bytes(const memory::PageLayout& layout);

// "f16", "int8" and so on.
const char* name_of(kernels::DType type);

}  // namespace longreach
