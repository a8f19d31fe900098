#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/attention/sequence.h"

namespace longreach {

// Keeps whole sequences on a device that follows block tables, for as long as there is room. Their pages stay
// pinned between tokens, so a step costs the host nothing for each block. It must outlive the sequences.
class Residency {
 public:
  Residency(kernels::Device& device, memory::Tiers& tiers, const memory::PageLayout& layout,
            std::int64_t most_pages);

  // Of the device, for the tables.
  static std::int64_t bytes(const memory::PageLayout& layout, std::int64_t most_pages);

  // Makes the sequence resident if all of it fits, if need be after a call of `release_idle`. Of pages that
  // the device lacks, a call brings only a few.
  void promote(Sequence& sequence, const std::function<void()>& release_idle);

 private:
  friend struct ResidentPage;

  std::shared_ptr<const ResidentPage> find(const memory::Page& page) const;
  bool fits(const Sequence& sequence) const;
  // Null if it cannot be read.
  std::shared_ptr<const ResidentPage> pin(const memory::Page& page);

  kernels::PagedAttention& device_;
  memory::Tiers& tiers_;
  const memory::PageLayout& layout_;
  kernels::Buffer tables_;
  std::vector<const std::byte**> free_tables_;
  std::unordered_map<std::uint64_t, std::weak_ptr<const ResidentPage>> pages_;  // By their ids.
};

}  // namespace longreach
