#include "engine/plan/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "engine/attention/residency.h"
#include "engine/multimodal/encoder_cache.h"
#include "engine/plan/device_memory.h"
#include "engine/prompt/encoders.h"

namespace longreach {
namespace {

using kernels::DType;
using kernels::kPageTokens;

// A document, and a question or its passages.
constexpr std::int64_t kContexts = 2;
// With the token before it, two of the CPU's tiles of rows.
constexpr std::int64_t kLongestDraft = 11;
// The page that each is filling, and one more to repair a page in. A batch has one for each further context.
constexpr std::int64_t kTails = kContexts + 1;
// Of a service's finished prompts, so that the next request on one need not read the disk: 32K tokens.
// Without a limit, it would come to take all the RAM of its plan.
constexpr std::int64_t kIdlePages = 128;
// Library code not yet paged in, the heap's slack, and the short lists of a step.
constexpr std::int64_t kReserveBytes = 24 << 20;
// RocksDB's code and buffers, and the thread that commits pages.
constexpr std::int64_t kStoreBytes = 16 << 20;
// A context's page handles and two copies of its tokens take 9 bytes a token. Its index and a search take up
// to 15.
constexpr std::int64_t kBookkeepingBytesPerPage = 24 * kPageTokens;

// Unless told otherwise, leave a fifth of the free RAM and disk to the rest of the machine.
std::int64_t share_of(std::int64_t free) { return free / 5 * 4; }

// What a cache may come to take of the disk, unless one text needs more.
std::int64_t cache_share_of(std::int64_t free) { return free / 10; }

std::int64_t times(double share, std::int64_t bytes) {
  return static_cast<std::int64_t>(share * static_cast<double>(bytes));
}

void require_sense(const Job& job) {
  if (job.options.kept_tokens < 0 || job.options.kept_tokens > job.tokens)
    throw std::invalid_argument("The kept tokens must be among those that the engine is planned for.");
  if (job.options.batch < 1 || job.options.batch > kLargestBatch)
    throw std::invalid_argument(fmt::format("--max-batch-size must be from 1 to {}.", kLargestBatch));
  if (job.options.state_interval < 1 || job.options.state_interval % kPageTokens != 0)
    throw std::invalid_argument(
        fmt::format("--state-interval must be a multiple of {} tokens.", kPageTokens));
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
  if (!job.options.disk_bytes) return {.cap = used + share_of(free), .target = cache_share_of(used + free)};
  const std::int64_t cap = std::min(*job.options.disk_bytes, used + free);
  return {.cap = cap, .target = cap};
}

memory::PageLayout layout_of(const models::Shard& shard, DType type) {
  memory::PageLayout layout;
  for (const models::LayerShard& layer : shard.layers) {
    if (!layer.has_pages) continue;
    layout.layers.push_back({layer.heads.kv_heads, kernels::block_bytes(layer.heads.dim, type),
                             kernels::sketch_bytes(layer.heads.dim)});
  }
  return layout;
}

// Of all ranks together.
std::int64_t page_bytes_of(const Job& job, const Plan& plan) {
  return memory::page_disk_bytes(layout_of(models::Shard(*job.config, {}), plan.kv_type));
}

std::int64_t batch_pages(const EngineOptions& options) {
  return kernels::ceil_div(options.batch_tokens, kPageTokens);
}

memory::Demand demand_of(const Job& job, const Plan& plan, const memory::PageLayout& layout,
                         const AttentionSpace& space) {
  memory::Demand demand{
      .layout = layout, .pages = plan.pages, .kept_pages = job.options.kept_tokens / kPageTokens};
  for (const memory::LayerLayout& layer : layout.layers) {
    demand.pinned_blocks =
        std::max(demand.pinned_blocks, layer.kv_heads * (space.window_blocks + 2 * space.batch_blocks));
    demand.working_blocks += layer.kv_heads * (space.window_blocks + space.batch_blocks);
  }
  demand.working_blocks +=
      (plan.batch - 1) * std::min(demand.working_blocks, batch_pages(job.options) * layout.block_count());
  demand.spills_to_ram = plan.may_be_stored && (plan.pages - demand.kept_pages) * page_bytes_of(job, plan) >
                                                   share_of(job.machine.free_disk_bytes);
  demand.chunk_pages = plan.chunk_pages;
  demand.idle_pages = plan.shared ? kIdlePages : 0;
  if (plan.state_pages > 0) {
    const std::int64_t states =
        std::min(demand.kept_pages, demand.kept_pages / plan.state_pages + storage::kStatesBetween);
    demand.state_bytes = states * (space.state_bytes() + 2 * storage::kSectorBytes);
  }
  // Ingest selects only within the trained length.
  if (job.options.one_search && !job.on_gpu())
    demand.rescanned_pages = kernels::ceil_div(plan.settings.trained_length, kPageTokens);
  return demand;
}

// Sets the GPU's limits in `rank`, and returns the room for its pools. Whatever the options say, the pools
// get only what the weights and the workspace leave.
std::int64_t limit_gpu(const GpuOptions& options, const kernels::Card& card, RankPlan& rank) {
  rank.gpu_limit = gpu_limit(options, card);
  const std::int64_t after_weights =
      std::max<std::int64_t>(0, card.free_bytes - rank.gpu.overhead - rank.gpu.weights - rank.gpu.vision);
  rank.gpu_cache_limit = options.cache_share ? times(*options.cache_share, after_weights) : card.total_bytes;
  if (options.cache_tokens && rank.holds_kv()) {
    const std::int64_t each = cached_token_bytes(rank.layout);
    rank.gpu_cache_limit =
        std::min(rank.gpu_cache_limit, std::min(*options.cache_tokens, card.total_bytes / each) * each);
  }
  // By default the pools leave a tenth to others, though the least that can run may take it.
  const std::int64_t wanted = options.limits_memory() ? rank.gpu_limit : rank.gpu_limit / 10 * 9;
  std::int64_t room = wanted - rank.gpu.total();
  if (room > 0 && rank.holds_kv())
    room -= Residency::bytes(rank.layout, room / (cached_token_bytes(rank.layout) * kPageTokens) + 1);
  return std::min(room, rank.gpu_cache_limit);
}

void add_pools(Shares& shares, std::int64_t blocks, std::int64_t sketches, std::int64_t attended,
               memory::SlotBytes slot) {
  attended = std::min(blocks, attended);
  shares.attended += attended * slot.block;
  shares.sketches += sketches * slot.sketch;
  shares.far_blocks += (blocks - attended) * slot.block;
}

// What a rank's tiers must hold, and the room that they have so far.
struct TierDemand {
  std::size_t rank = 0;
  memory::Demand demand;
  memory::Budget room;
};

// Adds a rank to the plan, with all but its tiers.
TierDemand add_rank(const Job& job, const models::Split& split, Plan& plan) {
  const kernels::Footprint& device = *job.device;
  RankPlan& rank = plan.ranks.emplace_back(RankPlan{models::Shard(*job.config, split)});
  rank.layout = layout_of(rank.shard, plan.kv_type);
  rank.tail_layout = layout_of(rank.shard, DType::kF16);
  const DeviceMemory counted(*job.config, plan, rank, device, nullptr, {});
  rank.workspace_bytes = counted.arena.used();
  rank.vision_bytes = counted.vision_bytes();
  rank.weights_bytes = counted.weights_bytes;
  rank.idle_bytes = counted.weights.tensors.idle_bytes;
  rank.state_bytes = counted.attention.state_bytes();
  TierDemand need{plan.ranks.size() - 1,
                  demand_of(job, plan, rank.layout, counted.attention),
                  {.may_thrash = job.options.cache_bytes.has_value()}};
  rank.working_blocks = need.demand.working_blocks;

  const std::int64_t linked = split.whole() ? 0 : device.overhead().linked;
  Shares elsewhere;
  Shares& ram = plan.local.holds(split.rank) ? plan.ram : elsewhere;
  ram.overhead += device.overhead().ram_later + linked;
  ram.workspace +=
      models::load_buffer_bytes(job.config->quantization) + plan.pages * kBookkeepingBytesPerPage;
  ram.workspace += std::min(rank.state_bytes, storage::kStateTileBytes);
  if (counted.tower) ram.workspace += counted.tower->workspace.host_bytes();

  Shares& computing = job.on_gpu() ? rank.gpu : ram;
  computing.weights += counted.weights_bytes;
  computing.vision += counted.vision_bytes();
  const std::int64_t all_weights = rank.weights_bytes + rank.vision_bytes;
  computing.workspace +=
      device.allocated_bytes(all_weights) - all_weights + device.allocated_bytes(rank.workspace_bytes) +
      device.scratch_bytes(counted.limits()) +
      (kTails + plan.batch - 1) * device.allocated_bytes(counted.attention.sequence_bytes()) +
      plan.recent_pages * device.allocated_bytes(counted.attention.open_page_bytes());
  if (split.rank == 0 && job.options.encoders) {
    for (const auto* encoder : {&job.options.encoders->embedder, &job.options.encoders->reranker}) {
      if (!*encoder) continue;
      const auto [on_device, on_host, limits] = (*encoder)->bytes(device);
      computing.weights += device.allocated_bytes(on_device);
      computing.workspace += device.scratch_bytes(limits);
      ram.workspace += on_host;
    }
  }
  if (job.on_gpu()) {
    rank.gpu.overhead = device.overhead().on_device + linked;
    if (!job.machine.claimed_gpu_bytes.empty())
      rank.gpu.overhead += job.machine.claimed_gpu_bytes[split.rank];
    rank.gpu.workspace += 3 * device.allocated_bytes(1);  // By which its pools and tables may be rounded up.
    need.room.device_bytes = limit_gpu(job.options.gpu, job.machine.cards[split.rank], rank);
  }
  return need;
}

// Each rank of this process gets the least that it can run with, and of the rest as much as it has of a page.
void share_ram(std::span<TierDemand> needs, const Plan& plan, std::int64_t spare) {
  std::vector<TierDemand*> local;
  std::int64_t page_bytes = 0;
  for (TierDemand& need : needs) {
    if (!plan.local.holds(need.rank)) continue;
    local.push_back(&need);
    page_bytes += need.demand.layout.blocks_bytes();
    spare -= need.room.ram_bytes =
        memory::tier_ram_bytes(need.demand.layout, memory::plan_tiers(need.demand, need.room), plan.pages);
  }
  for (TierDemand* need : local)
    need->room.ram_bytes += times(
        static_cast<double>(need->demand.layout.blocks_bytes()) / static_cast<double>(page_bytes), spare);
}

void add_tiers(const TierDemand& need, Plan& plan) {
  RankPlan& rank = plan.ranks[need.rank];
  rank.tiers = memory::plan_tiers(need.demand, need.room);
  rank.tiers.lazy = plan.shared;
  const memory::TierSizes& tiers = rank.tiers;
  rank.gpu.workspace += Residency::bytes(rank.layout, tiers.device.resident_pages);
  add_pools(rank.gpu, tiers.device.blocks, tiers.device.sketches, rank.working_blocks,
            memory::device_slot_bytes(rank.layout));
  if (!plan.local.holds(need.rank)) return;
  const std::int64_t cached = plan.ram.cache();
  add_pools(plan.ram, tiers.block_slots, tiers.sketch_slots,
            tiers.device.blocks >= rank.working_blocks || tiers.device.hold_all ? 0 : rank.working_blocks,
            memory::host_slot_bytes(rank.layout));
  plan.ram.workspace += memory::tier_ram_bytes(rank.layout, tiers, plan.pages) - (plan.ram.cache() - cached);
  plan.store.spill += tiers.spill_disk_bytes();
  plan.disk_bytes += tiers.disk_bytes();
}

Plan plan_for(const Job& job, const std::vector<std::int64_t>& proportions, std::int64_t batch,
              std::int64_t chunk_pages = 1, std::int64_t recent_pages = 0) {
  const auto& [config, stored_type, options, tokens, device, machine, only_rank] = job;
  Plan plan{
      .settings = settle(options.attention, config->trained_length,
                         layout_of(models::Shard(*config, {}), DType::kF16).sketches_bytes()),
      .weight_type = weight_type_of(job),
      .kv_type = kv_type_of(job),
      .pages = tokens / kPageTokens + kContexts + (batch - 1) * batch_pages(options),
      .batch = batch,
      .batch_pages = batch_pages(options),
      .draft_tokens = options.speculate ? kLongestDraft : 0,
      .chunk_pages = chunk_pages,
      .state_pages = config->has_state() ? options.state_interval / kPageTokens : 0,
      .recent_pages = recent_pages,
      .keeps = options.kept_tokens >= kPageTokens,
      .store = limits_of(job),
      .shared = options.shared,
      .image_pixels = std::clamp<std::int64_t>(options.image_pixels, 0, kMostPixels),
      .local = only_rank ? models::Slice{*only_rank, 1} : models::Slice{0, std::ssize(proportions)},
  };
  const std::int64_t kept_bytes = options.kept_tokens / kPageTokens * page_bytes_of(job, plan);
  plan.may_be_stored =
      plan.keeps && kept_bytes / (only_rank ? std::ssize(proportions) : 1) <= machine.store_bytes;
  plan.ram.overhead =
      machine.resident_bytes + kReserveBytes + options.later_ram_bytes + (plan.keeps ? kStoreBytes : 0);
  plan.ram.workspace = 2 * config->vocabulary * 4;  // A row of logits, in proportions and whole.
  if (config->vision) plan.ram.workspace += EncoderCache::ram_bytes(*config, plan.image_pixels);
  std::vector<TierDemand> needs;
  for (int rank = 0; rank < std::ssize(proportions); ++rank) {
    TierDemand need = add_rank(job, {proportions, rank}, plan);
    if (plan.ranks.back().holds_kv()) needs.push_back(std::move(need));
  }

  plan.ram_limit =
      std::min(options.ram_bytes.value_or(machine.resident_bytes + share_of(machine.free_ram_bytes)),
               machine.resident_bytes + machine.free_ram_bytes);
  share_ram(needs, plan,
            std::min(plan.ram_limit - plan.ram.total(), options.cache_bytes.value_or(plan.ram_limit)));
  for (const TierDemand& need : needs) add_tiers(need, plan);
  plan.may_be_stored &= plan.disk_bytes <= options.disk_bytes.value_or(plan.disk_bytes);
  return plan;
}

// Each card's room, in `steps` of the largest.
std::vector<std::int64_t> proportions_by_room(const Job& job, std::int64_t steps) {
  const kernels::Overhead overhead = job.device->overhead();
  std::vector<std::int64_t> proportions;
  proportions.reserve(job.machine.cards.size());
  for (const kernels::Card& card : job.machine.cards)
    proportions.push_back(
        std::max<std::int64_t>(gpu_limit(job.options.gpu, card) - overhead.on_device - overhead.linked, 1));
  const std::int64_t most = std::ranges::max(proportions);
  for (std::int64_t& part : proportions) part = std::max<std::int64_t>((part * steps + most / 2) / most, 1);
  return proportions;
}

// Stored pages are of no use under another split. So it goes in eighths, which a desktop or a browser on one
// card does not move, unless only finer steps fit.
std::vector<std::int64_t> choose_proportions(const Job& job) {
  std::vector<std::int64_t> proportions = job.options.split;
  if (proportions.empty() && job.on_gpu() && job.ranks() > 1) {
    proportions = proportions_by_room(job, 8);
    if (!plan_for(job, proportions, 1).fits_gpu()) proportions = proportions_by_room(job, 128);
  }
  proportions.resize(job.ranks(), 1);
  const std::int64_t factor = std::reduce(proportions.begin(), proportions.end(), proportions.front(),
                                          std::gcd<std::int64_t, std::int64_t>);
  for (std::int64_t& part : proportions) part /= factor;
  return proportions;
}

// Whether a plan with more workspace fits, and costs the caches little.
bool costs_little(const Job& job, const Plan& larger, const Plan& plan) {
  return larger.fits_gpu() && larger.fits_ram() && larger.disk_bytes == plan.disk_bytes &&
         larger.ranks[0].tiers.block_slots >= (job.on_gpu() ? 0 : plan.ranks[0].tiers.block_slots / 8 * 7) &&
         larger.ranks[0].gpu.cache() >= plan.ranks[0].gpu.cache() / 8 * 7 &&
         larger.ranks[0].tiers.device.hold_all == plan.ranks[0].tiers.device.hold_all;
}

// NCCL's bits depend on the size of a sum, so ranks take one page.
Plan with_larger_chunks(const Job& job, const std::vector<std::int64_t>& proportions, Plan plan) {
  const std::int64_t pages =
      std::min(job.device->chunk_pages(job.config->expert_share()), job.tokens / kPageTokens);
  if (pages <= 1 || proportions.size() > 1) return plan;
  Plan larger = plan_for(job, proportions, plan.batch, pages, plan.recent_pages);
  return costs_little(job, larger, plan) ? std::move(larger) : std::move(plan);
}

// A GPU's rows depend on their batch, and a recurrent state is not known within a page. Several processes
// could each find room for another number.
std::int64_t most_recent_pages(const Job& job) {
  const auto recurs = [](const models::LayerConfig& layer) { return layer.delta_net.has_value(); };
  const bool none = job.on_gpu() || job.only_rank || std::ranges::any_of(job.config->layers, recurs);
  return none ? 0 : std::max<std::int64_t>(job.options.recent_pages, 0);
}

Plan with_more_recent_pages(const Job& job, const std::vector<std::int64_t>& proportions, Plan plan) {
  for (std::int64_t pages = most_recent_pages(job); pages > plan.recent_pages; pages /= 2) {
    Plan larger = plan_for(job, proportions, plan.batch, plan.chunk_pages, pages);
    if (costs_little(job, larger, plan)) return larger;
  }
  return plan;
}

}  // namespace

std::int64_t Plan::kept_page_bytes() const {
  std::int64_t bytes = 0;
  for (const RankPlan& rank : local_ranks()) {
    if (rank.holds_kv()) bytes += storage::kPageHeaderBytes + memory::page_disk_bytes(rank.layout);
    if (state_pages > 0) bytes += rank.state_bytes / state_pages;
  }
  return bytes;
}

bool Plan::fits_gpu() const { return std::ranges::all_of(ranks, &RankPlan::fits_gpu); }

Plan make_plan(const Job& job) {
  require_sense(job);
  const std::vector<std::int64_t> proportions = choose_proportions(job);
  for (std::int64_t batch = job.options.batch;; batch = batch * 3 / 4) {
    // A batch that took all of the RAM would compute its common start for each request.
    Plan plan = plan_for(job, proportions, batch, 1, std::min(most_recent_pages(job), batch / 2));
    // A service that lacks disk had better keep less text than decode fewer answers.
    const bool fits = plan.fits_gpu() && plan.fits_ram() && (plan.fits_disk() || (plan.shared && plan.keeps));
    if (fits)
      return with_more_recent_pages(job, proportions, with_larger_chunks(job, proportions, std::move(plan)));
    if (batch == 1) return plan;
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

std::string weights_name(const models::DecoderConfig& config, const Plan& plan) {
  std::string name = name_of(plan.weight_type);
  const std::optional<models::Quantization>& own = config.quantization;
  if (!own || own->name.empty() || !is_quantized(plan.weight_type)) return name;
  return own->types && plan.weight_type == DType::kInt8 ? own->name
                                                        : fmt::format("{} and {}", own->name, name);
}

}  // namespace longreach
