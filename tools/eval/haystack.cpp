#include "tools/eval/haystack.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "tools/process.h"

namespace longreach::tools {
namespace {

std::size_t character_start(std::string_view text, std::size_t at) {
  while (at < text.size() && (text[at] & 0xC0) == 0x80) ++at;
  return std::min(at, text.size());
}

// The start of the next sentence or paragraph, or where none is near, of the next word or character.
std::size_t next_break(std::string_view text, std::size_t from) {
  constexpr std::size_t kNear = 400;
  const std::string_view near = text.substr(from, kNear);
  std::size_t first = std::string_view::npos;
  for (const std::string_view end : {". ", ".\n", "? ", "! ", "\n\n"})
    first = std::min(first, near.find(end));
  if (first != std::string_view::npos) return from + first + 2;
  const std::size_t space = near.find_first_of(" \n");
  return space != std::string_view::npos ? from + space + 1 : character_start(text, from);
}

std::string stretch_of(std::string_view prose, std::uint64_t seed, std::size_t bytes) {
  std::string text(prose.substr(next_break(prose, seed % prose.size()), bytes + 4));
  while (text.size() < bytes + 4) text.append("\n\n").append(prose.substr(0, bytes + 4 - text.size()));
  text.resize(character_start(text, bytes));
  return text;
}

std::string with_needles(std::string_view filler, std::vector<Needle> needles) {
  std::ranges::stable_sort(needles, {}, &Needle::depth);
  std::string text;
  std::size_t done = 0;
  for (const Needle& needle : needles) {
    const auto target = static_cast<std::size_t>(needle.depth * static_cast<double>(filler.size()));
    const std::size_t at = std::max(done, next_break(filler, target));
    text.append(filler.substr(done, at - done)).append(needle.text).append(" ");
    done = at;
  }
  return text.append(filler.substr(done));
}

}  // namespace

void require_room(const Puzzle& puzzle, std::int64_t tokens, const CountTokens& count,
                  std::string_view option) {
  const std::int64_t least = count(with_needles(puzzle.filler ? puzzle.filler(0) : "", puzzle.needles));
  if (least <= tokens) return;
  throw std::invalid_argument(fmt::format(
      "the planted text alone has {} tokens, more than {} {}. Raise that, or ask fewer questions of a text.",
      least, option, tokens));
}

std::string make_haystack(const Puzzle& puzzle, std::string_view prose, std::int64_t tokens,
                          const CountTokens& count) {
  const auto make = [&](std::int64_t bytes) {
    check_interrupt();
    return with_needles(puzzle.filler ? puzzle.filler(bytes) : stretch_of(prose, puzzle.prose_seed, bytes),
                        puzzle.needles);
  };
  // Two sizes of the filler, and the tokens that they give, with the length between them.
  struct Point {
    std::int64_t bytes;
    std::int64_t tokens;
  };
  Point low{0, count(make(0))};
  Point high = low;
  for (std::int64_t bytes = 3 * tokens; high.tokens < tokens; bytes += bytes / 2) {
    low = high;
    high = {bytes, count(make(bytes))};
  }
  const std::int64_t slack = tokens / 100;
  const std::int64_t aim = tokens + slack / 2;
  while (high.tokens > tokens + slack && high.bytes - low.bytes > 1) {
    // Aim at the middle of what is allowed, but always narrow the gap by a share of it.
    const double share =
        static_cast<double>(aim - low.tokens) / static_cast<double>(high.tokens - low.tokens);
    const auto step = static_cast<std::int64_t>(std::clamp(share, 0.05, 0.95) *
                                                static_cast<double>(high.bytes - low.bytes));
    const std::int64_t bytes = low.bytes + std::max<std::int64_t>(step, 1);
    const Point middle{bytes, count(make(bytes))};
    (middle.tokens < tokens ? low : high) = middle;
  }
  return make(high.bytes);
}

}  // namespace longreach::tools
