#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "storage/segment.h"

namespace longreach::storage {

inline constexpr const char* kCatalogueFolder = "catalogue.rocksdb";

// The catalogue is missing or ruined, or RocksDB failed for another reason than a full disk.
class CatalogueError : public StoreError {
 public:
  using StoreError::StoreError;
};

struct PageRecord {
  Place place;
  bool damaged = false;
};

// An ordered map in RocksDB, which says where each page is, and holds a Ledger's entries. It has only hashes
// and numbers, and nothing but the times of use that the files cannot give again. Reads see the changes that
// are not yet committed. Only the holder of the store's lock may change it.
class Catalogue {
 public:
  // Opens it for reading, which works on a full disk too.
  explicit Catalogue(const Folder& folder);
  ~Catalogue();

  // Replaces the catalogue with one that names every page in the segments. The ledger's entries are left out,
  // for an audit to write.
  static void rebuild(const Folder& folder);

  // The same, but only in memory, for a disk that has no room for it.
  struct Transient {};
  Catalogue(const Folder& folder, Transient);

  std::optional<PageRecord> find_page(const Digest& key) const;
  std::map<Digest, PageRecord> pages() const;
  // A page must be durable before it is named.
  void put(const Digest& key, const PageRecord& record);
  void erase(const Digest& key);

  // Other keys must not start with 'p' or 'w'.
  std::optional<std::string> get(const std::string& key) const;
  void put(const std::string& key, std::string value) { changes_[key] = std::move(value); }
  void erase(const std::string& key) { changes_[key].reset(); }
  // Visits the keys that have the prefix and lie beyond `after`, in order, while `visit` returns true. That
  // must change nothing.
  using Visit = std::function<bool(std::string_view key, std::string_view value)>;
  void scan(const std::string& prefix, const Visit& visit, const std::string& after = {}) const;

  // All or nothing, and durably.
  void commit();
  // After this, what was erased is in none of the files.
  void scrub();

 private:
  struct Unopened {};
  Catalogue(const Folder& folder, Unopened);
  void create_from_segments(const Folder& folder);

  class Database;
  std::unique_ptr<Database> database_;
  std::map<std::string, std::optional<std::string>> changes_;
};

}  // namespace longreach::storage
