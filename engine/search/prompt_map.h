#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "engine/search/sentences.h"

namespace longreach {

// Of extents that are in order, the one that holds `byte`, or else the next.
inline std::size_t first_ending_after(std::span<const Extent> extents, std::int64_t byte) {
  return std::ranges::upper_bound(extents, byte, {}, &Extent::end) - extents.begin();
}

// Whether `extent` shares a byte with any of them.
inline bool overlaps(std::span<const Extent> extents, const Extent& extent) {
  const std::size_t next = first_ending_after(extents, extent.begin);
  return next < extents.size() && extents[next].begin < extent.end;
}

// A prompt, and where its tokens and documents lie in it. It owns nothing.
struct PromptMap {
  std::string_view text;
  std::span<const std::int64_t> token_starts;
  std::span<const Extent> documents;  // In order, and none empty. A search needs one.
  std::span<const Extent> hidden;     // In order, and outside the documents. No search finds what they say.
  std::span<const Extent> turns;      // In order: those of the documents that are old questions and answers.

  std::int64_t tokens() const { return std::ssize(token_starts); }

  bool hides(std::int64_t byte) const { return overlaps(hidden, {byte, byte + 1}); }

  // The first token that starts at `byte` or later.
  std::int64_t token_at(std::int64_t byte) const {
    return std::ranges::lower_bound(token_starts, byte) - token_starts.begin();
  }

  std::int64_t token_holding(std::int64_t byte) const { return token_at(byte + 1) - 1; }

  // The text of tokens `first` up to `end`, of which some may lie outside the prompt.
  Extent extent_of(std::int64_t first, std::int64_t end) const {
    const auto byte_of = [&](std::int64_t token) {
      return token < tokens() ? token_starts[std::max<std::int64_t>(token, 0)] : std::ssize(text);
    };
    return {byte_of(first), byte_of(end)};
  }
};

}  // namespace longreach
