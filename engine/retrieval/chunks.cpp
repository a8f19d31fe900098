#include "engine/retrieval/chunks.h"

#include <algorithm>
#include <utility>

#include "engine/prompt/sentences.h"

namespace longreach {
namespace {

constexpr std::int64_t kSegmentBytes = 48 << 10;
// How much further it looks for the end of a paragraph, and then of a line.
constexpr std::int64_t kSegmentSlack = 8 << 10;
// About 80 tokens. Only one long sentence makes a chunk of more, up to twice this.
constexpr std::int64_t kChunkBytes = 320;
// A table's row stays whole up to this.
constexpr std::int64_t kLongestRowBytes = 1024;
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

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

bool is_table_rule(std::string_view line) {
  return is_table_row(line) && line.find('-') != std::string_view::npos &&
         line.find_first_not_of("|-: ") == std::string_view::npos;
}

// The length of the header and the rule that start a table, or 0.
std::int64_t header_length(std::string_view text) {
  if (!text.starts_with('|')) return 0;
  const std::string_view header = first_line(text);
  const std::string_view rule = first_line(text.substr(std::min(header.size() + 1, text.size())));
  return is_table_row(header) && is_table_rule(rule) ? std::ssize(header) + 1 + std::ssize(rule) : 0;
}

// The same with a caption, which is one line before the table.
std::int64_t table_heading_length(std::string_view text) {
  if (const std::int64_t length = header_length(text)) return length;
  const std::int64_t caption = std::ssize(first_line(text.substr(0, kChunkBytes)));
  if (!text.substr(caption).starts_with("\n\n") || text.starts_with('|')) return 0;
  const std::int64_t length = header_length(text.substr(caption + 2));
  return length > 0 ? caption + 2 + length : 0;
}

// Of a very wide table, only the first columns' names go with each passage.
Extent table_heading(std::string_view text, std::int64_t begin, std::int64_t length) {
  return widen_to_characters(text, {begin, begin + std::min(length, kLongestRowBytes)});
}

// Cuts at a space, if one is near.
void for_each_piece(std::string_view text, Extent statement, const std::function<void(Extent)>& visit,
                    std::int64_t longest = 2 * kChunkBytes) {
  while (statement.end - statement.begin > longest) {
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
  if (const std::int64_t length = table_heading_length(all))
    return table_heading(text, chunk.extent.begin, length);
  if (chunk.heading != Extent() || !is_heading(trimmed(line), all.substr(line.size()))) return chunk.heading;
  return trim(text, {chunk.extent.begin, chunk.extent.begin + std::ssize(line)});
}

std::vector<Chunk> cut_chunks(std::string_view text, Extent segment, Extent& heading) {
  std::vector<Chunk> chunks;
  bool only_heading = false;     // Whether the last chunk has nothing else yet.
  std::size_t table_chunks = 0;  // Up to the end of the last table, to which nothing is added.
  const auto add = [&](Extent piece) {
    const Extent last = chunks.empty() ? Extent() : chunks.back().extent;
    // One that is half full ends with its paragraph.
    const bool ends_paragraph = Extent{last.end, piece.begin}.of(text).starts_with("\n\n");
    const bool full =
        piece.end - last.begin > kChunkBytes || (ends_paragraph && last.end - last.begin > kChunkBytes / 2);
    if (chunks.size() == table_chunks || (only_heading ? ends_paragraph : full))
      chunks.push_back({piece, heading});
    chunks.back().extent.end = piece.end;
    only_heading = false;
  };
  // A table's caption and header take the place of its section's heading, also in a later segment.
  bool in_table = heading.of(text).starts_with('|') || heading.of(text).find("\n|") != std::string_view::npos;
  Extent section = in_table ? Extent() : heading;
  for (Extent rest = trim(text, segment); rest.begin < rest.end; rest = trim(text, rest)) {
    const std::string_view all = rest.of(text);
    const std::string_view line = first_line(all);
    if (const std::int64_t length = table_heading_length(all)) {
      if (!in_table) section = heading;
      heading = table_heading(text, rest.begin, length);
      in_table = true;
      for_each_piece(
          text, {rest.begin, rest.begin + length}, [&](Extent piece) { chunks.push_back({piece}); },
          kLongestRowBytes);
      only_heading = true;
      rest.begin += length;
      continue;
    }
    if (in_table && is_table_row(line)) {
      for_each_piece(text, {rest.begin, rest.begin + std::ssize(line)}, add, kLongestRowBytes);
      rest.begin += std::ssize(line);
      continue;
    }
    if (std::exchange(in_table, false)) {
      heading = section;
      only_heading = false;
      table_chunks = chunks.size();
    }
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
