#include "tools/serve/metrics.h"

#include <fmt/core.h>

#include "tools/process.h"

namespace longreach::tools {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {1}.\n# TYPE {0} {2}\n", name, help, type);
}

std::string single(std::string_view name, std::string_view help, std::int64_t value) {
  return heading(name, name.ends_with("_total") ? "counter" : "gauge", help) +
         fmt::format("{} {}\n", name, value);
}

std::string by_tier(std::string_view name, std::string_view help, std::int64_t gpu, std::int64_t ram,
                    std::int64_t disk) {
  return heading(name, "gauge", help) +
         fmt::format("{0}{{tier=\"gpu\"}} {1}\n{0}{{tier=\"ram\"}} {2}\n{0}{{tier=\"disk\"}} {3}\n", name,
                     gpu, ram, disk);
}

}  // namespace

void Metrics::count_response(std::string_view route, int status) {
  const std::scoped_lock lock(mutex_);
  ++responses_[{std::string(route), status}];
}

void Metrics::count_first_token(double seconds) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t i = 0; i < kBounds.size(); ++i) first_tokens_within_[i] += seconds <= kBounds[i] ? 1 : 0;
  ++first_tokens_;
  first_token_seconds_ += seconds;
}

std::string Metrics::write(const ServiceStats& stats) const {
  const TierUse& tiers = stats.tiers;
  std::string text =
      single("longreach_requests_running", "Prompts that have been admitted", stats.running) +
      single("longreach_requests_waiting", "Prompts in the queue", stats.waiting) +
      single("longreach_requests_abandoned_total", "Prompts that failed, or whose client left",
             stats.abandoned) +
      single("longreach_prompt_tokens_total", "Tokens of admitted prompts", stats.usage.prompt_tokens) +
      single("longreach_cached_tokens_total", "Those that came from the store", stats.usage.cached_tokens) +
      single("longreach_computed_tokens_total", "Tokens of prompts and passages that were computed",
             stats.computed_tokens) +
      single("longreach_generated_tokens_total", "Tokens of answers", stats.usage.generated_tokens) +
      single("longreach_decode_steps_total", "Passes over the weights for a token of every answer",
             stats.decode_steps) +
      single("longreach_drafted_tokens_total", "Tokens that speculative decoding proposed",
             stats.drafted_tokens) +
      single("longreach_accepted_tokens_total", "Those that the model agreed with", stats.accepted_tokens) +
      single("longreach_encoded_tiles_total", "Tiles of images that the vision tower encoded",
             stats.encoded_tiles) +
      by_tier("longreach_tier_used_bytes", "KV of the running requests", tiers.gpu_bytes, tiers.ram_bytes,
              tiers.disk_bytes) +
      by_tier("longreach_tier_capacity_bytes", "What the plan gave each tier", tiers.gpu_capacity,
              tiers.ram_capacity, tiers.disk_capacity) +
      single("longreach_disk_read_bytes_total", "KV read from the disk", tiers.disk_read_bytes) +
      single("process_resident_memory_bytes", "The resident size", resident_bytes());

  const std::scoped_lock lock(mutex_);
  constexpr std::string_view kResponses = "longreach_responses_total";
  text += heading(kResponses, "counter", "Responses by route and status, which is 499 if the client left");
  for (const auto& [labels, count] : responses_)
    text +=
        fmt::format("{}{{route=\"{}\",status=\"{}\"}} {}\n", kResponses, labels.first, labels.second, count);
  constexpr std::string_view kFirst = "longreach_first_token_seconds";
  text += heading(kFirst, "histogram", "From a request's arrival to the start of its answer");
  for (std::size_t i = 0; i < kBounds.size(); ++i)
    text += fmt::format("{}_bucket{{le=\"{}\"}} {}\n", kFirst, kBounds[i], first_tokens_within_[i]);
  return text + fmt::format("{0}_bucket{{le=\"+Inf\"}} {1}\n{0}_sum {2}\n{0}_count {1}\n", kFirst,
                            first_tokens_, first_token_seconds_);
}

}  // namespace longreach::tools
