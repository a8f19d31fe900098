#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/attention/space.h"
#include "memory/tiers.h"

namespace longreach {

struct ResidentPage;

// One rank's keys and values of one context.
struct Sequence {
  Sequence(kernels::Device& device, const AttentionSpace& space)
      : arena(device, space.sequence_bytes()),
        memory(space.sequence_memory(arena)),
        selections(space.layers.size()) {}

  // Drops any pages past the first `count`.
  void cut(std::int64_t count) {
    pages.resize(count);
    if (std::ssize(resident) > count) resident.resize(count);
  }

  // Whether the device has all of its pages, and their tables.
  bool is_resident() const { return resident.size() == pages.size(); }

  std::int64_t size = 0;
  std::int64_t last_pass = 0;  // The number of the last that it was in.
  std::vector<memory::Page> pages;
  std::vector<std::shared_ptr<const ResidentPage>> resident;  // Of its first pages.
  std::shared_ptr<storage::Chain> chain;                      // Set if its first pages are kept in the store.

  kernels::Arena arena;
  SequenceMemory memory;
  // The host's copy of each layer's last selection, as [KV head][entry]. It is empty where only the device
  // has that.
  std::vector<std::vector<kernels::SelectedBlock>> selections;
  std::vector<kernels::SelectedBlock> focus;  // As the device has it too.
};

}  // namespace longreach
