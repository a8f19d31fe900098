#include "engine/plan/traffic.h"

#include <algorithm>

#include "models/decoder/weights.h"

namespace longreach {

using kernels::kPageTokens;

namespace {

// Of one rank's blocks and sketches.
Forecast::Traffic kv_traffic(const Job& job, const Plan& plan, const RankPlan& rank) {
  const memory::PageLayout& layout = rank.layout;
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
    if (blocks < rank.working_blocks || !reach.prunes() || exact) return near + far + of_sketches;
    return far * absent_blocks / life + of_sketches;
  };
  const memory::TierSizes& tiers = rank.tiers;
  const double off_device =
      job.on_gpu() ? missed(tiers.device.blocks, tiers.device.sketches) : near + far + scanned;
  return {
      .computed = static_cast<std::int64_t>(near + far + scanned),
      .uploaded = job.on_gpu() ? static_cast<std::int64_t>(off_device) : 0,
      .read = static_cast<std::int64_t>(std::min(off_device, missed(tiers.block_slots, tiers.sketch_slots))),
      .written = tiers.disk_bytes() > 0 ? memory::page_disk_bytes(layout) / kPageTokens : 0,
  };
}

}  // namespace

Forecast::Traffic traffic_of(const Job& job, const Plan& plan) {
  const models::DecoderConfig& config = *job.config;
  Forecast::Traffic all;
  for (const RankPlan& rank : plan.local_ranks()) {
    const Forecast::Traffic kv = rank.holds_kv() ? kv_traffic(job, plan, rank) : Forecast::Traffic();
    // A token reads one row of the embeddings, unless they are the output layer too.
    const std::int64_t unread =
        config.head_tensor == config.embedding_tensor
            ? 0
            : job.device->packed_bytes(table_shape(config, rank.shard, plan.weight_type));
    all.computed += rank.weights_bytes - unread + kv.computed;
    all.uploaded += kv.uploaded;
    all.read += kv.read;
    all.written += kv.written;
  }
  // A row is summed once for its embedding and twice a layer. Each time, a rank sends the others their parts,
  // and then its sum.
  const std::int64_t ranks = std::ssize(plan.ranks);
  all.exchanged = (1 + 2 * std::ssize(config.layers)) * config.hidden_size * 4 * 2 * (ranks - 1) / ranks;
  return all;
}

}  // namespace longreach
