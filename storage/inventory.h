#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "storage/ledger.h"

namespace longreach::storage {

// All that the store's files say, held against the catalogue within one transaction. The files have the last
// word. It reads every context's keys, so it is for housekeeping and audits.
struct Inventory {
  struct Context {
    ContextRecord record;
    std::vector<Digest> keys;
    std::vector<RowsId> states;        // The files of those that are stored.
    std::optional<StoredInput> label;  // Of its input, if it has one that can be read.
    bool has_input = false;
    ContextFiles files;
  };

  Inventory(const Folder& store, const Ledger& ledger);

  // Deletes its files. Its pages and rows stay until the next sweep().
  void drop(ContextId id);
  // Deletes the pages and rows that no context has, and what a killed command was writing. It is durable on
  // return, and needs no room.
  void sweep();
  // What the rows of a context's images take.
  std::int64_t rows_bytes(const Context& context) const;

  const Folder& folder;
  std::map<ContextId, Context> contexts;
  std::map<Digest, PageRecord> pages;
  std::set<Digest> lost;  // Named by the catalogue, but their file is gone or too short, or they were swept.
  std::map<RowsId, std::int64_t> rows;  // The size of each file.
};

}  // namespace longreach::storage
