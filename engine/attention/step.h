#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/attention/reach.h"
#include "engine/attention/sequence.h"
#include "engine/attention/space.h"
#include "models/decoder/decoder.h"

namespace longreach {

// Where a step adds up the heat of the blocks that it attends to, and how much each of its rows counts.
struct HeatProbe {
  std::span<const float> weights;
  std::span<float> blocks;
};

// Attention for one chunk of one sequence, which lies within one page. For each layer: select, fetch, attend.
class AttentionStep final : public models::AttentionBackend {
 public:
  struct Means {
    const memory::PageLayout& tail_layout;
    kernels::DType kv_type;  // Of the full pages.
    const AttentionSpace& space;
    kernels::Device& device;
    memory::Tiers& tiers;
    std::int64_t sketch_run;  // Pages whose sketches are fetched together. Two runs are pinned at once.
  };

  // Unless `reuse_selection`, it selects anew. An empty `heat` measures nothing.
  AttentionStep(const Means& means, Sequence& sequence, const Reach& reach, bool reuse_selection,
                const HeatProbe& heat);

  void store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values) override;
  void attend(std::int64_t layer, kernels::ConstMatrix rows, kernels::Matrix out) override;

 private:
  class Blocks;

  void select(std::int64_t layer, kernels::Queries queries);
  // By the heat that the far blocks get from attention to all of them, for which it overwrites `state`.
  void select_exactly(std::int64_t layer, const kernels::Queries& queries,
                      const kernels::PartialAttention& state);
  void attend_focus(std::int64_t layer, const kernels::Queries& queries,
                    const kernels::PartialAttention& state);
  // The first block that the layer's sliding window can reach, if it has one.
  std::optional<std::int64_t> sliding_start(std::int64_t layer) const;
  Blocks fetch_window(std::int64_t layer, std::int64_t rows);
  // The batch of sinks and far blocks that starts at entry `first`. Past their end, it is empty. For a
  // sliding layer they are all the blocks from its start to the window.
  Blocks fetch_old(std::int64_t layer, std::int64_t first);
  // Visits `first` and each later batch, while the next one is read.
  void stream_old(std::int64_t layer, Blocks first, const std::function<void(kernels::BlockLists)>& visit);
  // [KV head][entry], on the host.
  std::vector<float> measure_heat(const kernels::Queries& queries, kernels::BlockLists blocks,
                                  const kernels::PartialAttention& state);
  void add_heat(const kernels::Queries& queries, kernels::BlockLists blocks,
                const kernels::PartialAttention& state);

  const Means& means_;
  Sequence& sequence_;
  Reach reach_;  // Less the blocks of `focus_`.
  std::span<const std::vector<std::int64_t>> focus_;
  bool reuse_selection_;
  HeatProbe heat_;
};

}  // namespace longreach
