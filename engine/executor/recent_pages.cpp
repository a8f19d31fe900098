#include "engine/executor/recent_pages.h"

#include <algorithm>
#include <utility>

namespace longreach::executor {

// Of equal matches it takes one that has served before, so that the others can be evicted.
RecentPages::Match RecentPages::longest_match(const storage::Digest& key, std::span<const Token> tokens) {
  Match best;
  for (Entry& entry : entries_) {
    if (entry.key != key) continue;
    const std::int64_t common = std::ranges::mismatch(tokens, entry.tokens).in1 - tokens.begin();
    const Match match{&entry, common / step_ * step_};
    if (match.tokens > best.tokens || (match.tokens > 0 && match.tokens == best.tokens && entry.recalled))
      best = match;
  }
  return best;
}

// Most pages are never asked for again. They must not push out those that are, which get up to half of the
// slots.
RecentPages::Entry& RecentPages::evict() {
  const bool among_recalled = 2 * std::ranges::count(entries_, true, &Entry::recalled) > std::ssize(entries_);
  const auto order = [&](const Entry& entry) {
    return std::pair(!entry.tokens.empty() && entry.recalled != among_recalled, entry.last_use);
  };
  return *std::ranges::min_element(entries_, {}, order) = {};
}

void RecentPages::remember(const storage::Digest& key, std::span<const Token> tokens, const Copy& copy) {
  tokens = tokens.first(std::ssize(tokens) / step_ * step_);
  if (tokens.empty()) return;
  auto [entry, held] = longest_match(key, tokens);
  if (held < std::ssize(tokens)) {
    if (entry == nullptr || held < std::ssize(entry->tokens)) entry = &evict();
    copy(entry - entries_.data(), std::ssize(entry->tokens), std::ssize(tokens));
    entry->key = key;
    entry->tokens.assign(tokens.begin(), tokens.end());
  }
  entry->last_use = ++clock_;
}

std::int64_t RecentPages::recall(const storage::Digest& key, std::span<const Token> tokens,
                                 std::int64_t first, const Copy& copy) {
  const auto [entry, held] = longest_match(key, tokens);
  if (held <= first) return 0;
  copy(entry - entries_.data(), first, held);
  entry->recalled = true;
  entry->last_use = ++clock_;
  return held - first;
}

}  // namespace longreach::executor
