#include "engine/serve/attribution.h"

#include <map>
#include <set>
#include <utility>

namespace longreach::serve {
namespace {

std::string_view trimmed(std::string_view text) { return trim(text, {0, std::ssize(text)}).of(text); }

// Gives each contribution to the message, from `first` up to `end`, that is nearest to it in size.
void guess(std::span<Contribution> contributions, std::span<const models::Message> messages,
           std::size_t first, std::size_t end) {
  std::map<std::int64_t, std::size_t> by_size;
  for (std::size_t i = first; i < end; ++i)
    by_size[std::ssize(messages[i].content) + std::ssize(messages[i].fields)] = i;
  if (by_size.empty()) return;
  for (Contribution& contribution : contributions) {
    const std::int64_t size = contribution.extent.end - contribution.extent.begin;
    auto nearest = by_size.lower_bound(size);
    if (nearest == by_size.end() ||
        (nearest != by_size.begin() && size - std::prev(nearest)->first < nearest->first - size))
      --nearest;
    contribution.message = nearest->second;
  }
}

}  // namespace

std::vector<Contribution> attribute(const Segments& rendered, std::span<const models::Message> messages) {
  std::set<std::pair<std::string_view, std::size_t>> contents;
  for (std::size_t i = 0; i < messages.size(); ++i) contents.emplace(trimmed(messages[i].content), i);

  std::vector<Contribution> contributions;
  std::size_t next = 0;    // The message after the last that was found as it is.
  std::size_t traced = 0;  // The contributions up to that one.
  std::int64_t start = 0;
  for (const auto& [text, markup] : rendered) {
    const std::int64_t offset = std::exchange(start, start + std::ssize(text));
    const Extent own = trim(text, {0, std::ssize(text)});
    if (markup || own.begin >= own.end) continue;
    Contribution contribution{{offset + own.begin, offset + own.end}};
    const auto match = contents.lower_bound({own.of(text), next});
    if (match != contents.end() && match->first == own.of(text)) {
      guess(std::span(contributions).subspan(traced), messages, next, match->second);
      contribution.message = match->second;
      next = match->second + 1;
      traced = contributions.size() + 1;
    }
    contributions.push_back(contribution);
  }
  guess(std::span(contributions).subspan(traced), messages, next, messages.size());
  return contributions;
}

}  // namespace longreach::serve
