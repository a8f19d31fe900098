#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/model.h"
#include "storage/digest.h"

namespace longreach::executor {

// Which tokens the workers' slots hold. A slot has the start of a page as it was in a tail, before it was
// quantised, so a sequence that shares only a part of that page can go on from there. A page's `key` stands
// for all that precedes it.
class RecentPages {
 public:
  // Copies a page's tokens, from `first` up to `end`, into or out of a slot.
  using Copy = std::function<void(std::int64_t slot, std::int64_t first, std::int64_t end)>;

  // Matches count in steps of so many tokens.
  RecentPages(std::int64_t slots, std::int64_t step) : entries_(slots), step_(step) {}

  // Takes the start of a page, unless it has that.
  void remember(const storage::Digest& key, std::span<const Token> tokens, const Copy& copy);
  // For a sequence that has the `first` of a page's tokens. Returns how many more it has been given.
  std::int64_t recall(const storage::Digest& key, std::span<const Token> tokens, std::int64_t first,
                      const Copy& copy);
  void clear() { entries_.assign(entries_.size(), {}); }

 private:
  struct Entry {
    storage::Digest key;
    std::vector<Token> tokens;
    bool recalled = false;
    std::int64_t last_use = 0;
  };

  struct Match {
    Entry* entry = nullptr;
    std::int64_t tokens = 0;
  };

  Match longest_match(const storage::Digest& key, std::span<const Token> tokens);
  Entry& evict();

  std::vector<Entry> entries_;
  std::int64_t step_;
  std::int64_t clock_ = 0;
};

}  // namespace longreach::executor
