#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <system_error>
#include <vector>

#include "storage/committer.h"
#include "storage/input_file.h"

namespace longreach::storage {

class Ledger;

// What the store may take, in bytes.
struct StoreLimits {
  std::int64_t cap = 0;     // A context that cannot fit within this is refused.
  std::int64_t target = 0;  // Old contexts are evicted until the store is within this.
  std::int64_t spill = 0;   // Room that a chain reserves for its command's nameless files.
};

// What one rank holds of each page.
struct Lane {
  std::int64_t body_bytes = 0;  // A multiple of kSectorBytes.
  int rank = 0;
};

// What a context's pages are a function of, and their size.
struct PageSource {
  Digest fingerprint;  // Of all else that shapes a page.
  std::span<const std::int32_t> tokens;
  std::int64_t page_tokens = 0;
  std::vector<Lane> lanes;
  std::vector<RowsShape> images;  // Those of the input, for whose rows there is to be room.
};

// One context in the store: its input, and a place for each of its whole pages. While it is open, no command
// evicts or removes them. With several lanes, each one's part is a page of the chain: the first of every
// lane, then the second, and so on. Any thread may use it, and the folder must outlive it.
class Chain {
 public:
  // Stores the input, finds the pages that any context has stored, and evicts to make room for the others. It
  // takes the place of an unsaved context that had the same files before they grew, and that of
  // `predecessor`, saved or not, unless that is in use. Throws StoreError, with nothing evicted, if it cannot
  // fit.
  Chain(const Folder& folder, const StoreLimits& limits, Input input, const PageSource& source,
        const Warn& warn, std::optional<ContextId> predecessor = {});
  // Commits the pages that were written, and gives back the room of those that were not.
  ~Chain();

  ContextId id() const { return id_; }
  // Whether the store had this very context already.
  bool known() const { return known_; }
  std::int64_t size() const { return std::ssize(keys_); }
  std::int64_t lanes() const { return std::ssize(lanes_); }
  // Whether the page was found, with the right tokens. The caller checks its body, as it reads it.
  bool found(std::int64_t page) const { return slots_[page].found; }
  // How many pages had been stored, and proved damaged or missing.
  std::int64_t lost() const { return lost_; }
  // The bytes of other contexts that made way for it.
  std::int64_t evicted() const { return evicted_; }

  const File& file(std::int64_t page) const { return files_.at(slots_[page].place.segment); }
  std::int64_t body_offset(std::int64_t page) const { return slots_[page].place.offset() + kPageHeaderBytes; }
  // A seed for checksums within the body, which tells this page from any other.
  std::uint64_t identity(std::int64_t page) const { return keys_[page].low; }

  // `slot` is room for the header, which this fills in, and then the body. It is aligned to a sector. A page
  // may be written again, to repair it, with the same body.
  [[nodiscard]] std::error_code write(std::int64_t page, std::span<std::byte> slot);
  // Throws StoreError if pages are no longer being saved.
  void check() const { committer_->check(); }
  // When it returns, every page whose write has returned is saved. Throws StoreError.
  void flush(const Warn& warn) { committer_->flush(warn); }

 private:
  struct Slot {
    Place place;
    bool placed = false;
    bool found = false;
  };

  void open(Ledger& ledger, const StoredInput& contents, const StoreLimits& limits, const Warn& warn,
            std::optional<ContextId> predecessor);
  void find_pages(const Ledger& ledger);
  void make_room(Ledger& ledger, const StoreLimits& limits);
  void keep_input(const StoredInput& contents, const Warn& warn);
  void place_pages(const Ledger& ledger, std::int64_t lane);
  void reserve_spill(std::int64_t bytes);
  const File& open_segment(const SegmentId& id, int flags);
  std::string_view tokens_of(std::int64_t page) const;
  std::int64_t slot_bytes(std::int64_t page) const {
    return kPageHeaderBytes + lanes_[page % lanes()].body_bytes;
  }

  const Folder& folder_;
  std::vector<Lane> lanes_;
  std::int64_t page_tokens_;
  std::vector<std::int32_t> tokens_;
  std::vector<Digest> keys_;
  std::vector<RowsShape> images_;
  ContextId id_ = 0;
  bool known_ = false;
  std::vector<Slot> slots_;
  std::int64_t lost_ = 0;
  std::int64_t evicted_ = 0;
  std::optional<File> input_;
  std::map<SegmentId, File> files_;
  bool reserved_ = false;
  std::optional<Committer> committer_;
};

}  // namespace longreach::storage
