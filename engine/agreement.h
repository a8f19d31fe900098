#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/reader.h"

// How closely an engine's attention follows dense attention. Both are given the same tokens, so that one
// different choice does not lead to others.
namespace longreach {

// What a model expects of the next token.
struct Prediction {
  Token next = 0;  // The one that did follow.
  float log_probability = 0;
  std::vector<Token> likeliest;  // The likeliest first.
  std::vector<float> log_probabilities;
};

// Dense attention's predictions for some pages in the second half of a text, and for its greedy answers.
struct DenseTrace {
  std::vector<Prediction> text;
  std::vector<std::vector<Prediction>> answers;  // With the token that ends each, unless the limit does.
};

// Sums over tokens.
struct Divergence {
  std::int64_t tokens = 0;
  std::int64_t agreed = 0;  // Those for which both find the same token likeliest.
  double kl = 0;            // KL(dense || own), in nats, over the likeliest tokens and the rest as one.
  double surprise = 0;      // -log p of the tokens that did follow.
  double dense_surprise = 0;
  AttentionMass mass;  // Of a sample of them.
};

struct Agreement {
  Divergence text;                // A page shares one selection, as in ingest.
  Divergence answers;             // Decoded a token at a time.
  std::int64_t same_answers = 0;  // Those that agree on every token.
};

// A hash of all that a trace depends on, but for the formats of weights and KV. It differs with the split
// among ranks.
std::uint64_t trace_identity(const Engine& engine, const Corpus& corpus,
                             std::span<const std::string> questions);

// The most tokens that one after the corpus attends to, in a layer without a sliding window.
std::int64_t attended_tokens(const Engine& engine, const Corpus& corpus);

// Both ingest the corpus as Context::keep() does, and put the questions to it with no search. The engine must
// be planned by Corpus::plan_questions(), in the full mode. They throw std::invalid_argument for a corpus
// with images, or one that leaves no room for an answer within the trained length.
DenseTrace trace_dense(Engine& engine, const Corpus& corpus, std::span<const std::string> questions,
                       const Observer& observer = {});
// The trace may come from an engine with other formats of weights and KV. One that cannot be of this corpus
// and these questions is a std::invalid_argument.
Agreement compare_with(const DenseTrace& dense, Engine& engine, const Corpus& corpus,
                       std::span<const std::string> questions, const Observer& observer = {});

}  // namespace longreach
