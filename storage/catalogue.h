#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "storage/input_file.h"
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

struct ContextRecord {
  std::int64_t last_use = 0;  // In nanoseconds since 1970.
  bool saved = false;
  Digest origin;  // Of the names of the model and the files.
  std::vector<Digest> keys;
  std::vector<ImageId> images;

  static ContextRecord of(const StoredInput& contents);
};

// An index of the segments and inputs, in RocksDB. It holds only hashes and numbers, and nothing but the
// times of use that the files cannot give again. Only the holder of the store's lock may have one open.
class Catalogue {
 public:
  // Opens it for reading, which works on a full disk too.
  explicit Catalogue(const Folder& folder);
  ~Catalogue();

  // Replaces the catalogue with one that names every page in the segments. The contexts are left out, for a
  // Ledger to take in.
  static void rebuild(const Folder& folder);

  // The same, but only in memory, for a disk that has no room for it.
  struct Transient {};
  Catalogue(const Folder& folder, Transient);

  std::optional<PageRecord> find_page(const Digest& key) const;
  std::map<Digest, PageRecord> pages() const;
  std::map<ContextId, ContextRecord> contexts() const;

  // These take effect at the next commit(). A page must be durable before it is named.
  void put(const Digest& key, const PageRecord& record);
  void put(ContextId id, const ContextRecord& record);
  void erase(const Digest& key);
  void erase(ContextId id);

  // All or nothing, and durably.
  void commit();
  // After this, what the last commit erased is in none of the files.
  void scrub();

 private:
  struct Unopened {};
  Catalogue(const Folder& folder, Unopened);
  void create_from_segments(const Folder& folder);

  class Database;
  std::unique_ptr<Database> database_;
};

}  // namespace longreach::storage
