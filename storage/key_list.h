#pragma once

#include <span>
#include <vector>

#include "storage/context_files.h"
#include "storage/digest.h"
#include "storage/image_rows.h"

namespace longreach::storage {

// Which pages and images a growing context has. An audit reads it, as it does the label of any other context.
// It has no checksums: a damaged key only names no page. While one is open, its context is in use.
class KeyList {
 public:
  // Makes the file, if need be. Only the holder of the store's lock may open or change one.
  KeyList(const Folder& folder, ContextId id);

  static std::vector<Digest> read_keys(const Folder& folder, ContextId id);
  static std::vector<ImageId> read_images(const Folder& folder, ContextId id);

  // The list then ends with these, from page `first` on. That is durable once file() is synced.
  void write_keys(std::int64_t first, std::span<const Digest> keys) const;
  // All of them, and durably once the folder is synced.
  void write_images(std::span<const ImageId> images) const;

  const File& file() const { return keys_; }

 private:
  const Folder& folder_;
  ContextId id_;
  File keys_;
};

}  // namespace longreach::storage
