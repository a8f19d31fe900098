#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/engine_parts.h"
#include "engine/fingerprint.h"

namespace longreach {

Engine::Parts::Parts(Model::Parts& model, const EngineOptions& options, std::int64_t tokens,
                     const Observer& observer)
    : team(model.files, model.config, options, tokens, observer),
      config(team.node().config()),
      plan(team.node().plan()),
      gallery(model.gallery) {
  if (!config.vision) return;
  const auto encode = [this](const Pixels& tile) {
    return std::move(team.order(ranks::Encode{tile}).front().values);
  };
  eye.emplace(Eye::Means{config, encode, gallery, plan.keeps ? &team.node().folder() : nullptr,
                         tower_fingerprint(*this), plan.image_pixels});
}

std::span<const float> Engine::Parts::download(std::int64_t row, std::int64_t position) {
  downloaded.clear();
  for (const ranks::Report& report : team.order(ranks::Download{row}))
    downloaded.insert(downloaded.end(), report.values.begin(), report.values.end());
  require_finite(downloaded, position);
  return downloaded;
}

void require_finite(std::span<const float> values, std::int64_t position) {
  if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
    ranks::throw_not_finite(position);
}

Engine::Engine(const Model& model, const EngineOptions& options, std::int64_t tokens,
               const Observer& observer)
    : parts_(std::make_unique<Parts>(model.parts(), options, tokens, observer)) {}

Engine::~Engine() = default;

std::string Engine::describe() const {
  std::vector<std::string> names(parts_->team.members().size());
  std::ranges::transform(parts_->team.members(), names.begin(), &ranks::Member::device);
  return fmt::format("{}, {} weights", describe_devices(names), weight_type());
}

const std::string& Engine::device_reason() const { return parts_->team.node().device_reason(); }

AttentionOptions Engine::attention() const {
  const auto& [mode, sinks, window, budget, dense_until, trained_length, selection, selection_life] =
      parts_->plan.settings;
  return {mode, sinks, window, budget, dense_until, trained_length, selection, selection_life};
}

std::string Engine::weight_type() const { return name_of(parts_->plan.weight_type); }

std::string Engine::kv_type() const { return name_of(parts_->plan.kv_type); }

std::string Engine::checkpoint_hash() const {
  const storage::Digest digest = checkpoint_digest(*parts_);
  return fmt::format("{:016x}{:016x}", digest.high, digest.low);
}

std::int64_t Engine::encoded_tiles() const { return parts_->eye ? parts_->eye->encoded_tiles() : 0; }

std::int64_t Engine::batch() const { return parts_->plan.batch; }

TierUse Engine::tier_use() const {
  const memory::TierStats& stats = parts_->team.tier_stats();
  return {stats.ram_bytes,       stats.ram_capacity,    stats.disk_bytes,
          stats.disk_capacity,   stats.disk_read_bytes, stats.device_bytes,
          stats.device_capacity, stats.uploaded_bytes,  stats.hits,
          stats.misses,          stats.device_hits,     stats.device_misses};
}

}  // namespace longreach
