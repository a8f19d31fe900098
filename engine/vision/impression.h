#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "engine/engine.h"
#include "engine/model_parts.h"

namespace longreach {

// What a model would say of a picture: the pieces of words that it found likely at any step, when it was
// asked about that picture alone. Attention over a long context tells pictures apart far less well.
class Impression {
 public:
  static constexpr std::int64_t kPieces = 1024;

  struct Entry {
    std::uint32_t piece = 0;
    float probability = 0;
  };
  using Entries = std::array<Entry, kPieces>;  // In the order of their pieces.

  // The same for a token in any letter case, and with or without a space before it.
  static std::uint32_t piece_of(std::string_view token_bytes);

  // Has the model look at the picture, in a short context of its own.
  static Impression form(Engine& engine, const Model::Parts& model, const Picture& picture,
                         const Observer& observer);
  // The most tokens that this takes beside the picture's.
  static constexpr std::int64_t kScratchTokens = 1024;

  // 0 for a piece that was never among the likeliest.
  float probability(std::uint32_t piece) const;

  Entries entries;
};

// The logarithm of how likely the model is to ask this very question of the picture. It takes no more tokens
// than an impression does.
float likelihood_of_question(Engine& engine, const Model::Parts& model, const Picture& picture,
                             std::string_view question, const Observer& observer);

}  // namespace longreach
