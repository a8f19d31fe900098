#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/document.h"
#include "engine/prompt/placeholders.h"
#include "engine/prompt/sentences.h"
#include "engine/request.h"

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

  std::int64_t tokens() const { return std::ssize(token_starts); }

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

// What a prompt's images take.
struct ImageLoad {
  std::int64_t bytes = 0;  // Of all the files.
  std::int64_t tokens = 0;
  // Of the largest.
  std::int64_t most_pixels = 0;
  std::int64_t most_tokens = 0;

  void add(const Model::Impl& model, const Picture& picture);
};

// Where a stretch of a prompt came from.
struct Span {
  enum class Kind : std::uint8_t {
    kLoad,    // A document.
    kFollow,  // A stretch of a file that is growing.
    kPaste,   // The bulk of a long message.
    kTurn,    // A question or an answer.
  };

  Kind kind = Kind::kLoad;
  bool starts_step = false;  // In a Transcript.
  std::string name;
  std::string path;
  std::string heading;              // Over its passages.
  std::vector<Landmark> landmarks;  // From the start of its extent, where the first is.
  SharedPicture picture;            // With one, its text is that one's placeholder.
  std::int64_t message = 0;         // These four are as in Excerpt.
  std::int64_t image = 0;
  std::optional<std::int64_t> document;
  std::int64_t byte = 0;
};

// The tokens of a request, with spans that say which message, document and lines they came from.
struct Prompt {
  std::int64_t tokens() const { return std::ssize(encoding.tokens); }
  PromptMap map() const { return {text, encoding.offsets, extents}; }
  const Span& span_at(std::int64_t byte) const { return spans[first_ending_after(extents, byte)]; }
  // The passage must lie within one span.
  Excerpt excerpt(const Extent& passage) const;

  std::string text;
  models::Encoding encoding;
  std::vector<Span> spans;
  std::vector<Extent> extents;  // Of each span's text, in order. Only an answer's may be empty.
  ImageLoad image_load;
};

// The line and the page of one byte of a text.
Landmark locate_in(std::string_view text, std::span<const Landmark> landmarks, std::int64_t byte);

// Those of a document for a stretch of its text, with one at its start.
std::vector<Landmark> landmarks_within(const Document& document, Extent stretch);

Source as_source(Excerpt excerpt);

}  // namespace longreach
