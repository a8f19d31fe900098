#include "storage/spill.h"

#include <fmt/core.h>

#include <algorithm>

namespace longreach::storage {

const File& SpillSlot::file() const {
  return owner_->files_[owner_.get_deleter().index / owner_->extents_per_file_];
}

std::int64_t SpillSlot::offset() const {
  return owner_.get_deleter().index % owner_->extents_per_file_ * owner_->sizes_.extent_bytes;
}

void SpillSlot::Release::operator()(Spill* spill) const { spill->free_.push_back(index); }

Spill::Spill(const Folder& folder, Sizes sizes)
    : folder_(folder),
      sizes_(sizes),
      extents_per_file_(std::max<std::int64_t>(1, kLargestFileBytes / sizes.extent_bytes)) {}

SpillSlot Spill::allocate() {
  if (free_.empty()) grow();
  SpillSlot extent;
  extent.owner_ = {this, {free_.back()}};
  free_.pop_back();
  return extent;
}

void Spill::grow() {
  if (made_ >= sizes_.cap_bytes / sizes_.extent_bytes) {
    throw StoreError(
        fmt::format("the store in {} has reached its cap of {:.1f} MiB\nRaise --disk, with --store on a disk "
                    "that has room.",
                    folder_.path().string(), static_cast<double>(sizes_.cap_bytes) / (1 << 20)));
  }
  if (made_ == std::ssize(files_) * extents_per_file_)
    files_.push_back(sizes_.in_ram ? File::in_ram(folder_) : File(folder_));
  // Extents come back in destructors, which must not allocate.
  if (free_.capacity() <= static_cast<std::size_t>(made_)) free_.reserve(2 * made_ + 1);
  free_.push_back(made_++);
}

}  // namespace longreach::storage
