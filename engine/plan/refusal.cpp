#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "engine/plan/plan.h"
#include "kernels/devices.h"
#include "storage/size_text.h"

namespace longreach {
namespace {

using storage::room_text;
using storage::size_text;

// Added to a suggested --ram, as what the process holds before it plans differs a little from run to run.
constexpr std::int64_t kMargin = 8 << 20;
constexpr std::int64_t kPlenty = std::numeric_limits<std::int64_t>::max() / 8;

// The first that does not fit its GPU.
const RankPlan& tight_rank(const Plan& plan) {
  return *std::ranges::find_if_not(plan.ranks, &RankPlan::fits_gpu);
}

// A job, and the options by which it has come to differ from the one that was refused.
class Remedy {
 public:
  explicit Remedy(Job job) : job_(std::move(job)) {}

  Remedy& with_weights(WeightFormat format) {
    job_.options.weights = format;
    flags_["--weights"] = format == WeightFormat::kInt8 ? "int8" : "int4";
    return *this;
  }

  Remedy& on_cpu(const kernels::Footprint& cpu) {
    job_.device = &cpu;
    job_.machine.cards.clear();
    flags_["--device"] = "cpu";
    return *this;
  }

  // Keeps nothing, and takes the memory that spares it the disk.
  Remedy& without_disk() {
    if (job_.options.kept_tokens >= kernels::kPageTokens) flags_["--no-store"];
    job_.options.kept_tokens = 0;
    if (make_plan(job_).fits_disk()) return *this;
    if (job_.on_gpu() && !job_.options.gpu.limits_memory()) {
      Job whole_card = job_;
      whole_card.options.gpu.memory_bytes =
          std::ranges::max(job_.machine.cards, {}, &kernels::Card::free_bytes).free_bytes;
      if (make_plan(whole_card).fits()) {
        raise("--gpu-memory", job_.options.gpu.memory_bytes, *whole_card.options.gpu.memory_bytes);
        return *this;
      }
    }
    Job roomy = job_;
    roomy.options.ram_bytes = roomy.machine.free_ram_bytes = kPlenty;
    raise_ram(make_plan(roomy));
    may_raise_disk_ = false;
    return *this;
  }

  // Raises each cap that is in the way, and spells the result. Nothing, if the machine itself is too small.
  std::optional<std::string> complete() {
    // Raising one cap can move the need for another, but not for long.
    for (int round = 0; round < 8; ++round) {
      const Plan plan = make_plan(job_);
      if (plan.fits()) return spelled();
      if (!plan.fits_gpu()) {
        raise_gpu(tight_rank(plan));
      } else if (!plan.fits_ram()) {
        raise_ram(plan);
      } else if (may_raise_disk_) {
        raise_disk(plan);
      }
    }
    return std::nullopt;
  }

 private:
  void raise(const char* flag, std::optional<std::int64_t>& cap, std::int64_t bytes) {
    cap = storage::spelled_size(bytes);
    flags_[flag] = size_text(bytes);
  }

  void raise(const char* flag, std::optional<double>& share, std::int64_t part, std::int64_t whole,
             double most) {
    share = std::min(most, std::ceil(1000.0 * static_cast<double>(part + 1) /
                                     static_cast<double>(std::max<std::int64_t>(whole, 1))) /
                               1000);
    flags_[flag] = fmt::format("{}", *share);
  }

  void raise_gpu(const RankPlan& rank) {
    GpuOptions& gpu = job_.options.gpu;
    const kernels::Card& card = job_.machine.cards[rank.shard.split.rank];
    const std::int64_t total = rank.gpu.total();
    if (gpu.memory_bytes && *gpu.memory_bytes < total) raise("--gpu-memory", gpu.memory_bytes, total);
    if (gpu.total_share &&
        *gpu.total_share * static_cast<double>(card.total_bytes) < static_cast<double>(total))
      raise("--gpu-memory-utilization", gpu.total_share, total, card.total_bytes, 1);
    if (rank.gpu.cache() <= rank.gpu_cache_limit) return;
    constexpr const char* kEntries = "--cache-max-entry-count";
    if (gpu.cache_share) {
      // A value of 1 would be read as a count.
      raise(kEntries, gpu.cache_share, rank.gpu.cache(),
            card.free_bytes - rank.gpu.overhead - rank.gpu.weights - rank.gpu.vision, 0.999);
    } else if (gpu.cache_tokens) {
      const std::int64_t entries =
          kernels::ceil_div(rank.gpu.cache(), kCacheEntryTokens * cached_token_bytes(rank.layout));
      gpu.cache_tokens = entries * kCacheEntryTokens;
      flags_[kEntries] = std::to_string(entries);
    }
  }

  // With room for the index of a full GPU's pools, without which they would shrink.
  void raise_ram(const Plan& plan) {
    std::int64_t bytes = plan.ram.total() + kMargin;
    for (const RankPlan& rank : plan.local_ranks()) bytes += rank.gpu_limit / 128;
    raise("--ram", job_.options.ram_bytes, bytes);
  }

  void raise_disk(const Plan& plan) {
    raise("--disk", job_.options.disk_bytes, plan.disk_bytes);
    if (make_plan(job_).fits_disk()) return;
    job_.machine.free_disk_bytes = *job_.options.disk_bytes;
    needs_other_store_ = true;
  }

  std::string spelled() const {
    std::vector<std::string> words;
    words.reserve(flags_.size());
    for (const auto& [flag, value] : flags_)
      words.push_back(value.empty() ? flag : fmt::format("{} {}", flag, value));
    return fmt::format("{}{}", fmt::join(words, " "),
                       needs_other_store_ ? " on a store with that much free" : "");
  }

  Job job_;
  std::map<std::string, std::string> flags_;
  bool may_raise_disk_ = true;
  bool needs_other_store_ = false;
};

std::string need_of(const Shares& shares, std::string_view memory) {
  return fmt::format("This needs {} of {}{}", size_text(shares.total()), memory,
                     shares.weights > 0 ? fmt::format(", of which {} is the weights",
                                                      size_text(shares.weights + shares.vision))
                                        : "");
}

std::string shortfall(const Job& job, const Plan& plan) {
  const Machine& machine = job.machine;
  const auto lack = [](std::int64_t needed, std::int64_t free, std::int64_t limit) {
    const bool machine_is_short = needed > free;
    const std::int64_t room = machine_is_short ? free : limit;
    return fmt::format("{}, which is {} short",
                       machine_is_short ? fmt::format("only {} is free", room_text(room))
                                        : fmt::format("the cap is {}", room_text(room)),
                       size_text(needed - room));
  };
  if (!plan.fits_gpu()) {
    const RankPlan& rank = tight_rank(plan);
    const int index = rank.shard.split.rank;
    const std::string which =
        plan.ranks.size() > 1 ? fmt::format(" of rank {} of {}", index, plan.ranks.size()) : "";
    if (rank.gpu.total() <= rank.gpu_limit) {
      return fmt::format("This needs a cache of {} on the GPU{}, but --cache-max-entry-count gives it less",
                         size_text(rank.gpu.cache()), which);
    }
    return fmt::format("{}, but {}", need_of(rank.gpu, which.empty() ? "GPU memory" : "the GPU" + which),
                       lack(rank.gpu.total(), machine.cards[index].free_bytes, rank.gpu_limit));
  }
  if (!plan.fits_ram()) {
    return fmt::format(
        "{}, but {}", need_of(plan.ram, "RAM"),
        lack(plan.ram.total(), machine.resident_bytes + machine.free_ram_bytes, plan.ram_limit));
  }
  return fmt::format("This context {} {} of disk, but the store may use only {}",
                     plan.keeps ? "needs" : "does not fit in RAM and needs", size_text(plan.disk_bytes),
                     room_text(plan.store.cap));
}

}  // namespace

std::string refusal_of(const Job& job) {
  const Plan plan = make_plan(job);
  std::vector<std::string> remedies;
  const auto offer = [&](Remedy remedy) {
    const std::optional<std::string> flags = remedy.complete();
    // One that only adds to the first is of no use.
    if (flags && (remedies.empty() || flags->find(remedies.front()) == std::string::npos))
      remedies.push_back(*flags);
  };
  offer(Remedy(job));
  if (plan.fits_gpu() && plan.fits_ram()) {
    offer(Remedy(job).without_disk());
  } else if (!plan.fits_gpu() || !job.on_gpu()) {
    if (!is_quantized(plan.weight_type)) offer(Remedy(job).with_weights(WeightFormat::kInt8));
    // It costs accuracy, so it is offered only where nothing better fits.
    if (remedies.empty() && plan.weight_type != kernels::DType::kInt4)
      offer(Remedy(job).with_weights(WeightFormat::kInt4));
  }
  if (remedies.empty() && job.on_gpu()) {
    const auto cpu = kernels::open_cpu(job.options.instruction_set, thread_count(job.options));
    offer(Remedy(job).on_cpu(*cpu));
    if (remedies.empty()) offer(Remedy(job).on_cpu(*cpu).with_weights(WeightFormat::kInt8));
  }
  return fmt::format("{}.\n{}.", shortfall(job, plan),
                     remedies.empty() ? "Free some memory, or use a smaller model"
                                      : fmt::format("Use {}", fmt::join(remedies, ", or ")));
}

Plan require_plan(const Job& job) {
  Plan plan = make_plan(job);
  if (!plan.fits()) throw memory::CapacityError(refusal_of(job));
  return plan;
}

}  // namespace longreach
