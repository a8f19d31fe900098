#include "engine/attention/batch.h"

#include <algorithm>
#include <cmath>

namespace longreach {

BatchAttention::BatchAttention(const AttentionStep::Dependencies& with, std::span<const AttentionStep> steps,
                               std::int64_t trained_length, models::Decoder::Until until, bool alone)
    : with_(with), trained_length_(trained_length), alone_(alone) {
  for (const AttentionStep& step : steps) {
    const kernels::PagedChunk& chunk = step.chunk();
    if (step.is_paged() && chunk.rows == 1 && until == models::Decoder::Until::kOutput &&
        has_room_for(chunk)) {
      decoding_.push_back(chunk);
    } else {
      steps_.push_back(step);
    }
  }
  if (!decoding_.empty())
    with.device.paged()->upload(with.space.decoding, std::as_bytes(std::span(decoding_)));
}

bool BatchAttention::has_room_for(const kernels::PagedChunk& chunk) {
  const AttentionSpace& space = with_.space;
  std::int64_t tiles = most_tiles_;
  std::int64_t blocks = most_blocks_;
  for (std::optional<std::int64_t> last; const kernels::PagedLayer& layer : space.layers) {
    if (std::exchange(last, layer.sliding_window) == layer.sliding_window) continue;
    tiles = std::max({tiles, chunk.near_tiles(layer), chunk.run(kernels::Run::kFar, layer, nullptr).tiles()});
    if (chunk.selects(layer)) blocks = std::max(blocks, chunk.window_block);
  }
  const std::int64_t count = std::ssize(decoding_) + 1;
  if (count * tiles > kernels::DecodeBatch::kMostTiles ||
      count * blocks > kSelectingQueries * space.scores.cols)
    return false;
  most_tiles_ = tiles;
  most_blocks_ = blocks;
  return true;
}

template <class Work>
void BatchAttention::for_each_step(const Work& work) try {
  if (failure_) return;
  for (AttentionStep& step : steps_) work(step);
} catch (const kernels::DeviceError&) {
  throw;
} catch (const std::exception&) {
  if (alone_) throw;
  failure_ = std::current_exception();
}

void BatchAttention::store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values) {
  keys_ = keys;
  values_ = values;
  for_each_step([&](AttentionStep& step) { step.store(layer, keys, values); });
}

// The factor is the same for a whole page. Beyond the trained length, folding makes the text seem no longer.
void BatchAttention::grow_queries(const models::AttentionConfig::QueryGrowth& growth,
                                  kernels::Matrix queries) const {
  const auto grow = [&](const kernels::PagedChunk& chunk) {
    const std::int64_t periods =
        std::min(chunk.page() * kernels::kPageTokens, trained_length_ - 1) / growth.period;
    if (periods > 0)
      with_.device.scale_rows(static_cast<float>(1 + growth.rate * std::log1p(periods)),
                              queries.slice_rows(chunk.first_row, chunk.rows));
  };
  std::ranges::for_each(decoding_, grow);
  std::ranges::for_each(steps_, grow, &AttentionStep::chunk);
}

void BatchAttention::attend(std::int64_t layer, kernels::Matrix queries, kernels::Matrix out) {
  if (const auto& growth = with_.space.layers[layer].config->attention.query_growth; growth.rate != 0)
    grow_queries(growth, queries);
  if (!decoding_.empty()) {
    const AttentionSpace& space = with_.space;
    const kernels::PagedLayer& own = space.layers[layer];
    const kernels::Matrix scores{space.scores.data, std::ssize(decoding_) * own.heads.query_heads,
                                 most_blocks_};
    with_.device.paged()->decode({decoding_, space.decoding, space.state, space.log_totals, scores}, own,
                                 queries, std::exchange(keys_, {}), values_, out);
  }
  for_each_step([&](AttentionStep& step) { step.attend(layer, queries, out); });
}

std::optional<std::vector<std::int64_t>> BatchAttention::shape() const {
  if (!steps_.empty() || decoding_.empty()) return std::nullopt;
  std::vector<std::int64_t> shape;
  for (const kernels::PagedChunk& chunk : decoding_) {
    shape.insert(shape.end(), {chunk.page(), chunk.sink_blocks, chunk.window_block, chunk.far_taken,
                               chunk.samples, chunk.selects_anew, chunk.focus_blocks, chunk.focus_in_tail});
  }
  return shape;
}

}  // namespace longreach
