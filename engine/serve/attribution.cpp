#include "engine/serve/attribution.h"

#include <algorithm>
#include <map>
#include <utility>

namespace longreach::serve {
namespace {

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
  std::vector<Contribution> contributions;
  std::vector<std::string_view> texts;
  std::map<std::string_view, std::size_t> last_with_text;
  for (std::int64_t start = 0; const auto& [text, markup] : rendered) {
    const std::int64_t offset = std::exchange(start, start + std::ssize(text));
    const Extent own = trim(text, {0, std::ssize(text)});
    if (markup || own.begin >= own.end) continue;
    last_with_text[texts.emplace_back(own.of(text))] = contributions.size();
    contributions.push_back({{offset + own.begin, offset + own.end}});
  }

  // The messages that appear as they are anchor the others.
  std::size_t traced = 0;  // The contributions up to the last anchor.
  std::size_t next = 0;    // The message after that.
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const std::string_view content = trimmed(messages[i].content);
    const auto last = last_with_text.find(content);
    if (last == last_with_text.end() || last->second < traced) continue;
    const std::size_t anchor =
        std::find(texts.begin() + static_cast<std::ptrdiff_t>(traced), texts.end(), content) - texts.begin();
    guess(std::span(contributions).subspan(traced, anchor - traced), messages, next, i);
    contributions[anchor].message = i;
    traced = anchor + 1;
    next = i + 1;
  }
  guess(std::span(contributions).subspan(traced), messages, next, messages.size());

  // A template may also move a message, and so pass over others.
  std::map<std::string_view, std::size_t> by_content;
  for (std::size_t i = 0; i < messages.size(); ++i) by_content.emplace(trimmed(messages[i].content), i);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    std::optional<std::size_t>& owner = contributions[i].message;
    const auto same = by_content.find(texts[i]);
    if (same != by_content.end() && (!owner || trimmed(messages[*owner].content) != texts[i]))
      owner = same->second;
  }
  return contributions;
}

}  // namespace longreach::serve
