#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <span>
#include <vector>

#include "engine/context.h"
#include "engine/grammar/matcher.h"
#include "engine/options.h"
#include "models/decoder/config.h"
#include "models/text/segment.h"

namespace longreach {

// Picks the tokens of one answer from logits, in the order of transformers and vLLM: bias, the repetition
// penalty, the presence and frequency penalties, temperature, top-k, top-p, and then min-p. A seed gives the
// same picks on any machine.
class Sampler {
 public:
  // `defaults` stand in for options that are not set. Throws std::invalid_argument for an option out of its
  // range.
  explicit Sampler(const SamplingOptions& options, const models::SamplingDefaults& defaults = {});

  // Adds tokens to those that the repetition penalty covers, as each pick does. It passes over the rows of
  // images.
  void note_prompt(std::span<const models::Token> tokens);

  // With a `grammar`, as if the model had only the tokens that it allows. The caller has it accept the pick.
  models::Token pick(std::span<const float> logits, GrammarMatcher* grammar = nullptr);

  // Whether the likeliest tokens are usually enough: under greedy decoding or a small top-k, if no token is
  // favoured.
  bool suits_likeliest() const;
  // For one that they suit: the same pick as from all the logits, or nothing if they cannot settle it.
  std::optional<models::Token> pick(const Likeliest& likeliest, GrammarMatcher* grammar = nullptr);

 private:
  models::Token note_pick(models::Token token);
  float penalized(models::Token token, float logit) const;
  std::vector<float> penalized(std::span<const float> logits) const;
  models::Token draw(std::span<const float> logits);
  models::Token draw(std::span<const float> logits, GrammarMatcher* grammar);
  std::vector<models::Token> candidates(std::span<const float> logits, float best, double& enough) const;

  std::map<models::Token, float> bias_;
  float repetition_penalty_;
  std::vector<std::uint64_t> seen_;  // A bit for each token that it covers.
  float presence_penalty_;
  float frequency_penalty_;
  std::map<models::Token, std::int64_t> uses_;  // In the answer, if either of those is set.
  float temperature_;
  float top_p_;
  std::int64_t top_k_;
  float min_p_;
  std::mt19937_64 generator_;
};

}  // namespace longreach
