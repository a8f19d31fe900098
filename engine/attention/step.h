#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/attention/reach.h"
#include "engine/attention/space.h"
#include "engine/options.h"
#include "kernels/buffer.h"
#include "memory/tiers.h"
#include "models/decoder/decoder.h"
#include "models/decoder/weights.h"

namespace longreach {

// One rank's keys and values of one context.
struct Sequence {
  std::int64_t size = 0;
  std::vector<memory::Page> pages;
  std::shared_ptr<storage::Chain> chain;  // Set if its first pages are kept in the store.
  kernels::Buffer tail;                   // The page being filled, on the device.

  // For each layer, the far blocks last selected, as [KV head][entry], counted from the first far block.
  std::vector<std::vector<kernels::SelectedBlock>> selections;
  // The blocks of each hit that Context::focus() named, best hit first.
  std::vector<std::vector<std::int64_t>> focus;
};

// Where a step adds up what it measures. It skips a measure that has no room.
struct AttentionProbe {
  // The attention scores of the blocks that it attends to, and how much each of its rows counts.
  std::span<const float> weights;
  std::span<float> blocks;  // A score for each group, block after block.
  const HeadGroups* groups = nullptr;
  // The two shares of a HeadMass, as [the model's layer][its KV head][share].
  kernels::MatrixView<float> mass;

  // For one of this rank's KV heads.
  std::int32_t group_of(const AttentionSpace::Layer& layer, std::int64_t head) const {
    return groups->of.empty() ? 0 : groups->of[layer.index][layer.first_kv_head + head];
  }
};

// Attention for one chunk of one sequence, which lies within one page. For each layer: select, fetch, attend.
class AttentionStep final : public models::AttentionBackend {
 public:
  struct Dependencies {
    const memory::PageLayout& tail_layout;
    kernels::DType kv_type;  // Of the full pages.
    const AttentionSpace& space;
    kernels::Device& device;
    memory::Tiers& tiers;
    std::int64_t sketch_run;  // Pages whose sketches are fetched together. Two runs are pinned at once.
  };

  // Unless `reuse_selection`, it selects anew.
  AttentionStep(const Dependencies& with, Sequence& sequence, const Reach& reach, bool reuse_selection,
                const AttentionProbe& probe);

  void store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values) override;
  void attend(std::int64_t layer, kernels::ConstMatrix rows, kernels::Matrix out) override;

 private:
  class Blocks;

  bool samples(std::int64_t layer) const {
    return reach_.samples() && !with_.space.layers[layer].sliding_window;
  }
  // For rows that share a selection, the first of them at `position`.
  void attend_run(std::int64_t layer, std::int64_t position, kernels::ConstMatrix rows, kernels::Matrix out);
  // Attends to the window and the sinks, and then to a sample of the far blocks, which depends on the result.
  void attend_sampling(std::int64_t layer, const kernels::Queries& queries, Blocks& window,
                       const kernels::PartialAttention& state);
  // In the space's memory, until the next call.
  kernels::ConstMatrix log_totals(const kernels::PartialAttention& state);
  // `log_near` is as in kernels::Sampling, for every query.
  void select(std::int64_t layer, kernels::Queries queries, kernels::ConstMatrix log_near);
  // By the scores that the far blocks get from attention to all of them, for which it overwrites `state`.
  void select_exactly(std::int64_t layer, const kernels::Queries& queries,
                      const kernels::PartialAttention& state);
  void attend_focus(std::int64_t layer, kernels::Queries queries, const kernels::PartialAttention& state);
  // The first block that the layer's sliding window can reach, if it has one.
  std::optional<std::int64_t> sliding_start(std::int64_t layer) const;
  // Up to the position `end`.
  Blocks fetch_window(std::int64_t layer, std::int64_t end);
  // The batch of sinks and far blocks that starts at entry `first`. Past their end, it is empty. For a
  // sliding layer they are all the blocks from its start to the window.
  Blocks fetch_old(std::int64_t layer, std::int64_t first);
  // Visits that batch and each later one, while the next is read. `meanwhile` runs while the first is read.
  void stream_old(std::int64_t layer, std::int64_t first,
                  const std::function<void(kernels::BlockLists)>& visit,
                  const std::function<void()>& meanwhile = {});
  // Visits every block from `first` up to `end`, a batch at a time.
  void for_each_batch(std::int64_t layer, std::int64_t first, std::int64_t end,
                      const std::function<void(kernels::BlockLists)>& visit);
  // [KV head][entry], on the host.
  std::vector<float> measure_scores(const kernels::Queries& queries, kernels::BlockLists blocks,
                                    const kernels::PartialAttention& state);
  void add_scores(std::int64_t layer, const kernels::Queries& queries, kernels::BlockLists blocks,
                  const kernels::PartialAttention& state);
  // Compares attention to the attended blocks with that to every block. It overwrites `state`.
  void add_mass(std::int64_t layer, const kernels::Queries& queries, const kernels::PartialAttention& state);

  const Dependencies& with_;
  Sequence& sequence_;
  Reach reach_;  // Less the blocks of `focus_`.
  std::span<const std::vector<std::int64_t>> focus_;
  bool reuse_selection_;
  AttentionProbe probe_;
};

}  // namespace longreach
