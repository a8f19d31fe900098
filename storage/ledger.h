#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "storage/catalogue.h"

namespace longreach::storage {

// What the catalogue and the folders may take beside the pages and inputs, with so many pages in all
// contexts.
std::int64_t overhead_bytes(std::int64_t pages);

// The catalogue held against the files, within one transaction: what is there, whose it is, and what it
// takes. The files have the last word. Nothing changes on disk before commit().
class Ledger {
 public:
  struct Context {
    ContextRecord record;
    std::int64_t input_bytes = 0;
    bool in_use = false;
  };

  Ledger(const Folder& folder, Catalogue& catalogue);

  const std::map<ContextId, Context>& contexts() const { return contexts_; }
  const std::map<Digest, PageRecord>& pages() const { return pages_; }
  // Whether a context has this page and the catalogue named it, but its file is gone or too short.
  bool is_lost(const Digest& key) const { return lost_.contains(key); }
  // Whether nothing lies, or is to be written, after this place in its segment.
  bool ends_segment(const Place& place) const;
  // What the store takes once this is committed, with the room that running commands have reserved.
  std::int64_t bytes() const;
  // What the rows of a context's images take.
  std::int64_t rows_bytes(ContextId id) const;

  void put(ContextId id, const Context& context);
  // Counts a file of rows at its whole size. Returns whether the caller has yet to make it so.
  bool put_rows(const RowsShape& shape);
  // Its pages stay until the next sweep().
  void drop(ContextId id);
  // Drops the pages and the rows that no context has.
  void sweep();
  // After a sweep, drops what it can until the store takes `target` bytes or fewer: the least recently used
  // contexts first, each from its last page back, then its images' rows, and then its input unless that is
  // saved. What is shared goes with the most recent context that has it. Contexts in use stay whole.
  void evict(std::int64_t target);

  // Files go first, so that it works on a full disk. A crash in between leaves only names that are lost.
  void commit();
  // The first half of commit().
  void commit_files();

 private:
  struct Segment {
    std::int64_t size = 0;
    std::int64_t held = 0;
    std::multiset<std::int64_t> ends;  // Of its named pages.

    // A segment's pages are in the order of their chain, so what is still needed is always its start.
    std::int64_t needed() const { return std::max(held, ends.empty() ? 0 : *ends.rbegin()); }
  };

  void load_segments();
  void load_contexts();
  // Those that no context has.
  std::set<Digest> unowned(std::set<Digest> keys) const;
  // Both return the bytes that this frees.
  std::int64_t drop_page(const Digest& key);
  std::int64_t drop_rows(ImageId image);

  const Folder& folder_;
  Catalogue& catalogue_;
  std::map<ContextId, Context> contexts_;
  std::map<Digest, PageRecord> pages_;
  std::map<SegmentId, Segment> segments_;
  std::set<Digest> lost_;
  std::map<ImageId, std::map<std::uint64_t, std::int64_t>> rows_;  // The size of each variant.
  std::vector<ContextId> dropped_;
  std::vector<RowsId> dropped_rows_;
};

}  // namespace longreach::storage
