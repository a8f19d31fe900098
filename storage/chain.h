#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <system_error>
#include <vector>

#include "storage/committer.h"
#include "storage/key_list.h"
#include "storage/marker.h"
#include "storage/page_table.h"
#include "storage/reservation.h"
#include "storage/state_table.h"

namespace longreach::storage {

// What a context's pages are a function of, and their size.
struct PageSource {
  Digest fingerprint;  // Of all else that shapes a page.
  std::span<const std::int32_t> tokens;
  std::int64_t page_tokens = 0;
  std::vector<Lane> lanes;
  std::vector<RowsShape> images;  // The rows that there is to be room for: of images, and of the index.
  std::optional<Growth> growth;   // If set, the chain is a conversation's, and stores no input.
  StateLayout states;
};

// One context in the store: its input, and its whole pages. While it is open, no command evicts or removes
// them. With several lanes, each one's part is a page of the chain: the first of every lane, then the second,
// and so on. Any thread may use it, and the folder must outlive it.
class Chain {
 public:
  // Stores the input, and finds the pages that any context has stored. Room for the others is made as they
  // are written. It takes the place of an unsaved context that had the same files before they grew, and that
  // of `predecessor`, unless that is in use. Throws StoreError, with nothing evicted, if it cannot fit. If
  // every page is found, it opens on a disk that is full or read-only too.
  Chain(const Folder& folder, const StoreLimits& limits, Input input, const PageSource& source,
        const Warn& warn, std::optional<ContextId> predecessor = {});
  // Commits the pages that were written, and gives back the room of those that were not.
  ~Chain();

  // For a conversation's chain, while no page of it is being read or written. It keeps the first `kept` pages
  // of each lane, and goes on with these tokens and more images. The work is that of what changes. If it
  // throws, the chain must be closed.
  void grow(std::int64_t kept, std::span<const std::int32_t> tokens, std::span<const RowsShape> images,
            std::int64_t text_bytes, const Warn& warn);

  ContextId id() const { return id_; }
  // Whether the store had this very context already.
  bool known() const { return known_; }
  std::int64_t size() const;
  std::int64_t lanes() const { return lanes_; }
  // Whether the page was found, with the right tokens. The caller checks its body, as it reads it.
  bool found(std::int64_t page) const { return at(page).found; }
  // How many pages had been stored, and proved damaged or missing.
  std::int64_t lost() const { return lost_; }
  // The bytes of other contexts that have made way for it, since the last call.
  std::int64_t take_evicted() { return evicted_.exchange(0); }

  // For a page that was found or written.
  const File& file(std::int64_t page) const { return *at(page).file; }
  std::int64_t body_offset(std::int64_t page) const { return at(page).place.offset() + kPageHeaderBytes; }
  // A seed for checksums within the body, which tells this page from any other.
  std::uint64_t identity(std::int64_t page) const { return at(page).key.low; }

  // `slot` is room for the header, which this fills in, and then the body. It is aligned to a sector. A page
  // may be written again, to repair it, with the same body.
  [[nodiscard]] std::error_code write(std::int64_t page, std::span<std::byte> slot);
  // The states that follow some of its pages, by the number of those in each lane. Their files are read and
  // written as any rows are.
  std::int64_t latest_state(std::int64_t pages) const;
  std::optional<RowsShape> state(std::int64_t pages, int rank) const;
  // Makes room for one, and its files. Returns false if it is there already, or if this chain stores none.
  bool add_state(std::int64_t pages, const Warn& warn);
  // For one that has proved damaged.
  void lose_state(std::int64_t pages);

  // Throws StoreError if pages are no longer being saved.
  void check() const { committer_->check(); }
  // When it returns, every page whose write has returned is saved, but that a conversation's latest may wait
  // for half a minute. Throws StoreError.
  void flush(const Warn& warn) { committer_->flush(warn, false); }

 private:
  PageTable::Page at(std::int64_t page) const;
  // A transaction. If it fails, the store is audited once this chain has closed.
  void change(const Warn& warn, const std::function<void(Ledger&, const Marker&)>& body);
  Reservation::Need need(const Ledger& ledger) const;

  // What the ledger is to have.
  ContextRecord full_record(const Ledger& ledger, bool with_claims) const;
  void enter(Ledger& ledger, ContextRecord record, std::int64_t first, std::span<const RowsShape> images);
  void keep_input(const StoredInput& contents, const Warn& warn);
  void keep_keys(std::int64_t first, bool only_adds);
  std::int64_t growing_bytes(std::int64_t text_bytes) const;
  bool has_room_for(std::int64_t text_bytes) const;
  void place(std::int64_t page);
  void commit(const std::vector<std::int64_t>& pages, const Warn& warn);

  const Folder& folder_;
  std::int64_t lanes_;
  std::int64_t page_tokens_;
  bool transient_;
  bool grows_;
  ContextId id_ = 0;
  bool known_ = false;
  std::int64_t lost_ = 0;
  std::atomic<std::int64_t> evicted_ = 0;
  std::exception_ptr unrecorded_;  // Why the store could not record it, if it is open only for reading.

  // All that follows changes only under the first. The table is read under either.
  std::mutex transaction_mutex_;
  mutable std::mutex table_mutex_;
  std::optional<PageTable> table_;
  StateTable states_;     // It changes under the second too, and alone when a state is lost.
  ContextRecord record_;  // But for its claims, which the ledger has, and its states.
  std::optional<Reservation> reservation_;
  std::optional<File> input_;
  std::optional<KeyList> keys_;
  std::int64_t placed_bytes_ = 0;
  bool failed_ = false;
  std::optional<Committer> committer_;
};

}  // namespace longreach::storage
