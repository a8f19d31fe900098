#pragma once

#include <map>
#include <optional>

#include "engine/attention/batch.h"
#include "engine/attention/residency.h"
#include "engine/executor/graph_cache.h"
#include "engine/executor/logits.h"
#include "engine/plan/device_memory.h"

namespace longreach::executor {

class KeptWeights;

// One device's share of an engine: its slice of the weights, and its heads' part of every sequence, with the
// tiers that hold those. One thread at a time may use it, and all that it is given must outlive it.
class Worker {
 public:
  // `lane` is its place among those that share a chain. `weights` may be loaded already.
  Worker(const models::DecoderConfig& config, const Plan& plan, const models::ParallelDevice& parallel,
         const kernels::Buffer& weights, std::int64_t lane, storage::Folder& folder,
         const storage::Warn& warn);

  // Reads its weights, and describes the worker. `kept` may be null.
  WorkerInfo load(const models::TensorFiles& tensors, KeptWeights* kept,
                  const std::function<void(const models::Loaded&)>& report);

  void join(SequenceId id, std::shared_ptr<storage::Chain> chain) {
    sequences_.at(id).chain = std::move(chain);
  }
  // What the sequence's chain has found of these pages.
  StoredPages found(SequenceId id, std::int64_t first, std::int64_t end) const;

  // After an exception from these two, the other ranks may be waiting for this one. A failure of the tiers
  // is none: the rank goes through the rest of the pass with the others, and reports it.
  Report execute(const Forward& command);
  Report execute(const Encode& command);

  Report execute(const Begin& command);
  Report execute(const End& command);
  Report execute(const Rewind& command);
  Report execute(const Grow& command);
  Report execute(const Adopt& command);
  Report execute(const Reuse& command);
  Report execute(const Score& command);
  Report execute(const Download& command);
  Report execute(const Seal& command);
  Report execute(const CopyTail& command);
  Report execute(const SaveState& command);  // Once the chain has made room.
  Report execute(const RecallState& command);
  Report execute(const Inspect& command);
  Report execute(const Mend& command);
  Report execute(const Save& command);
  Report execute(const Drain& command);

  const std::shared_ptr<storage::Chain>& chain(SequenceId id) const { return sequences_.at(id).chain; }
  memory::TierStats tier_stats() const { return tiers_ ? tiers_->stats() : memory::TierStats(); }

 private:
  // Without any pages past the first `pages`.
  Sequence& cut(SequenceId id, std::int64_t pages);
  std::int64_t chain_index(const Sequence& sequence, std::int64_t page) const;
  void hand_over(const Sequence& sequence, const std::shared_ptr<storage::Chain>& chain);
  // Sketches and quantises a full tail.
  OpenPage complete_tail(const Sequence& sequence);
  void check_finite(std::span<const OpenPage> pages);
  // Writes it as `page`, or as a new page if that is none.
  memory::Page write_page(const OpenPage& open, memory::Page page);
  void promote(const Forward& command);
  // Sends the device those of a pass, if the rank has recurrent layers.
  models::RecurrentChunks recurrent_chunks(const Forward& command);
  // Copies one state between a sequence and its file. Returns false if a read finds damage.
  bool move_state(const Sequence& sequence, std::int64_t pages, int slot, bool reads);
  void show_pictures(const Forward& command, kernels::Matrix rows);

  const models::DecoderConfig& config_;
  const Plan& plan_;
  const RankPlan& own_;
  const models::ParallelDevice parallel_;
  kernels::Device& device_;
  const std::int64_t lane_;
  const storage::Folder& folder_;
  std::optional<memory::Tiers> tiers_;  // Unless it has no part in pages.
  DeviceMemory placed_;
  models::Decoder decoder_;
  std::optional<models::Tower> tower_;
  AttentionStep::Dependencies with_;
  std::optional<Residency> residency_;
  std::map<SequenceId, Sequence> sequences_;
  std::map<std::int64_t, kernels::Buffer> recent_pages_;  // Each slot is allocated at its first use.
  GraphCache graphs_;
  std::int64_t passes_ = 0;
  kernels::ConstMatrix rows_;  // As the last Forward left them.
  kernels::ConstMatrix logits_;
};

}  // namespace longreach::executor
