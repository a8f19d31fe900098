#include "engine/plan/device_choice.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "engine/cluster.h"
#include "engine/plan/plan.h"
#include "kernels/devices.h"
#include "kernels/gpus.h"
#include "memory/machine.h"
#include "storage/store.h"

namespace longreach {
namespace {

int processes_here(const EngineOptions& options) {
  return options.cluster != nullptr ? options.cluster->local_ranks() : 1;
}

using kernels::DeviceError;

using Devices = std::vector<std::unique_ptr<kernels::Device>>;

DeviceChoice on(Devices devices, Job job, std::string reason) {
  std::vector<kernels::Card> cards;
  for (const auto& device : devices) {
    if (std::optional<kernels::Card> card = device->card()) cards.push_back(std::move(*card));
  }
  job.device = devices.front().get();
  job.machine = this_machine(job.options, std::move(cards));  // Only now, since opening a device takes RAM.
  return {std::move(devices), std::move(reason), std::move(job)};
}

DeviceChoice on_cpu(Job job, std::string reason, const Observer& observer) {
  if (job.options.gpu.limits_memory()) observer.warn("The options for GPU memory have no effect on the CPU.");
  // Open MPI binds each of one or two ranks to a single core.
  if (const Cluster* cluster = job.options.cluster; cluster != nullptr && !job.options.threads &&
                                                    2 * thread_count(job.options) * cluster->local_ranks() <=
                                                        static_cast<int>(std::thread::hardware_concurrency()))
    observer.note(
        "This rank may use only some of its machine's cores. If mpirun has bound it, add --bind-to none.");
  Devices cpus(job.only_rank ? 1 : asked_ranks(job.options).value_or(1));
  for (auto& cpu : cpus) cpu = kernels::open_cpu(job.options.instruction_set, thread_count(job.options));
  return on(std::move(cpus), std::move(job), std::move(reason));
}

// A failed call's message goes on to a second line, which would not suit here.
std::string clause_of(const DeviceError& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find(".\n")));
}

std::vector<int> candidates(const std::vector<int>& indices) {
  const int count = kernels::count_gpus();
  for (const int index : indices) {
    if (index < 0 || index >= count)
      throw DeviceError(fmt::format("there is no GPU {}, as the count of visible GPUs is {}", index, count));
  }
  if (!indices.empty()) return indices;
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

// Several GPUs are of use only with NCCL.
bool can_link(bool must, const Observer& observer) try {
  kernels::require_nccl();
  return true;
} catch (const DeviceError& error) {
  if (must) throw DeviceError(fmt::format("Several GPUs cannot be used: {}.", error.what()));
  observer.warn(fmt::format("Only one GPU can be used: {}.", error.what()));
  return false;
}

// The processes of one machine take its GPUs in turn, unless each names its own. Only that one is opened.
DeviceChoice in_cluster(const Job& job, const Observer& observer) {
  const Cluster& cluster = *job.options.cluster;
  std::vector<int> indices = job.options.gpu.indices;
  try {
    indices = candidates(indices);
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
    // for_each_gpu() reports it.
  }
  if (!indices.empty() && job.options.gpu.indices.size() != 1) {
    if (std::ssize(indices) < cluster.local_ranks()) {
      throw std::invalid_argument(fmt::format(
          "mpirun has started {} ranks on a machine with {} GPUs. Start one for each, or use --device cpu.",
          cluster.local_ranks(), indices.size()));
    }
    indices = {indices[cluster.local_rank()]};
  }
  Devices gpus;
  for_each_gpu(job.options.device, indices, observer, [&](std::unique_ptr<kernels::Device> gpu) {
    gpus.push_back(std::move(gpu));
    return false;
  });
  if (gpus.empty()) return on_cpu(job, "there is no usable NVIDIA GPU", observer);
  can_link(true, observer);
  warn_of_cpu_options(job.options, observer);
  return on(std::move(gpus), job, "each rank takes a GPU");
}

CardChoice cards_for(const Job& job) {
  const std::vector<kernels::Card>& cards = job.machine.cards;
  const std::optional<int> asked = asked_ranks(job.options);
  if (asked > std::ssize(cards)) {
    throw std::invalid_argument(
        fmt::format("--tp {0} needs {0} GPUs, but {1} can be used. Use --tp {1}, or --device cpu.", *asked,
                    cards.size()));
  }
  std::vector<std::size_t> order(cards.size());
  std::iota(order.begin(), order.end(), 0);
  // Cards that are all but alike keep their order, so that runs take the same.
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t i) { return (cards[i].free_bytes + (1 << 27)) >> 28; });
  const kernels::Overhead overhead = job.device->overhead();
  for (int count = asked.value_or(1);; ++count) {
    CardChoice choice{{order.begin(), order.begin() + count}};
    choice.weights = job.options.weights;
    std::ranges::sort(choice.cards);
    Job trial = job;
    trial.machine.cards.clear();
    for (const std::size_t card : choice.cards) trial.machine.cards.push_back(cards[card]);
    choice.fits = make_plan(trial).fits_gpu();
    // A card is of no help unless it has room for a good deal more than CUDA and NCCL.
    const bool more = count < std::ssize(order) && gpu_limit(job.options.gpu, cards[order[count]]) >
                                                       (overhead.on_device + overhead.linked) * 3 / 2;
    if (!asked && !choice.fits && more) continue;
    choice.reason = asked > 1      ? "--tp asks for them"
                    : !choice.fits ? count > 1 ? "no more GPUs have room" : "no GPU has more room"
                    : count > 1    ? fmt::format("the model needs {} GPUs", count)
                                   : "the model needs one GPU, and this has the most room";
    return choice;
  }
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

void for_each_gpu(DeviceKind kind, const std::vector<int>& indices, const Observer& observer,
                  const std::function<bool(std::unique_ptr<kernels::Device>)>& visit) {
  std::vector<std::string> faults;
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const DeviceError& error) {
      faults.push_back(clause_of(error));
    }
  };
  std::vector<int> visible;
  attempt([&] { visible = candidates(indices); });
  bool opened = false;
  for (const int index : visible) {
    std::unique_ptr<kernels::Device> gpu;
    attempt([&] { gpu = kernels::open_gpu(index, observer.warn); });
    if (!gpu) continue;
    opened = true;
    if (!visit(std::move(gpu))) break;
  }
  if (!opened && kind == DeviceKind::kCuda) {
    throw DeviceError(fmt::format("CUDA cannot be used: {}.\nTo do without it, use --device cpu.",
                                  faults.empty() ? "no GPU is visible" : faults.front()));
  }
  // A machine without a card needs no driver.
  if (visible.empty() && !kernels::has_nvidia_card()) return;
  for (const std::string& fault : faults)
    observer.warn(fmt::format("An NVIDIA GPU cannot be used: {}.", fault));
}

void warn_of_cpu_options(const EngineOptions& options, const Observer& observer) {
  if (options.threads) observer.warn("--threads has no effect on a GPU.");
  if (options.instruction_set != "auto") observer.warn("--isa has no effect on a GPU.");
}

CardChoice choose_cards(const Job& job) {
  CardChoice choice = cards_for(job);
  if (choice.fits || job.options.weights != WeightFormat::kAuto || job.config->quantization) return choice;
  Job smaller = job;
  for (const WeightFormat format : {WeightFormat::kInt8, WeightFormat::kInt4}) {
    smaller.options.weights = format;
    CardChoice other = cards_for(smaller);
    if (!other.fits) continue;
    other.reason += format == WeightFormat::kInt8 ? ", and f16 weights do not fit"
                                                  : ", and neither f16 nor int8 weights fit";
    return other;
  }
  return choice;
}

DeviceChoice choose_devices(const Job& job, const Observer& observer) {
  const EngineOptions& options = job.options;
  const bool insists = options.device == DeviceKind::kCuda;
  const std::optional<int> asked = asked_ranks(options);
  if (options.device == DeviceKind::kCpu) return on_cpu(job, "--device asks for it", observer);
  if (options.instruction_set != "auto" && !insists) return on_cpu(job, "--isa asks for it", observer);
  if (options.cluster != nullptr) return in_cluster(job, observer);

  Devices gpus;
  bool suffices = false;
  for_each_gpu(options.device, options.gpu.indices, observer, [&](std::unique_ptr<kernels::Device> gpu) {
    Job alone = job;
    alone.device = gpu.get();
    alone.machine = this_machine(options, {*gpu->card()});
    suffices = asked.value_or(1) == 1 && make_plan(alone).fits_gpu();
    if (suffices) gpus.clear();
    gpus.push_back(std::move(gpu));
    return !suffices;
  });
  if (gpus.empty()) return on_cpu(job, "there is no usable NVIDIA GPU", observer);

  DeviceChoice choice = on(std::move(gpus), job, "it is the first GPU with room");
  if (!suffices) {
    if (choice.devices.size() > 1 && asked != 1 && !can_link(asked.has_value(), observer))
      choice.job.options.ranks = 1;
    auto [cards, reason, fits, weights] = choose_cards(choice.job);
    Devices chosen;
    for (const std::size_t card : cards) chosen.push_back(std::move(choice.devices[card]));
    choice = on(std::move(chosen), job, std::move(reason));
    choice.job.options.weights = weights;
    // Whoever sets the GPUs' number or memory means to use them, and would rather be refused than wait for
    // the CPU.
    if (!fits && !insists && asked.value_or(1) == 1 && !options.gpu.limits_memory()) {
      const char* verdict = cards.size() > 1 ? "GPUs are too small" : "GPU is too small";
      observer.warn(fmt::format("The {}, so the CPU is used. {}", verdict, refusal_of(choice.job)));
      choice.devices.clear();
      return on_cpu(job, fmt::format("the {}", verdict), observer);
    }
  }
  warn_of_cpu_options(options, observer);
  return choice;
}

std::string describe_devices(std::span<const std::string> names) {
  if (names.size() > 1 && std::ranges::count(names, names.front()) == std::ssize(names))
    return fmt::format("{} ranks of {}", names.size(), names.front());
  return fmt::format("{}", fmt::join(names, " + "));
}

}  // namespace longreach
