#pragma once

#include <random>
#include <span>

#include "engine/options.h"
#include "models/text/segment.h"

namespace longreach {

// Picks tokens from logits: temperature, then top-k, then top-p. A seed gives the same picks on any machine.
class Sampler {
 public:
  // Throws std::invalid_argument for an option out of its range.
  explicit Sampler(const SamplingOptions& options);

  models::Token pick(std::span<const float> logits);

 private:
  SamplingOptions options_;
  std::mt19937_64 generator_;
};

}  // namespace longreach
