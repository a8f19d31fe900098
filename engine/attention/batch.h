#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "engine/attention/step.h"

namespace longreach {

// Attention for a ragged batch. Resident sequences that decode share their launches, and every other takes
// steps of its own. Beside other ranks, it keeps the first failure and then attends to nothing.
class BatchAttention final : public models::AttentionBackend {
 public:
  BatchAttention(const AttentionStep::Dependencies& with, std::span<const AttentionStep> steps,
                 std::int64_t trained_length, models::Decoder::Until until, bool alone);

  void store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values) override;
  void attend(std::int64_t layer, kernels::Matrix queries, kernels::Matrix out) override;

  // Set if all of its sequences share their launches. Batches for which it is equal queue the very same
  // operations.
  std::optional<std::vector<std::int64_t>> shape() const;
  const std::exception_ptr& failure() const { return failure_; }

 private:
  bool has_room_for(const kernels::PagedChunk& chunk);
  void grow_queries(const models::AttentionConfig::QueryGrowth& growth, kernels::Matrix queries) const;
  template <class Work>
  void for_each_step(const Work& work);

  const AttentionStep::Dependencies& with_;
  std::int64_t trained_length_;
  bool alone_;
  std::vector<AttentionStep> steps_;
  std::vector<kernels::PagedChunk> decoding_;
  std::int64_t most_tiles_ = 0;  // These two are of the chunks that decode.
  std::int64_t most_blocks_ = 0;
  kernels::ConstMatrix keys_;
  kernels::ConstMatrix values_;
  std::exception_ptr failure_;
};

}  // namespace longreach
