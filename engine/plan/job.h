#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/options.h"
#include "kernels/device.h"
#include "models/decoder/config.h"

namespace longreach {

// What there is to plan with, in bytes.
struct Machine {
  std::int64_t resident_bytes = 0;  // Of the process, before the plan's own.
  std::int64_t free_ram_bytes = 0;
  std::int64_t free_disk_bytes = 0;
  std::int64_t store_bytes = 0;      // What the store holds already.
  std::vector<kernels::Card> cards;  // One for each rank, in any process. None for a run on the CPU.
};

// This machine just now, with the cards that the run is to use. Its RAM is shared with the cluster's other
// processes on it.
Machine this_machine(const EngineOptions& options, std::vector<kernels::Card> cards);

// The ranks that the options ask for, if they say. Throws std::invalid_argument.
std::optional<int> asked_ranks(const EngineOptions& options);

// The threads of each of this process's ranks on the CPU. Throws std::invalid_argument.
int thread_count(const EngineOptions& options);

// All that a plan follows from. What it points to must outlive it.
struct Job {
  const models::DecoderConfig* config = nullptr;
  kernels::DType stored_type = kernels::DType::kBF16;  // Of the checkpoint's matrices.
  EngineOptions options;
  std::int64_t tokens = 0;  // Of all contexts together.
  const kernels::Footprint* device = nullptr;
  Machine machine;
  std::optional<int> only_rank;  // Set if the others are in other processes.

  bool on_gpu() const { return !machine.cards.empty(); }
  int ranks() const {
    return on_gpu() ? static_cast<int>(machine.cards.size()) : asked_ranks(options).value_or(1);
  }
};

// The most that a job may take of a card.
std::int64_t gpu_limit(const GpuOptions& options, const kernels::Card& card);

}  // namespace longreach
