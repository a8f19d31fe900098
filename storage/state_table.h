#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "storage/image_rows.h"
#include "storage/page_table.h"

// Some models carry a *state* from token to token, which is too large to store with every page. It is stored
// after some pages, as a file of rows for each rank under the key of that page.
namespace longreach::storage {

// Beside those at the interval, a context keeps so many: the earliest, which is where it left a shared
// prefix, and the latest, for its last turns.
inline constexpr std::int64_t kStatesBetween = 3;
// A state is read and written in tiles of up to this size.
inline constexpr std::int64_t kStateTileBytes = 4 << 20;

struct StateLayout {
  struct Part {
    int rank = 0;
    std::int64_t bytes = 0;
  };
  std::vector<Part> parts;    // None, for a model without a state.
  std::int64_t interval = 1;  // In pages.
};

// Of the state after the page with that key.
inline ImageId state_after(const Digest& key) { return key.low; }

// Whether a state's file is there and has a tile that fails its checksum. It needs no model.
bool is_damaged_state(const Folder& folder, const RowsId& id);

// The states of one chain, by the number of pages before them. It has no lock of its own.
class StateTable {
 public:
  explicit StateTable(StateLayout layout) : layout_(std::move(layout)) {}

  // Forgets those after more than `kept` pages, and looks for the files of the table's later ones.
  void find(const Folder& folder, const PageTable& table, std::int64_t kept);
  // Returns its files, which are none if the table has no pages.
  std::vector<RowsShape> add(const PageTable& table, std::int64_t pages);
  void erase(std::int64_t pages) { ids_.erase(pages); }

  bool has(std::int64_t pages) const { return ids_.contains(pages); }
  // Of the latest after no more than `pages`, or 0.
  std::int64_t latest(std::int64_t pages) const;
  std::optional<RowsShape> shape(std::int64_t pages, int rank) const;
  void append_ids(std::vector<ImageId>& ids) const;

 private:
  void thin_out();

  StateLayout layout_;
  std::map<std::int64_t, ImageId> ids_;
};

}  // namespace longreach::storage
