#pragma once

#include <random>
#include <span>

#include "engine/options.h"
#include "models/checkpoint/config.h"
#include "models/text/segment.h"

namespace longreach {

// Picks tokens from logits: temperature, then top-k, then top-p. A seed gives the same picks on any machine.
class Sampler {
 public:
  // `defaults` stand in for limits that are not set. Throws std::invalid_argument for an option out of its
  // range.
  explicit Sampler(const SamplingOptions& options, const models::SamplingDefaults& defaults = {});

  models::Token pick(std::span<const float> logits);

 private:
  float temperature_;
  float top_p_;
  std::int64_t top_k_;
  std::mt19937_64 generator_;
};

}  // namespace longreach
