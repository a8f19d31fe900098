#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/model_parts.h"
#include "engine/ranks/team.h"
#include "engine/vision/eye.h"

namespace longreach {

struct Engine::Parts {
  Parts(Model::Parts& model, const EngineOptions& options, std::int64_t tokens, const Observer& observer);

  // Brings one row of the last Score or Project to the host, where it is valid until the engine is next used.
  // Throws as require_finite().
  std::span<const float> download(std::int64_t row, std::int64_t position);

  ranks::Team team;
  const models::DecoderConfig& config;
  const Plan& plan;
  const Gallery& gallery;
  std::optional<Eye> eye;
  ranks::SequenceId next_sequence = 0;
  std::vector<float> downloaded;
};

// Throws std::runtime_error, which names `position`, so that a NaN is never ranked or sampled from.
void require_finite(std::span<const float> values, std::int64_t position);

}  // namespace longreach
