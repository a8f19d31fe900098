#include "engine/forecast.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "engine/plan/device_choice.h"
#include "engine/plan/plan.h"
#include "engine/prompt/model_impl.h"
#include "kernels/cuda/footprint.h"
#include "models/decoder/weights.h"
#include "models/families/registry.h"

namespace longreach {
namespace {

using kernels::kPageTokens;

// Of one rank's blocks and sketches.
Forecast::Traffic kv_traffic(const Job& job, const Plan& plan, const RankPlan& rank) {
  const memory::PageLayout& layout = rank.layout;
  const std::int64_t last_page = (job.tokens - 1) / kPageTokens;
  const Reach reach = reach_of(plan.settings, last_page, Purpose::kScratch);
  const std::int64_t block_bytes = layout.blocks_bytes() / kernels::kPageBlocks;  // In all layers and heads.
  const auto of_blocks = [&](std::int64_t count) { return static_cast<double>(count * block_bytes); };
  const double near = of_blocks(reach.sink_blocks + kernels::ceil_div(job.tokens, kernels::kBlockTokens) -
                                reach.window_block);
  // An exact selection reads every far block twice, and no sketch.
  const bool exact = reach.selects() && reach.selection == Selection::kExact;
  const auto life = static_cast<double>(plan.settings.selection_life(last_page));
  const double far = of_blocks(reach.far_taken) + (exact ? 2 * of_blocks(reach.far_blocks()) / life : 0);
  const std::int64_t scanned_pages =
      reach.selects() && !exact ? reach.window_block / kernels::kPageBlocks : 0;
  const double scanned = static_cast<double>(scanned_pages * layout.sketches_bytes()) / life;

  // What a tier with these pools must get from below.
  const auto missed = [&](std::int64_t blocks, std::int64_t sketches) {
    const auto absent = [&](std::int64_t slots, std::int64_t per_page) {
      return std::max(0.0, 1 - static_cast<double>(slots) / static_cast<double>((last_page + 1) * per_page));
    };
    const double absent_blocks = absent(blocks, layout.block_count());
    const double of_sketches = scanned * absent(sketches, std::ssize(layout.layers));
    if (absent_blocks == 0) return of_sketches;
    // A step that attends to more than the pool holds has evicted each block by the time it is needed again.
    if (blocks < rank.working_blocks || !reach.prunes() || exact) return near + far + of_sketches;
    return far * absent_blocks / life + of_sketches;
  };
  const memory::TierSizes& tiers = rank.tiers;
  const double off_device =
      job.on_gpu() ? missed(tiers.device.blocks, tiers.device.sketches) : near + far + scanned;
  return {
      .computed = static_cast<std::int64_t>(near + far + scanned),
      .uploaded = job.on_gpu() ? static_cast<std::int64_t>(off_device) : 0,
      // The host keeps the blocks that the device does not.
      .read = static_cast<std::int64_t>(
          std::min(off_device, missed(tiers.block_slots + tiers.device.blocks, tiers.sketch_slots))),
      .written = tiers.disk_bytes() > 0 ? memory::page_disk_bytes(layout) / kPageTokens : 0,
  };
}

constexpr std::int64_t kLongestContext = std::int64_t{1} << 30;
// What a real run has loaded by the time that it plans: its tokenizer, and its text with the tokens and their
// offsets.
constexpr std::int64_t kBytesPerVocabularyEntry = 512;
constexpr std::int64_t kBytesPerToken = 32;
// About what each default encoder takes, with its tokenizer and its workspace.
constexpr std::int64_t kEncoderBytes = 56 << 20;

Job with_context(Job job, std::int64_t tokens, bool keep) {
  job.tokens = tokens;
  job.options.kept_tokens = keep ? tokens : 0;
  for (const auto& name : {job.options.embedder, job.options.reranker})
    job.machine.resident_bytes += name == kNoEncoder ? 0 : kEncoderBytes;
  job.machine.resident_bytes += job.config->vocabulary * kBytesPerVocabularyEntry + tokens * kBytesPerToken;
  return job;
}

// Those of another machine's GPUs that may be used.
std::vector<int> allowed_of(const std::vector<std::int64_t>& gpus, std::vector<int> named) {
  for (const int index : named) {
    if (index < 0 || index >= std::ssize(gpus))
      throw std::invalid_argument(
          fmt::format("--device names GPU {}, but --gpus has only 0 to {}.", index, gpus.size() - 1));
  }
  if (!named.empty()) return named;
  named.resize(gpus.size());
  std::iota(named.begin(), named.end(), 0);
  return named;
}

// It has whatever RAM and disk the options' caps name, and more if a refusal asks for it.
Machine other_machine(const Job& job, const std::vector<std::int64_t>& gpus, std::span<const int> used) {
  constexpr std::int64_t kPlenty = std::int64_t{1} << 56;
  Machine machine = this_machine(job.options, {});
  for (const int index : used)
    machine.cards.push_back({fmt::format("GPU {}", index), gpus[index], gpus[index]});
  machine.resident_bytes += std::ssize(used) * job.device->overhead().ram_to_open;
  if (job.options.ram_bytes) machine.free_ram_bytes = kPlenty;
  if (job.options.disk_bytes) machine.free_disk_bytes = kPlenty;
  return machine;
}

// Puts the job on some of another machine's GPUs, and returns which.
std::vector<int> place_elsewhere(const std::vector<std::int64_t>& gpus, DeviceChoice& choice) {
  static const kernels::cuda::CudaFootprint any_gpu;
  const std::vector<int> allowed = allowed_of(gpus, choice.job.options.gpu.indices);
  choice.job.device = &any_gpu;
  choice.job.machine = other_machine(choice.job, gpus, allowed);
  const CardChoice chosen = choose_cards(choice.job);
  std::vector<int> used(chosen.cards.size());
  std::ranges::transform(chosen.cards, used.begin(), [&](std::size_t card) { return allowed[card]; });
  choice.job.machine = other_machine(choice.job, gpus, used);
  const bool quantizes = std::exchange(choice.job.options.weights, chosen.weights) != chosen.weights;
  choice.reason = gpus.size() > 1 || quantizes ? chosen.reason : "--gpus asks for it";
  return used;
}

std::int64_t longest_context(const Job& job, const ForecastRequest& request, std::int64_t known_to_fit) {
  std::int64_t good = known_to_fit;
  std::int64_t bad = request.context_limit.value_or(kLongestContext) + 1;
  while (bad - good > 1) {
    const std::int64_t middle = good + (bad - good) / 2;
    (make_plan(with_context(job, middle, request.keep)).fits() ? good : bad) = middle;
  }
  return good;
}

}  // namespace

Forecast::Traffic traffic_of(const Job& job, const Plan& plan) {
  const models::DecoderConfig& config = *job.config;
  Forecast::Traffic all;
  for (const RankPlan& rank : plan.local_ranks()) {
    const Forecast::Traffic kv = rank.holds_kv() ? kv_traffic(job, plan, rank) : Forecast::Traffic();
    all.computed += rank.weights_bytes - rank.idle_bytes + rank.state_bytes + kv.computed;
    all.uploaded += kv.uploaded;
    all.read += kv.read;
    all.written +=
        kv.written +
        (plan.keeps && plan.state_pages > 0 ? rank.state_bytes / plan.state_pages / kPageTokens : 0);
  }
  // A row is summed once for its embedding and twice a layer. Each time, a rank sends the others their parts,
  // and then its sum.
  const std::int64_t ranks = std::ssize(plan.ranks);
  all.exchanged = (1 + 2 * std::ssize(config.layers)) * config.hidden_size * 4 * 2 * (ranks - 1) / ranks;
  return all;
}

Forecast forecast(const std::string& model, const EngineOptions& options, const ForecastRequest& request,
                  const Observer& observer) {
  if (options.cluster != nullptr)
    throw std::invalid_argument("A forecast is for one process. Set its ranks instead.");
  const bool elsewhere = !request.gpus.empty() && options.device != DeviceKind::kCpu;
  if (!request.gpus.empty() && !elsewhere) observer.warn("--gpus has no effect with --device cpu.");
  models::ModelFiles files(model);
  const models::DecoderConfig config =
      files.gguf(download_progress(observer))
          ? read_config(files, download_progress(observer))
          : models::read_config(files.require("config.json", download_progress(observer)), std::nullopt);
  const std::int64_t tokens = request.context_tokens.value_or(request.context_limit.value_or(
      std::min(options.attention.trained_length.value_or(config.trained_length), kLongestContext)));
  if (const std::int64_t limit = request.context_limit.value_or(kLongestContext);
      tokens < 1 || tokens > limit)
    throw std::invalid_argument(
        fmt::format("--context must be from 1 to the limit of {} tokens, not {}.", limit, tokens));

  const Job unplaced = with_context({&config, config.stored_type.value_or(kernels::DType::kBF16), options},
                                    tokens, request.keep);
  if (elsewhere) warn_of_cpu_options(options, observer);
  DeviceChoice choice = elsewhere ? DeviceChoice{.job = unplaced} : choose_devices(unplaced, observer);
  const std::vector<int> used = elsewhere ? place_elsewhere(request.gpus, choice) : std::vector<int>();
  std::vector<std::string> names;
  names.reserve(used.size() + choice.devices.size());
  for (const int index : used) names.push_back(fmt::format("cuda:{}", index));
  for (const auto& device : choice.devices) names.push_back(device->name());
  const Job job = with_context(choice.job, tokens, request.keep);
  const Plan plan = make_plan(job);

  Forecast result{
      .device = fmt::format("{}, {} weights", describe_devices(names), weights_name(config, plan)),
      .reason = choice.reason,
      .context_tokens = tokens,
      .max_context_tokens = longest_context(choice.job, request, plan.fits() ? tokens : 0),
      .refusal = plan.fits() ? "" : refusal_of(job),
      .ram = plan.ram,
      .ram_limit_bytes = plan.ram_limit,
      .disk_bytes = plan.disk_bytes,
      .disk_limit_bytes = plan.store.cap,
      .per_token = traffic_of(job, plan),
      .kv_type = name_of(plan.kv_type),
      .split = plan.ranks.front().shard.split.parts,
  };
  if (elsewhere) {
    for (const std::int64_t bytes : request.gpus)
      result.gpus.push_back({fmt::format("GPU {}", result.gpus.size()), bytes, bytes});
  }
  for (std::size_t rank = 0; const kernels::Card& card : job.machine.cards) {
    (elsewhere ? result.gpus[used[rank]] : result.gpus.emplace_back()) = {
        card.name, card.free_bytes, plan.ranks[rank].gpu_limit, plan.ranks[rank].gpu};
    ++rank;
  }
  return result;
}

}  // namespace longreach
