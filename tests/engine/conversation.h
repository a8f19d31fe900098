#pragma once

#include <algorithm>
#include <cmath>
#include <iterator>
#include <list>
#include <numeric>

#include "engine/executor/engine_impl.h"
#include "tests/engine/tiny_model.h"

namespace longreach::test {

using Logits = std::vector<float>;

inline Logits copy_of(std::span<const float> logits) { return {logits.begin(), logits.end()}; }

// The mean difference, as a share of the mean size.
inline double distance(const Logits& expected, const Logits& actual) {
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference += std::abs(expected[i] - actual[i]);
    size += std::abs(expected[i]);
  }
  return difference / size;
}

struct Outcome {
  Logits logits;
  memory::TierStats tiers;
};

// Ingests `length` tokens, asks 40 more at once, and decodes 30, keeping all the logits.
inline Outcome converse(const Model& model, const EngineOptions& options, std::size_t length,
                        std::span<const std::int64_t> focus = {}) {
  const std::vector<Token> tokens = random_tokens(length + 70);
  Engine engine(model, options, std::ssize(tokens));
  Context context(engine);
  context.keep(std::span(tokens).first(length), {});
  context.focus(focus);
  Logits all = copy_of(context.extend(std::span(tokens).subspan(length, 40)));
  for (const Token& token : std::span(tokens).last(30)) {
    std::ranges::copy(context.extend({&token, 1}), std::back_inserter(all));
  }
  return {all, engine.impl().executor.tier_stats()};
}

// One step of a batch as greedy decoding takes it, but with random tokens.
inline void step_greedily(std::span<Context> contexts, std::uint32_t seed) {
  std::vector<Token> tokens(contexts.size());
  std::vector<Context::Chunk> chunks;
  for (std::minstd_rand generator(seed); Context & context : contexts) {
    const Token& token = tokens[chunks.size()] = static_cast<Token>(generator() % 256);
    chunks.push_back({&context, {&token, 1}, 1, {}, [](const Likeliest&) { return true; }});
  }
  Context::forward(chunks);
  for (Context& context : contexts) context.commit(1);
}

// Ingests a text of each length, and decodes 12 tokens after each, keeping all the logits.
inline Logits decode_each(const Model& model, EngineOptions options, std::span<const std::size_t> lengths,
                          bool together) {
  options.batch = together ? std::ssize(lengths) : 1;
  const std::size_t tokens = std::reduce(lengths.begin(), lengths.end(), 256 * lengths.size());
  Engine engine(model, options, static_cast<std::int64_t>(tokens));
  std::list<Context> contexts;
  for (const std::size_t length : lengths)
    contexts.emplace_back(engine).ingest(random_tokens(length, length));
  Logits all;
  const auto keep = [&](std::span<const float> logits) {
    std::ranges::copy(logits, std::back_inserter(all));
  };
  for (Token token : random_tokens(12)) {
    std::vector<Context::Move> moves;
    for (Context& context : contexts) {
      token = (token + 1) % 256;
      together ? moves.push_back({&context, token, keep}) : keep(context.extend({&token, 1}));
    }
    Context::extend_together(moves);
  }
  return all;
}

}  // namespace longreach::test
