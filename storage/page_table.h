#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "storage/ledger.h"

namespace longreach::storage {

// What one rank holds of each page.
struct Lane {
  std::int64_t body_bytes = 0;  // A multiple of kSectorBytes.
  int rank = 0;
};

// A chain's pages: their keys, their places, and the segments that it holds open for them. With several
// lanes, each one's part is a page: the first of every lane, then the second, and so on. It has no lock of
// its own.
class PageTable {
 public:
  struct Page {
    Digest key;
    Place place;
    const File* file = nullptr;  // Null until it has a place.
    bool found = false;
  };

  PageTable(const Folder& folder, std::vector<Lane> lanes, std::int64_t page_tokens, std::uint64_t seed,
            const Digest& fingerprint, const std::optional<std::string>& salt);

  std::int64_t size() const { return std::ssize(pages_); }
  std::int64_t lanes() const { return std::ssize(lanes_); }
  const Page& operator[](std::int64_t page) const { return pages_[page]; }
  std::string_view tokens_of(std::int64_t page) const { return tokens_[page / lanes()]; }
  std::int64_t slot_bytes(std::int64_t page) const {
    return kPageHeaderBytes + lanes_[page % lanes()].body_bytes;
  }
  std::vector<Digest> keys(std::int64_t first) const;
  // The bytes of the pages before `end` that have no place.
  std::int64_t unplaced_bytes(std::int64_t end) const;
  // Those of its segments that it holds and no context claims.
  std::int64_t unclaimed_bytes(const Ledger& ledger) const;
  std::vector<SegmentId> segments() const;

  // Adds the whole pages of these tokens, and finds those that the catalogue names. A page whose file is gone
  // loses its name. Returns how many proved damaged or missing.
  std::int64_t add(std::span<const std::int32_t> tokens, Catalogue& catalogue);
  // Drops the pages from `first` on, and lets go of their places.
  void cut(std::int64_t first);
  // Gives a place to each page before `end` that has none, in files that have no name if `nameless`.
  void place(std::int64_t end, const Ledger& ledger, bool nameless);

 private:
  struct Segment {
    File file;
    std::int64_t held = 0;
  };

  bool find(std::int64_t page, Catalogue& catalogue);
  bool ends_segment(const Place& place, const Ledger& ledger) const;

  const Folder& folder_;
  std::vector<Lane> lanes_;
  std::int64_t page_tokens_;
  std::uint64_t seed_;
  std::vector<Digest> roots_;  // The key before each lane's first page.
  std::deque<Page> pages_;
  std::deque<std::string> tokens_;  // As they lie in memory.
  std::map<SegmentId, Segment> segments_;
  std::set<SegmentId> nameless_;
  std::int64_t first_unplaced_ = 0;  // No page before this lacks a place.
  std::int64_t unplaced_bytes_ = 0;
};

}  // namespace longreach::storage
