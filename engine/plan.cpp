#include "engine/plan.h"

#include <algorithm>

#include "memory/machine.h"
#include "memory/planner.h"

namespace longreach {
namespace {

using kernels::kPageTokens;

// A document, and a question or its passages.
constexpr std::int64_t kContexts = 2;
// Library code not yet paged in, the heap's slack, and the short lists of a step.
constexpr std::int64_t kReserveBytes = 24 << 20;
// A context's page handles, and a question's heat, ranks and matched words, in vectors that grow.
constexpr std::int64_t kBookkeepingBytesPerPage = 12 * kPageTokens;

// Unless told otherwise, leave a fifth of what is free to the rest of the machine.
std::int64_t share_of(std::int64_t free) { return free / 5 * 4; }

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
  Plan plan{
      .settings = settle(options.attention, config.trained_length),
      .weight_type = options.weights == WeightFormat::kOriginal ? stored_type : kernels::DType::kInt8,
      .layout = layout_of(config),
      .pages = tokens / kPageTokens + kContexts,
  };
  const DeviceMemory counted(config, plan, device, {});
  plan.device_bytes = counted.arena.used();

  const std::int64_t resident = memory::resident_bytes();
  memory::Demand demand{
      .weights_bytes = counted.weights_bytes,
      .other_bytes = resident + kReserveBytes + models::kLoadBufferBytes + plan.device_bytes -
                     counted.weights_bytes + device.scratch_bytes(counted.activations.limits) +
                     kContexts * plan.layout.blocks_bytes() + kPageTokens * config.width * 4 +
                     plan.pages * kBookkeepingBytesPerPage,
      .layout = plan.layout,
      .pages = plan.pages,
  };
  const AttentionSpace& space = counted.attention;
  for (const memory::LayerLayout& layer : plan.layout.layers) {
    demand.pinned_blocks =
        std::max(demand.pinned_blocks, layer.kv_heads * (space.window_blocks + 2 * space.batch_blocks));
    demand.working_blocks += layer.kv_heads * (space.window_blocks + space.batch_blocks);
  }

  // A cap is a limit: it gives no right to memory or disk that is not there.
  const std::int64_t free_ram = memory::available_ram();
  const std::int64_t free_disk = memory::free_disk(options.store);
  const memory::Caps caps{
      .ram_bytes = options.ram_bytes.value_or(resident + share_of(free_ram)),
      .disk_bytes = options.disk_bytes ? std::min(*options.disk_bytes, free_disk) : share_of(free_disk),
      .cache_bytes = options.cache_bytes,
      .free_ram_bytes = resident + free_ram,
  };
  plan.tiers = memory::plan_tiers(demand, caps);
  return plan;
}

}  // namespace longreach
