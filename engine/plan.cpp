#include "engine/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "engine/vision/eye.h"
#include "memory/machine.h"
#include "storage/store.h"

namespace longreach {
namespace {

using kernels::DType;
using kernels::kPageTokens;

// A document, and a question or its passages.
constexpr std::int64_t kContexts = 2;
// The page that each is filling, and one more to repair a page in. A batch has one for each further context.
constexpr std::int64_t kTails = kContexts + 1;
// Library code not yet paged in, the heap's slack, and the short lists of a step.
constexpr std::int64_t kReserveBytes = 24 << 20;
// RocksDB's code and buffers, and the thread that commits pages.
constexpr std::int64_t kStoreBytes = 16 << 20;
// A context's page handles and two copies of its tokens, and a question's heat, ranks and matched words, in
// vectors that grow.
constexpr std::int64_t kBookkeepingBytesPerPage = 40 * kPageTokens;

// Unless told otherwise, leave a fifth of the free RAM and disk to the rest of the machine.
std::int64_t share_of(std::int64_t free) { return free / 5 * 4; }

std::int64_t times(double share, std::int64_t bytes) {
  return static_cast<std::int64_t>(share * static_cast<double>(bytes));
}

void require_sense(const Job& job) {
  if (job.options.kept_tokens < 0 || job.options.kept_tokens > job.tokens)
    throw std::invalid_argument("The kept tokens must be among those that the engine is planned for.");
  if (job.options.batch < 1 || job.options.batch > kLargestBatch)
    throw std::invalid_argument(fmt::format("--max-batch-size must be from 1 to {}.", kLargestBatch));
  for (const std::optional<double>& share : {job.options.gpu.total_share, job.options.gpu.cache_share}) {
    if (share && !(*share > 0 && *share <= 1))
      throw std::invalid_argument("A share of the GPU's memory must be above 0, and at most 1.");
  }
}

DType weight_type_of(const Job& job) {
  switch (job.options.weights) {
    case WeightFormat::kOriginal:
      return job.stored_type;
    case WeightFormat::kInt8:
      return DType::kInt8;
    case WeightFormat::kInt4:
      return DType::kInt4;
    case WeightFormat::kF16:
      return DType::kF16;
    case WeightFormat::kBF16:
      return DType::kBF16;
    case WeightFormat::kF32:
      return DType::kF32;
    case WeightFormat::kAuto:
      break;
  }
  if (const auto& quantization = job.config->quantization)
    return quantization->fits_int4 ? DType::kInt4 : DType::kInt8;
  return job.device->fastest_weights();
}

DType kv_type_of(const Job& job) {
  switch (job.options.kv) {
    case KvFormat::kF16:
      return DType::kF16;
    case KvFormat::kInt8:
      return DType::kInt8;
    case KvFormat::kInt4:
      return DType::kInt4;
    case KvFormat::kAuto:
      break;
  }
  // Whoever asks for exact weights wants exact results.
  return is_quantized(weight_type_of(job)) ? job.device->fastest_kv() : DType::kF16;
}

// A cap is a limit: it gives no right to disk that is not there. Without one, old contexts make way once the
// store has its share, but a new one is refused only for want of free space.
storage::StoreLimits limits_of(const Job& job) {
  const std::int64_t free = job.machine.free_disk_bytes;
  const std::int64_t used = job.options.kept_tokens >= kPageTokens ? job.machine.store_bytes : 0;
  if (!job.options.disk_bytes) return {.cap = used + share_of(free), .target = share_of(used + free)};
  const std::int64_t cap = std::min(*job.options.disk_bytes, used + free);
  return {.cap = cap, .target = cap};
}

memory::PageLayout layout_of(const models::DecoderConfig& config, DType type) {
  memory::PageLayout layout;
  for (const models::LayerConfig& layer : config.layers) {
    layout.layers.push_back({layer.heads.kv_heads, kernels::block_bytes(layer.heads.dim, type),
                             kernels::sketch_bytes(layer.heads.dim)});
  }
  return layout;
}

std::int64_t batch_pages(const EngineOptions& options) {
  return kernels::ceil_div(options.batch_tokens, kPageTokens);
}

memory::Demand demand_of(const Plan& plan, const AttentionSpace& space, const EngineOptions& options) {
  memory::Demand demand{
      .layout = plan.layout, .pages = plan.pages, .kept_pages = options.kept_tokens / kPageTokens};
  for (const memory::LayerLayout& layer : plan.layout.layers) {
    demand.pinned_blocks =
        std::max(demand.pinned_blocks, layer.kv_heads * (space.window_blocks + 2 * space.batch_blocks));
    demand.working_blocks += layer.kv_heads * (space.window_blocks + space.batch_blocks);
  }
  demand.working_blocks +=
      (plan.batch - 1) * std::min(demand.working_blocks, batch_pages(options) * plan.layout.block_count());
  return demand;
}

// Sets the GPU's limits in `plan`, and returns the room for its pools. Whatever the options say, the pools
// get only what the weights and the workspace leave.
std::int64_t limit_gpu(const GpuOptions& options, const kernels::Card& card, Plan& plan) {
  plan.gpu_limit = std::min({card.free_bytes, options.memory_bytes.value_or(card.free_bytes),
                             times(options.total_share.value_or(1), card.total_bytes)});
  const std::int64_t after_weights =
      std::max<std::int64_t>(0, card.free_bytes - plan.gpu.overhead - plan.gpu.weights - plan.gpu.vision);
  plan.gpu_cache_limit = options.cache_share ? times(*options.cache_share, after_weights) : card.total_bytes;
  if (options.cache_tokens) {
    const std::int64_t each = cached_token_bytes(plan.layout);
    plan.gpu_cache_limit =
        std::min(plan.gpu_cache_limit, std::min(*options.cache_tokens, card.total_bytes / each) * each);
  }
  // By default the pools leave a tenth to others, though the least that can run may take it.
  const std::int64_t wanted = options.limits_memory() ? plan.gpu_limit : plan.gpu_limit / 10 * 9;
  return std::min(wanted - plan.gpu.total(), plan.gpu_cache_limit);
}

void add_pools(Shares& shares, std::int64_t blocks, std::int64_t sketches, std::int64_t attended,
               memory::SlotBytes slot) {
  shares.attended = std::min(blocks, attended) * slot.block;
  shares.sketches = sketches * slot.sketch;
  shares.far_blocks = blocks * slot.block - shares.attended;
}

Plan plan_for_batch(const Job& job, std::int64_t batch) {
  const auto& [config, stored_type, options, tokens, device, machine] = job;
  Plan plan{
      .settings = settle(options.attention, config->trained_length),
      .weight_type = weight_type_of(job),
      .kv_type = kv_type_of(job),
      .layout = layout_of(*config, kv_type_of(job)),
      .tail_layout = layout_of(*config, DType::kF16),
      .pages = tokens / kPageTokens + kContexts + (batch - 1) * batch_pages(options),
      .batch = batch,
      .store = limits_of(job),
      .shared = options.shared,
      .image_pixels = std::clamp<std::int64_t>(options.image_pixels, 0, kMostPixels),
  };
  const DeviceMemory counted(*config, plan, *device, {});
  plan.device_bytes = counted.arena.used();
  memory::Demand demand = demand_of(plan, counted.attention, options);
  // Ingest selects only within the trained length.
  if (options.one_search && !machine.card)
    demand.rescanned_pages = kernels::ceil_div(plan.settings.trained_length, kPageTokens);
  plan.working_blocks = demand.working_blocks;

  plan.ram.overhead = machine.resident_bytes + kReserveBytes + options.later_ram_bytes +
                      device->overhead().ram_later + (demand.kept_pages > 0 ? kStoreBytes : 0);
  plan.ram.workspace =
      models::load_buffer_bytes(*config) + config->vocabulary * 4 + plan.pages * kBookkeepingBytesPerPage;
  if (counted.tower)
    plan.ram.workspace += Eye::ram_bytes(counted.tower->shape, counted.tower->workspace, plan.image_pixels);
  Shares& computing = machine.card ? plan.gpu : plan.ram;
  computing.weights = counted.weights_bytes;
  computing.vision = counted.vision_bytes();
  computing.workspace += device->allocated_bytes(plan.device_bytes) - computing.weights - computing.vision +
                         device->scratch_bytes(counted.limits()) +
                         (kTails + batch - 1) * device->allocated_bytes(plan.tail_layout.blocks_bytes());

  memory::Room room{.may_thrash = options.cache_bytes.has_value()};
  if (machine.card) {
    plan.gpu.overhead = device->overhead().on_device;
    plan.gpu.workspace += 2 * device->allocated_bytes(1);  // By which its two pools may be rounded up.
    room.device_bytes = limit_gpu(options.gpu, *machine.card, plan);
  }
  plan.ram_limit =
      std::min(options.ram_bytes.value_or(machine.resident_bytes + share_of(machine.free_ram_bytes)),
               machine.resident_bytes + machine.free_ram_bytes);
  room.ram_bytes = std::min(plan.ram_limit - plan.ram.total(), options.cache_bytes.value_or(plan.ram_limit));

  plan.tiers = memory::plan_tiers(demand, room);
  plan.tiers.lazy = options.shared;
  const memory::TierSizes& tiers = plan.tiers;
  plan.store.spill = tiers.spill_bytes;
  add_pools(plan.gpu, tiers.device.blocks, tiers.device.sketches, demand.working_blocks,
            memory::device_slot_bytes(plan.layout));
  add_pools(plan.ram, tiers.block_slots, tiers.sketch_slots,
            tiers.device.blocks >= demand.working_blocks || tiers.device.hold_all ? 0 : demand.working_blocks,
            memory::host_slot_bytes(plan.layout));
  plan.ram.workspace += memory::tier_ram_bytes(plan.layout, tiers, plan.pages) - plan.ram.cache();
  return plan;
}

}  // namespace

Machine this_machine(const EngineOptions& options, std::optional<kernels::Card> card) {
  const std::int64_t stored =
      options.kept_tokens >= kPageTokens ? storage::Store(options.store, {}).disk_bytes() : 0;
  return {memory::resident_bytes(), memory::available_ram(), memory::free_disk(options.store), stored,
          std::move(card)};
}

int thread_count(const EngineOptions& options) {
  constexpr int kMost = 1024;
  const int threads = options.threads.value_or(std::min(memory::usable_cores(), kMost));
  if (threads >= 1 && threads <= kMost) return threads;
  throw std::invalid_argument(fmt::format("--threads must be from 1 to {}, not {}.", kMost, threads));
}

models::TowerShape tower_shape(const models::DecoderConfig& config, DType weight_type) {
  return {*config.vision, config.width, weight_type == DType::kInt4 ? DType::kInt8 : weight_type};
}

TowerMemory::TowerMemory(const models::DecoderConfig& config, const Plan& plan,
                         const kernels::Footprint& device, kernels::Arena& arena)
    : shape(tower_shape(config, plan.weight_type)),
      offset(arena.used()),
      weights(models::place_tower(shape, device, arena)),
      weights_bytes(arena.used() - offset),
      workspace(shape, arena) {}

DeviceMemory::DeviceMemory(const models::DecoderConfig& config, const Plan& plan,
                           const kernels::Footprint& device, kernels::Arena source)
    : arena(std::move(source)),
      weights(models::place_weights(config, plan.weight_type, device, arena)),
      weights_bytes(arena.used()),
      tower(config.vision ? std::make_optional<TowerMemory>(config, plan, device, arena) : std::nullopt),
      activations(config, kPageTokens, plan.batch, arena),
      attention(config, plan.settings, plan.pages, arena),
      sketches(arena.take(plan.layout.sketches_bytes())),
      quantized_blocks(arena.take(is_quantized(plan.kv_type) ? plan.layout.blocks_bytes() : 0)),
      not_finite(arena.matrix<std::int32_t>(1, 1).data) {}

kernels::WorkLimits DeviceMemory::limits() const {
  const kernels::WorkLimits& a = activations.limits;
  const kernels::WorkLimits& b = tower ? tower->workspace.limits : a;
  return {std::max(a.rows, b.rows),
          std::max(a.inputs, b.inputs),
          std::max(a.outputs, b.outputs),
          {std::max(a.heads.query_heads, b.heads.query_heads), std::max(a.heads.kv_heads, b.heads.kv_heads),
           std::max(a.heads.dim, b.heads.dim)}};
}

Plan make_plan(const Job& job) {
  require_sense(job);
  for (std::int64_t batch = job.options.batch;; batch = batch * 3 / 4) {
    Plan plan = plan_for_batch(job, batch);
    // Where a kept text lacks disk, a smaller batch is no remedy.
    const bool fits = plan.fits_gpu() && plan.fits_ram() && (plan.fits_disk() || job.options.kept_tokens > 0);
    if (fits || batch == 1) return plan;
  }
}

std::int64_t cached_token_bytes(const memory::PageLayout& layout) {
  const memory::DeviceSlots page{layout.block_count(), std::ssize(layout.layers)};
  return kernels::ceil_div(memory::tier_device_bytes(layout, page), kPageTokens);
}

const char* name_of(DType type) {
  constexpr const char* kNames[] = {"f32", "f16", "bf16", "int8", "int4"};
  return kNames[static_cast<int>(type)];
}

}  // namespace longreach
