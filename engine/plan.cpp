#include "engine/plan.h"

#include <algorithm>
#include <stdexcept>

#include "memory/machine.h"
#include "memory/planner.h"
#include "storage/store.h"

namespace longreach {
namespace {

using kernels::kPageTokens;

// A document, and a question or its passages.
constexpr std::int64_t kContexts = 2;
// Library code not yet paged in, the heap's slack, and the short lists of a step.
constexpr std::int64_t kReserveBytes = 24 << 20;
// RocksDB's code and buffers, and the thread that commits pages.
constexpr std::int64_t kStoreBytes = 16 << 20;
// A context's page handles and two copies of its tokens, and a question's heat, ranks and matched words, in
// vectors that grow.
constexpr std::int64_t kBookkeepingBytesPerPage = 22 * kPageTokens;

// Unless told otherwise, leave a fifth of what is free to the rest of the machine.
std::int64_t share_of(std::int64_t free) { return free / 5 * 4; }

// A cap is a limit: it gives no right to disk that is not there. Without one, old contexts make way once the
// store has its share, but a new one is refused only for want of free space.
storage::StoreLimits limits_of(const EngineOptions& options, bool keeps) {
  const std::int64_t free = memory::free_disk(options.store);
  const std::int64_t used = keeps ? storage::Store(options.store, {}).disk_bytes() : 0;
  if (!options.disk_bytes) return {.cap = used + share_of(free), .target = share_of(used + free)};
  const std::int64_t cap = std::min(*options.disk_bytes, used + free);
  return {.cap = cap, .target = cap};
}

memory::PageLayout layout_of(const models::DecoderConfig& config) {
  memory::PageLayout layout;
  for (const models::LayerConfig& layer : config.layers) {
    layout.layers.push_back({layer.heads.kv_heads, kernels::block_bytes(layer.heads.dim),
                             kernels::sketch_bytes(layer.heads.dim)});
  }
  return layout;
}

}  // namespace

DeviceMemory::DeviceMemory(const models::DecoderConfig& config, const Plan& plan,
                           const kernels::Device& device, kernels::Arena source)
    : arena(std::move(source)),
      weights(models::place_weights(config, plan.weight_type, device, arena)),
      weights_bytes(arena.used()),
      activations(config, kPageTokens, arena),
      attention(config, plan.settings, plan.pages, arena),
      sketches(arena.take(plan.layout.sketches_bytes())) {}

Plan make_plan(const models::DecoderConfig& config, kernels::DType stored_type, const EngineOptions& options,
               std::int64_t tokens, const kernels::Device& device) {
  if (options.kept_tokens < 0 || options.kept_tokens > tokens)
    throw std::invalid_argument("The kept tokens must be among those that the engine is planned for.");
  const std::int64_t kept_pages = options.kept_tokens / kPageTokens;
  Plan plan{
      .settings = settle(options.attention, config.trained_length),
      .weight_type = options.weights == WeightFormat::kOriginal ? stored_type : kernels::DType::kInt8,
      .layout = layout_of(config),
      .pages = tokens / kPageTokens + kContexts,
      .store = limits_of(options, kept_pages > 0),
  };
  const DeviceMemory counted(config, plan, device, {});
  plan.device_bytes = counted.arena.used();

  const std::int64_t resident = memory::resident_bytes();
  const std::int64_t tails = kContexts + 1;  // One more to repair a page in.
  memory::Demand demand{
      .weights_bytes = counted.weights_bytes,
      .other_bytes = resident + kReserveBytes + models::kLoadBufferBytes + plan.device_bytes -
                     counted.weights_bytes + device.scratch_bytes(counted.activations.limits) +
                     tails * plan.layout.blocks_bytes() + kPageTokens * config.width * 4 +
                     plan.pages * kBookkeepingBytesPerPage + (kept_pages > 0 ? kStoreBytes : 0),
      .layout = plan.layout,
      .pages = plan.pages,
      .kept_pages = kept_pages,
  };
  const AttentionSpace& space = counted.attention;
  for (const memory::LayerLayout& layer : plan.layout.layers) {
    demand.pinned_blocks =
        std::max(demand.pinned_blocks, layer.kv_heads * (space.window_blocks + 2 * space.batch_blocks));
    demand.working_blocks += layer.kv_heads * (space.window_blocks + space.batch_blocks);
  }

  const std::int64_t free_ram = memory::available_ram();
  const memory::Caps caps{
      .ram_bytes = options.ram_bytes.value_or(resident + share_of(free_ram)),
      .disk_bytes = plan.store.cap,
      .cache_bytes = options.cache_bytes,
      .free_ram_bytes = resident + free_ram,
  };
  plan.tiers = memory::plan_tiers(demand, caps);
  plan.store.spill = plan.tiers.spill_bytes;
  return plan;
}

}  // namespace longreach
