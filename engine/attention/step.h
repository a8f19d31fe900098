#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/attention/open_pages.h"
#include "engine/attention/reach.h"
#include "engine/attention/sequence.h"
#include "engine/options.h"
#include "models/decoder/decoder.h"

namespace longreach {

// Where a step adds up what it measures. It skips a measure that has no room.
struct AttentionProbe {
  // The attention scores of the blocks that it attends to, and how much each of its rows counts.
  std::span<const float> weights;
  std::span<float> blocks;  // A score for each group, block after block.
  const HeadGroups* groups = nullptr;
  // The two shares of a HeadMass, as [the model's layer][its KV head][share].
  kernels::MatrixView<float> mass;

  bool is_on() const { return !blocks.empty() || mass.rows > 0; }
  // For one of this rank's KV heads.
  std::int32_t group_of(const AttentionSpace::Layer& layer, std::int64_t head) const {
    return groups->of.empty() ? 0 : groups->of[layer.index][layer.first_kv_head + head];
  }
};

// The blocks of each hit that Context::focus() named, best hit first.
using FocusHits = std::span<const std::vector<std::int64_t>>;

// Attention for one chunk of one sequence, which lies within one page. For each layer: select, fetch, attend.
// For a resident sequence the device finds the blocks, and nothing is fetched.
class AttentionStep {
 public:
  struct Dependencies {
    const AttentionSpace& space;
    const OpenPages& open_pages;
    kernels::Device& device;
    memory::Tiers* tiers;     // Null if the rank has no part in pages.
    std::int64_t sketch_run;  // Pages whose sketches are fetched together. Two runs are pinned at once.
  };

  // `rows` are its own among those of the batch. Unless `reuse_selection`, it selects anew. In a pass of
  // several pages, `open` has those before its own, and then that.
  AttentionStep(const Dependencies& with, Sequence& sequence, models::Slice rows, const Reach& reach,
                FocusHits focus, bool reuse_selection, const AttentionProbe& probe,
                std::span<const OpenPage> open);

  const kernels::PagedChunk& chunk() const { return chunk_; }
  // Whether the device finds its blocks.
  bool is_paged() const { return paged_ != nullptr; }

  // As those of an AttentionBackend, with the rows of the whole batch.
  void store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values);
  void attend(std::int64_t layer, kernels::ConstMatrix rows, kernels::Matrix out);

 private:
  class Blocks;
  using Runs = std::vector<kernels::BlockRun>;
  // It gets the blocks, and the queries as they meet those.
  using Visit = std::function<void(const kernels::Queries&, kernels::BlockLists)>;

  void set_focus(FocusHits hits);
  // For rows that share a selection.
  void attend_chunk(std::int64_t layer, const kernels::PagedChunk& chunk, kernels::ConstMatrix rows,
                    kernels::Matrix out);
  // The runs from `first` to `last`, of which the far one needs its selection.
  Runs runs_of(std::int64_t layer, const kernels::PagedChunk& chunk, kernels::Run first, kernels::Run last);
  void attend_runs(std::int64_t layer, const kernels::Queries& queries, const Runs& runs,
                   const kernels::PartialAttention& state);
  // Calls visit(batch) for each part of the runs that is fetched at once.
  void for_each_batch(const Runs& runs, const std::function<void(const kernels::BlockRun&)>& visit) const;
  // Visits each batch while the next is read.
  void stream(std::int64_t layer, kernels::Queries queries, const Runs& runs, const Visit& visit);

  // In the space's memory, until the next call.
  kernels::ConstMatrix log_totals(const kernels::PartialAttention& state);
  // `log_near` is as in kernels::Sampling, for every query.
  void select(std::int64_t layer, kernels::Queries queries, kernels::ConstMatrix log_near);
  void scan_fetched(std::int64_t layer, const kernels::Queries& queries, kernels::Matrix scores);
  // By the scores that the far blocks get from attention to all of them, for which it overwrites `state`.
  void select_exactly(std::int64_t layer, const kernels::Queries& queries,
                      const kernels::PartialAttention& state);
  // The layer's last selection, in the memory of whichever finds the blocks.
  const kernels::SelectedBlock* selection(std::int64_t layer);

  // [KV head][entry], on the host.
  std::vector<float> measure_scores(const kernels::Queries& queries, kernels::BlockLists blocks,
                                    const kernels::PartialAttention& state);
  void add_scores(std::int64_t layer, const kernels::Queries& queries, kernels::BlockLists blocks,
                  const kernels::PartialAttention& state);
  // Compares attention to the attended blocks with that to every block. It overwrites `state`.
  void add_mass(std::int64_t layer, const kernels::PagedChunk& chunk, const kernels::Queries& queries,
                const kernels::PartialAttention& state);

  const Dependencies& with_;
  Sequence& sequence_;
  std::span<const OpenPage> open_;
  bool selects_exactly_;
  bool selects_by_row_;
  AttentionProbe probe_;
  kernels::PagedAttention* paged_;
  kernels::PagedChunk chunk_;
};

}  // namespace longreach
