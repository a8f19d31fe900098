#include "engine/forecast.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "engine/device_choice.h"
#include "engine/model_parts.h"
#include "engine/refusal.h"
#include "kernels/cuda/footprint.h"

namespace longreach {
namespace {

using kernels::kPageTokens;

constexpr std::int64_t kLongestContext = std::int64_t{1} << 30;
// What a real run has loaded by the time that it plans: its tokenizer, and its text with the tokens and their
// offsets.
constexpr std::int64_t kBytesPerVocabularyEntry = 512;
constexpr std::int64_t kBytesPerToken = 32;

Job with_context(Job job, std::int64_t tokens, bool keep) {
  job.tokens = tokens;
  job.options.kept_tokens = keep ? tokens : 0;
  job.machine.resident_bytes += job.config->vocabulary * kBytesPerVocabularyEntry + tokens * kBytesPerToken;
  return job;
}

// It has whatever RAM and disk the options' caps name, and more if a refusal asks for it.
Machine other_machine(const Job& job, std::int64_t gpu_bytes) {
  constexpr std::int64_t kPlenty = std::int64_t{1} << 56;
  Machine machine = this_machine(job.options, kernels::Card{"GPU", gpu_bytes, gpu_bytes});
  machine.resident_bytes += job.device->overhead().ram_to_open;
  if (job.options.ram_bytes) machine.free_ram_bytes = kPlenty;
  if (job.options.disk_bytes) machine.free_disk_bytes = kPlenty;
  return machine;
}

// The roomiest of another machine's GPUs that may be used.
std::size_t roomiest_of(const std::vector<std::int64_t>& gpus, const std::vector<int>& allowed) {
  if (allowed.empty()) return std::ranges::max_element(gpus) - gpus.begin();
  for (const int index : allowed) {
    if (index < 0 || index >= std::ssize(gpus))
      throw std::invalid_argument(
          fmt::format("--device names GPU {}, but --gpus has only 0 to {}.", index, gpus.size() - 1));
  }
  return std::ranges::max(allowed, {}, [&](int index) { return gpus[index]; });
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

Forecast::Traffic traffic_of(const Job& job, const Plan& plan) {
  const memory::PageLayout& layout = plan.layout;
  const std::int64_t last_page = (job.tokens - 1) / kPageTokens;
  const Reach reach = reach_of(plan.settings, last_page, Purpose::kScratch);
  const std::int64_t block_bytes = layout.blocks_bytes() / kernels::kPageBlocks;  // In all layers and heads.
  const auto of_blocks = [&](std::int64_t count) { return static_cast<double>(count * block_bytes); };
  const double near = of_blocks(reach.sink_blocks + kernels::ceil_div(job.tokens, kernels::kBlockTokens) -
                                reach.window_block);
  // An exact selection reads every far block twice, and no sketch.
  const bool exact = reach.selects() && reach.selection == Selection::kExact;
  const auto life = static_cast<double>(plan.settings.selection_life);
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
    if (blocks < plan.working_blocks || !reach.prunes() || exact) return near + far + of_sketches;
    return far * absent_blocks / life + of_sketches;
  };
  const memory::TierSizes& tiers = plan.tiers;
  const double off_device =
      job.machine.card ? missed(tiers.device.blocks, tiers.device.sketches) : near + far + scanned;

  // A token reads one row of the embeddings, unless they are the output layer too.
  const models::DecoderConfig& config = *job.config;
  const std::int64_t unread =
      config.head_tensor == config.embedding_tensor
          ? 0
          : job.device->packed_bytes({plan.weight_type, config.vocabulary, config.width});
  return {
      .computed =
          plan.gpu.weights + plan.ram.weights - unread + static_cast<std::int64_t>(near + far + scanned),
      .uploaded = job.machine.card ? static_cast<std::int64_t>(off_device) : 0,
      .read = static_cast<std::int64_t>(std::min(off_device, missed(tiers.block_slots, tiers.sketch_slots))),
      .written = tiers.disk_bytes() > 0 ? memory::page_disk_bytes(layout) / kPageTokens : 0,
  };
}

}  // namespace

Forecast forecast(const std::string& model, const EngineOptions& options, const ForecastRequest& request,
                  const Observer& observer) {
  const bool elsewhere = !request.gpus.empty() && options.device != DeviceKind::kCpu;
  if (!request.gpus.empty() && !elsewhere) observer.warn("--gpus has no effect with --device cpu.");
  models::ModelFiles files(model);
  const models::DecoderConfig config =
      models::read_config(files.require("config.json", download_progress(observer)), std::nullopt);
  const std::int64_t tokens = request.context_tokens.value_or(request.context_limit.value_or(
      std::min(options.attention.trained_length.value_or(config.trained_length), kLongestContext)));
  if (const std::int64_t limit = request.context_limit.value_or(kLongestContext);
      tokens < 1 || tokens > limit)
    throw std::invalid_argument(
        fmt::format("--context must be from 1 to the limit of {} tokens, not {}.", limit, tokens));

  const Job unplaced = with_context({&config, config.stored_type.value_or(kernels::DType::kBF16), options},
                                    tokens, request.keep);
  const kernels::cuda::CudaFootprint any_gpu;
  const std::size_t used = elsewhere ? roomiest_of(request.gpus, options.gpu.indices) : 0;
  DeviceChoice choice{.job = unplaced};
  if (elsewhere) {
    warn_of_cpu_options(options, observer);
    choice.reason = request.gpus.size() > 1 ? "a model runs on one GPU, and this has the most room"
                                            : "--gpus asks for it";
    choice.job.device = &any_gpu;
    choice.job.machine = other_machine(choice.job, request.gpus[used]);
  } else {
    choice = choose_device(unplaced, observer);
  }
  const Job job = with_context(choice.job, tokens, request.keep);
  const Plan plan = make_plan(job);

  Forecast result{
      .device =
          fmt::format("{}, {} weights", choice.device ? choice.device->name() : fmt::format("cuda:{}", used),
                      name_of(plan.weight_type)),
      .reason = choice.reason,
      .context_tokens = tokens,
      .max_context_tokens = longest_context(choice.job, request, plan.fits() ? tokens : 0),
      .refusal = plan.fits() ? "" : refusal_of(job),
      .ram = plan.ram,
      .ram_limit_bytes = plan.ram_limit,
      .disk_bytes = plan.tiers.disk_bytes(),
      .disk_limit_bytes = plan.store.cap,
      .per_token = traffic_of(job, plan),
  };
  if (elsewhere) {
    for (const std::int64_t bytes : request.gpus)
      result.gpus.push_back({fmt::format("GPU {}", result.gpus.size()), bytes, bytes});
  } else if (job.machine.card) {
    result.gpus.push_back({job.machine.card->name, job.machine.card->free_bytes});
  }
  if (job.machine.card) {
    result.gpus[used].limit_bytes = plan.gpu_limit;
    result.gpus[used].shares = plan.gpu;
  }
  return result;
}

}  // namespace longreach
