#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "storage/folder.h"
#include "storage/input.h"

namespace longreach::storage {

struct StoredContext {
  std::uint64_t id = 0;
  Input input;            // Without its texts, and empty if even the rest is damaged.
  bool readable = false;  // False if its input is damaged.
  bool in_use = false;
  std::int64_t tokens = 0;
  std::int64_t pages = 0;          // Each rank's part of a page counts as one.
  std::int64_t stored_pages = 0;   // The others are not read yet, or were evicted.
  std::int64_t damaged_pages = 0;  // Those known to be damaged or missing.
  std::int64_t bytes = 0;          // Pages that it shares with other contexts count for each.
  std::chrono::system_clock::time_point last_use;
  std::int64_t lost_records =
      0;  // Of a conversation's text, those known to be damaged. The rest can be read.
  std::int64_t damaged_states = 0;  // Only verify() finds them. Each rank's part counts as one.
};

// A model's weights as one rank has converted them, which the store keeps for the next start.
struct StoredWeights {
  std::uint64_t id = 0;
  std::string model, form;  // Empty if the file is unfinished or cut.
  std::int64_t bytes = 0;
  std::chrono::system_clock::time_point last_use;
  bool in_use = false;
  bool damaged = false;  // Only verify_weights() finds out.
};

// The contexts in a store and its saved conversations, for those who look after it. Other commands may be
// using the store meanwhile. A folder without a store is an empty one, and stays untouched. Failures are
// StoreError.
class Store {
 public:
  // `warn` may be empty.
  Store(std::filesystem::path path, Warn warn, FileSystem& file_system = FileSystem::real());

  // The most recently used first.
  std::vector<StoredContext> list() const;
  // Throws DamageError if the input is missing or damaged. A conversation comes without its damaged records,
  // and with a warning.
  Input read(std::uint64_t id) const;
  // Deletes the inputs, and every page and image's rows that no other context has. If one is in use, none is
  // removed.
  void remove(std::span<const std::uint64_t> ids) const;
  // As list(), after it has read every page, state and input. Damaged pages are marked and damaged states
  // deleted, so that their next use computes them again. The states of a context in use are passed over, as
  // one may be half written. `progress` gets the bytes done and in all, and may throw to cancel.
  std::vector<StoredContext> verify(const std::function<void(std::int64_t, std::int64_t)>& progress) const;

  // As list() and verify(), for weights. remove() takes their ids too, even if they are in use.
  std::vector<StoredWeights> list_weights() const;
  std::vector<StoredWeights> verify_weights(
      const std::function<void(std::int64_t, std::int64_t)>& progress) const;

  // What its files take of the disk now.
  std::int64_t disk_bytes() const;
  // About the same, from the catalogue if there is one, and so at once. It changes nothing.
  std::int64_t counted_bytes() const;

 private:
  std::vector<StoredContext> describe_all(bool checks_texts) const;

  Folder folder_;
  Folder data_;
  Warn warn_;
};

}  // namespace longreach::storage
