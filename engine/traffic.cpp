#include "engine/traffic.h"

#include <algorithm>

namespace longreach {

using kernels::kPageTokens;

Forecast::Traffic traffic_of(const Job& job, const Plan& plan) {
  const memory::PageLayout& layout = plan.layout;
  const std::int64_t last_page = (job.tokens - 1) / kPageTokens;
  const Reach reach = reach_of(plan.settings, last_page, Purpose::kScratch);
  const std::int64_t block_bytes = layout.blocks_bytes() / kernels::kPageBlocks;  // In all layers and heads.
  const auto of_blocks = [&](std::int64_t count) { return static_cast<double>(count * block_bytes); };
  const double near = of_blocks(reach.sink_blocks + kernels::ceil_div(job.tokens, kernels::kBlockTokens) -
                                reach.window_block);
  // An exact selection reads every far block twice, and no sketch.
  const bool exact = reach.selects() && reach.selection == Selection::kExact;
  const auto life = static_cast<double>(plan.settings.selection_life);
  const double far = of_blocks(reach.far_taken) + (exact ? 2 * of_blocks(reach.far_blocks()) / life : 0);
  const std::int64_t scanned_pages =
      reach.selects() && !exact ? reach.window_block / kernels::kPageBlocks : 0;
  const double scanned = static_cast<double>(scanned_pages * layout.sketches_bytes()) / life;

  // What a tier with these pools must get from below.
  const auto missed = [&](std::int64_t blocks, std::int64_t sketches) {
    const auto absent = [&](std::int64_t slots, std::int64_t per_page) {
      return std::max(0.0, 1 - static_cast<double>(slots) / static_cast<double>((last_page + 1) * per_page));
    };
    const double absent_blocks = absent(blocks, layout.block_count());
    const double of_sketches = scanned * absent(sketches, std::ssize(layout.layers));
    if (absent_blocks == 0) return of_sketches;
    // A step that attends to more than the pool holds has evicted each block by the time it is needed again.
    if (blocks < plan.working_blocks || !reach.prunes() || exact) return near + far + of_sketches;
    return far * absent_blocks / life + of_sketches;
  };
  const memory::TierSizes& tiers = plan.tiers;
  const double off_device =
      job.machine.card ? missed(tiers.device.blocks, tiers.device.sketches) : near + far + scanned;

  // A token reads one row of the embeddings, unless they are the output layer too.
  const models::DecoderConfig& config = *job.config;
  const std::int64_t unread = config.head_tensor == config.embedding_tensor
                                  ? 0
                                  : job.device->packed_bytes(models::table_shape(config, plan.weight_type));
  return {
      .computed =
          plan.gpu.weights + plan.ram.weights - unread + static_cast<std::int64_t>(near + far + scanned),
      .uploaded = job.machine.card ? static_cast<std::int64_t>(off_device) : 0,
      .read = static_cast<std::int64_t>(std::min(off_device, missed(tiers.block_slots, tiers.sketch_slots))),
      .written = tiers.disk_bytes() > 0 ? memory::page_disk_bytes(layout) / kPageTokens : 0,
  };
}

}  // namespace longreach
