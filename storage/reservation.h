#pragma once

#include <cstdint>
#include <optional>

#include "storage/lease.h"
#include "storage/ledger.h"

namespace longreach::storage {

// What the store may take, in bytes.
struct StoreLimits {
  std::int64_t cap = 0;     // It is never passed. A context that cannot fit within it is refused.
  std::int64_t target = 0;  // Beyond this, old contexts make way for twice what is written.
  std::int64_t spill = 0;   // Room that a chain reserves for its command's nameless files.
};

// What the store takes beside the ledger's total, the leases and the weights.
std::int64_t uncounted_bytes(const Folder& folder);

// One open chain's room in the store. All but the last two calls need a transaction, and the folder must
// outlive it.
class Reservation {
 public:
  // What a chain takes that the ledger does not count.
  struct Need {
    std::int64_t placed = 0;    // Pages that have a place, and no name.
    std::int64_t unplaced = 0;  // Those that it is yet to write.
    bool spills = false;        // Whether its command may now be writing nameless files.
  };

  Reservation(const Folder& folder, const StoreLimits& limits, ContextId id, Priority priority)
      : folder_(folder), limits_(limits), id_(id), priority_(priority) {}

  // Throws CapError unless all that it needs would fit, once all was evicted that can be.
  void admit(const Ledger& ledger, const Need& need) const;
  // Evicts for `added` bytes, which the ledger or `need` counts already, and tells the other commands. The
  // caller commits the catalogue. Returns the bytes of contexts that were evicted. Throws StoreError if it
  // would pass the cap.
  std::int64_t make_room(Ledger& ledger, const Need& need, std::int64_t added);
  // Only tells the other commands.
  void update(const Need& need);
  // Whether it last had room that no context claims.
  bool has_placed() const { return placed_ > 0; }
  // Unless this is called, the next command audits the store.
  void end() const;

 private:
  Lease::Terms terms(const Need& need) const;

  const Folder& folder_;
  StoreLimits limits_;
  ContextId id_;
  Priority priority_;
  std::optional<Lease> lease_;
  std::int64_t placed_ = 0;
};

}  // namespace longreach::storage
