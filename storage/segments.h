#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "storage/file.h"

namespace longreach::storage {

// A terabyte takes 64 descriptors, well within the usual limit of 1,024.
inline constexpr std::int64_t kSegmentBytes = std::int64_t{16} << 30;

class Segments;

// Owns one stretch of a segment file.
class Extent {
 public:
  Extent() = default;

  const File& file() const;
  std::int64_t offset() const;

 private:
  friend class Segments;
  struct Release {
    std::int64_t index;
    void operator()(Segments* segments) const;
  };

  std::unique_ptr<Segments, Release> owner_;
};

// Cuts large files into extents of one size. Freed extents are used first, so the files never pass the cap.
// One thread at a time uses it and its extents, which it must outlive.
class Segments {
 public:
  struct Sizes {
    std::int64_t extent_bytes = 0;
    std::int64_t cap_bytes = 0;
    std::int64_t segment_bytes = kSegmentBytes;
  };

  Segments(const Folder& folder, Sizes sizes);

  // Throws StoreError at the cap, or if a file cannot be made.
  Extent allocate();
  std::int64_t used_bytes() const { return (made_ - std::ssize(free_)) * sizes_.extent_bytes; }

 private:
  friend class Extent;

  void grow();

  const Folder& folder_;
  Sizes sizes_;
  std::int64_t extents_per_file_;
  std::int64_t made_ = 0;
  std::deque<File> files_;
  std::vector<std::int64_t> free_;
};

}  // namespace longreach::storage
