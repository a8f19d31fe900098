#pragma once

#include <map>
#include <random>
#include <set>
#include <span>
#include <vector>

#include "engine/options.h"
#include "models/checkpoint/config.h"
#include "models/text/segment.h"

namespace longreach {

// Picks the tokens of one answer from logits: bias and penalties, temperature, top-k, and then top-p. A seed
// gives the same picks on any machine.
class Sampler {
 public:
  // `defaults` stand in for limits that are not set. Throws std::invalid_argument for an option out of its
  // range.
  explicit Sampler(const SamplingOptions& options, const models::SamplingDefaults& defaults = {});

  models::Token pick(std::span<const float> logits);

 private:
  models::Token draw(std::span<const float> logits);
  std::vector<models::Token> candidates(std::span<const float> logits, float best, double& total) const;

  float presence_penalty_;
  float frequency_penalty_;
  std::map<models::Token, float> bias_;  // With the penalties so far.
  std::set<models::Token> used_;
  float temperature_;
  float top_p_;
  std::int64_t top_k_;
  std::mt19937_64 generator_;
};

}  // namespace longreach
