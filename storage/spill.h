#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "storage/file.h"

namespace longreach::storage {

class Spill;

// Owns one stretch of a spill file.
class SpillSlot {
 public:
  SpillSlot() = default;

  const File& file() const;
  std::int64_t offset() const;

 private:
  friend class Spill;
  struct Release {
    std::int64_t index;
    void operator()(Spill* spill) const;
  };

  std::unique_ptr<Spill, Release> owner_;
};

// Room on disk for what need not outlive the process: nameless files, cut into extents of one size. Freed
// extents are used first, so the files never pass the cap. One thread at a time uses it and its extents,
// which it must outlive.
class Spill {
 public:
  struct Sizes {
    std::int64_t extent_bytes = 0;
    std::int64_t cap_bytes = 0;
    bool in_ram = false;  // For a disk that is full or read-only.
  };

  Spill(const Folder& folder, Sizes sizes);

  // Throws StoreError at the cap, or if a file cannot be made.
  SpillSlot allocate();
  std::int64_t used_bytes() const { return (made_ - std::ssize(free_)) * sizes_.extent_bytes; }

 private:
  friend class SpillSlot;

  void grow();

  const Folder& folder_;
  Sizes sizes_;
  std::int64_t extents_per_file_;
  std::int64_t made_ = 0;
  std::deque<File> files_;
  std::vector<std::int64_t> free_;
};

}  // namespace longreach::storage
