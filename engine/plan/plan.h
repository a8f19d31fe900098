#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/attention/reach.h"
#include "engine/forecast.h"
#include "engine/options.h"
#include "engine/shares.h"
#include "kernels/device.h"
#include "memory/planner.h"
#include "models/decoder/config.h"
#include "models/decoder/weights.h"

namespace longreach {

// What there is to plan with, in bytes.
struct Machine {
  std::int64_t resident_bytes = 0;  // Of the process, before the plan's own.
  std::int64_t free_ram_bytes = 0;
  std::int64_t free_disk_bytes = 0;
  std::int64_t store_bytes = 0;      // What the store holds already.
  std::vector<kernels::Card> cards;  // One for each rank, in any process. None for a run on the CPU.
  std::vector<std::int64_t>
      claimed_gpu_bytes;  // Of each card, by the process's other engines. It may be empty.

  void set_resident(std::int64_t bytes) { free_ram_bytes -= bytes - std::exchange(resident_bytes, bytes); }
};

// This machine just now, with the cards that the run is to use. Its RAM is shared with the cluster's other
// processes on it.
Machine this_machine(const EngineOptions& options, std::vector<kernels::Card> cards);

// The ranks that the options ask for, if they say. Throws std::invalid_argument.
std::optional<int> asked_ranks(const EngineOptions& options);

// The threads of each of this process's ranks on the CPU. Throws std::invalid_argument.
int thread_count(const EngineOptions& options);

// All that a plan follows from. What it points to must outlive it.
struct Job {
  const models::DecoderConfig* config = nullptr;
  kernels::DType stored_type = kernels::DType::kBF16;  // Of the checkpoint's matrices.
  EngineOptions options;
  std::int64_t tokens = 0;  // Of all contexts together.
  const kernels::Footprint* device = nullptr;
  Machine machine;
  std::optional<int> only_rank;  // Set if the others are in other processes.

  bool on_gpu() const { return !machine.cards.empty(); }
  int ranks() const {
    return on_gpu() ? static_cast<int>(machine.cards.size()) : asked_ranks(options).value_or(1);
  }
};

// The most that a job may take of a card.
std::int64_t gpu_limit(const GpuOptions& options, const kernels::Card& card);

// One rank's part of a plan. One that has no KV head in any layer has no tiers.
struct RankPlan {
  models::Shard shard;
  memory::PageLayout layout;       // Of the layers in which it has heads.
  memory::PageLayout tail_layout;  // Of a page that is being filled, which is in float16.
  // The three parts of its DeviceMemory.
  std::int64_t weights_bytes = 0;
  std::int64_t vision_bytes = 0;
  std::int64_t workspace_bytes = 0;
  std::int64_t idle_bytes = 0;   // Of the weights, which one token does not read.
  std::int64_t state_bytes = 0;  // What it needs beside its pages to go on with a sequence.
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
  std::int64_t batch_pages = 0;   // Of `pages`, for each context of the batch but the first.
  std::int64_t draft_tokens = 0;  // The most in one draft.
  std::int64_t chunk_pages = 1;   // The most that one pass ingests. It changes no result.
  std::int64_t state_pages = 0;   // Between stored states. 0 for a model that has none.
  std::int64_t recent_pages = 0;  // The slots of RecentPages.
  bool keeps = false;             // Whether pages may stay in the store.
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
  // How many the output layer takes at once.
  std::int64_t logit_rows() const { return std::max(batch, draft_tokens + 1); }
  // What a page takes in this process's store, with its share of the states.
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
// The same for a model's weights, which may be a checkpoint's own codes, such as "Q4_K_M".
std::string weights_name(const models::DecoderConfig& config, const Plan& plan);

// Two lines on a job whose plan does not fit: what is short, and what to do. Options are named only once a
// plan with all of them has been seen to fit.
std::string refusal_of(const Job& job);

// The job's plan. Throws memory::CapacityError with its refusal, unless it fits.
Plan require_plan(const Job& job);

// For a context of job.tokens, which must be at least one.
Forecast::Traffic traffic_of(const Job& job, const Plan& plan);

}  // namespace longreach
