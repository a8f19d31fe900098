#include "engine/forecast.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "engine/device_choice.h"
#include "engine/model_parts.h"
#include "engine/refusal.h"
#include "engine/traffic.h"
#include "kernels/cuda/footprint.h"

namespace longreach {
namespace {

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
      .kv_type = name_of(plan.kv_type),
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
