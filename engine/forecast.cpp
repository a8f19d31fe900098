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

Machine other_machine(const EngineOptions& options, std::int64_t gpu_bytes) {
  Machine machine = this_machine(options, kernels::Card{"GPU", gpu_bytes, gpu_bytes});
  machine.resident_bytes += kernels::cuda::kHostContextBytes;
  machine.free_ram_bytes = options.ram_bytes.value_or(machine.free_ram_bytes);
  machine.free_disk_bytes = options.disk_bytes.value_or(machine.free_disk_bytes);
  return machine;
}

// The longest context that fits, to within a page.
std::int64_t longest_context(const Job& job, const ForecastRequest& request, std::int64_t known_to_fit) {
  const auto fits = [&](std::int64_t tokens) {
    return make_plan(with_context(job, tokens, request.keep)).fits();
  };
  std::int64_t good = known_to_fit;
  std::int64_t bad = request.context_limit.value_or(kLongestContext);
  if (fits(bad)) return bad;
  while (bad - good > kPageTokens) {
    const std::int64_t middle = good + (bad - good) / 2;
    (fits(middle) ? good : bad) = middle;
  }
  return std::max(known_to_fit, good / kPageTokens * kPageTokens);
}

Forecast::Traffic traffic_of(const Job& job, const Plan& plan) {
  const memory::PageLayout& layout = plan.layout;
  const std::int64_t last_page = (job.tokens - 1) / kPageTokens;
  const Reach reach = reach_of(plan.settings, last_page, Purpose::kScratch);
  const auto of_blocks = [&](std::int64_t count) {
    return static_cast<double>(count * layout.blocks_bytes() / kernels::kPageBlocks);
  };
  const double near = of_blocks(reach.sink_blocks + kernels::ceil_div(job.tokens, kernels::kBlockTokens) -
                                reach.window_block);
  const double far = of_blocks(reach.far_taken);
  const double scanned =
      reach.selects()
          ? static_cast<double>(reach.window_block / kernels::kPageBlocks * layout.sketches_bytes()) /
                kTokensPerSelection
          : 0;

  // What a tier with these pools must get from below.
  const auto missed = [&](std::int64_t blocks, std::int64_t sketches) {
    const auto absent = [&](std::int64_t slots, std::int64_t per_page) {
      return std::max(0.0, 1 - static_cast<double>(slots) / static_cast<double>((last_page + 1) * per_page));
    };
    const double absent_blocks = absent(blocks, layout.block_count());
    const double of_sketches = scanned * absent(sketches, std::ssize(layout.layers));
    if (absent_blocks == 0) return of_sketches;
    // A step that attends to more than the pool holds has evicted each block by the time it is needed again.
    if (blocks < plan.working_blocks || !reach.prunes()) return near + far + of_sketches;
    return far * absent_blocks / kTokensPerSelection + of_sketches;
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
  if (!request.gpus.empty() && options.device == DeviceKind::kCpu)
    throw std::invalid_argument("--gpus plans for a GPU, and --device cpu for none. Give one of them.");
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
  const auto roomiest = std::ranges::max_element(request.gpus);
  DeviceChoice choice{.reason = request.gpus.size() > 1 ? "a model runs on one GPU, and none has more room"
                                                        : "--gpus asks for it",
                      .job = unplaced};
  if (request.gpus.empty()) {
    choice = choose_device(unplaced, observer);
  } else {
    choice.job.device = &any_gpu;
    choice.job.machine = other_machine(unplaced.options, *roomiest);
  }
  const Job job = with_context(choice.job, tokens, request.keep);
  const Plan plan = make_plan(job);

  Forecast result{
      .device = fmt::format(
          "{}, {} weights",
          choice.device ? choice.device->name() : fmt::format("cuda:{}", roomiest - request.gpus.begin()),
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
  for (const std::int64_t& bytes : request.gpus) {
    Forecast::Gpu& gpu =
        result.gpus.emplace_back(Forecast::Gpu{fmt::format("GPU {}", result.gpus.size()), bytes, bytes});
    if (&bytes == &*roomiest) gpu = {gpu.name, bytes, plan.gpu_limit, plan.gpu};
  }
  if (const std::optional<kernels::Card>& card = job.machine.card; card && choice.device)
    result.gpus.push_back({card->name, card->free_bytes, plan.gpu_limit, plan.gpu});
  return result;
}

}  // namespace longreach
