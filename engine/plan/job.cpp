#include "engine/plan/job.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <thread>

#include "engine/cluster.h"
#include "memory/machine.h"
#include "storage/store.h"

namespace longreach {
namespace {

int processes_here(const EngineOptions& options) {
  return options.cluster != nullptr ? options.cluster->local_ranks() : 1;
}

}  // namespace

Machine this_machine(const EngineOptions& options, std::vector<kernels::Card> cards) {
  // Processes that keep pages count each other's in the store, but none sees what another spills.
  const bool keeps = options.kept_tokens >= kernels::kPageTokens;
  const std::int64_t stored = keeps ? storage::Store(options.store, {}).counted_bytes() : 0;
  return {memory::resident_bytes(), memory::available_ram() / processes_here(options),
          memory::free_disk(options.store) / (keeps ? 1 : processes_here(options)), stored, std::move(cards)};
}

std::optional<int> asked_ranks(const EngineOptions& options) {
  constexpr std::int64_t kLargestPart = 1 << 20;
  std::optional<int> ranks = options.ranks;
  if (options.cluster != nullptr) {
    if (ranks && *ranks != options.cluster->ranks()) {
      throw std::invalid_argument(fmt::format("--tp is {}, but mpirun has started {} ranks. Leave --tp out.",
                                              *ranks, options.cluster->ranks()));
    }
    ranks = options.cluster->ranks();
  }
  if (!options.split.empty()) {
    if (ranks && *ranks != std::ssize(options.split)) {
      throw std::invalid_argument(fmt::format("--tensor-split needs a share for each of {} ranks, not {}.",
                                              *ranks, options.split.size()));
    }
    if (const auto [least, most] = std::ranges::minmax(options.split); least < 1 || most > kLargestPart)
      throw std::invalid_argument(
          fmt::format("Each share of --tensor-split must be from 1 to {}.", kLargestPart));
    ranks = static_cast<int>(options.split.size());
  }
  if (ranks && (*ranks < 1 || *ranks > kMostRanks))
    throw std::invalid_argument(fmt::format("--tp must be from 1 to {}, not {}.", kMostRanks, *ranks));
  return ranks;
}

int thread_count(const EngineOptions& options) {
  constexpr int kMost = 1024;
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / processes_here(options);
  const int threads = options.threads.value_or(std::clamp(share, 1, std::min(memory::usable_cores(), kMost)));
  if (threads < 1 || threads > kMost)
    throw std::invalid_argument(fmt::format("--threads must be from 1 to {}, not {}.", kMost, threads));
  return options.cluster != nullptr ? threads : std::max(threads / asked_ranks(options).value_or(1), 1);
}

std::int64_t gpu_limit(const GpuOptions& options, const kernels::Card& card) {
  const double share = options.total_share.value_or(1) * static_cast<double>(card.total_bytes);
  return std::min(
      {card.free_bytes, options.memory_bytes.value_or(card.free_bytes), static_cast<std::int64_t>(share)});
}

}  // namespace longreach
