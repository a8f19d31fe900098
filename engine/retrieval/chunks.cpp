#include "engine/retrieval/chunks.h"

#include <algorithm>

#include "engine/prompt/sentences.h"

namespace longreach {
namespace {

constexpr std::int64_t kSegmentBytes = 48 << 10;
// How much further it looks for the end of a paragraph, and then of a line.
constexpr std::int64_t kSegmentSlack = 8 << 10;
// About 80 tokens. Only one long sentence makes a chunk of more, up to twice this.
constexpr std::int64_t kChunkBytes = 320;
// A line of wrapped prose is longer.
constexpr std::int64_t kHeadingBytes = 56;
// One with a blank line after it cannot be such a line.
constexpr std::int64_t kLoneHeadingBytes = 120;

// A short line that starts a paragraph, and neither ends a sentence nor runs on.
bool is_heading(std::string_view line, std::string_view after) {
  for (const std::string_view end : {".", ",", ";", "!", "?", "\"", "”", "{", "}", "。", "，", "！", "？"}) {
    if (line.ends_with(end)) return false;
  }
  return !after.empty() &&
         std::ssize(line) <= (after.starts_with("\n\n") ? kLoneHeadingBytes : kHeadingBytes);
}

// Cuts at a space, if one is near.
void for_each_piece(std::string_view text, Extent statement, const std::function<void(Extent)>& visit) {
  while (statement.end - statement.begin > 2 * kChunkBytes) {
    const Extent most{statement.begin, statement.begin + kChunkBytes};
    const auto space = static_cast<std::int64_t>(most.of(text).rfind(' '));
    const Extent piece =
        widen_to_characters(text, {most.begin, space > kChunkBytes / 2 ? most.begin + space : most.end});
    visit(piece);
    statement = trim(text, {piece.end, statement.end});
  }
  visit(statement);
}

}  // namespace

std::int64_t end_of_segment(std::string_view text, Extent rest) {
  if (rest.end - rest.begin <= kSegmentBytes + kSegmentSlack) return rest.end;
  const Extent slack{rest.begin + kSegmentBytes, rest.begin + kSegmentBytes + kSegmentSlack};
  for (const std::string_view separator : {"\n\n", "\n", " "}) {
    if (const std::size_t at = slack.of(text).find(separator); at != std::string_view::npos)
      return slack.begin + static_cast<std::int64_t>(at);
  }
  return widen_to_characters(text, {rest.begin, slack.begin}).end;
}

Extent heading_of(std::string_view text, const Chunk& chunk) {
  const std::string_view all = chunk.extent.of(text);
  const std::string_view line = all.substr(0, all.find('\n'));
  if (chunk.heading != Extent() || !is_heading(trimmed(line), all.substr(line.size()))) return chunk.heading;
  return trim(text, {chunk.extent.begin, chunk.extent.begin + std::ssize(line)});
}

std::vector<Chunk> cut_chunks(std::string_view text, Extent segment, Extent& heading) {
  std::vector<Chunk> chunks;
  bool only_heading = false;  // Whether the last chunk has nothing else yet.
  const auto add = [&](Extent piece) {
    const Extent last = chunks.empty() ? Extent() : chunks.back().extent;
    // One that is half full ends with its paragraph.
    const bool ends_paragraph = Extent{last.end, piece.begin}.of(text).starts_with("\n\n");
    const bool full =
        piece.end - last.begin > kChunkBytes || (ends_paragraph && last.end - last.begin > kChunkBytes / 2);
    if (chunks.empty() || (only_heading ? ends_paragraph : full)) chunks.push_back({piece, heading});
    chunks.back().extent.end = piece.end;
    only_heading = false;
  };
  for (Extent rest = trim(text, segment); rest.begin < rest.end; rest = trim(text, rest)) {
    const std::string_view all = rest.of(text);
    const std::string_view line = all.substr(0, all.find('\n'));
    if (const Extent own = trim(text, {rest.begin, rest.begin + std::ssize(line)});
        is_heading(own.of(text), all.substr(line.size()))) {
      // Headings that follow each other, as in a table of contents, share a chunk.
      if (!only_heading || own.end - chunks.back().extent.begin > kChunkBytes) chunks.push_back({own});
      chunks.back().extent.end = own.end;
      heading = own;
      only_heading = true;
      rest.begin = own.end;
      if (all.substr(line.size()).starts_with("\n\n")) continue;
    }
    const std::int64_t end = rest.begin + std::ssize(rest.of(text).substr(0, rest.of(text).find("\n\n")));
    for_each_statement(text, {rest.begin, end},
                       [&](Extent statement) { for_each_piece(text, statement, add); });
    rest.begin = end;
  }
  return chunks;
}

}  // namespace longreach
